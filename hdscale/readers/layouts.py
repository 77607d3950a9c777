"""Tables to a matrix, by whichever layout they have."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from hdscale.errors import InputError, listing
from hdscale.execution.executor import Runtime
from hdscale.readers.edits import selected
from hdscale.readers.long import read_long
from hdscale.readers.options import VOTE_OPTIONS, ReadOptions
from hdscale.readers.roles import could_be_long, long_roles, unused_columns
from hdscale.readers.rollcalls import is_voteview, read_voteview
from hdscale.readers.table import Table
from hdscale.readers.wide import read_wide
from hdscale.store.matrix import Matrix


def layout_of(table: Table, options: ReadOptions) -> str:
    if options.layout != "auto":
        return options.layout
    if not options.column and is_voteview(table):
        return "votes"
    if long_roles(table, options):
        return "long"
    if could_be_long(table, options):
        raise InputError(
            f"{table.source} has no header, and its first two columns could be ids or values; "
            "say --layout long if a line is one entry, or --layout wide if it is one row"
        )
    return "wide"


def read_tables(tables: Iterable[Table], options: ReadOptions, runtime: Runtime) -> Matrix:
    tables = iter(tables)
    first = next(tables)
    layout, tables = layout_of(first, options), chain([first], tables)
    if layout != "votes":
        options.refuse(VOTE_OPTIONS, "anything but roll calls")
    if layout == "wide":
        options.refuse(["time", "column", "value"], "a wide table")
        return read_wide(tables, options, runtime)
    options.refuse(["attributes"], "a long table")
    read = read_voteview if layout == "votes" else read_long
    matrix = read(tables, replace(options, layout=layout), runtime)
    if layout == "long" and (unused := unused_columns(first, options)):
        matrix = replace(matrix, notes=(*matrix.notes, f"columns not used: {listing(unused, 20)}"))
    return selected(matrix, options.select, runtime)
