"""Colours that people with any common colour blindness can tell apart, and their assignment to an attribute."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from hdscale.errors import InputError, listing
from hdscale.reporting.figures.names import name_column
from hdscale.reporting.figures.text import number, readable

# Okabe and Ito's colours. Groups past these take Paul Tol's muted ones, and differ in shape as well.
BLUE, RED, GREEN, ORANGE, PINK, SKY = "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9"
PALETTE = (BLUE, RED, GREEN, ORANGE, PINK, SKY, "#333333")
_MUTED = ("#882255", "#999933", "#332288", "#44aa99", "#cc6677", "#117733", "#aa4499")
_STYLES = [
    (colour, shape) for shape, own in (("circle", PALETTE), ("square", _MUTED), ("triangle", PALETTE)) for colour in own
]
INK, GREY, PALE = "#1f2933", "#7b8794", "#c9ced4"
# Evenly spaced stops: viridis; blue to red through white; black to white.
RISING = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")
SIGNED = ("#08519c", "#6baed6", "#ffffff", "#fdae6b", "#e6550d")
GREYS = ("#000000", "#ffffff")
_CUSTOMARY = {"D": BLUE, "Democrat": BLUE, "R": RED, "Republican": RED}


class Group(NamedTuple):
    name: str
    colour: str
    shape: str = "circle"


class Colouring(NamedTuple):
    """`member` is each point's place in `groups`."""

    groups: list[Group]
    member: np.ndarray


def colouring(values: pd.Series, missing: str = "none") -> Colouring:
    """The commonest values each get a colour. Numbers with many values are cut into fifths."""
    values = values.mask(values.eq("")) if values.dtype.kind not in "biufM" else values
    if values.dtype.kind in "iuf" and values.nunique() > len(PALETTE):
        groups, member = _fifths(values.to_numpy(float))
    else:
        counts = values.value_counts(sort=False).sort_values(ascending=False, kind="stable")
        kept = counts.index[: len(_STYLES)]
        groups, member = _styled([readable(number(value), 40) for value in kept]), kept.get_indexer(values)
        missing = "other" if len(kept) < len(counts) else missing
    if (member < 0).any():
        groups, member = [*groups, Group(missing, PALE)], np.where(member < 0, len(groups), member)
    return Colouring(groups, member)


def _styled(names: list[str]) -> list[Group]:
    customary = {name: _CUSTOMARY[name] for name in names if name in _CUSTOMARY}
    if sorted(customary.values()) != [BLUE, RED]:
        customary = {}
    spare = iter(_STYLES[len(customary) :])
    return [Group(name, customary[name]) if name in customary else Group(name, *next(spare)) for name in names]


def _fifths(values: np.ndarray) -> tuple[list[Group], np.ndarray]:
    known = np.isfinite(values)
    cuts = np.quantile(values[known], [0.2, 0.4, 0.6, 0.8])
    fifth = np.searchsorted(cuts, values)
    used = np.unique(fifth[known])
    ranges = (values[known & (fifth == at)] for at in used)
    groups = [
        Group(f"{number(own.min())} to {number(own.max())}", RISING[4 - at])
        for at, own in zip(used, ranges, strict=True)
    ]
    return groups, np.where(known, np.searchsorted(used, fifth), -1)


def _part(whole: Colouring, at: np.ndarray) -> Colouring:
    """A group keeps its colour whichever points are drawn."""
    used, member = np.unique(whole.member[at], return_inverse=True)
    return Colouring([whole.groups[group] for group in used], member)


def colourings(
    table: pd.DataFrame, at: np.ndarray, own: dict[str, Colouring], wanted: str | None
) -> dict[str, Colouring]:
    """Every way to colour the points `at` some of the table's rows, the one to show first.

    That is `wanted`; else the attribute with the fewest groups, if it has few; else the first of the figure's `own`.
    """
    sizes = {name: table[name].nunique() for name in table if name != name_column(table) or name == wanted}
    offered = {name: _part(colouring(table[name]), at) for name, size in sizes.items() if size > 1 or name == wanted}
    offered = own | offered
    if wanted is not None and wanted not in offered:
        raise InputError(f"colour_by must be one of {listing(dict.fromkeys([*offered, *sizes]), 12)}, not {wanted!r}")
    few = [name for name, size in sizes.items() if 1 < size <= min(2 * len(PALETTE), len(table) / 2)]
    first = wanted or min(few, key=lambda name: (name != "party", sizes[name]), default=next(iter(own)))
    return {first: offered[first]} | dict(list(offered.items())[:16])
