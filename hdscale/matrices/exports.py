"""A labelled array as a store or a file."""

from typing import Any

import xarray as xr

from hdscale.errors import InputError
from hdscale.matrices.api import ingest
from hdscale.reporting.arrays import ARRAY_SUFFIXES, write_array_file
from hdscale.reporting.files import check_file
from hdscale.store.locations import located
from hdscale.store.ownership import check_target


def export_array(array: xr.DataArray, out: Any, overwrite: bool, inputs: tuple[Any, ...]) -> None:
    if located(out).suffix.lower() == ".zarr":
        if check_target(out, matrix=True, inputs=inputs).exists() and not overwrite:
            raise InputError(f"{out} exists; choose another path, or replace it with --overwrite")
        ingest(array, out, overwrite=overwrite)
    else:
        write_array_file(array, check_file(out, (".zarr", *ARRAY_SUFFIXES), overwrite, inputs))
