"""A table of predictions that is made in parts, and is either streamed to a file or gathered into a Dataset."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from hdscale.declarations.results import ResultKind
from hdscale.declarations.shared import Location, Shaped
from hdscale.reporting.files import OutputPath, write_tables
from hdscale.store.labels import to_text

type Ids = Collection[Any] | Shaped
type IdsOrFile = Ids | int | Location
# Some lines of the table: the ids as `row` and `column`, and the variables of its kind of result.
type TablePart = dict[str, np.ndarray | pd.Index]


def write_or_gather(kind: ResultKind, parts: Iterable[TablePart], path: OutputPath | None) -> xr.Dataset:
    """Write the parts to `path` and return an empty Dataset, or with no path return them all as one."""
    if path is not None:
        write_tables((pa.table({name: _to_arrow(values) for name, values in part.items()}) for part in parts), path)
        return xr.Dataset(attrs={"kind": kind.name})
    gathered = list(parts)
    columns = {name: _concatenate([part[name] for part in gathered]) for name in gathered[0]}
    dim = kind.variables["prediction"].dims
    ids = {name: (dim, columns.pop(name)) for name in ("row", "column")}
    # The ids go in first, so that they lead in `to_dataframe`.
    return xr.Dataset({**ids, **kind.label(columns)}, attrs={"kind": kind.name}).set_coords(list(ids))


def _concatenate(pieces: list[Any]) -> np.ndarray:
    return np.concatenate(pieces) if len(pieces) > 1 else np.asarray(pieces[0])


def _to_arrow(values: np.ndarray | pd.Index) -> pa.Array:
    if isinstance(values, pd.Index) and values.dtype.kind == "O":
        return to_text(values).cast(pa.string())
    return pa.array(np.asarray(values))
