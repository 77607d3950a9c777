"""Whether a table is long, and what each of its columns is for."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from hdscale.errors import InputError, listing
from hdscale.readers.cells import (
    filled,
    has_few_values,
    has_mostly_words,
    is_category,
    is_measured,
    is_numeric,
    is_value,
    recoding,
    repeats,
)
from hdscale.readers.column_names import is_id_name, is_label_name
from hdscale.readers.long_guesses import (
    describes_rows,
    entry_time,
    id_columns,
    lists_every_pair,
    pairs_seldom_repeat,
    time_is_an_id,
)
from hdscale.readers.options import ReadOptions
from hdscale.readers.table import HEAD_ROWS, Table, plain_name


def _with_ids(*names: str) -> tuple[str, ...]:
    return tuple(name + suffix for name in names for suffix in ("id", ""))


_ROWS = _with_ids("user", "customer", "rater", "reviewer", "row", "sample", "uid", "i")
_COLUMNS = _with_ids(
    "item", "movie", "product", "book", "isbn", "song", "column", "col", "variable", "node", "iid", "j"
)
_RATINGS = ("rating", "ratings", "stars", "score", "vote", "bookrating")
_COUNTS = ("count", "counts", "n", "present", "presence")
_TIMES = ("timestamp", "time", "date", "datetime", "ts")
_NAMES = {"row": _ROWS, "column": _COLUMNS, "value": (*_RATINGS, "value", *_COUNTS), "time": _TIMES}
# Nine characters with no point, and somewhere a year or the numbers of a date.
_STAMP = re.compile(r"(?=[^.]{9}).*(\d{4}|\d[-/:]\w)")
_IDS = ("row", "column")
_NAMELESS = ("", "unnamed0", "indexlevel0")


class Roles(NamedTuple):
    """Positions of columns. A row id may be made of several. With no value, every entry is 1.

    A `time_is_optional` if neither an option nor its usual name gave it that role, so that it must cause no error.
    """

    row: list[int]
    column: int
    value: int | None
    time: int | None
    time_is_optional: bool = False


def names_ids(names: Sequence[str], levels: Sequence[str]) -> bool:
    """Whether a header names the ids of a long table, and some of them are among `levels`."""
    keys, ids = set(map(plain_name, names)), {*_ROWS, *_COLUMNS, "icpsr", "rollnumber"}
    long = bool(keys & set(_ROWS) and keys & set(_COLUMNS)) or keys >= {"icpsr", "rollnumber", "castcode"}
    return long and any(plain_name(level) in ids for level in levels)


def long_roles(table: Table, options: ReadOptions, values: bool = True) -> Roles | None:
    """The columns' roles if the table is long, by the options, then by the header, then by position."""
    if options.layout == "wide":
        return None
    named, at = named_roles(table, options), header_roles(table, options)
    spare = _spare(table, options, at)
    asked = options.layout == "long" or options.column is not None or options.value is not None
    if not asked and _is_survey(table, at, spare):
        return None
    has_ids = "row" in at and "column" in at
    if not (asked or (has_ids and ("value" in at or len(spare) <= 1)) or _looks_long(table, options, named)):
        return None
    ids = [at[role] for role in _IDS if role in at]
    if "time" in at and options.time is None and time_is_an_id(table, at["time"], ids, spare, at.get("value")):
        spare = sorted([*spare, at.pop("time")])
    optional_time = "time" in at and "time" not in named
    for role in (role for role in _IDS if role not in at):
        if not spare:
            raise InputError(f"{table.source} has no column left for the {role} ids; it has {listing(table.names)}")
        at[role] = spare.pop(0)
        if not asked and is_measured(table.head[at[role]]):
            return None
    spare = [i for i in spare if table.names[i] or any(table.head[i])]
    if values and "value" not in at and spare and not (options.absent == "zero" and options.row and options.column):
        if len(spare) > 2 or (len(spare) == 2 and table.named):
            names = listing(table.names[i] for i in spare)
            raise InputError(
                f"{table.source}: name the values' column with --value (one of {names}), or if a line just means "
                "present, give --row, --column and --absent zero"
            )
        at["value"] = spare.pop(0)
    if not table.named and spare and "time" not in at:
        at["time"] = spare[0]
    return Roles([at["row"]], at["column"], at.get("value"), at.get("time"), optional_time)


