"""Opens one sheet of an Excel or OpenDocument workbook as a table. The sheet is held in memory while it is read."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from hdscale.errors import InputError, quote_some
from hdscale.execution.budget import Budget
from hdscale.readers.formats.compression import open_zip
from hdscale.readers.options import ReadOptions
from hdscale.readers.tables.header import NumberedRow, build_table, find_header
from hdscale.readers.tables.table import (
    HEAD_ROWS,
    Part,
    PartLoader,
    Table,
    choose_part_height,
    describe_row,
    normalize_name,
)

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

# The bytes of memory that parsing takes, for each byte of a workbook's uncompressed contents.
_MEMORY_PER_BYTE = {".xlsx": 3, ".xlsm": 3, ".ods": 3, ".xlsb": 8, ".xls": 12}


def open_workbook(path: Path, options: ReadOptions, budget: Budget | None) -> Table:
    """Load the sheet that the options name, or else the only one with a table, and find its header."""
    if budget is not None:
        needed = _measure_contents(path) * _MEMORY_PER_BYTE[path.suffix.lower()]
        budget.require(needed, f"the workbook {path}", "save it as CSV")
    sheet = _load_sheet(path, options.sheet)
    source = f"{path}, sheet {sheet.name!r}"
    head = _read_head(sheet, options.decimal)
    if not head:
        raise InputError(f"{source} is empty")
    header = find_header(head, sheet.width, f"{source}, row", options)

    def loaders(positions: list[int]) -> Iterator[PartLoader]:
        rows_before = header.skipped_lines
        remaining = islice(_iterate_rows(sheet), rows_before, None)
        # Cells are Python objects here, so a part has a quarter of the usual number.
        while rows := list(islice(remaining, choose_part_height(4 * sheet.width))):
            columns = [_to_arrow([row[position] for row in rows], options.decimal) for position in positions]
            yield partial(Part, columns, partial(describe_row, source, rows_before))
            rows_before += len(rows)

    short_name = f"sheet {sheet.name!r} of {path.name}"
    return build_table(header, sheet.width, loaders, source=source, short_name=short_name, is_part_of_file=True)


def _measure_contents(path: Path) -> int:
    if path.suffix.lower() == ".xls":
        return path.stat().st_size
    with open_zip(path) as archive:
        sizes = [member.file_size for member in archive.infolist()]
    # Sheets are loaded one at a time, beside the text that they share.
    return sum(sorted(sizes)[-2:])


def _load_sheet(path: Path, wanted: str | int | None) -> CalamineSheet:
    import python_calamine as calamine

    try:
        with calamine.load_workbook(path) as book:
            sheets = [info for info in book.sheets_metadata if info.typ == calamine.SheetTypeEnum.WorkSheet]
            load = partial(book.get_sheet_by_name, load_merged_cells=False)
            if wanted is not None:
                sheet = load(_find_sheet_name([info.name for info in sheets], str(wanted), path))
            else:
                visible = [info.name for info in sheets if info.visible == calamine.SheetVisibleEnum.Visible]
                sheet = _load_only_table(visible, load, path)
    except (calamine.CalamineError, OSError) as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from None
    if not sheet.height:
        raise InputError(f"{path}, sheet {sheet.name!r} is empty")
    return sheet


def _find_sheet_name(names: list[str], wanted: str, path: Path) -> str:
    if wanted in names:
        return wanted
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    known = by_number | {normalize_name(name): name for name in names}
    if normalize_name(wanted) not in known:
        raise InputError(f"--sheet names {wanted!r}, but {path} has {quote_some(names, 10)}, which count from 1")
    return known[normalize_name(wanted)]


def _load_only_table(names: list[str], load: Callable[[str], CalamineSheet], path: Path) -> CalamineSheet:
    """The one sheet with at least two rows and two columns. The others are empty, or hold notes."""
    tables = list(islice((sheet for sheet in map(load, names) if min(sheet.height, sheet.width) > 1), 2))
    if not tables:
        raise InputError(f"{path} has no sheet with a table of at least two rows and two columns")
    if len(tables) > 1:
        raise InputError(f"{path} has several tables; choose one of {quote_some(names, 10)} with --sheet")
    return tables[0]


def _iterate_rows(sheet: CalamineSheet) -> Iterator[Sequence[object]]:
    return sheet.iter_rows(preserve_errors=True, empty_as_none=True)


def _read_head(sheet: CalamineSheet, decimal: str | None) -> list[NumberedRow]:
    """The first rows that are not empty, as text."""
    rows = (
        (number, [_to_text(cell, decimal) for cell in row])
        for number, row in enumerate(_iterate_rows(sheet), 1)
        if any(cell is not None and _to_text(cell, decimal).strip() for cell in row)
    )
    return list(islice(rows, max(12, min(HEAD_ROWS, 2**18 // sheet.width))))


def _to_arrow(cells: Sequence[object], decimal: str | None) -> pa.Array:
    """A column of nothing but numbers stays numeric, as integers if they are whole. Any other becomes text."""
    if not set(map(type, cells)) <= {float, type(None)}:
        return pa.array((_to_unambiguous_text(cell, decimal) for cell in cells), pa.large_string())
    numbers = pa.array(cells, pa.float64())
    try:
        integers = numbers.cast(pa.int64())
        # This cast fails past 2^53, where a number has lost digits and must not pass for an exact id.
        integers.cast(pa.float64())
    except pa.ArrowInvalid:
        return numbers
    return integers


def _to_unambiguous_text(cell: object, decimal: str | None) -> str:
    """Among text, the number 1.234 could pass for 1234, so it is written as 1.2340."""
    has_three_decimals = type(cell) is float and repr(cell)[-4:-3] == "."
    return _to_text(cell, decimal) + "0" if has_three_decimals else _to_text(cell, decimal)


def _to_text(cell: object, decimal: str | None) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal or ".")
    # An error such as #DIV/0! has a `value`, and is refused later like any other word.
    return "" if cell is None else str(getattr(cell, "value", cell))
