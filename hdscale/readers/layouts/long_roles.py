"""Decides whether a table is long, and which of its columns hold the row ids, column ids, values and times.

The evidence is taken in this order: the options, the usual names (`user`, `item`, `rating`), names that only suggest a
role (`recipe_id`, `created_at`), and last the columns' positions and first cells. An *unassigned* column is one that
has no role yet and was not dropped.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hdscale.errors import InputError, quote_some
from hdscale.readers.layouts.long_guesses import (
    find_entry_time,
    find_id_columns,
    has_every_pair,
    is_one_line_per_row,
    must_time_be_an_id,
    pairs_seldom_repeat,
)
from hdscale.readers.options import ReadOptions
from hdscale.readers.tables.cells import (
    are_distinct,
    drop_missing,
    has_few_levels,
    has_mostly_words,
    has_repeats,
    is_categorical,
    is_continuous,
    is_numeric,
    is_value,
    parse_recoding,
)
from hdscale.readers.tables.column_names import is_id_name, is_label_name
from hdscale.readers.tables.table import HEAD_ROWS, Table, normalize_name


def _add_id_suffix(*names: str) -> tuple[str, ...]:
    return tuple(name + suffix for name in names for suffix in ("id", ""))


_ROW_NAMES = _add_id_suffix("user", "customer", "rater", "reviewer", "row", "sample", "uid", "i")
_COLUMN_NAMES = _add_id_suffix(
    "item", "movie", "product", "book", "isbn", "song", "column", "col", "variable", "node", "iid", "j"
)
_CERTAIN_RATING_NAMES = ("rating", "ratings", "stars")
_RATING_NAMES = (*_CERTAIN_RATING_NAMES, "score", "vote", "bookrating")
_COUNT_NAMES = ("count", "counts", "n", "present", "presence")
_TIME_NAMES = ("timestamp", "time", "date", "datetime", "ts")
_USUAL_NAMES = {
    "row": _ROW_NAMES,
    "column": _COLUMN_NAMES,
    "value": (*_RATING_NAMES, "value", *_COUNT_NAMES),
    "time": _TIME_NAMES,
}
# A timestamp begins with nine characters that are not points, and has a year or the numbers of a date.
_TIMESTAMP = re.compile(r"(?=[^.]{9}).*(\d{4}|\d[-/:]\w)")
_ID_ROLES = ("row", "column")
# What pandas and R call the row numbers that they write, and a spreadsheet an empty column.
_PLACEHOLDER_NAMES = ("", "unnamed0", "indexlevel0")

# The position of the column that has each role found so far: "row", "column", "value" or "time".
type RolePositions = dict[str, int]


class LongRoles(NamedTuple):
    """The positions of a long table's columns."""

    # A row id may be made of several columns, as a roll call's is.
    row: list[int]
    column: int
    # With no column of values, every entry is 1.
    value: int | None
    time: int | None
    # A time column that neither an option nor a usual name chose is only a guess, so its cells must cause no error.
    is_time_guessed: bool = False


def has_ids_in_index(names: Sequence[str], levels: Sequence[str]) -> bool:
    """Whether a DataFrame's `names` are those of a long table, and its index `levels` hold some of the ids."""
    normal = set(map(normalize_name, names))
    has_both_ids = not normal.isdisjoint(_ROW_NAMES) and not normal.isdisjoint(_COLUMN_NAMES)
    is_voteview = normal >= {"icpsr", "rollnumber", "castcode"}
    id_names = {*_ROW_NAMES, *_COLUMN_NAMES, "icpsr", "rollnumber"}
    return (has_both_ids or is_voteview) and any(normalize_name(level) in id_names for level in levels)


def is_long(table: Table, options: ReadOptions) -> bool:
    """Whether the options, the header or the first rows show that each line is one entry."""
    roles = find_header_roles(table, options)
    if options.column is not None or options.value is not None:
        return True
    unassigned = _list_unassigned(table, options, roles)
    if _is_survey(table, roles, unassigned):
        return False
    header_suffices = "row" in roles and "column" in roles and ("value" in roles or len(unassigned) <= 1)
    if not (header_suffices or _looks_long(table, options, find_named_roles(table, options))):
        return False
    # Columns that would be ids only by their position must not hold measurements.
    by_position = _find_ids_by_position(table, options, roles)
    return not any(is_continuous(table.head[position]) for position in by_position.values())


