"""The public functions that open, summarise, export and report a result of any kind.

Every command prints a summary, so what only `export` or `report` needs is imported when they are called.
"""

from collections.abc import Hashable, Sequence
from typing import Unpack

import xarray as xr

from hdscale.declarations.public import public
from hdscale.declarations.shared import Data, Location, Result, Size
from hdscale.errors import InputError
from hdscale.readers.options import Reading
from hdscale.reporting import summary
from hdscale.reporting.options import FigureOptions
from hdscale.results import stores
from hdscale.results.options import EXPORT, INFO, OPEN_RESULT, REPORT, SUMMARISE, Drawable
from hdscale.store.results import read_result


@public(INFO)
def info(path: Location) -> xr.DataArray | xr.Dataset:
    """Open whichever of a matrix and a result is stored at a path, without reading its values.

    More than 65,536 labels of text are not read either: their coordinate is a Dask array, and has no index.

    Examples
    --------
    >>> import numpy as np
    >>> import hdscale
    >>> _ = hdscale.ingest(np.ones((5, 3)), "table.zarr")
    >>> hdscale.info("table.zarr").shape
    (5, 3)
    """
    return stores.open_store_lazily(path)


@public(OPEN_RESULT)
def open_result(path: Location) -> xr.Dataset:
    """Open a stored result. Each chunk is checked against its checksum as it is read.

    Examples
    --------
    >>> import numpy as np
    >>> import hdscale
    >>> _ = hdscale.partial_svd(np.diag([3.0, 2.0, 1.0]), 2, out="svd.zarr")
    >>> hdscale.open_result("svd.zarr")["s"].values.round(3).tolist()
    [3.0, 2.0]
    """
    return read_result(path)


@public(SUMMARISE)
def summarise(item: xr.Dataset | xr.DataArray) -> list[str]:
    """Say in a few plain lines what was read, what was found, and whether the fit converged.

    Examples
    --------
    >>> import numpy as np
    >>> import hdscale
    >>> fit = hdscale.partial_svd(np.diag([3.0, 2.0, 1.0]), 2)
    >>> hdscale.summarise(fit)[0]
    'Read a 3 x 3 matrix.'
    """
    if not isinstance(item, xr.Dataset | xr.DataArray):
        raise InputError(f"expected a result or a matrix, not this {type(item).__name__}; open a store with info first")
    return summary.summarise(item)


@public(EXPORT)
def export(fit: Result, out: Location, *, part: str | None = None, overwrite: bool = False) -> None:
    """Write part of a result to a file, whose suffix sets the format.

    A table is written as .csv, .tsv or .parquet.

    - A graph has the tables "edges" and "nodes". A .graphml file holds both.
    - A decomposition has the arrays "low-rank", "sparse" and "mask", as .zarr, .npy, a table, or a video (.mp4, .mkv
      or .avi). The first two are also called "background" and "foreground".
    - Any result with factors has the tables "rows" and "columns".
    - An inference has its answer, as a table or as .npy or .zarr in the model's shape. One case can also be written
      as .png if it is a grid, and as UAI's .mar or .map. The table "rows" has a line on each case of a batch.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import hdscale
    >>> fit = hdscale.partial_svd(np.diag([3.0, 2.0, 1.0]), 2)
    >>> hdscale.export(fit, "columns.csv", part="columns")
    >>> pd.read_csv("columns.csv").columns.tolist()
    ['column', 'component_1', 'component_2']
    """
    from hdscale.jobs import as_result
    from hdscale.reporting.exports import Destination, find_part

    result = as_result(fit)
    find_part(result, part).write(result, Destination(out, overwrite, inputs=(fit,)))


@public(REPORT)
def report(
    fit: Drawable,
    out: Location,
    overwrite: bool = False,
    *,
    figure: str | None = None,
    colour_by: str | None = None,
    names: Data | None = None,
    around: Hashable | Sequence[Hashable] | None = None,
    at: Hashable | None = None,
    data: Data | None = None,
    memory_limit: Size | None = None,
    **reading: Unpack[Reading],
) -> None:
    """Write a result or a stored matrix as one page that needs no network, or write one of its figures as a picture.

    The page opens with the summary, and has every figure that the result has the numbers for.
    `hdscale.plot.available` lists them.

    Examples
    --------
    >>> from pathlib import Path
    >>> import hdscale
    >>> graph = hdscale.simulate.gaussian(10, 6, graph="chain").truth
    >>> hdscale.report(graph, "hubs.svg", figure="hubs")
    >>> "Best-connected nodes" in Path("hubs.svg").read_text("utf-8")
    True
    """
    options = FigureOptions.from_arguments(locals())
    from hdscale.results.drawing import ExtraInputs, write_report

    extras = ExtraInputs(names=names, data=data, memory_limit=memory_limit, reading=reading)
    write_report(fit, out, overwrite=overwrite, figure=figure, options=options, extras=extras)
