"""What each column of a wide table is for, as its name and its first rows show."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hdscale.errors import InputError, listing
from hdscale.readers.cells import (
    FEW,
    filled,
    has_mostly_words,
    is_category,
    is_fraction,
    is_numeric,
    is_value,
    is_yes_or_no,
    recoding,
)
from hdscale.readers.column_names import (
    QUALTRICS_FIELDS,
    is_id_name,
    is_idaho,
    is_label_name,
    is_remarks_name,
    is_surely_id,
    is_taxonomy_name,
    is_trait_name,
)
from hdscale.readers.options import ReadOptions
from hdscale.readers.table import INDEX, Table, plain_name

# Text is sought in this many columns at each end of a table. Between them, a word is an error when it is read.
_COLUMNS_SEARCHED = 1000
_TWO_WORDS = re.compile(r"[^\W\d_][^\w\s]*\s+[^\w\s]*[^\W\d_]")
Recode = Mapping[str, float]


class WideRoles(NamedTuple):
    """Positions of columns, and notes on those whose role was inferred.

    `ids` are the attributes that hold ids. `idle` columns have no name and begin empty, as spreadsheets leave them,
    and must stay so. `traits` are values that could be ids by their names, and must hold only 0 and 1 as they do at
    first. `empty_remarks` were left out for their names alone, and must not turn out to hold numbers.
    """

    values: list[int]
    label: int | None
    attributes: dict[str, int]
    ids: list[int]
    idle: list[int]
    traits: list[int]
    empty_remarks: list[int]
    notes: list[str]

    @property
    def extra(self) -> list[int]:
        return [*self.attributes.values(), *([] if self.label is None else [self.label])]


def wide_roles(table: Table, options: ReadOptions) -> WideRoles:
    names, recode = table.names, recoding(options)
    wanted = [*options.attributes, *filter(table.has, options.purpose.optional_attributes)]
    attributes = {name: table.position(name, "attribute") for name in wanted}
    taken = {*attributes.values(), *table.matching(options.drop, "drop")}
    idle = [at for at, name in enumerate(names) if not name and at not in taken and not any(table.head[at])]
    taken.update(idle)
    chosen = table.matching(options.select, "select")
    # A column that is selected by its own name, and not by a pattern, is a value whatever it looks like.
    insisted = table.matching([name for name in options.select if "*" not in str(name)], "select")
    fields = _qualtrics_fields(table) - taken - insisted
    free = [at for at in range(len(names)) if at not in taken and at not in fields]

    label = None if options.row is None else table.position(options.row, "row")
    if label is None and free:
        label = _apparent_label(table, free, recode, chosen)
    values = [at for at in free if at != label and (at in chosen or not chosen)]
    if label is not None and _labels_are_names(table, label, free):
        insisted.update(values)
    named_like_ids = [at for at in values if at not in insisted and is_id_name(names[at])]
    traits = [at for at in named_like_ids if is_trait_name(names[at]) and _is_zero_or_one(table.head[at], recode)]
    ids = [at for at in named_like_ids if at not in traits and _holds_ids(table, at, recode)]
    if label is None and ids and not table.indexed:
        label = max(ids, key=lambda at: len(filled(table.head[at], distinct=True)))
        ids.remove(label)

    ends = {*values[:_COLUMNS_SEARCHED], *values[-_COLUMNS_SEARCHED:]} - insisted - {label, *ids}
    taxonomy = [at for at in ends if is_taxonomy_name(names[at]) and _lacks_numbers(table.head[at], recode)]
    remarks = [at for at in ends if at not in taxonomy and _is_free_text(names[at], table.head[at], recode)]
    attributes |= {names[at]: at for at in (*ids, *taxonomy)}
    others = {label, *ids, *taxonomy, *remarks}
    values = [at for at in values if at not in others]
    if not values:
        raise InputError(f"{table.source} has no columns of values")
    _refuse_text(table, values, recode)
    inferred = {
        "kept as attributes and not as values": [*ids, *taxonomy],
        "left out as free text": remarks,
        "left out as Qualtrics's own fields": [at for at in fields if at != label and (at in chosen or not chosen)],
    }
    notes = [
        f"columns {what}: {listing((names[at] for at in sorted(places)), 20)}"
        for what, places in inferred.items()
        if places
    ]
    empty_remarks = sorted(at for at in remarks if not filled(table.head[at]))
    return WideRoles(values, label, attributes, ids, [] if chosen else idle, traits, empty_remarks, notes)


def _labels_are_names(table: Table, label: int, free: list[int]) -> bool:
    """Whether the rows are labelled as the columns are named, as in a table of correlations or distances."""
    labels = [str(cell).strip() for cell in table.head[label]]
    return len(labels) > 1 and labels == [table.names[at] for at in free if at != label][: len(labels)]


def _qualtrics_fields(table: Table) -> set[int]:
    if not all(map(table.has, ("ResponseId", "StartDate", "EndDate"))):
        return set()
    return {at for at in map(table.find, QUALTRICS_FIELDS.split()) if at is not None}


def _apparent_label(table: Table, free: list[int], recode: Recode, chosen: set[int]) -> int | None:
    """A saved index, or text that is named like a label, or else the first column if it looks like one."""
    if (index := table.find(plain_name(INDEX))) in free:
        return index
    named_text = (
        at
        for at in free[:_COLUMNS_SEARCHED] + free[-_COLUMNS_SEARCHED:]
        if (not table.names[at] or is_label_name(table.names[at]))
        and not all(is_value(cell, recode) for cell in table.head[at])
    )
    leading = next((at for at in free if not is_remarks_name(table.names[at])), free[0])
    first = next(named_text, leading)
    name, cells = table.names[first], [str(cell) for cell in table.head[first]]
    words = sum(not is_value(cell, recode) for cell in cells)
    if is_id_name(name) and (is_yes_or_no(cells) or _could_be_a_variable(table, first, recode)):
        return None
    if table.named and (not plain_name(name) or is_surely_id(name)):
        return first
    if table.named and is_label_name(name) and (words or len(set(cells)) == len(cells)):
        return first
    # A column of numbers with one slip in it is not a column of labels.
    if not words or words < len(cells) / 2 or len(set(cells)) <= min(2, len(cells) - 1):
        return None
    if is_category(cells) and not is_id_name(name) and (first in chosen or not chosen):
        raise InputError(
            f"{table.source}: the column {name!r} repeats a few words ({listing(filled(cells, distinct=True), 4)}); "
            "if they are answers give them numbers with --recode, and if not name the column in --row, "
            "--attribute or --drop"
        )
    return first


def _is_zero_or_one(column: Sequence[Any], recode: Recode) -> bool:
    cells = [cell.removesuffix(".0") for cell in filled(column) if cell.lower() not in recode]
    return len(cells) > 2 and set(cells) <= {"0", "1"}


def _could_be_a_variable(table: Table, at: int, recode: Recode) -> bool:
    """Whether the numbers in a column that is named like an id leave room for doubt."""
    name, cells = table.names[at], filled(table.head[at])
    if not is_numeric(cells):
        return False
    return is_idaho(name, table.names) or (_is_zero_or_one(cells, recode) and len(set(cells)) > 1)


def _holds_ids(table: Table, at: int, recode: Recode) -> bool:
    """Whether a column that is named like an id is one. Fractions are measurements, and yes and no are answers."""
    name, cells = table.names[at], filled(table.head[at])
    if any(map(is_fraction, cells)) or is_yes_or_no(cells):
        return False
    if at > 0 and is_idaho(name, table.names) and is_numeric(cells):
        return False
    if _could_be_a_variable(table, at, recode) or (not is_surely_id(name) and is_category(cells)):
        raise InputError(
            f"{table.source}: the column {name!r} is named like an id but could be a variable; {id_or_variable(name)}"
        )
    return True


def id_or_variable(name: str) -> str:
    """How to say what a doubtful column is."""
    return f"name it in --row, --attribute or --drop, or if it is a variable say --select '*' --select {name!r}"


def _lacks_numbers(column: Sequence[Any], recode: Recode) -> bool:
    return not filled(column) or has_mostly_words(column, recode)


def _is_free_text(name: str, column: Sequence[Any], recode: Recode) -> bool:
    """Whether a column is named like remarks, or holds phrases too varied to be the answers to a closed question."""
    if is_remarks_name(name):
        return _lacks_numbers(column, recode)
    phrases = [cell for cell in column if isinstance(cell, str) and " " in cell and _TWO_WORDS.search(cell)]
    if len(phrases) < 2 or any(phrase.strip().lower() in recode for phrase in phrases):
        return False
    cells, distinct = filled(column), filled(column, distinct=True)
    varied = len(distinct) > FEW or len(distinct) == len(cells)
    return varied and 2 * len(phrases) >= len(cells)


def _refuse_text(table: Table, positions: list[int], recode: Recode) -> None:
    """Several columns with no number in their first rows suggest that the table is not wide at all."""
    starts = ((at, table.head[at][:20]) for at in positions[:_COLUMNS_SEARCHED])
    text = [at for at, cells in starts if len(cells) > 2 and not any(is_value(cell, recode) for cell in cells)]
    if len(text) > 1:
        raise InputError(
            f"{table.source} has text, such as {str(table.head[text[0]][0])[:40]!r}, in the columns "
            f"{listing(table.names[at] for at in text)}. If a line is one entry, name its ids with --row and --column; "
            "if it is one row, use --select, --drop or --recode"
        )
