"""What was inferred, as arrays, tables, pictures and the UAI competition's formats."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import xarray as xr

from hdscale.errors import InputError
from hdscale.reporting.files import replacing

SUFFIXES = (".png", ".mar", ".map")
_CELLS = 2**20


def answer_of(fit: xr.Dataset) -> xr.DataArray:
    return next(fit[name] for name in ("marginal", "assignment", "mean") if name in fit.data_vars)


def answer_array(fit: xr.Dataset) -> xr.DataArray:
    """Lazy, with a grid's variables as `y` and `x` again."""
    answer = answer_of(fit).reset_coords(drop=True)
    answer = answer.chunk({answer.dims[0]: max(1, _CELLS * len(answer) // answer.size)})
    if len(shape := fit.attrs["shape"]) == 1:
        return answer
    at = answer.dims.index("variable")
    data = answer.data.reshape(*answer.shape[:at], *shape, *answer.shape[at + 1 :])
    data = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
    return xr.DataArray(
        data, {"row": fit["row"].values} if at else {}, (*answer.dims[:at], "y", "x", *answer.dims[at + 1 :])
    )


def answer_tables(fit: xr.Dataset) -> Iterator[pa.Table]:
    """A line for each variable of each case, with its attributes and a column for each state's marginal."""
    answer, labels = answer_of(fit), fit["variable"].values
    described = [str(name) for name, coord in fit.coords.items() if coord.dims == ("variable",) and name != "states"]
    batch = answer.variable if "row" in fit.dims else answer.variable.set_dims(("row", *answer.dims))
    names = [f"state_{state}" for state in range(fit.sizes["state"])] if "state" in answer.dims else [str(answer.name)]
    step = max(1, _CELLS * len(batch) // batch.size)
    for at in range(0, len(batch), step):
        values = batch[at : at + step].compute(scheduler="synchronous").values
        ids = {"row": np.repeat(fit["row"].values[at : at + step], len(labels))} if "row" in fit.dims else {}
        ids |= {name: np.tile(fit[name].values, len(values)) for name in dict.fromkeys(["variable", *described])}
        yield pa.table(ids | dict(zip(names, values.reshape(-1, len(names)).T, strict=True)))


def figures_table(fit: xr.Dataset) -> pa.Table:
    if "row" not in fit.dims:
        raise InputError("one case has no rows; its figures are the result's attributes")
    return pa.table({str(name): fit[name].values for name in ("row", *fit.variables) if fit[name].dims == ("row",)})


def write_answer(fit: xr.Dataset, path: Path) -> None:
    answer, suffix = answer_of(fit), path.suffix.lower()
    suits = {".png": len(fit.attrs["shape"]) == 2, ".mar": "marginal" in fit, ".map": "assignment" in fit}
    if "row" in fit.dims or not suits[suffix]:
        holds = {".png": "a grid", ".mar": "the marginals", ".map": "the assignment"}[suffix]
        raise InputError(f"a {suffix} file holds {holds} of one case; write this result as .csv, .npy or .zarr")
    with replacing(path) as draft:
        if suffix == ".png":
            _write_picture(fit, answer.values, draft)
        elif suffix == ".map":
            draft.write_text(f"MAP\n{len(answer)} {' '.join(map(str, answer.values))}\n")
        else:
            rows = zip(_states(fit), answer.values, strict=True)
            parts = (" ".join([str(count), *(f"{chance:.9g}" for chance in row[:count])]) for count, row in rows)
            draft.write_text(f"MAR\n{len(answer)} {' '.join(parts)}\n")


def _states(fit: xr.Dataset) -> np.ndarray:
    return fit["states"].values if "states" in fit.coords else np.full(fit.sizes["variable"], fit.attrs["states"])


def _write_picture(fit: xr.Dataset, values: np.ndarray, path: Path) -> None:
    """From black for the first state to white for the last. Marginals show their mean state."""
    from PIL import Image

    levels = values @ np.arange(values.shape[1]) if values.ndim == 2 else values
    grey = np.rint(levels.reshape(fit.attrs["shape"]) * (255 / max(1, fit.attrs["states"] - 1)))
    Image.fromarray(grey.astype(np.uint8)).save(path)
