"""The labels and attributes of a wide table's rows. Text stays in Arrow buffers, where it costs only its bytes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.execution.budget import Budget
from hdscale.readers.layouts.wide_roles import WideRoles
from hdscale.readers.tables.cells import MISSING_WORDS, is_text
from hdscale.readers.tables.table import HEAD_ROWS, join_chunks
from hdscale.readers.tables.times import DAY_AND_MONTH, parse_times
from hdscale.store.labels import TEXT, make_axis, to_attribute_name


def serialize_columns(columns: Sequence[pa.Array]) -> np.ndarray:
    """Turn a part of the label and attribute columns into bytes, which a checkpoint can hold. Text is trimmed."""
    trimmed = [pc.utf8_trim_whitespace(cells).fill_null("") if is_text(cells) else cells for cells in columns]
    table = pa.table(trimmed, names=list(map(str, range(len(columns)))))
    # The size is counted first, because a buffer that grows by doubling can take twice what it holds.
    counter = pa.MockOutputStream()
    _write(table, counter)
    buffer = np.empty(counter.size(), np.uint8)
    _write(table, pa.FixedSizeBufferWriter(pa.py_buffer(buffer)))
    return buffer


def _write(table: pa.Table, sink: pa.NativeFile) -> None:
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)


class RowLabels:
    """Gathers the serialized parts in order, within the memory budget."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._size = 0
        self._parts: list[np.ndarray] = []

    def append(self, part: np.ndarray) -> None:
        """Add the next result of `serialize_columns`."""
        self._size += part.nbytes
        # Labels that do not fit are only counted, so that the refusal can say how much they need.
        if self._needed_bytes <= self._budget.free:
            self._parts.append(part)

    @property
    def _needed_bytes(self) -> int:
        """The labels may take the half of the budget that is for data kept in memory."""
        return 2 * self._size

    def finish(self, count: int, roles: WideRoles, day_first: bool | None) -> pd.DataFrame:
        """The axis of `count` rows: their labels as the index, and their attributes as columns."""
        self._budget.require(self._needed_bytes, f"holding the labels of {count:,} rows", "leave them out with --drop")
        tables = [pa.ipc.open_stream(pa.py_buffer(part)).read_all() for part in self._parts]
        columns = [
            _parse_dates_if_asked(
                _to_series([chunk for table in tables for chunk in table.column(position).chunks]), day_first
            )
            for position in range(len(roles.metadata))
        ]
        rows = make_axis(count if roles.label is None else pd.Index(clean_labels(columns.pop())))
        for (name, position), cells in zip(roles.attributes.items(), columns, strict=True):
            cleaned = clean_labels(cells) if position in roles.id_attributes else clean_attribute(cells)
            rows[to_attribute_name(name)] = cleaned.array if cleaned.dtype == TEXT else cleaned.to_numpy()
        return rows


def _to_series(chunks: list[pa.Array]) -> pd.Series:
    return join_chunks(chunks).to_pandas(
        date_as_object=False, integer_object_nulls=True, types_mapper={pa.large_string(): TEXT}.get
    )


def _parse_dates_if_asked(cells: pd.Series, day_first: bool | None) -> pd.Series:
    """Text such as 01/02/2024 stays text, unless the order of day and month was given."""
    if day_first is None or not cells[:HEAD_ROWS].astype(str).str.match(DAY_AND_MONTH).any():
        return cells
    return pd.Series(parse_times(cells, lambda row: f"row {row + 1:,} of the table", day_first))


def _as_text(cells: pd.Series) -> pd.Series:
    """The cells as text, with the empty text for a missing one."""
    if cells.dtype != TEXT:
        cells = cells.astype(object).map(str, na_action="ignore").astype(TEXT)
    return cells.fillna("") if cells.hasnans else cells


def clean_text(cells: pd.Series) -> pd.Series:
    """Trim text, and write 12.0 as 12 so that it matches an id. Numbers and dates stay as they are."""
    if cells.dtype.kind in "biufM":
        return cells
    return cells.str.strip().str.replace(r"^(\d+)\.0+$", r"\1", regex=True)


def clean_labels(cells: pd.Series) -> pd.Series:
    """Keep numbers and dates, and make anything else text, without ".0" if every label is a whole number."""
    if cells.dtype.kind in "biufM":
        return cells
    text = _as_text(cells)
    are_whole = text.iloc[0].endswith(".0") and text.str.fullmatch(r"-?\d+\.0").all()
    return text.str.removesuffix(".0") if are_whole else text


def clean_attribute(cells: pd.Series) -> pd.Series:
    """Convert text that is all numbers to numbers, and trim any other text."""
    if cells.dtype.kind in "biufM":
        return cells
    text = _as_text(cells).str.strip()
    is_missing = text.str.lower().isin(MISSING_WORDS)
    is_number = text.str.fullmatch(r"(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)")
    # A number with a leading zero is a code, and so is one with more digits than float64 keeps.
    if is_missing.all() or not (is_number | is_missing).all() or text.str.match(r"0\d|\d{16,}$").any():
        return text
    numbers = text.mask(is_missing).astype("float64[pyarrow]").astype(float)
    return numbers.astype(np.int64) if (numbers % 1 == 0).all() and numbers.abs().max() < 2**63 else numbers
