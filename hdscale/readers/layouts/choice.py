"""Chooses the layout of a table (long, wide or roll calls), and hands it to the reader of that layout."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from hdscale.errors import InputError, quote_some
from hdscale.execution.runtime import Runtime
from hdscale.readers.filtering import select_columns
from hdscale.readers.layouts.long import read_long
from hdscale.readers.layouts.long_roles import could_be_long, is_long, list_unused_columns
from hdscale.readers.layouts.rollcalls import is_voteview, read_voteview
from hdscale.readers.layouts.wide import read_wide
from hdscale.readers.options import VOTE_OPTIONS, ReadOptions
from hdscale.readers.tables.table import Table
from hdscale.store.matrix import Matrix


def infer_layout(table: Table, options: ReadOptions) -> str:
    """The layout that the options give, or else the one that the names and first rows show."""
    if options.layout != "auto":
        return options.layout
    if not options.column and is_voteview(table):
        return "votes"
    if is_long(table, options):
        return "long"
    if could_be_long(table, options):
        raise InputError(
            f"{table.source} has no header, and its first two columns could be ids or values; "
            "say --layout long if a line is one entry, or --layout wide if it is one row"
        )
    return "wide"


def read_tables(tables: Iterable[Table], options: ReadOptions, runtime: Runtime) -> Matrix:
    """Read tables with the same columns as one matrix. The first decides the layout."""
    tables = iter(tables)
    first = next(tables)
    layout = infer_layout(first, options)
    tables = chain([first], tables)
    if layout != "votes":
        options.refuse(VOTE_OPTIONS, "anything but roll calls")
    if layout == "wide":
        options.refuse(["time", "column", "value"], "a wide table")
        return read_wide(tables, options, runtime)
    options.refuse(["attributes"], "a long table")
    read = read_voteview if layout == "votes" else read_long
    matrix = read(tables, replace(options, layout=layout), runtime)
    unused = list_unused_columns(first, options) if layout == "long" else []
    if unused:
        matrix = replace(matrix, notes=(*matrix.notes, f"columns not used: {quote_some(unused, 20)}"))
    return select_columns(matrix, options.select, runtime)
