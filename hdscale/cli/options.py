"""Options that several commands share. They have no defaults here: the functions' own apply."""

from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Any], Any]


def combine(*decorators: Decorator) -> Decorator:
    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def option(names: str, kind: Any, text: str, **settings: Any) -> Decorator:
    """`kind` is a type, a tuple of choices, a metavar for text, or `bool` for a flag."""
    if kind is bool:
        settings |= {"is_flag": True, "default": None}
    elif isinstance(kind, str):
        settings |= {"metavar": kind}
    else:
        settings |= {"type": click.Choice(kind) if isinstance(kind, tuple) else kind}
    return click.option(*names.split(), help=text, **settings)


def number_or_word(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    """A number, a list of numbers separated by commas, or else the text as it is."""
    try:
        numbers = [float(part) for part in (text or "").split(",")]
    except ValueError:
        return text
    return numbers if len(numbers) > 1 else numbers[0]


def _mapping(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    pairs = [part.rpartition("=") for text in texts for part in text.split(",")]
    if not all(sign for _, sign, _ in pairs):
        raise click.BadParameter("write it as FROM=TO,FROM=TO")
    return {key: value for key, _, value in pairs}


def _codes(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(code for text in texts for code in text.split(","))


def sources(paths: tuple[str, ...]) -> str | list[str]:
    return paths[0] if len(paths) == 1 else list(paths)


data = click.argument("data", nargs=-1, required=True)
quiet = option("-q --quiet", bool, "Show no progress.")
memory = option(
    "--memory-limit", "SIZE", "Bound on the resident memory of this process, or of each worker, such as 4GiB."
)
overwrite = option("--overwrite", bool, "Replace the output file if it exists.")
seed = option("--seed", int, "Seed of every random choice. [0]")
cluster = option("--cluster", "FILE_OR_ADDRESS", "Run on a Dask cluster instead of local threads.")
out = option("-o --out", "PATH", "Zarr store to write the result to.")
running = combine(out, memory, cluster, seed, quiet)

text = combine(
    option("--row", "NAME", "Column of row ids, or of a wide table's row labels."),
    option("--column", "NAME", "Column of column ids in a long table."),
    option("--header/--no-header", bool, "Whether the first line names the columns. [inferred]"),
    option("--delimiter", "TEXT", "Separator of the fields; 'tab', or ' ' for runs of blanks. [inferred]"),
    option("--encoding", "NAME", "Text encoding. [utf-8]"),
    option("--sheet", "NAME", "Sheet of a workbook, by name or by number from 1. [the only one with a table]"),
)
reading = combine(
    option(
        "--layout",
        ("auto", "long", "wide", "votes"),
        "One line an entry, one line a row, or Voteview's roll calls. [auto]",
    ),
    text,
    option("--value", "NAME", "Column of values in a long table, or array in a .npz, NetCDF or Zarr file."),
    option("--absent", ("missing", "zero"), "What a pair with no entry means."),
    option("--select", "NAME", "Keep only this column; may be repeated, and * matches any text.", multiple=True),
    option("--drop", "NAME", "Leave this column out; may be repeated, and * matches any text.", multiple=True),
    option("--missing", "CODE,...", "Values that mean missing, as in -999,refused.", multiple=True, callback=_codes),
    option(
        "--attribute attributes",
        "NAME",
        "Keep this column as an attribute of the rows; may be repeated.",
        multiple=True,
    ),
    option(
        "--recode",
        "FROM=TO,...",
        "Replace values, as in agree=1,disagree=0,9=missing.",
        multiple=True,
        callback=_mapping,
    ),
    option("--decimal", (".", ","), "Decimal mark. [inferred]"),
    option("--day-first/--month-first", bool, "How to read a date such as 01/02/2024. [inferred]"),
    option("--transpose", bool, "Swap rows and columns."),
    option("--sample-dim", "NAME", "Dimension, by name or number, that becomes the rows. [the first]"),
    option("--colour", bool, "Keep the colours of video or images."),
)
timed = option("--time", "NAME", "Column of times in a long table.")
votes = combine(
    option("--members", "FILE", "Voteview's members file. [the one beside the votes]"),
    option("--min-minority", float, "Leave out roll calls whose losing side is under this share."),
    option("--min-votes", int, "Leave out members with fewer votes."),
    option("--absence", ("missing", "nay"), "What a member's absence from a roll call counts as. [missing]"),
)
