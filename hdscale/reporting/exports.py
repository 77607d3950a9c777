"""How a package declares the parts of a result that can be exported, and the parts that several methods share."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import xarray as xr

from hdscale.catalogue import look_up
from hdscale.declarations.shared import Location
from hdscale.errors import InputError, quote_some
from hdscale.reporting.files import TABLE_SUFFIXES, OutputPath, check_output_file, check_suffix, write_tables


class Destination(NamedTuple):
    """Where to export to. It must not be, or lie in, any of the `inputs`."""

    out: Location
    overwrite: bool
    inputs: tuple[object, ...]


type Writer = Callable[[xr.Dataset, Destination], None]


@dataclass(frozen=True)
class Part:
    """Something of a result that `export` can write.

    A package's `exports.py` has `EXPORTS`, which gives each kind of result its parts. The first is the default.

    Attributes
    ----------
    writers
        The function that writes it, for each suffix that the output may have.
    aliases
        Other names for it.
    only_with
        A variable that a result must hold to have this part.
    """

    name: str
    writers: Mapping[str, Writer]
    aliases: Collection[str] = ()
    only_with: str | None = None

    def write(self, fit: xr.Dataset, destination: Destination) -> None:
        self.writers[check_suffix(destination.out, self.writers)](fit, destination)


def find_part(fit: xr.Dataset, name: str | None) -> Part:
    """The result's part of this name, or with no name its first."""
    kind = fit.attrs["kind"]
    declared: Sequence[Part] = look_up(kind, "exports", "EXPORTS") or ()
    parts = [part for part in declared if part.only_with is None or part.only_with in fit.data_vars]
    if not parts:
        raise InputError(f"this {kind} result has no part to export; open it with xarray")
    for part in parts:
        if not name or name == part.name or name in part.aliases:
            return part
    raise InputError(
        f"part must be one of {quote_some((part.name for part in parts), 12)} for this {kind} result, not {name!r}"
    )


def make_file_writers(
    suffixes: Collection[str], write: Callable[[xr.Dataset, OutputPath], object]
) -> dict[str, Writer]:
    """The writers that call `write`, once the destination is known to be a file that may be written."""

    def check_and_write(fit: xr.Dataset, destination: Destination) -> None:
        write(fit, check_output_file(destination.out, suffixes, destination.overwrite, destination.inputs))

    return dict.fromkeys(suffixes, check_and_write)


def make_table_writers(tabulate: Callable[[xr.Dataset], Iterable[pa.Table]]) -> dict[str, Writer]:
    """The writers of a table, which `tabulate` gives in one or more pieces."""
    return make_file_writers(TABLE_SUFFIXES, lambda fit, path: write_tables(tabulate(fit), path))


def collect_columns(fit: xr.Dataset, dim: str) -> dict[str, object]:
    """The labels of a dimension, and then every variable and coordinate that has only that dimension."""
    return {str(name): fit[name].values for name in (dim, *fit.variables) if fit[name].dims == (dim,)}


def _tabulate_factors(dim: str, fit: xr.Dataset) -> list[pa.Table]:
    factors = next(variable for variable in fit.data_vars.values() if set(variable.dims) == {dim, "component"})
    vectors = factors.transpose("component", dim).values
    components = {f"component_{number}": vector for number, vector in enumerate(vectors, 1)}
    return [pa.table(collect_columns(fit, dim) | components)]


# A low-rank model as a table of its rows or of its columns, with each one's value in every component.
FACTOR_PARTS = (
    Part("rows", make_table_writers(partial(_tabulate_factors, "row"))),
    Part("columns", make_table_writers(partial(_tabulate_factors, "column"))),
)
