"""Decides what each column of a wide table is for, from its name and its first rows.

A column holds values unless it is the row label, another id, a taxonomy, free text, or one of Qualtrics's own fields.
What is inferred is said in a note, and a column that could be either an id or a variable is an error that asks.
"""

import re
from typing import NamedTuple

from hdscale.errors import InputError, quote_some
from hdscale.readers.options import ReadOptions
from hdscale.readers.tables.cells import (
    MAX_CATEGORIES,
    Cells,
    Recoding,
    are_distinct,
    are_values,
    drop_missing,
    has_mostly_words,
    has_value,
    is_categorical,
    is_fraction,
    is_numeric,
    is_value,
    is_yes_or_no,
    parse_recoding,
)
from hdscale.readers.tables.column_names import (
    QUALTRICS_FIELDS,
    is_certain_id_name,
    is_id_name,
    is_idaho,
    is_indicator_name,
    is_label_name,
    is_remarks_name,
    is_taxonomy_name,
)
from hdscale.readers.tables.table import SAVED_INDEX, Table, normalize_name

# Text is sought in this many columns at each end of a table. Between them, a word is an error when it is read.
_COLUMNS_SEARCHED = 1000
_TWO_WORDS = re.compile(r"[^\W\d_][^\w\s]*\s+[^\w\s]*[^\W\d_]")


class WideRoles(NamedTuple):
    """The positions of a wide table's columns. The last three lists are guesses that the body must bear out."""

    values: list[int]
    label: int | None
    # The attributes of the rows by name, and those of them that hold ids.
    attributes: dict[str, int]
    id_attributes: list[int]
    notes: list[str]
    # Columns that have no name and begin empty, as spreadsheets leave them. They must stay empty.
    blank: list[int]
    # Values that are named like ids, as `patient` is, but begin with only 0 and 1. They must hold nothing larger.
    indicators: list[int]
    # Columns that begin empty and were left out for a name like `comments`. They must not turn out to be numeric.
    empty_remarks: list[int]

    @property
    def metadata(self) -> list[int]:
        """The columns that describe the rows: the attributes, and then the label."""
        attributes = list(self.attributes.values())
        return attributes if self.label is None else [*attributes, self.label]


def find_wide_roles(table: Table, options: ReadOptions) -> WideRoles:
    """Give roles to the columns: first those that the options name, then the label, the ids and the text."""
    names = table.names
    recoding = parse_recoding(options)
    wanted = [*options.attributes, *filter(table.has_column, options.purpose.optional_attributes)]
    attributes = {name: table.require_column(name, "attribute") for name in wanted}
    taken = {*attributes.values(), *table.match_columns(options.drop, "drop")}
    unnamed = (position for position, name in enumerate(names) if not name and position not in taken)
    blank = [position for position in unnamed if not any(table.head[position])]
    taken.update(blank)
    selected = table.match_columns(options.select, "select")
    # A column that is selected by its own name, and not by a pattern, holds values whatever it looks like.
    forced_values = table.match_columns([name for name in options.select if "*" not in str(name)], "select")
    qualtrics = _find_qualtrics_fields(table) - taken - forced_values
    candidates = [position for position in range(len(names)) if position not in taken and position not in qualtrics]

    label = None if options.row is None else table.require_column(options.row, "row")
    if label is None and candidates:
        label = _infer_label_column(table, candidates, recoding, selected)
    values = [position for position in candidates if position != label and (position in selected or not selected)]
    if label is not None and _are_labels_the_names(table, label, candidates):
        forced_values.update(values)

    named_like_ids = [position for position in values if position not in forced_values and is_id_name(names[position])]
    ids, indicators = _find_ids_and_indicators(table, named_like_ids, recoding)
    if label is None and ids and not table.has_index:
        label = max(ids, key=lambda position: len(set(drop_missing(table.head[position]))))
        ids.remove(label)

    searched = {*values[:_COLUMNS_SEARCHED], *values[-_COLUMNS_SEARCHED:]} - forced_values - {label, *ids}
    taxonomy, remarks = _find_taxonomy_and_remarks(table, searched, recoding)
    not_values = {label, *ids, *taxonomy, *remarks}
    values = [position for position in values if position not in not_values]
    if not values:
        raise InputError(f"{table.source} has no columns of values")
    _refuse_text(table, values, recoding)

    inferred = {
        "kept as attributes and not as values": [*ids, *taxonomy],
        "left out as free text": remarks,
        "left out as Qualtrics's own fields": list((qualtrics & selected if selected else qualtrics) - {label}),
    }
    return WideRoles(
        values=values,
        label=label,
        attributes=attributes | {names[position]: position for position in (*ids, *taxonomy)},
        id_attributes=ids,
        notes=[
            f"columns {fate}: {quote_some((names[position] for position in sorted(positions)), 20)}"
            for fate, positions in inferred.items()
            if positions
        ],
        blank=[] if selected else blank,
        indicators=indicators,
        empty_remarks=sorted(position for position in remarks if not drop_missing(table.head[position])),
    )


def _find_ids_and_indicators(table: Table, positions: list[int], recoding: Recoding) -> tuple[list[int], list[int]]:
    ids, indicators = [], []
    for position in positions:
        if is_indicator_name(table.names[position]) and _is_zero_or_one(table.head[position], recoding):
            indicators.append(position)
        elif _holds_ids(table, position, recoding):
            ids.append(position)
    return ids, indicators


