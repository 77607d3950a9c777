"""Every feature, as a command with its arguments, and its yardstick."""

from collections.abc import Callable
from typing import NamedTuple

from width import yardsticks as y


class Feature(NamedTuple):
    """`arguments` are positional. A value that begins with @ is an attribute of `Inputs`.

    The yardstick is given the paths among them and the options, then a path to write to.
    A job that is `repeats` fits is set beside that many floors.
    """

    command: str
    arguments: dict
    options: dict
    yardstick: Callable
    suffix: str = ".zarr"
    repeats: int = 1


def _ingest(name, yardstick, **options):
    return Feature("ingest", {"source": name}, options, yardstick)


def _fit(command, name, yardstick, repeats=1, **options):
    return Feature(command, {"data": name}, options, yardstick, repeats=repeats)


def _use(command, name, yardstick, suffix, **options):
    return Feature(command, {"fit": name}, options, yardstick, suffix)


def _infer(model, evidence, yardstick, **options):
    return Feature("infer", {"model": model}, {"evidence": evidence} | options, yardstick)


FEATURES = {
    "ingest long CSV": _ingest("@long_csv", y.long_table),
    "ingest gzipped CSV": _ingest("@long_gz", y.long_table),
    "ingest Parquet": _ingest("@long_parquet", y.long_table),
    "ingest Matrix Market": _ingest("@matrix_market", y.sparse_file, absent="missing"),
    "ingest sparse .npz": _ingest("@sparse_npz", y.sparse_file, absent="missing"),
    "ingest wide CSV": _ingest("@wide_csv", y.wide_table),
    "ingest Excel": _ingest("@workbook", y.wide_table),
    "ingest roll calls": _ingest("@votes", y.roll_calls),
    "ingest .npy": _ingest("@npy", y.array_file),
    "ingest NetCDF": _ingest("@netcdf", y.array_file),
    "ingest Zarr": _ingest("@foreign_zarr", y.array_file),
    "ingest video": _ingest("@video", y.video_file),
    "Ising, given": _fit("graph", "@spins", y.gram, penalty=0.08),
    "Ising, automatic": _fit("graph", "@spins", y.gram),
    "Gaussian, given": _fit("graph", "@normals", y.gram, penalty=0.08),
    "Gaussian, automatic": _fit("graph", "@normals", y.gram),
    "bootstrap of 10": _fit("graph", "@spins", y.gram, 11, penalty=0.08, bootstrap=10),
    "stability of 10": _fit("graph", "@spins", y.gram, 11, penalty=0.08, stability=10),
    "graph over time": _fit("graph-over-time", "@spins", y.gram, 10, penalty=0.12),
    "compare graphs": _fit("compare-graphs", "@survey", y.gram, 42, groups="group", permutations=20, penalty=0.08),
    "latent graph": _fit("latent-graph", "@normals", y.gram),
    "complete, given": _fit("complete", "@ratings", y.sparse_product, penalty="@rating_penalty"),
    "complete, automatic": _fit("complete", "@ratings", y.sparse_product),
    "svd": _fit("svd", "@ratings", y.svds, k=10),
    "decompose, given": _fit("decompose", "@corrupted", y.thin_product, penalty="@nuclear_penalty", sparse_penalty=0.3),
    "decompose, automatic": _fit("decompose", "@corrupted", y.thin_product),
    "decompose, exact": _fit("decompose", "@noiseless", y.thin_product, exact=True),
    "decompose video": _fit("decompose", "@frames", y.thin_product),
    "robust PCA": _fit("robust-pca", "@corrupted", y.thin_product, sparsity="entries"),
    "apply background": Feature("apply-background", {"fit": "@split", "data": "@frames"}, {}, y.thin_product),
    "predict": Feature("predict", {"fit": "@model", "rows": "@pairs"}, {}, y.predictions, ".parquet"),
    "recommend": _use("recommend", "@model", y.top_lists, ".parquet"),
    "fold in": Feature("fold-in", {"fit": "@model", "data": "@newcomers"}, {}, y.ridge_by_row),
    "export edges": _use("export", "@network", y.edge_list, ".csv"),
    "export GraphML": _use("export", "@network", y.graphml, ".graphml"),
    "export .npy": _use("export", "@split", y.background, ".npy"),
    "export video": _use("export", "@split", y.background_video, ".mp4"),
    "report graph": _use("report", "@network", y.network_picture, ".html"),
    "report completion": _use("report", "@model", y.one_chart, ".html"),
    "report video": _use("report", "@split", y.one_chart, ".html"),
    "infer chain": _infer("@chain", "@symbols", y.forward_backward),
    "infer code": _infer("@code", "@received", y.one_sweep, task="map"),
    "infer grid": _infer("@grid", "@picture", y.one_sweep, task="map"),
}