def find_long_roles(table: Table, options: ReadOptions, *, ids_only: bool = False) -> LongRoles:
    """Give roles to the columns of a table that is known to be long. With `ids_only`, no values are looked for."""
    roles = find_header_roles(table, options)
    by_position = _find_ids_by_position(table, options, roles)
    if _is_time_needed_as_id(table, options, roles):
        del roles["time"]
    is_time_guessed = "time" in roles and "time" not in find_named_roles(table, options)
    unassigned = [
        position
        for position in _list_unassigned(table, options, roles)
        if position not in by_position.values() and (table.names[position] or any(table.head[position]))
    ]
    roles |= by_position
    for role in _ID_ROLES:
        if role not in roles:
            raise InputError(f"{table.source} has no column left for the {role} ids; it has {quote_some(table.names)}")
    is_presence = options.absent == "zero" and options.row and options.column
    if "value" not in roles and unassigned and not ids_only and not is_presence:
        # With no header, two more columns are the values and the times.
        if len(unassigned) > (1 if table.has_header else 2):
            names = quote_some(table.names[position] for position in unassigned)
            raise InputError(
                f"{table.source}: name the values' column with --value (one of {names}), or if a line just means "
                "present, give --row, --column and --absent zero"
            )
        roles["value"] = unassigned.pop(0)
    if not table.has_header and unassigned and "time" not in roles:
        roles["time"] = unassigned[0]
    return LongRoles([roles["row"]], roles["column"], roles.get("value"), roles.get("time"), is_time_guessed)


def _find_ids_by_position(table: Table, options: ReadOptions, roles: RolePositions) -> RolePositions:
    """Give the id roles that the header left open to the first unassigned columns, as far as those go."""
    candidates = _list_unassigned(table, options, roles)
    if _is_time_needed_as_id(table, options, roles):
        candidates = sorted([*candidates, roles["time"]])
    return dict(zip((role for role in _ID_ROLES if role not in roles), candidates, strict=False))


def _is_time_needed_as_id(table: Table, options: ReadOptions, roles: RolePositions) -> bool:
    if "time" not in roles or options.time is not None:
        return False
    ids = [roles[role] for role in _ID_ROLES if role in roles]
    return must_time_be_an_id(table, roles["time"], ids, _list_unassigned(table, options, roles), roles.get("value"))


def _list_unassigned(table: Table, options: ReadOptions, roles: RolePositions) -> list[int]:
    taken = {*roles.values(), *table.match_columns(options.drop, "drop")}
    if "row" in roles and "column" in roles:
        taken |= {position for position, name in enumerate(table.names) if normalize_name(name) in _PLACEHOLDER_NAMES}
    return [position for position in range(len(table.names)) if position not in taken]


def find_header_roles(table: Table, options: ReadOptions) -> RolePositions:
    """The roles of `find_named_roles`, and those of columns that are only named like ids or like an entry's time."""
    roles = find_named_roles(table, options)
    if "time" not in roles:
        time = find_entry_time(table, _list_unassigned(table, options, roles), options.day_first)
        if time is not None:
            roles["time"] = time
    return roles | _find_ids_beside_value(table, options, roles)


