"""Exporting a labelled array, as a stored matrix or as a file."""

from collections.abc import Callable, Collection, Sequence

import xarray as xr

from hdscale.declarations.results import ResultKind
from hdscale.declarations.shared import Location
from hdscale.errors import OutputExists
from hdscale.reporting.array_files import ARRAY_FILE_SUFFIXES, write_array_file
from hdscale.reporting.exports import Destination, Part, Writer
from hdscale.reporting.files import check_output_file, check_suffix
from hdscale.store.format.ownership import check_target

_ARRAY_SUFFIXES = (".zarr", *ARRAY_FILE_SUFFIXES)


def export_array(array: xr.DataArray, out: Location, overwrite: bool, inputs: tuple[object, ...]) -> None:
    """Write a lazy array in the format that the suffix names. The output must lie apart from the `inputs`."""
    if check_suffix(out, _ARRAY_SUFFIXES) != ".zarr":
        write_array_file(array, check_output_file(out, ARRAY_FILE_SUFFIXES, overwrite, inputs))
        return
    # The readers are slow to import, and only a store needs them.
    from hdscale.matrices.api import ingest

    if check_target(out, matrix=True, inputs=inputs).exists() and not overwrite:
        raise OutputExists(f"{out} exists; choose another path")
    ingest(array, out, overwrite=overwrite)


def make_array_writers(
    make_array: Callable[[xr.Dataset], xr.DataArray], suffixes: Collection[str] = _ARRAY_SUFFIXES
) -> dict[str, Writer]:
    """The writers of a part of a result that is a lazy array."""

    def write(fit: xr.Dataset, destination: Destination) -> None:
        export_array(make_array(fit), destination.out, destination.overwrite, destination.inputs)

    return dict.fromkeys(suffixes, write)


# A stored matrix is no result, and has no parts.
EXPORTS: dict[ResultKind, Sequence[Part]] = {}
