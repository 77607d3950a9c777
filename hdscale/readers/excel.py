"""One sheet of an Excel or OpenDocument workbook as a table. The sheet is held in memory while it is read."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from hdscale.errors import InputError, listing
from hdscale.execution.budget import Budget
from hdscale.readers.files import open_zip
from hdscale.readers.header import find_header, headed_table
from hdscale.readers.options import ReadOptions
from hdscale.readers.table import HEAD_ROWS, Part, Table, part_rows, plain_name

# Bytes of memory for each byte of a workbook's contents, while it is parsed.
_GROWTH = {".xlsx": 3, ".xlsm": 3, ".ods": 3, ".xlsb": 8, ".xls": 12}
Row = tuple[int, list[Any]]


def excel_table(path: Path, options: ReadOptions, budget: Budget | None) -> Table:
    if budget is not None:
        budget.require(_size(path) * _GROWTH[path.suffix.lower()], f"the workbook {path}", "save it as CSV")
    sheet = _load(path, options.sheet)
    source, write = f"{path}, sheet {sheet.name!r}", partial(_text, options.decimal)
    filled = (row for row in _rows(sheet) if any(cell is not None and write(cell).strip() for cell in row[1]))
    first = [
        (number, list(map(write, row))) for number, row in islice(filled, max(12, min(HEAD_ROWS, 2**18 // sheet.width)))
    ]
    if not first:
        raise InputError(f"{source} is empty")
    header = find_header(first, sheet.width, f"{source}, row", options)

    def parts(positions: list[int]) -> Iterator[Callable[[], Part]]:
        rows = islice(_rows(sheet), header.skipped, None)
        while some := list(islice(rows, part_rows(4 * sheet.width))):
            columns = [_column([row[at] for _, row in some], write) for at in positions]
            yield partial(Part, columns, partial(_row_of, source, some[0][0]))

    return headed_table(source, header, sheet.width, parts, f"sheet {sheet.name!r} of {path.name}", announce=True)


def _size(path: Path) -> int:
    if path.suffix.lower() == ".xls":
        return path.stat().st_size
    with open_zip(path) as archive:
        sizes = [member.file_size for member in archive.infolist()]
    # Sheets are loaded one at a time, beside the text that they share.
    return sum(sorted(sizes)[-2:])


def _load(path: Path, wanted: str | int | None) -> Any:
    import python_calamine as calamine

    try:
        with calamine.load_workbook(path) as book:
            sheets = [one for one in book.sheets_metadata if one.typ == calamine.SheetTypeEnum.WorkSheet]
            load = partial(book.get_sheet_by_name, load_merged_cells=False)
            if wanted is not None:
                sheet = load(_named([one.name for one in sheets], str(wanted), path))
            else:
                visible = [one.name for one in sheets if one.visible == calamine.SheetVisibleEnum.Visible]
                sheet = _only_table(visible, load, path)
    except (calamine.CalamineError, OSError) as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from None
    if not sheet.height:
        raise InputError(f"{path}, sheet {sheet.name!r} is empty")
    return sheet


def _named(names: list[str], wanted: str, path: Path) -> str:
    numbered = {str(at): name for at, name in enumerate(names, 1)}
    known = numbered | {plain_name(name): name for name in names}
    if (name := wanted if wanted in names else known.get(plain_name(wanted))) is None:
        raise InputError(f"--sheet names {wanted!r}, but {path} has {listing(names, 10)}, which count from 1")
    return name


def _only_table(names: list[str], load: Callable[[str], Any], path: Path) -> Any:
    """The one sheet with at least two rows and two columns. The others are empty, or notes."""
    found = list(islice((sheet for sheet in map(load, names) if min(sheet.height, sheet.width) > 1), 2))
    if not found:
        raise InputError(f"{path} has no sheet with a table of at least two rows and two columns")
    if len(found) > 1:
        raise InputError(f"{path} has several tables; choose one of {listing(names, 10)} with --sheet")
    return found[0]


def _rows(sheet: Any) -> Iterator[Row]:
    return enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True), 1)


def _row_of(source: str, first: int, row: int) -> str:
    return f"{source}, row {first + row:,}"


def _column(cells: Sequence[Any], write: Callable[[Any], str]) -> pa.Array:
    """Numbers as numbers if there is nothing else, and whole ones as integers; otherwise all as text."""
    if not set(map(type, cells)) <= {float, type(None)}:
        # Among text, the number 1.234 could pass for 1234; 1.2340 cannot.
        texts = (write(cell) + "0" * (type(cell) is float and repr(cell)[-4:-3] == ".") for cell in cells)
        return pa.array(texts, pa.large_string())
    numbers = pa.array(cells, pa.float64())
    try:
        whole = numbers.cast(pa.int64())
        # Past 2^53 a number has lost digits, and must not pass for an exact id.
        whole.cast(pa.float64())
    except pa.ArrowInvalid:
        return numbers
    return whole


def _text(decimal: str | None, cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal or ".")
    # An error such as #DIV/0! has a `value`, and is refused later like any other word.
    return "" if cell is None else str(getattr(cell, "value", cell))
