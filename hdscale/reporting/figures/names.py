"""What to call each node, row or column. A label identifies one, and a name is what a person would call it."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.reporting.figures.text import format_label, format_number

_SHORT_LENGTH = 24
_MAX_TOOLTIP_ATTRIBUTES = 6
_VOTEVIEW_NAME = re.compile(r"[^,]*[A-Z]{2}[^,a-z]*, .+")
_ARTICLE_AND_YEAR = re.compile(r"(?<=.)(, (The|An?))?( \(.*\))? \(\d{4}\)$")


class Names(NamedTuple):
    """Two names for each label: `short` fits in a picture, and `full` is for tables and tooltips."""

    short: list[str]
    full: list[str]

    def select(self, indices: np.ndarray) -> Names:
        return Names([self.short[index] for index in indices], [self.full[index] for index in indices])


def attribute_table(fit: xr.Dataset, dim: str) -> pd.DataFrame:
    """The coordinates along a dimension, indexed by its labels."""
    columns = {
        str(name).removeprefix(f"{dim}_"): coord.values
        for name, coord in fit.coords.items()
        if coord.dims == (dim,) and name != dim
    }
    return pd.DataFrame(dict(sorted(columns.items())), index=fit.get_index(dim))


def find_name_column(table: pd.DataFrame) -> str | None:
    """The column of a table of attributes that holds the names, if one does."""
    columns = {str(column).lower(): column for column in table}
    return next((columns[word] for word in ("name", "title", "label") if word in columns), None)


def guess_name_column(table: pd.DataFrame) -> pd.DataFrame:
    """If the table has no column of names, rename the first column of text that hardly repeats to "name"."""
    if find_name_column(table):
        return table
    for column in table:
        if table[column].dtype.kind not in "biufM" and table[column].nunique() > 0.9 * table[column].count():
            return table.rename(columns={column: "name"})
    return table


def choose_names(table: pd.DataFrame) -> Names:
    """The names of the rows of a table of attributes.

    Labels that are mere numbers give way to the column of names. Otherwise a picture takes the shorter of the two.
    """
    labels = [format_label(label) for label in table.index]
    name_column = find_name_column(table)
    if name_column is None:
        return Names(list(map(_cut_middle, labels)), labels)
    cells = ["" if pd.isna(name) else format_label(name) for name in table[name_column]]
    names = [name or label for name, label in zip(cells, labels, strict=True)]
    if all(label.isdigit() for label in labels):
        short = _shorten_to_surnames(names, table) or _shorten_titles(names)
        full = names
    else:
        short = min(labels, names, key=lambda texts: sum(map(len, texts)))
        full = [name if name == label else f"{name} ({label})" for name, label in zip(names, labels, strict=True)]
    return Names([format_label(name, _SHORT_LENGTH) for name in short], full)


def write_tooltips(table: pd.DataFrame, measures: Mapping[str, np.ndarray]) -> list[list[str]]:
    """For each row of a table of attributes, a line on each of its first few attributes and on each measure."""
    name_column = find_name_column(table)
    columns: dict[str, list[object] | np.ndarray] = {}
    if name_column:
        columns["id"] = list(map(format_label, table.index))
    columns |= {name: table[name].tolist() for name in table.columns[:_MAX_TOOLTIP_ATTRIBUTES] if name != name_column}
    columns |= measures
    return [
        [
            f"{format_label(name, 24)}: {format_label(format_number(value), 48)}"
            for name, value in zip(columns, row, strict=True)
            if not (pd.isna(value) or value == "")
        ]
        for row in zip(*columns.values(), strict=True)
    ]


def _cut_middle(label: str) -> str:
    """Long labels tend to differ at one end or the other."""
    return label if len(label) <= _SHORT_LENGTH else f"{label[:9]}\u2026{label[10 - _SHORT_LENGTH :]}"


def _shorten_titles(names: list[str]) -> list[str]:
    """MovieLens's "Godfather, The (1972)" as "Godfather", unless another has the same title."""
    short = pd.Series([_ARTICLE_AND_YEAR.sub("", name) for name in names], dtype=object)
    return short.where(~short.duplicated(keep=False), names).tolist()


def _shorten_to_surnames(names: list[str], table: pd.DataFrame) -> list[str] | None:
    """Voteview's "McCAIN, John Sidney" as "McCain", with the state or the first name if two share a surname."""
    if sum(bool(_VOTEVIEW_NAME.fullmatch(name)) for name in names) < 0.8 * len(names):
        return None
    parts = [name.partition(", ") for name in names]
    short = pd.Series([re.sub(r"\w+", _restore_case, surname) for surname, _, _ in parts], dtype=object)
    qualifiers = [[forenames.partition(" ")[0] for _, _, forenames in parts]]
    if "state" in table:
        qualifiers.insert(0, [format_label(state) for state in table["state"]])
    for texts in qualifiers:
        short = short.where(~short.duplicated(keep=False), short + [f" ({text})" for text in texts])
    return short.tolist()


def _restore_case(word: re.Match[str]) -> str:
    """Capitalise what follows the last small letter, so that "McCAIN" becomes "McCain"."""
    text = word[0]
    start = max((index + 1 for index, char in enumerate(text) if char.islower()), default=0)
    return text[:start] + text[start:].capitalize()