def _spare(table: Table, options: ReadOptions, roles: dict[str, int]) -> list[int]:
    """The columns that have no role yet, and could be given one."""
    taken = {*roles.values(), *table.matching(options.drop, "drop")}
    if "row" in roles and "column" in roles:
        # The row numbers that pandas and R write, or the empty column that a spreadsheet leaves.
        taken |= {at for at, name in enumerate(table.names) if plain_name(name) in _NAMELESS}
    return [at for at in range(len(table.names)) if at not in taken]


def header_roles(table: Table, options: ReadOptions) -> dict[str, int]:
    """The `named_roles`, and those of columns that are only named like ids or like the time of an entry."""
    roles = named_roles(table, options)
    if "time" not in roles:
        time = entry_time(table, _spare(table, options, roles), options.day_first)
        if time is not None:
            roles["time"] = time
    return roles | _ids_beside_value(table, options, roles)


def _ids_beside_value(table: Table, options: ReadOptions, roles: dict[str, int]) -> dict[str, int]:
    """The ids that `roles` lack, as in `user_id,recipe_id,rating`, unless the table is a wide one with several ids."""
    lacking = [role for role in _IDS if role not in roles]
    if "value" not in roles or not lacking or options.attributes or _selects(table, options):
        return {}
    spare = _spare(table, options, roles)
    found = id_columns(table, spare, len(lacking))
    if len(found) < len(lacking):
        return {}
    ids = dict(zip(lacking, found, strict=True))
    others = (at for at in spare if not is_id_name(table.names[at]) and plain_name(table.names[at]) not in _NAMELESS)
    if not any(is_numeric(table.head[at]) for at in others):
        return ids
    # The other numbers could be the variables of a wide table, of which a score or a count would be just one more.
    is_rating = options.value is not None or plain_name(table.names[roles["value"]]) in ("rating", "ratings", "stars")
    rows, columns = (table.head[(roles | ids)[role]] for role in _IDS)
    first_id = min((roles | ids)[role] for role in _IDS)
    labels_lines = first_id in found and not repeats(table.head[first_id])
    are_pairs = not labels_lines and pairs_seldom_repeat(rows, columns) and not describes_rows(rows, columns)
    return ids if is_rating and are_pairs else {}


def _is_survey(table: Table, roles: dict[str, int], spare: list[int]) -> bool:
    """Whether a column with a name like `product` holds answers on the scale of others, in one line for each row."""
    if "row" not in roles or "column" not in roles:
        return False
    rows, answers = table.head[roles["row"]], table.head[roles["column"]]
    if is_id_name(table.names[roles["column"]]) or not (describes_rows(rows, answers) and is_numeric(answers)):
        return False
    scale = {*filled(answers), *filled(table.head[roles.get("value", roles["column"])])}
    others = (filled(table.head[at]) for at in spare)
    return any(is_category(cells) and set(cells) <= scale for cells in others)


def unused_columns(table: Table, options: ReadOptions) -> list[str]:
    """The names of a long table's columns that have no role and were not dropped."""
    roles = long_roles(table, replace(options, layout="long"))
    assert roles is not None
    used = {*roles.row, roles.column, roles.value, roles.time, *table.matching(options.drop, "drop")}
    return [name for at, name in enumerate(table.names) if at not in used and plain_name(name) not in _NAMELESS]


def named_roles(table: Table, options: ReadOptions) -> dict[str, int]:
    given = {role: getattr(options, role) for role in _NAMES}
    at = {role: table.position(name, role) for role, name in given.items() if name is not None}
    if len(set(at.values())) < len(at):
        raise InputError(f"the options {listing(at)} must name different columns")
    taken = table.matching(options.drop, "drop")
    for role, names in _NAMES.items():
        # In a table with columns a to z, i and j are no ids.
        found = (table.find(name) for name in names if len(name) > 1 or len(table.names) <= 4)
        free = [place for place in found if place is not None and place not in {*at.values(), *taken}]
        if role not in at and free:
            at[role] = free[0]
    return at


def _id_columns(table: Table) -> list[list[str]]:
    return [[str(cell).strip() for cell in column] for column in table.head[:2]]