def _find_ids_beside_value(table: Table, options: ReadOptions, roles: RolePositions) -> RolePositions:
    """The ids that `roles` lack, as in `user_id,recipe_id,rating`, unless the table is a wide one with several ids."""
    lacking = [role for role in _ID_ROLES if role not in roles]
    if "value" not in roles or not lacking or options.attributes or _selects_table_columns(table, options):
        return {}
    unassigned = _list_unassigned(table, options, roles)
    found = find_id_columns(table, unassigned, len(lacking))
    if len(found) < len(lacking):
        return {}
    ids = dict(zip(lacking, found, strict=True))
    others = (
        position
        for position in unassigned
        if not is_id_name(table.names[position]) and normalize_name(table.names[position]) not in _PLACEHOLDER_NAMES
    )
    if not any(is_numeric(table.head[position]) for position in others):
        return ids
    # The other numbers could be the variables of a wide table, of which a score or a count would be just one more.
    is_rating = options.value is not None or normalize_name(table.names[roles["value"]]) in _CERTAIN_RATING_NAMES
    rows, columns = (table.head[(roles | ids)[role]] for role in _ID_ROLES)
    # A first id that is new on each line labels the rows of a wide table.
    first_id = min((roles | ids)[role] for role in _ID_ROLES)
    labels_lines = first_id in found and not has_repeats(table.head[first_id])
    are_pairs = not labels_lines and pairs_seldom_repeat(rows, columns) and not is_one_line_per_row(rows, columns)
    return ids if is_rating and are_pairs else {}


def _is_survey(table: Table, roles: RolePositions, unassigned: list[int]) -> bool:
    """Whether a column with a name like `product` holds answers on the scale of others, in one line for each row."""
    if "row" not in roles or "column" not in roles:
        return False
    rows, answers = table.head[roles["row"]], table.head[roles["column"]]
    if is_id_name(table.names[roles["column"]]) or not (is_one_line_per_row(rows, answers) and is_numeric(answers)):
        return False
    scale = {*drop_missing(answers), *drop_missing(table.head[roles.get("value", roles["column"])])}
    others = (drop_missing(table.head[position]) for position in unassigned)
    return any(is_categorical(cells) and set(cells) <= scale for cells in others)


def list_unused_columns(table: Table, options: ReadOptions) -> list[str]:
    """The names of a long table's columns that have no role and were not dropped."""
    roles = find_long_roles(table, options)
    used = {*roles.row, roles.column, roles.value, roles.time, *table.match_columns(options.drop, "drop")}
    return [
        name
        for position, name in enumerate(table.names)
        if position not in used and normalize_name(name) not in _PLACEHOLDER_NAMES
    ]


def find_named_roles(table: Table, options: ReadOptions) -> RolePositions:
    """The roles that the options give, and then those that columns have by their usual names."""
    chosen = {role: getattr(options, role) for role in _USUAL_NAMES}
    roles = {role: table.require_column(name, role) for role, name in chosen.items() if name is not None}
    if len(set(roles.values())) < len(roles):
        raise InputError(f"the options {quote_some(roles)} must name different columns")
    dropped = table.match_columns(options.drop, "drop")
    for role, names in _USUAL_NAMES.items():
        # In a table with columns a to z, i and j are not ids.
        found = (table.find_column(name) for name in names if len(name) > 1 or len(table.names) <= 4)
        free = [position for position in found if position is not None and position not in {*roles.values(), *dropped}]
        if role not in roles and free:
            roles[role] = free[0]
    return roles


def _get_first_two_columns(table: Table) -> list[list[str]]:
    return [[str(cell).strip() for cell in column] for column in table.head[:2]]


def _begins_with_pairs(table: Table) -> bool:
    """Whether the first two of three or four columns could be ids, with few pairs of them repeated."""
    if not 3 <= len(table.names) <= 4:
        return False
    ids = _get_first_two_columns(table)
    are_words_or_integers = all(
        cell.removesuffix(".0").isdigit() or not is_value(cell, {}) for column in ids for cell in column
    )
    return are_words_or_integers and pairs_seldom_repeat(*ids)


