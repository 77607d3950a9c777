"""Results as files for other programs."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import xarray as xr

from hdscale.decomposition.parts import low_rank_array, sparse_array
from hdscale.errors import InputError, check_choice
from hdscale.inference import exports as inference_files
from hdscale.jobs import as_result
from hdscale.matrices.exports import export_array
from hdscale.reporting import network
from hdscale.reporting.files import TABLE_SUFFIXES, check_file, replacing, write_tables
from hdscale.store.locations import located

_PARTS = {"graph": ("edges", "nodes"), "decomposition": ("low-rank", "sparse", "mask", "rows", "columns")}


def export(fit: Any, out: Any, *, part: str | None = None, overwrite: bool = False) -> None:
    """Write part of a result to a file, whose suffix sets the format.

    A graph has "edges" and "nodes" (.csv, .tsv, .parquet), or both as .graphml. A decomposition has "low-rank",
    "sparse" and "mask" (.zarr, .npy, a table, or video as .mp4, .mkv or .avi); the first two are also called
    "background" and "foreground". Any result with factors has "rows" and "columns" (a table).

    An inference has its answer, which is the default: as a table, as .npy or .zarr in the model's shape, and for one
    case as .png (a grid), .mar or .map (UAI). Its "rows" are a table of each case's figures.
    """
    result = as_result(fit)
    if result.attrs["kind"] == "inference":
        _export_inference(result, out, part, overwrite, (fit,))
        return
    if result.attrs["kind"] in ("model", "pseudo-likelihood", "truth", "experiment", "power"):
        raise InputError(f"this {result.attrs['kind']} result has no part to export; open it with xarray")
    parts = _PARTS.get("graph" if "graph" in result.attrs["kind"] else result.attrs["kind"], ("rows", "columns"))
    part = {"background": "low-rank", "foreground": "sparse"}.get(part or "", part) or parts[0]
    check_choice(f"part, for a {result.attrs['kind']},", part, parts)
    if part in ("low-rank", "sparse", "mask"):
        array = low_rank_array(result) if part == "low-rank" else sparse_array(result)
        export_array((array != 0).drop_attrs() if part == "mask" else array, out, overwrite, (fit,))
        return
    path = check_file(out, TABLE_SUFFIXES + (".graphml",) * (parts[0] == "edges"), overwrite, (fit,))
    if path.suffix.lower() == ".graphml":
        _write_graphml(result, path)
    elif part == "edges":
        write_tables([pa.Table.from_pandas(network.edge_table(result))], path)
    elif part == "nodes":
        write_tables([pa.Table.from_pandas(network.node_table(_described(result)))], path)
    else:
        write_tables([_factor_table(result, part.removesuffix("s"))], path)


def _export_inference(fit: xr.Dataset, out: Any, part: str | None, overwrite: bool, inputs: tuple[Any, ...]) -> None:
    check_choice("part, for an inference,", part or "rows", (str(inference_files.answer_of(fit).name), "rows"))
    if part == "rows":
        write_tables([inference_files.figures_table(fit)], check_file(out, TABLE_SUFFIXES, overwrite, inputs))
    elif located(out).suffix.lower() in (".npy", ".zarr"):
        export_array(inference_files.answer_array(fit), out, overwrite, inputs)
    else:
        path = check_file(out, (*TABLE_SUFFIXES, ".npy", ".zarr", *inference_files.SUFFIXES), overwrite, inputs)
        if path.suffix.lower() in TABLE_SUFFIXES:
            write_tables(inference_files.answer_tables(fit), path)
        else:
            inference_files.write_answer(fit, path)


def _described(fit: xr.Dataset) -> xr.Dataset:
    return fit.assign(network.describe(fit, None, fit.attrs["seed"]).data_vars) if fit["weight"].ndim == 1 else fit


def _write_graphml(fit: xr.Dataset, path: Path) -> None:
    import networkx

    with replacing(path) as draft:
        networkx.write_graphml(network.xml_safe(network.network(_described(fit))), draft)


def _factor_table(fit: xr.Dataset, dim: str) -> pa.Table:
    columns = {dim: fit[dim].values} | {
        str(name): fit[name].values for name in fit.variables if fit[name].dims == (dim,)
    }
    name = {"row": "scores", "column": "components"} if fit.attrs["kind"] == "pca" else {"row": "u", "column": "v"}
    vectors = fit[name[dim]].transpose("component", dim).values
    return pa.table(columns | {f"component_{at + 1}": values for at, values in enumerate(vectors)})
