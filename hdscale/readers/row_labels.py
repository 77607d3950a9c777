"""The labels and attributes of a wide table's rows. Text stays in Arrow buffers, where it costs only its bytes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.execution.budget import Budget
from hdscale.readers.cells import MISSING, is_text
from hdscale.readers.table import HEAD_ROWS, joined_chunks
from hdscale.readers.times import DAY_AND_MONTH, to_times
from hdscale.readers.wide_roles import WideRoles
from hdscale.store.labels import TEXT, attribute_name, axis


def packed(columns: Sequence[pa.Array]) -> np.ndarray:
    """Some rows of the label and attribute columns as bytes, which a checkpoint can hold. Text loses its padding."""
    trimmed = [pc.utf8_trim_whitespace(cells).fill_null("") if is_text(cells) else cells for cells in columns]
    table = pa.table(trimmed, names=list(map(str, range(len(columns)))))
    # The size is counted first, because a buffer that grows by doubling can take twice what it holds.
    _write(table, counter := pa.MockOutputStream())
    buffer = np.empty(counter.size(), np.uint8)
    _write(table, pa.FixedSizeBufferWriter(pa.py_buffer(buffer)))
    return buffer


def _write(table: pa.Table, sink: pa.NativeFile) -> None:
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)


class RowLabels:
    """Gathers the packed parts in order, within the memory budget."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._size = budget, 0
        self._parts: list[np.ndarray] = []

    def append(self, part: np.ndarray) -> None:
        self._size += part.nbytes
        # Labels that do not fit are only counted, so that the refusal can say how much they need.
        if self._needed <= self._budget.free:
            self._parts.append(part)

    @property
    def _needed(self) -> int:
        """The labels may take the half of the budget that is for data kept in memory."""
        return 2 * self._size

    def finish(self, count: int, roles: WideRoles, day_first: bool | None) -> pd.DataFrame:
        """The axis of `count` rows."""
        self._budget.require(self._needed, f"holding the labels of {count:,} rows", "leave them out with --drop")
        tables = [pa.ipc.open_stream(pa.py_buffer(part)).read_all() for part in self._parts]
        columns = [
            _dated(_series([chunk for table in tables for chunk in table.column(at).chunks]), day_first)
            for at in range(len(roles.extra))
        ]
        rows = axis(count if roles.label is None else pd.Index(tidy_labels(columns.pop())))
        for (name, at), cells in zip(roles.attributes.items(), columns, strict=True):
            tidy = tidy_labels(cells) if at in roles.ids else tidy_attribute(cells)
            rows[attribute_name(name)] = tidy.array if tidy.dtype == TEXT else tidy.to_numpy()
        return rows


def _series(chunks: list[pa.Array]) -> pd.Series:
    return joined_chunks(chunks).to_pandas(
        date_as_object=False, integer_object_nulls=True, types_mapper={pa.large_string(): TEXT}.get
    )


def _dated(cells: pd.Series, day_first: bool | None) -> pd.Series:
    """Text such as 01/02/2024 stays text, unless the order of day and month was given."""
    if day_first is None or not cells[:HEAD_ROWS].astype(str).str.match(DAY_AND_MONTH).any():
        return cells
    return pd.Series(to_times(cells, lambda at: f"row {at + 1:,} of the table", day_first))


def _as_text(cells: pd.Series) -> pd.Series:
    """With the empty text for a missing cell."""
    if cells.dtype != TEXT:
        cells = cells.astype(object).map(str, na_action="ignore").astype(TEXT)
    return cells.fillna("") if cells.hasnans else cells


def tidy_labels(cells: pd.Series) -> pd.Series:
    """Text loses ".0" if every label is a whole number."""
    if cells.dtype.kind in "biufM":
        return cells
    text = _as_text(cells)
    whole = text.iloc[0].endswith(".0") and text.str.fullmatch(r"-?\d+\.0").all()
    return text.str.removesuffix(".0") if whole else text


def tidy_attribute(cells: pd.Series) -> pd.Series:
    """Text that is all numbers as numbers; other text without its padding."""
    if cells.dtype.kind in "biufM":
        return cells
    text = _as_text(cells).str.strip()
    absent = text.str.lower().isin(MISSING)
    numeric = text.str.fullmatch(r"(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)")
    # A number with a leading zero is a code, and so is one with more digits than float64 keeps.
    if absent.all() or not (numeric | absent).all() or text.str.match(r"0\d|\d{16,}$").any():
        return text
    numbers = text.mask(absent).astype("float64[pyarrow]").astype(float)
    return numbers.astype(np.int64) if (numbers % 1 == 0).all() and numbers.abs().max() < 2**63 else numbers