def _looks_long(table: Table, options: ReadOptions, roles: RolePositions) -> bool:
    """Whether a table whose header does not say so has two columns of ids followed by little else.

    `roles` are those that the header does name.
    """
    if not 2 <= len(table.names) <= 4 or options.row is not None:
        return False
    first, second = _get_first_two_columns(table)
    if len(table.names) > 2 and options.absent is None and _looks_wide(table, roles):
        return False
    # A wide table has words in its second column only if the options say what to do with them.
    expects_words = options.recode or options.attributes or options.purpose.optional_attributes or options.drop
    has_word_ids = has_mostly_words(second, parse_recoding(options)) and not expects_words
    if has_word_ids and not _selects_table_columns(table, options):
        return not is_continuous(first)
    if not _begins_with_pairs(table) or not second:
        return False
    return options.purpose.expects_ratings or _ends_with_timestamps(table) or (options.absent is not None)


def _ends_with_timestamps(table: Table) -> bool:
    """Whether a fourth column could hold dates, or seconds since 1970."""
    return len(table.names) == 4 and all(_TIMESTAMP.match(str(cell)) for cell in table.head[3])


def _looks_wide(table: Table, roles: RolePositions) -> bool:
    """Whether three or four columns are a wide table. A long one repeats its ids, and its second holds no answers."""
    if "column" in roles:
        return False
    first, second = _get_first_two_columns(table)
    # As in `name,answer,age`: a new label on each line, and then a few answers in no order.
    has_label_and_answers = table.has_header and are_distinct(first) and is_categorical(second)
    if len(table.names) == 3:
        return has_label_and_answers and "row" not in roles
    # A time suggests a log of entries. A wide table often begins with a date too, but has no column named like a value.
    if _ends_with_timestamps(table) or ("time" in roles and (roles["time"] > 0 or "value" in roles)):
        return has_label_and_answers
    if not are_distinct(first):
        # Repeated measures of one subject are wide, with a few words for the conditions in the second column.
        lists_entries = "row" in roles or (roles.get("value") == 2 and _begins_with_pairs(table))
        return not lists_entries and has_few_levels(second) and has_mostly_words(second, {})
    if has_few_levels(second) or is_label_name(table.names[1]):
        return True
    # In the first rows of a large long table, the ids need not repeat yet.
    is_short = len(first) < HEAD_ROWS // 2
    is_labelled = is_label_name(table.names[0]) or is_id_name(table.names[0])
    return table.has_header and (is_short or (is_labelled and "value" not in roles))


def _selects_table_columns(table: Table, options: ReadOptions) -> bool:
    return table.has_header and any(table.has_column(str(name)) for name in options.select)


def could_be_long(table: Table, options: ReadOptions) -> bool:
    """Whether a file with no header, which nothing shows to be long, still has the look of a list of entries."""
    if table.has_header or not table.is_text_or_sheet or options.row is not None or not _begins_with_pairs(table):
        return False
    first = _get_first_two_columns(table)[0]
    return len(first) >= 10 and not are_distinct(first)


def _is_panel(table: Table, roles: LongRoles) -> bool:
    """Whether the first lines give several ids a value on each of several dates, so that a later gap is no zero."""
    ids = (roles.row[0], roles.column)
    rows, columns = (table.head[position] for position in ids)
    is_dated = any(normalize_name(table.names[position]) in _TIME_NAMES for position in ids)
    return is_dated and has_repeats(rows) and has_repeats(columns) and has_every_pair(rows, columns)


def infer_absent(table: Table, roles: LongRoles, options: ReadOptions) -> str:
    """What a pair with no line means: "missing" or "zero". Where nothing shows which, the user is asked."""
    name = "" if roles.value is None else normalize_name(table.names[roles.value])
    if roles.value is None and options.purpose.needs_values:
        raise InputError(
            f"{table.source} has no column of values, only {quote_some(table.names)}; if each line does stand for "
            "the value 1, say --absent missing"
        )
    if options.absent:
        return options.absent
    if roles.value is None or (name in _COUNT_NAMES and not options.purpose.expects_ratings):
        return "zero"
    if name in _RATING_NAMES or options.purpose.expects_ratings or (not table.has_header and roles.time is not None):
        return "missing"
    if _is_panel(table, roles):
        return "missing"
    raise InputError(
        f"{table.source} is a long table, but what does a pair with no line mean? "
        "Say --absent missing (as for ratings) or --absent zero (as for counts)"
    )