def _find_taxonomy_and_remarks(table: Table, positions: set[int], recoding: Recoding) -> tuple[list[int], list[int]]:
    taxonomy, remarks = [], []
    for position in positions:
        name, cells = table.names[position], table.head[position]
        if is_taxonomy_name(name) and _lacks_numbers(cells, recoding):
            taxonomy.append(position)
        elif _is_free_text(name, cells, recoding):
            remarks.append(position)
    return taxonomy, remarks


def _are_labels_the_names(table: Table, label: int, candidates: list[int]) -> bool:
    """Whether the rows are labelled as the columns are named, as in a table of correlations or distances."""
    labels = [str(cell).strip() for cell in table.head[label]]
    return (
        len(labels) > 1
        and labels == [table.names[position] for position in candidates if position != label][: len(labels)]
    )


def _find_qualtrics_fields(table: Table) -> set[int]:
    if not all(map(table.has_column, ("ResponseId", "StartDate", "EndDate"))):
        return set()
    return {position for position in map(table.find_column, QUALTRICS_FIELDS.split()) if position is not None}


def _infer_label_column(table: Table, candidates: list[int], recoding: Recoding, selected: set[int]) -> int | None:
    """The row labels: a saved index, or text that is named like a label, or else the first column if it looks so."""
    index = table.find_column(SAVED_INDEX)
    if index in candidates:
        return index
    named_text = (
        position
        for position in candidates[:_COLUMNS_SEARCHED] + candidates[-_COLUMNS_SEARCHED:]
        if (not table.names[position] or is_label_name(table.names[position]))
        and not are_values(table.head[position], recoding)
    )
    leading = next((position for position in candidates if not is_remarks_name(table.names[position])), candidates[0])
    first = next(named_text, leading)
    name = table.names[first]
    cells = [str(cell) for cell in table.head[first]]
    word_count = sum(not is_value(cell, recoding) for cell in cells)
    if is_id_name(name) and (is_yes_or_no(cells) or _could_be_a_variable(table, first, recoding)):
        return None
    if table.has_header and (not normalize_name(name) or is_certain_id_name(name)):
        return first
    if table.has_header and is_label_name(name) and (word_count or are_distinct(cells)):
        return first
    # A column of numbers with one slip in it is not a column of labels.
    if not word_count or word_count < len(cells) / 2 or len(set(cells)) <= min(2, len(cells) - 1):
        return None
    if is_categorical(cells) and not is_id_name(name) and (first in selected or not selected):
        examples = quote_some(dict.fromkeys(drop_missing(cells)), 4)
        raise InputError(
            f"{table.source}: the column {name!r} repeats a few words ({examples}); "
            "if they are answers give them numbers with --recode, and if not name the column in --row, "
            "--attribute or --drop"
        )
    return first


def _is_zero_or_one(column: Cells, recoding: Recoding) -> bool:
    cells = [cell.removesuffix(".0") for cell in drop_missing(column) if cell.lower() not in recoding]
    return len(cells) > 2 and set(cells) <= {"0", "1"}


def _could_be_a_variable(table: Table, position: int, recoding: Recoding) -> bool:
    """Whether the numbers in a column that is named like an id leave room for doubt."""
    name, cells = table.names[position], drop_missing(table.head[position])
    if not is_numeric(cells):
        return False
    return is_idaho(name, table.names) or (_is_zero_or_one(cells, recoding) and len(set(cells)) > 1)


def _holds_ids(table: Table, position: int, recoding: Recoding) -> bool:
    """Whether a column that is named like an id is one. Fractions are measurements, and yes and no are answers."""
    name, cells = table.names[position], drop_missing(table.head[position])
    if any(map(is_fraction, cells)) or is_yes_or_no(cells):
        return False
    if position > 0 and is_idaho(name, table.names) and is_numeric(cells):
        return False
    if _could_be_a_variable(table, position, recoding) or (not is_certain_id_name(name) and is_categorical(cells)):
        raise InputError(
            f"{table.source}: the column {name!r} is named like an id but could be a variable; "
            f"{advise_on_doubtful_id(name)}"
        )
    return True


def advise_on_doubtful_id(name: str) -> str:
    """The end of a message, which tells how to say whether a column is an id or a variable."""
    return f"name it in --row, --attribute or --drop, or if it is a variable say --select '*' --select {name!r}"


def _lacks_numbers(column: Cells, recoding: Recoding) -> bool:
    return not drop_missing(column) or has_mostly_words(column, recoding)


def _is_free_text(name: str, column: Cells, recoding: Recoding) -> bool:
    """Whether a column is named like remarks, or holds phrases too varied to be the answers to a closed question."""
    if is_remarks_name(name):
        return _lacks_numbers(column, recoding)
    phrases = [cell for cell in column if isinstance(cell, str) and " " in cell and _TWO_WORDS.search(cell)]
    if len(phrases) < 2 or any(phrase.strip().lower() in recoding for phrase in phrases):
        return False
    cells = drop_missing(column)
    is_varied = len(set(cells)) > MAX_CATEGORIES or are_distinct(cells)
    return is_varied and 2 * len(phrases) >= len(cells)


def _refuse_text(table: Table, positions: list[int], recoding: Recoding) -> None:
    """Several columns with no number in their first rows suggest that the table is not wide at all."""
    starts = ((position, table.head[position][:20]) for position in positions[:_COLUMNS_SEARCHED])
    text = [position for position, cells in starts if len(cells) > 2 and not has_value(cells, recoding)]
    if len(text) > 1:
        raise InputError(
            f"{table.source} has text, such as {str(table.head[text[0]][0])[:40]!r}, in the columns "
            f"{quote_some(table.names[position] for position in text)}. If a line is one entry, name its ids with "
            "--row and --column; if it is one row, use --select, --drop or --recode"
        )
