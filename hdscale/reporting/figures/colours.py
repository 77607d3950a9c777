"""Colours that people with any common colour blindness can tell apart, and their assignment to an attribute."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from hdscale.errors import InputError, quote_some
from hdscale.reporting.figures.names import find_name_column
from hdscale.reporting.figures.text import format_label, format_number

# Okabe and Ito's colours.
BLUE = "#0072b2"
RED = "#d55e00"
PALETTE = (BLUE, RED, "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#333333")
# Groups past those take Paul Tol's muted colours, and differ in shape as well.
_MUTED_PALETTE = ("#882255", "#999933", "#332288", "#44aa99", "#cc6677", "#117733", "#aa4499")
_GROUP_STYLES = [
    (colour, shape)
    for shape, palette in (("circle", PALETTE), ("square", _MUTED_PALETTE), ("triangle", PALETTE))
    for colour in palette
]
TEXT_COLOUR = "#1f2933"
GREY = "#7b8794"
PALE_GREY = "#c9ced4"
# Colour scales, as evenly spaced stops.
VIRIDIS = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")
BLUE_WHITE_RED = ("#08519c", "#6baed6", "#ffffff", "#fdae6b", "#e6550d")
BLACK_TO_WHITE = ("#000000", "#ffffff")
_PARTY_COLOURS = {"D": BLUE, "Democrat": BLUE, "R": RED, "Republican": RED}
_MAX_COLOURINGS = 16


class ColourGroup(NamedTuple):
    """Points that are drawn alike, and their entry in the legend."""

    name: str
    colour: str
    shape: str = "circle"


class Colouring(NamedTuple):
    """A division of points into groups. `membership` holds each point's index in `groups`."""

    groups: list[ColourGroup]
    membership: np.ndarray

    def select(self, points: np.ndarray) -> Colouring:
        """The colouring of some of the points. A group keeps its colour whichever points are drawn."""
        used, membership = np.unique(self.membership[points], return_inverse=True)
        return Colouring([self.groups[group] for group in used], membership)


def colour_values(values: pd.Series) -> Colouring:
    """Give each of the commonest values a colour. Numbers with many values are cut into quintiles."""
    if values.dtype.kind not in "biufM":
        values = values.mask(values.eq(""))
    name_of_rest = "none"
    if values.dtype.kind in "iuf" and values.nunique() > len(PALETTE):
        groups, membership = _colour_quintiles(values.to_numpy(float))
    else:
        counts = values.value_counts(sort=False).sort_values(ascending=False, kind="stable")
        commonest = counts.index[: len(_GROUP_STYLES)]
        groups = _assign_styles([format_label(format_number(value), 40) for value in commonest])
        membership = commonest.get_indexer(values)
        if len(commonest) < len(counts):
            name_of_rest = "other"
    if (membership < 0).any():
        membership = np.where(membership < 0, len(groups), membership)
        groups = [*groups, ColourGroup(name_of_rest, PALE_GREY)]
    return Colouring(groups, membership)


def _assign_styles(names: list[str]) -> list[ColourGroup]:
    """The two US parties get their customary colours, if both are there."""
    parties = {name: _PARTY_COLOURS[name] for name in names if name in _PARTY_COLOURS}
    if sorted(parties.values()) != [BLUE, RED]:
        parties = {}
    unused = iter(_GROUP_STYLES[len(parties) :])
    return [ColourGroup(name, parties[name]) if name in parties else ColourGroup(name, *next(unused)) for name in names]


def _colour_quintiles(values: np.ndarray) -> Colouring:
    is_known = np.isfinite(values)
    quintile_of = np.searchsorted(np.quantile(values[is_known], [0.2, 0.4, 0.6, 0.8]), values)
    used = np.unique(quintile_of[is_known])
    groups = []
    for quintile in used:
        members = values[is_known & (quintile_of == quintile)]
        name = f"{format_number(members.min())} to {format_number(members.max())}"
        groups.append(ColourGroup(name, VIRIDIS[4 - quintile]))
    return Colouring(groups, np.where(is_known, np.searchsorted(used, quintile_of), -1))


def list_colourings(
    table: pd.DataFrame, points: np.ndarray, built_in: dict[str, Colouring], colour_by: str | None
) -> dict[str, Colouring]:
    """Every way to colour the points, which are some rows of a table of attributes, with the one to show first.

    That is `colour_by`. Otherwise it is the attribute with the fewest groups if it has few, and failing that the first
    of the colourings that are `built_in` to the figure.
    """
    name_column = find_name_column(table)
    group_counts = {name: table[name].nunique() for name in table if name != name_column or name == colour_by}
    colourings = built_in | {
        name: colour_values(table[name]).select(points)
        for name, count in group_counts.items()
        if count > 1 or name == colour_by
    }
    if colour_by is not None and colour_by not in colourings:
        known = quote_some(dict.fromkeys([*colourings, *group_counts]), 12)
        raise InputError(f"colour_by must be one of {known}, not {colour_by!r}")
    suitable = [name for name, count in group_counts.items() if 1 < count <= min(2 * len(PALETTE), len(table) / 2)]
    first = colour_by or min(
        suitable, key=lambda name: (name != "party", group_counts[name]), default=next(iter(built_in))
    )
    return {first: colourings[first]} | dict(list(colourings.items())[:_MAX_COLOURINGS])
