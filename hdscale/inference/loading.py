"""Loading models and their parameters, whether they are given in memory or by path, and saving models."""

import numpy as np
import xarray as xr

from hdscale.declarations.shared import Data, Location, Result
from hdscale.inference.fitted_graphs import as_model
from hdscale.inference.model_files import is_model_file, read_model_file, read_vector
from hdscale.inference.parameters import DenseOrSparse
from hdscale.inference.result import MODEL
from hdscale.jobs import start_job
from hdscale.store.files.locations import is_location, parse_location
from hdscale.store.format.opening import read_kind
from hdscale.store.format.ownership import check_target
from hdscale.store.results import write_result

# A number, an array, or the path of an array.
type Parameter = float | Data


def load_model(source: Result) -> xr.Dataset:
    """Return a model, given a model or a fitted graph, the store of either, or a UAI or alist file."""
    if not is_location(source):
        return as_model(source)
    path = parse_location(source)
    is_store = read_kind(path) or path.suffix == ".zarr"
    return as_model(path) if is_store else read_model_file(path)


def load_parameter(source: Parameter | None) -> DenseOrSparse:
    """Read the array if `source` is a path, and return anything else as it is."""
    if not is_location(source):
        return source
    path = parse_location(source)
    vector = read_vector(path)
    if vector is not None:
        return vector
    with start_job(path, None, None, {}) as (matrix, _):
        return matrix.dense_loader(slice(0, matrix.shape[0]))()


def load_checks(source: Data) -> DenseOrSparse | xr.Dataset:
    """Return parity checks as a model if they are one already, and otherwise as a matrix."""
    if isinstance(source, xr.Dataset):
        return load_model(source)
    if not is_location(source):
        return source
    path = parse_location(source)
    if is_model_file(path) or read_kind(path) == MODEL.name:
        return load_model(path)
    # The entries that a sparse file lacks are read as missing, and here they are zeros.
    return np.nan_to_num(load_parameter(path))


def save_model(model: xr.Dataset, out: Location | None, inputs: tuple[object, ...] = ()) -> xr.Dataset:
    """Write the model to `out`, if that is given and is none of the `inputs`, and return it."""
    if out is not None:
        check_target(out, matrix=False, inputs=inputs)
        write_result(model, out)
    return model