def _begins_with_pairs(table: Table) -> bool:
    """Whether the first two of three or four columns could be ids, with few pairs of them repeated."""
    if not 3 <= len(table.names) <= 4:
        return False
    ids = _id_columns(table)
    whole = all(cell.removesuffix(".0").isdigit() or not is_value(cell, {}) for column in ids for cell in column)
    return whole and pairs_seldom_repeat(*ids)


def _looks_long(table: Table, options: ReadOptions, roles: dict[str, int]) -> bool:
    """Whether a table whose header does not say so has two columns of ids followed by little else.

    `roles` are those that the header does name.
    """
    if not 2 <= len(table.names) <= 4 or options.row is not None:
        return False
    (first, second), recode = _id_columns(table), recoding(options)
    if len(table.names) > 2 and options.absent is None and _has_a_line_for_each_row(table, roles):
        return False
    # Cells such as NA and None could be gaps or ids, and so count for neither.
    if has_mostly_words(second, recode) and not (
        options.recode
        or options.attributes
        or options.purpose.optional_attributes
        or options.drop
        or _selects(table, options)
    ):
        return not is_measured(first)
    if not _begins_with_pairs(table) or not second:
        return False
    return options.purpose.expects_ratings or _is_stamped(table) or (options.absent is not None)


def _is_stamped(table: Table) -> bool:
    """Whether a fourth column could hold dates, or seconds since 1970."""
    return len(table.names) == 4 and all(_STAMP.match(str(cell)) for cell in table.head[3])


def _has_a_line_for_each_row(table: Table, roles: dict[str, int]) -> bool:
    """Whether three or four columns are a wide table. A long one repeats its ids, and its second holds no answers."""
    first, second = _id_columns(table)
    if "column" in roles:
        return False
    distinct = len(set(first)) == len(first)
    if len(table.names) == 3:
        return table.named and distinct and "row" not in roles and is_category(second)
    # The first column of a wide table is often a date too, but then no other is named like a value.
    if _is_stamped(table) or ("time" in roles and (roles["time"] > 0 or "value" in roles)):
        return table.named and distinct and is_category(second)
    if not distinct:
        listed = "row" in roles or (roles.get("value") == 2 and _begins_with_pairs(table))
        return not listed and has_few_values(second) and has_mostly_words(second, {})
    if has_few_values(second) or is_label_name(table.names[1]):
        return True
    # In the first rows of a large long table, the ids need not repeat yet.
    is_short = len(first) < HEAD_ROWS // 2
    is_labelled = is_label_name(table.names[0]) or is_id_name(table.names[0])
    return table.named and (is_short or (is_labelled and "value" not in roles))


def _selects(table: Table, options: ReadOptions) -> bool:
    return table.named and any(table.has(str(name)) for name in options.select)


def could_be_long(table: Table, options: ReadOptions) -> bool:
    """Whether a file with no header, which nothing shows to be long, still has the look of a list of entries."""
    if table.named or not table.written or options.row is not None or not _begins_with_pairs(table):
        return False
    first = _id_columns(table)[0]
    return len(first) >= 10 and len(set(first)) < len(first)


def _is_panel(table: Table, roles: Roles) -> bool:
    """Whether the first lines give several ids a value on each of several dates, so that a later gap is no zero."""
    ids = (roles.row[0], roles.column)
    rows, columns = (table.head[at] for at in ids)
    is_dated = any(plain_name(table.names[at]) in _TIMES for at in ids)
    return is_dated and repeats(rows) and repeats(columns) and lists_every_pair(rows, columns)


def absent_pair(table: Table, roles: Roles, options: ReadOptions) -> str:
    name = "" if roles.value is None else plain_name(table.names[roles.value])
    if roles.value is None and options.purpose.needs_values:
        raise InputError(
            f"{table.source} has no column of values, only {listing(table.names)}; if each line does stand for "
            "the value 1, say --absent missing"
        )
    if options.absent:
        return options.absent
    if roles.value is None or (name in _COUNTS and not options.purpose.expects_ratings):
        return "zero"
    if name in _RATINGS or options.purpose.expects_ratings or (not table.named and roles.time is not None):
        return "missing"
    if _is_panel(table, roles):
        return "missing"
    raise InputError(
        f"{table.source} is a long table, but what does a pair with no line mean? "
        "Say --absent missing (as for ratings) or --absent zero (as for counts)"
    )
