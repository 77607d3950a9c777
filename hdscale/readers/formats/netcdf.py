"""Reads a variable of a NetCDF file.

Cells that were never written, or lie outside the variable's valid range, are missing, as they are in netCDF4. xarray
masks neither, so that is done here.
"""

import operator
import re
from functools import reduce
from pathlib import Path

import numpy as np
import xarray as xr

from hdscale.errors import InputError, import_optional
from hdscale.execution.runtime import Runtime
from hdscale.readers.arrays import choose_variable, read_xarray
from hdscale.readers.formats.zarr_stores import open_dataset
from hdscale.readers.options import TABLE_OPTIONS, ReadOptions
from hdscale.store.matrix import DenseMatrix


def read_netcdf(path: Path, options: ReadOptions, runtime: Runtime) -> DenseMatrix:
    """Read the variable that `value` names, or else the only one with two or more dimensions."""
    options.refuse(TABLE_OPTIONS, "a NetCDF file", but="value")
    import_optional("netCDF4", "netcdf", f"reading {path}")
    try:
        stored = open_dataset(path, runtime, chunks="auto", decode_cf=False)
        _check_length(stored, path)
        data = _decode_variable(stored, options)
    except InputError:
        raise
    except (ValueError, OSError) as error:
        raise InputError(f"{path} cannot be read as NetCDF: {str(error).splitlines()[0]}") from None
    return read_xarray(data, options)


def _check_length(stored: xr.Dataset, path: Path) -> None:
    """The classic format is never compressed, and the library reads zeros past the end of such a file."""
    with path.open("rb") as file:
        is_classic = file.read(3) == b"CDF"
    size = path.stat().st_size
    if is_classic and stored.nbytes > size:
        raise InputError(f"{path} declares {stored.nbytes:,} bytes of values but has only {size:,}; is it cut off?")


def _decode_variable(stored: xr.Dataset, options: ReadOptions) -> xr.DataArray:
    """Choose the variable, unpack it, and put NaN in its invalid cells."""
    chosen = choose_variable(xr.decode_cf(stored, decode_times=False, decode_timedelta=False), options)
    stored = stored[[chosen.name, *chosen.coords]]
    for name in chosen.coords:
        # An unwritten time would be too large to decode.
        labels = stored.variables[name]
        if labels.ndim == 1 and any(cells.any() for cells in _mask_unwritten(labels)):
            labels.attrs["_FillValue"] = _get_default_fill(labels)
    values = stored.variables[chosen.name]
    if values.chunks is None:
        values.load()
    # Months and years have no fixed length, so times that are counted in them stay numbers.
    units = (str(variable.attrs.get("units")) for variable in stored.variables.values())
    is_monthly = any(re.match(r"(?i)(month|year)s? since", text) for text in units)
    data = xr.decode_cf(stored, decode_times=not is_monthly)[chosen.name]
    masks = [*_mask_unwritten(values), *_mask_out_of_range(values)]
    if not masks:
        return data
    invalid = reduce(operator.or_, masks)
    # Whole numbers become floats only if one of them is missing.
    if (data.dtype.kind != "f" or values.chunks is None) and not invalid.any():
        return data
    return data.copy(data=data.variable.where(~invalid).data)


def _get_default_fill(stored: xr.Variable) -> np.generic:
    """What the library leaves in a cell that is never written."""
    import netCDF4

    return stored.dtype.type(netCDF4.default_fillvals[stored.dtype.str[1:]])


def _mask_unwritten(stored: xr.Variable) -> list[xr.Variable]:
    """A mask of the cells that hold the default fill value, or no mask if that value has no meaning here."""
    # A byte has no value to spare, and in a variable marked `_Unsigned` the default lies in the middle of the range.
    has_default = stored.dtype.kind in "iuf" and stored.dtype.itemsize > 1 and not _is_unsigned(stored)
    return [stored == _get_default_fill(stored)] if has_default and "_FillValue" not in stored.attrs else []


def _is_unsigned(stored: xr.Variable) -> bool:
    return stored.dtype.kind == "i" and stored.attrs.get("_Unsigned") == "true"


def _mask_out_of_range(stored: xr.Variable) -> list[xr.Variable]:
    """For each bound of the valid range that is given, a mask of the cells that lie beyond it."""
    attrs = stored.attrs
    valid_range = np.ravel(attrs.get("valid_range", ()))
    low, high = valid_range if len(valid_range) == 2 else (attrs.get("valid_min"), attrs.get("valid_max"))
    bounds = ((operator.lt, low), (operator.gt, high))
    return [is_beyond(*_to_same_units(stored, bound)) for is_beyond, bound in bounds if isinstance(bound, np.number)]


def _to_same_units(stored: xr.Variable, bound: np.number) -> tuple[xr.Variable, np.number]:
    """The stored values and one bound of their valid range, in the same units and precision."""
    if stored.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return stored, bound.astype(stored.dtype)
    values = stored.astype(f"u{stored.dtype.itemsize}") if _is_unsigned(stored) else stored
    if isinstance(bound, np.floating):
        # By the format's conventions, a range in floats for packed integers is that of the unpacked values.
        scale, offset = stored.attrs.get("scale_factor", 1), stored.attrs.get("add_offset", 0)
        steps = np.rint((bound - offset) / abs(scale))
        return (values if scale > 0 else -values.astype(float)), steps
    return values, bound.astype(values.dtype) if bound.dtype == stored.dtype else bound
