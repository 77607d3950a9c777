"""The result of `infer`, with the labels of the model and of the evidence."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from hdscale.inference.batch import Batch
from hdscale.inference.blockwise import Solution
from hdscale.inference.models import labels_of
from hdscale.inference.result import INFERENCE
from hdscale.store.datasets import build_result
from hdscale.store.results import make_axis_coords


def label_solution(
    model: xr.Dataset,
    batch: Batch,
    solution: Solution,
    *,
    answer_name: str,
    per_case: Mapping[str, np.ndarray],
    attributes: Mapping[str, object],
) -> xr.Dataset:
    """Build the result. A batch gets each array of `per_case` as `row_NAME`; a single case has only `attributes`."""
    coords: dict[str, object] = {"variable": labels_of(model, batch.shape)}
    coords |= {str(name): coord.variable for name, coord in model.coords.items() if coord.dims == ("variable",)}
    if "states" in model:
        coords["states"] = model["states"].variable
    if batch.is_single:
        arrays = {answer_name: solution.answers[0]}
    else:
        arrays = {answer_name: solution.answers} | {f"row_{name}": values for name, values in per_case.items()}
        coords |= {
            name: coord for name, coord in make_axis_coords(batch.matrix.rows, "row").items() if name not in arrays
        }
    about_model = {
        "family": model.attrs["family"],
        "shape": batch.shape,
        "model": model.attrs["fingerprint"],
        "states": model.attrs.get("states"),
    }
    return build_result(
        INFERENCE,
        arrays,
        coords,
        fingerprint=solution.fingerprint,
        notes=[*model.attrs["notes"], *batch.matrix.notes],
        attributes={**about_model, **attributes},
    )
