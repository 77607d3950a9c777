"""An inference's answer as an array, a table, a picture or a file of the UAI competitions, and its cases as a table."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import xarray as xr

from hdscale.errors import InputError
from hdscale.inference.result import INFERENCE
from hdscale.matrices.exports import make_array_writers
from hdscale.reporting.exports import Part, collect_columns, make_file_writers, make_table_writers
from hdscale.reporting.files import OutputPath, replace_atomically

# An inference holds one of these variables, which is its answer.
_ANSWER_NAMES = ("marginal", "assignment", "mean")
_VALUES_PER_CHUNK = 2**20


def get_answer(fit: xr.Dataset) -> xr.DataArray:
    """The marginals, the most probable states or the means, whichever the inference found."""
    return next(fit[name] for name in _ANSWER_NAMES if name in fit.data_vars)


def _make_answer_array(fit: xr.Dataset) -> xr.DataArray:
    """The answer as a lazy array, with a grid's variables as the dimensions `y` and `x`."""
    answer = get_answer(fit).reset_coords(drop=True)
    answer = answer.chunk({answer.dims[0]: max(1, _VALUES_PER_CHUNK * len(answer) // answer.size)})
    grid_shape = fit.attrs["shape"]
    if len(grid_shape) == 1:
        return answer
    axis = answer.dims.index("variable")
    data = answer.data.reshape(*answer.shape[:axis], *grid_shape, *answer.shape[axis + 1 :])
    data = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
    coords = {"row": fit["row"].values} if "row" in answer.dims else {}
    return xr.DataArray(data, coords, (*answer.dims[:axis], "y", "x", *answer.dims[axis + 1 :]))


def _tabulate_answer(fit: xr.Dataset) -> Iterator[pa.Table]:
    """A line for each variable of each case, with its attributes, and its answer or each state's marginal."""
    answer = get_answer(fit)
    is_batch = "row" in fit.dims
    cases = answer.variable if is_batch else answer.variable.set_dims(("row", *answer.dims))
    attributes = [str(name) for name, coord in fit.coords.items() if coord.dims == ("variable",) and name != "states"]
    if "state" in answer.dims:
        headings = [f"state_{state}" for state in range(fit.sizes["state"])]
    else:
        headings = [str(answer.name)]
    step = max(1, _VALUES_PER_CHUNK * len(cases) // cases.size)
    for start in range(0, len(cases), step):
        rows = slice(start, start + step)
        values = cases[rows].compute(scheduler="synchronous").values
        columns = {"row": np.repeat(fit["row"].values[rows], fit.sizes["variable"])} if is_batch else {}
        columns |= {name: np.tile(fit[name].values, len(values)) for name in dict.fromkeys(["variable", *attributes])}
        columns |= dict(zip(headings, values.reshape(-1, len(headings)).T, strict=True))
        yield pa.table(columns)


def _tabulate_cases(fit: xr.Dataset) -> list[pa.Table]:
    if "row" not in fit.dims:
        raise InputError("one case has no rows; its figures are the result's attributes")
    return [pa.table(collect_columns(fit, "row"))]


def _write_picture(fit: xr.Dataset, path: OutputPath) -> None:
    """Write a grid from black for the first state to white for the last. Marginals show their mean state."""
    from PIL import Image

    _require_one_case(fit, ".png", "a grid", has_it=len(fit.attrs["shape"]) == 2)
    values = get_answer(fit).values
    states = values @ np.arange(values.shape[1]) if values.ndim == 2 else values
    grey = np.rint(states.reshape(fit.attrs["shape"]) * (255 / max(1, fit.attrs["states"] - 1)))
    with replace_atomically(path) as draft:
        Image.fromarray(grey.astype(np.uint8)).save(draft)


def _write_uai_marginals(fit: xr.Dataset, path: OutputPath) -> None:
    _require_one_case(fit, ".mar", "the marginals", has_it="marginal" in fit)
    marginals = fit["marginal"].values
    state_counts = fit["states"].values if "states" in fit.coords else np.full(len(marginals), fit.attrs["states"])
    entries = (
        " ".join([str(count), *(f"{probability:.9g}" for probability in marginal[:count])])
        for count, marginal in zip(state_counts, marginals, strict=True)
    )
    with replace_atomically(path) as draft:
        draft.write_text(f"MAR\n{len(marginals)} {' '.join(entries)}\n")


def _write_uai_assignment(fit: xr.Dataset, path: OutputPath) -> None:
    _require_one_case(fit, ".map", "the assignment", has_it="assignment" in fit)
    states = fit["assignment"].values
    with replace_atomically(path) as draft:
        draft.write_text(f"MAP\n{len(states)} {' '.join(map(str, states))}\n")


def _require_one_case(fit: xr.Dataset, suffix: str, contents: str, has_it: bool) -> None:
    if "row" in fit.dims or not has_it:
        raise InputError(f"a {suffix} file holds {contents} of one case; write this result as .csv, .npy or .zarr")


_ANSWER_WRITERS = {
    **make_table_writers(_tabulate_answer),
    **make_array_writers(_make_answer_array, [".npy", ".zarr"]),
    **make_file_writers([".png"], _write_picture),
    **make_file_writers([".mar"], _write_uai_marginals),
    **make_file_writers([".map"], _write_uai_assignment),
}

EXPORTS = {
    INFERENCE: (
        *(Part(name, _ANSWER_WRITERS, only_with=name) for name in _ANSWER_NAMES),
        Part("rows", make_table_writers(_tabulate_cases)),
    )
}
