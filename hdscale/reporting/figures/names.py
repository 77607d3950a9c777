"""What to call each node, row or column."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.reporting.figures.text import number, readable

_SHORT = 24
_ROLL_CALL_NAME = re.compile(r"[^,]*[A-Z]{2}[^,a-z]*, .+")


class Names(NamedTuple):
    """`short` fits in a picture; `full` is for tables and tooltips."""

    short: list[str]
    full: list[str]


def attributes(fit: xr.Dataset, dim: str) -> pd.DataFrame:
    """An axis's attributes, indexed by its labels."""
    columns = {
        str(name).removeprefix(f"{dim}_"): coord.values
        for name, coord in fit.coords.items()
        if coord.dims == (dim,) and name != dim
    }
    return pd.DataFrame(dict(sorted(columns.items())), index=fit.get_index(dim))


def name_column(table: pd.DataFrame) -> str | None:
    columns = {str(name).lower(): name for name in table}
    return next((columns[name] for name in ("name", "title", "label") if name in columns), None)


def with_name(table: pd.DataFrame) -> pd.DataFrame:
    """If no column is called a name, the first of text that hardly repeats becomes one."""
    texts = (name for name in table if table[name].dtype.kind not in "biufM")
    distinct = next((name for name in texts if table[name].nunique() > 0.9 * table[name].count()), None)
    return table if name_column(table) else table.rename(columns={distinct: "name"})


def names_of(table: pd.DataFrame) -> Names:
    """Labels that are mere numbers give way to a name attribute. Otherwise a picture takes the shorter of the two."""
    labels = [readable(label) for label in table.index]
    if (column := name_column(table)) is None:
        return Names(list(map(_both_ends, labels)), labels)
    given = ["" if pd.isna(name) else readable(name) for name in table[column]]
    names = [name or label for name, label in zip(given, labels, strict=True)]
    if all(label.isdigit() for label in labels):
        short, full = _surnames(names, table) or _titles(names), names
    else:
        short = min(labels, names, key=lambda texts: sum(map(len, texts)))
        full = [name if name == label else f"{name} ({label})" for name, label in zip(names, labels, strict=True)]
    return Names([readable(name, _SHORT) for name in short], full)


def facts_of(table: pd.DataFrame, figures: dict[str, np.ndarray]) -> list[list[str]]:
    """For each label, short lines on its first few attributes and on these figures."""
    columns = {name: table[name].tolist() for name in table.columns[:6] if name != name_column(table)}
    columns = {"id": list(map(readable, table.index))} | columns if name_column(table) else columns
    lines = [
        [
            "" if pd.isna(value) or value == "" else f"{readable(name, 24)}: {readable(number(value), 48)}"
            for value in own
        ]
        for name, own in (columns | figures).items()
    ]
    return [list(filter(None, own)) for own in zip(*lines, strict=True)]


def _both_ends(label: str) -> str:
    """Long labels tend to differ at one end or the other."""
    return label if len(label) <= _SHORT else f"{label[:9]}\u2026{label[10 - _SHORT :]}"


def _titles(names: list[str]) -> list[str]:
    """MovieLens's "Godfather, The (1972)" as "Godfather", unless another has the same title."""
    short = pd.Series([re.sub(r"(?<=.)(, (The|An?))?( \(.*\))? \(\d{4}\)$", "", name) for name in names], dtype=object)
    return short.where(~short.duplicated(keep=False), names).tolist()


def _surnames(names: list[str], table: pd.DataFrame) -> list[str] | None:
    """Voteview's "McCAIN, John Sidney" as "McCain", with the state or the first name if two share a surname."""
    if sum(bool(_ROLL_CALL_NAME.fullmatch(name)) for name in names) < 0.8 * len(names):
        return None
    parts = [name.partition(", ") for name in names]
    short = pd.Series([re.sub(r"\w+", _capitalised, surname) for surname, _, _ in parts], dtype=object)
    first = [given.partition(" ")[0] for _, _, given in parts]
    for extra in ([readable(state) for state in table["state"]], first) if "state" in table else (first,):
        short = short.where(~short.duplicated(keep=False), short + [f" ({text})" for text in extra])
    return short.tolist()


def _capitalised(word: re.Match[str]) -> str:
    text = word[0]
    start = max((at + 1 for at, char in enumerate(text) if char.islower()), default=0)
    return text[:start] + text[start:].capitalize()
