"""Evidence on the ids and times of a long table, for `long_roles` to use where the header lacks the usual names."""

import numpy as np
import pyarrow as pa

from hdscale.errors import InputError
from hdscale.readers.tables.cells import (
    Cells,
    drop_missing,
    has_few_levels,
    has_repeats,
    is_continuous,
    is_numeric,
    is_yes_or_no,
)
from hdscale.readers.tables.column_names import is_entry_time_name, is_id_name, is_update_time_name
from hdscale.readers.tables.table import Table
from hdscale.readers.tables.times import TimeParser, cast_plain_times

# Seconds since 1970 in the year 1973. A smaller number is more likely a duration, a year or a count.
_EARLIEST_SECONDS = 1e8


def find_entry_time(table: Table, unassigned: list[int], day_first: bool | None) -> int | None:
    """The unassigned column that tells, by its name and its first cells, when each entry was last written."""
    named = [position for position in unassigned if is_entry_time_name(table.names[position])]
    dated = [position for position in named if _holds_dates(table.head[position], day_first)]

    def rank(position: int) -> tuple[int, bool, bool]:
        """The fullest column comes first, then the time of an update, then one in numbers."""
        cells = table.head[position]
        return len(drop_missing(cells)), is_update_time_name(table.names[position]), is_numeric(cells)

    return max(dated, key=rank, default=None)


def _holds_dates(column: Cells, day_first: bool | None) -> bool:
    cells = pa.array(drop_missing(column), pa.large_string())
    if not len(cells):
        return False
    try:
        seconds = TimeParser(day_first).to_seconds(cells, cast_plain_times(cells), str)
    except InputError:
        return False
    return bool(np.nanmedian(seconds) >= _EARLIEST_SECONDS)


def find_id_columns(table: Table, unassigned: list[int], count: int) -> list[int]:
    """Up to `count` unassigned columns that are named like ids. One with a new id on each line is taken last."""
    named = [position for position in unassigned if is_id_name(table.names[position])]
    found = [
        position
        for position in named
        if not is_continuous(table.head[position]) and not is_yes_or_no(table.head[position])
    ]
    # In a short file no id need repeat. A line's own id then shows only by standing first.
    unique = [position for position in found if not has_repeats(table.head[position])]
    found.sort(key=lambda position: (position in unique, position in unique and position == 0))
    return sorted(found[:count])


def pairs_seldom_repeat(rows: Cells, columns: Cells) -> bool:
    """Whether at least four lines in five have a new pair of ids."""
    return len(set(zip(map(str, rows), map(str, columns), strict=True))) >= 0.8 * len(rows)


def is_one_line_per_row(rows: Cells, columns: Cells) -> bool:
    """Whether each line is a new row, and the supposed column ids are a few groups or answers."""
    return not has_repeats(rows) and has_few_levels(drop_missing(columns))


def has_every_pair(rows: Cells, columns: Cells) -> bool:
    """Whether the lines go once through all pairs of these ids, though they may stop within the last row or column."""
    pairs = set(zip(map(str, rows), map(str, columns), strict=True))
    height, width = len({row for row, _ in pairs}), len({column for _, column in pairs})
    return len(pairs) == len(rows) > max(2, height * width - max(height, width))


def must_time_be_an_id(table: Table, time: int, ids: list[int], unassigned: list[int], value: int | None) -> bool:
    """Whether the time must serve as an id, as in `date,ticker,close`. `ids` are the id columns found so far."""
    if value is not None and value < time:
        # In `user,rating,date` the items are lacking, and the dates must not pass for them.
        return False
    needed = 2 - len(ids)
    candidates = unassigned[:needed]
    if len(candidates) < needed or any(is_continuous(table.head[position]) for position in candidates):
        return True
    if value is not None or not candidates:
        return False
    # Whole numbers could be ids or values. They are values if the time and the other id already tell the lines apart.
    other, last = [*ids, *candidates]
    could_be_values = is_numeric(table.head[last]) and not is_id_name(table.names[last])
    return could_be_values and has_every_pair(table.head[time], table.head[other])
