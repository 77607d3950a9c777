"""The ids and times of a long table whose header does not give them their usual names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from hdscale.errors import InputError
from hdscale.readers.cells import filled, has_few_values, is_measured, is_numeric, is_yes_or_no, repeats
from hdscale.readers.column_names import is_entry_time_name, is_id_name, is_update_time_name
from hdscale.readers.table import Table
from hdscale.readers.times import Dates, quick_times

# Seconds since 1970 in the year 1973. A smaller number is more likely a duration, a year or a count.
_EARLIEST_COUNT = 1e8
Cells = Sequence[Any]


def entry_time(table: Table, spare: list[int], day_first: bool | None) -> int | None:
    """The spare column that tells, by its name and its first cells, when each entry was last written."""
    named = [at for at in spare if is_entry_time_name(table.names[at])]
    dated = [at for at in named if _holds_dates(table.head[at], day_first)]

    def preference(at: int) -> tuple[int, bool, bool]:
        cells = table.head[at]
        return len(filled(cells)), is_update_time_name(table.names[at]), is_numeric(cells)

    return max(dated, key=preference, default=None)


def _holds_dates(column: Cells, day_first: bool | None) -> bool:
    cells = pa.array(filled(column), pa.large_string())
    if not len(cells):
        return False
    try:
        seconds = Dates(day_first).seconds(cells, quick_times(cells), str)
    except InputError:
        return False
    return bool(np.nanmedian(seconds) >= _EARLIEST_COUNT)


def id_columns(table: Table, spare: list[int], count: int) -> list[int]:
    """Up to `count` spare columns that are named like ids. One with a new id on each line is the last to be taken."""
    named = [at for at in spare if is_id_name(table.names[at])]
    found = [at for at in named if not is_measured(table.head[at]) and not is_yes_or_no(table.head[at])]
    # In a short file no id need repeat. A line's own id then shows only by standing first.
    found.sort(key=lambda at: (not repeats(table.head[at]), at == 0 and not repeats(table.head[at])))
    return sorted(found[:count])


def pairs_seldom_repeat(rows: Cells, columns: Cells) -> bool:
    return len(set(zip(map(str, rows), map(str, columns), strict=True))) >= 0.8 * len(rows)


def describes_rows(rows: Cells, columns: Cells) -> bool:
    """Whether each line is a new row, and the supposed column ids are a few groups or answers."""
    return not repeats(rows) and has_few_values(filled(columns))


def lists_every_pair(rows: Cells, columns: Cells) -> bool:
    """Whether the lines go once through all pairs of these ids, though they may stop within the last row or column."""
    pairs = set(zip(map(str, rows), map(str, columns), strict=True))
    height, width = len({row for row, _ in pairs}), len({column for _, column in pairs})
    return len(pairs) == len(rows) > max(2, height * width - max(height, width))


def time_is_an_id(table: Table, time: int, ids: list[int], spare: list[int], value: int | None) -> bool:
    """Whether the time must serve as an id, as in `date,ticker,close`. `ids` are those that are known already."""
    if value is not None and value < time:
        # In `user,rating,date` the items are lacking, and the dates must not pass for them.
        return False
    needed = 2 - len(ids)
    candidates = spare[:needed]
    if len(candidates) < needed or any(is_measured(table.head[at]) for at in candidates):
        return True
    if value is not None or not candidates:
        return False
    # Whole numbers could be ids or values. They are values if the time and the other id already tell the lines apart.
    other, last = [*ids, *candidates]
    could_be_values = is_numeric(table.head[last]) and not is_id_name(table.names[last])
    return could_be_values and lists_every_pair(table.head[time], table.head[other])
