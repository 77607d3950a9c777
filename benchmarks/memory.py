"""Every command that takes `--memory-limit`, on awkward shapes, by measured peak resident memory.

A case passes if it stays within its limit, whether it runs or is refused with the size that it needs. Name cases, or
give patterns such as 'graph-*', to run only those. The run begins with no compiled kernels, so each kernel compiles
under the limit in the first case that uses it.
"""

import argparse
import fnmatch
import json
import os
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
import scipy.io
import scipy.sparse
from harness import measured, scratch

import hdscale

TIGHT = 600
# The command line, with its errors among what it prints.
LAUNCH = "import sys; sys.stderr = sys.stdout; from hdscale.cli import launch; launch()"
GRAPH, COMPLETE, DECOMPOSE = "--penalty 0.2", "--penalty 20 --max-rank 8 --max-iter 3", "--max-iter 4"

# A name in braces is an input, which is made when a case first needs it. OUT is a new path.
CASES = {
    "ingest-ratings": "ingest {ratings.csv}",
    "ingest-skewed": "ingest {skewed.csv}",
    "ingest-repeats": "ingest {repeats.csv}",
    "ingest-many-rows": "ingest {many_rows.csv}",
    "ingest-skewed-array": "ingest {skewed.mtx} --absent missing",
    "ingest-10m-rows": "ingest {single_entries.mtx} --absent missing",
    "ingest-tall": "ingest {tall.npy}",
    "ingest-wide-csv": "ingest {wide.csv}",
    "ingest-3m-long-ids": "ingest {ids_3m.csv}",
    "ingest-10m-long-ids": "ingest {ids_10m.csv}",
    "append": "ingest {skewed.csv} --append",
    "graph-tall": f"graph {{tall.npy}} {GRAPH}",
    "graph-wide": "graph {wide_graph.npy} --penalty 0.7",
    "graph-bootstrap": f"graph {{tall.npy}} {GRAPH} --bootstrap 2",
    "graph-stability": f"graph {{tall.npy}} {GRAPH} --stability 2",
    "graph-cv": "graph {pairs.npy} --penalty cv --tol 0.01",
    "graph-weights": f"graph {{annotated.parquet}} {GRAPH} --drop time --drop group --weights weight",
    "graph-rank": f"graph {{slim.npy}} {GRAPH} --transform rank",
    "graph-missing": f"graph {{holes.npy}} {GRAPH}",
    "graph-over-time": f"graph-over-time {{tall.npy}} {GRAPH} --at 2",
    "compare-graphs": f"compare-graphs {{annotated.parquet}} {GRAPH} --drop time --drop weight --groups group "
    "--permutations 2",
    "latent-graph-tall": "latent-graph {tall.npy} --max-iter 5",
    "latent-graph-wide": "latent-graph {square.npy} --penalty 0.1 --latent-penalty 1 --max-iter 2",
    "complete-ratings": "complete {ratings.zarr} --max-rank 16 --max-iter 3",
    "complete-skewed": f"complete {{skewed.zarr}} {COMPLETE}",
    "complete-skewed-csv": f"complete {{skewed.csv}} {COMPLETE}",
    "complete-heavy-row": f"complete {{heavy_row.zarr}} {COMPLETE}",
    "complete-square": "complete {square.zarr} --penalty 5 --max-rank 16 --max-iter 8",
    "complete-many-rows": f"complete {{many_rows.zarr}} {COMPLETE}",
    "complete-dense": f"complete {{holes.npy}} {COMPLETE}",
    "complete-proximal": f"complete {{ratings.zarr}} {COMPLETE} --method proximal",
    "complete-warm-start": f"complete {{many_rows.zarr}} {COMPLETE} --warm-start {{many_rows_model.zarr}}",
    "recommend-many-rows": "recommend {many_rows_model.zarr} -k 2 -o OUT.parquet",
    "recommend-skewed": "recommend {skewed_model.zarr} --rows {first_rows.txt} -o OUT.parquet",
    "evaluate-many-rows": "evaluate {many_rows_model.zarr} {many_rows.zarr}",
    "evaluate-skewed": "evaluate {skewed_model.zarr} {skewed.zarr}",
    "fold-in": "fold-in {many_rows_model.zarr} {new_rows.zarr}",
    "decompose-tall": f"decompose {{tall.npy}} {DECOMPOSE}",
    "decompose-tall-rank-1": f"decompose {{tall.npy}} {DECOMPOSE} --max-rank 1",
    "decompose-wide": f"decompose {{wide.npy}} {DECOMPOSE}",
    "decompose-rows": f"decompose {{narrow.npy}} {DECOMPOSE} --sparsity rows",
    "decompose-rows-wide": f"decompose {{wide.npy}} {DECOMPOSE} --sparsity rows --max-rank 2",
    "decompose-columns": f"decompose {{wide.npy}} {DECOMPOSE} --sparsity columns",
    "decompose-spikiness": f"decompose {{wide.npy}} {DECOMPOSE} --spikiness 100 --penalty 1 --sparse-penalty 1",
    "decompose-ratings": f"decompose {{ratings.zarr}} {COMPLETE} --sparsity rows",
    "decompose-ratings-many-rows": f"decompose {{many_rows.zarr}} {COMPLETE} --sparsity rows",
    "apply-background": "apply-background {background.zarr} {tall.npy}",
    "robust-pca-tall": f"robust-pca {{narrow.npy}} {DECOMPOSE}",
    "robust-pca-wide": f"robust-pca {{wide.npy}} {DECOMPOSE} --sparsity entries",
    "svd-tall": "svd {tall.npy} -k 3",
    "svd-wide": "svd {wide.npy} -k 10 --max-iter 3",
    "svd-skewed": "svd {skewed.zarr} -k 3 --max-iter 3",
    "infer-gaussian": "infer {gaussian_graph.zarr} --evidence {holes.npy}",
    "infer-many-cases": "infer {chain.zarr} --evidence {symbols.npy} --truth {symbols.npy}",
    "infer-long-cases": "infer {chain.zarr} --evidence {long_symbols.npy}",
    "pseudo-likelihood": "pseudo-likelihood {gaussian_graph.zarr} {tall.npy}",
    "joint-model": "joint-model {ising_graph.zarr} {symbols.npy}",
    "learn-chain": "learn-chain {symbols.npy} {symbols.npy}",
    "stereo-costs": "stereo-costs {views.npy} --disparities 16",
    "simulate-gaussian-tall": "simulate gaussian --samples 6000000 --nodes 5 --graph chain",
    "simulate-gaussian-wide": "simulate gaussian --samples 40 --nodes 400000 --weight 0.1",
    "simulate-ising": "simulate ising --samples 6000000 --nodes 5 --graph chain",
    "simulate-low-rank-sparse": "simulate low-rank-sparse --rows 6000000 --columns 5 --rank 2",
    "simulate-ratings": "simulate ratings --rows 2000000 --columns 100 --entries 4000000",
    "simulate-ratings-wide": "simulate ratings --rows 1000 --columns 2000000 --entries 4000000",
    "simulate-sequences": "simulate sequences {chain.zarr} --samples 2000000 --length 5",
    "simulate-transmission": "simulate transmission {code.zarr} --frames 2000000",
    "simulate-picture": "simulate picture {grid.zarr} --height 4000 --width 4000",
    "simulate-stereo": "simulate stereo --height 3000 --width 3000",
    "report": "report {many_rows_model.zarr} -o OUT.html",
    "power": "power --nodes 20 --degree 2 --weight 0.3 --trials 16 --max-samples 2000",
    "reproduce": "reproduce robust-pca --quick",
    "run": "run {pipeline.yaml} --force",
}
LIMITS = {"ingest-3m-long-ids": 1024, "ingest-10m-long-ids": 2048}


def table(rows, columns, holes=0.0):
    """One common factor and noise, with this share of the values missing."""
    generator = np.random.default_rng(0)
    values = generator.standard_normal((rows, columns), np.float32)
    values += generator.standard_normal((rows, 1), np.float32)
    values[generator.random(values.shape, np.float32) < holes] = np.nan
    return values


def symbols(rows, columns):
    return np.random.default_rng(0).integers(2, size=(rows, columns), dtype=np.int8)


def write_ratings(path, users, items):
    """These pairs in a random order: as a long table, or with numbered ids as a Matrix Market file or a store."""
    generator = np.random.default_rng(0)
    columns = {"user": users, "item": items, "rating": generator.integers(1, 6, len(users))}
    shuffled = pa.table(columns).take(generator.permutation(len(users)))
    if path.suffix == ".csv":
        pyarrow.csv.write_csv(shuffled, path)
        return
    users, items, ratings = (column.to_numpy() for column in shuffled.columns)
    array = scipy.sparse.coo_array((ratings, (users, items)))
    if path.suffix == ".mtx":
        scipy.io.mmwrite(path, array)
    else:
        hdscale.ingest(array, path, absent="missing")


def even_ratings(path, users, items, entries):
    write_ratings(path, np.arange(entries) % users, np.random.default_rng(1).integers(items, size=entries))


def new_ratings(path):
    """Ratings by users whom no model knows."""
    entries = np.arange(4_000_000)
    columns = {"user": -1 - entries // 20, "item": entries % 1000, "rating": 1 + entries % 5}
    hdscale.ingest(pa.table(columns).to_pandas(), path)


def skewed_ratings(path, entries=4_000_000, heavy_items=2_000_000):
    """One user has half of the entries, spread over this many items."""
    half = np.arange(entries // 2)
    users = np.append(np.zeros_like(half), 1 + half % 20_000)
    write_ratings(path, users, np.append(half % heavy_items, np.random.default_rng(1).integers(5000, size=len(half))))


def long_ids(path, count, length):
    numbers = pa.array(np.arange(count)).cast(pa.string())
    write_ratings(path, pc.utf8_lpad(numbers, length, "u"), np.arange(count) % 1000)


def wide_csv(path):
    header = ",".join(f"gene{at}" for at in range(400_000))
    np.savetxt(path, table(20, 400_000), "%.3f", ",", header=header, comments="")


def annotated(path):
    values, rows = table(3_000_000, 5), np.arange(3_000_000)
    columns = {name: values[:, at] for at, name in enumerate("abcde")}
    pyarrow.parquet.write_table(pa.table(columns | {"time": rows, "group": rows % 2, "weight": 1 + rows % 3}), path)


def model(path, ratings):
    hdscale.complete(made(path.parent, ratings), penalty=1, max_rank=8, tol=1, max_iter=3, out=path)


def pipeline(path):
    step = {"run": "svd", "data": str(made(path.parent, "tall.npy")), "k": 3, "out": str(path.with_name("svd.zarr"))}
    path.write_text(json.dumps({"steps": {"svd": step}}))


STICKY = [[0.9, 0.1], [0.1, 0.9]]
HAMMING = np.array([[1, 1, 1, 0, 1, 0, 0], [1, 1, 0, 1, 0, 1, 0], [1, 0, 1, 1, 0, 0, 1]])
INPUTS = {
    "tall.npy": lambda path: np.save(path, table(6_000_000, 5)),
    "narrow.npy": lambda path: np.save(path, table(2_000_000, 5)),
    "pairs.npy": lambda path: np.save(path, table(1_000_000, 2)),
    "slim.npy": lambda path: np.save(path, table(1_500_000, 3)),
    "holes.npy": lambda path: np.save(path, table(3_000_000, 5, holes=0.2)),
    "wide.npy": lambda path: np.save(path, table(100, 400_000)),
    "wide_graph.npy": lambda path: np.save(path, np.random.default_rng(0).standard_normal((50, 15_000))),
    "square.npy": lambda path: np.save(path, table(2000, 1500)),
    "symbols.npy": lambda path: np.save(path, symbols(4_000_000, 5)),
    "long_symbols.npy": lambda path: np.save(path, symbols(20, 400_000)),
    "views.npy": lambda path: np.save(path, np.random.default_rng(0).integers(256, size=(2, 2000, 2000), dtype="u1")),
    "annotated.parquet": annotated,
    "wide.csv": wide_csv,
    **dict.fromkeys(["ratings.csv", "ratings.zarr"], partial(even_ratings, users=10**5, items=5000, entries=8 * 10**6)),
    **dict.fromkeys(
        ["many_rows.csv", "many_rows.zarr"], partial(even_ratings, users=10**6, items=1000, entries=4 * 10**6)
    ),
    **dict.fromkeys(["skewed.csv", "skewed.mtx", "skewed.zarr"], skewed_ratings),
    "heavy_row.zarr": partial(skewed_ratings, entries=600_000, heavy_items=300_000),
    "repeats.csv": partial(skewed_ratings, heavy_items=5000),
    "single_entries.mtx": partial(even_ratings, users=10**7, items=1000, entries=10**7),
    "square.zarr": partial(even_ratings, users=50_000, items=50_000, entries=2 * 10**6),
    "new_rows.zarr": new_ratings,
    "ids_3m.csv": partial(long_ids, count=3_000_000, length=53),
    "ids_10m.csv": partial(long_ids, count=10_000_000, length=50),
    "first_rows.txt": lambda path: path.write_text("\n".join(map(str, range(100)))),
    "history.zarr": lambda path: hdscale.ingest(made(path.parent, "ratings.csv"), path),
    "many_rows_model.zarr": partial(model, ratings="many_rows.zarr"),
    "skewed_model.zarr": partial(model, ratings="skewed.zarr"),
    "background.zarr": lambda path: hdscale.decompose(table(2000, 5), max_rank=1, out=path),
    "gaussian_graph.zarr": lambda path: hdscale.select_graph(table(2000, 5), out=path),
    "ising_graph.zarr": lambda path: hdscale.select_graph(table(2000, 5) > 0, out=path),
    "chain.zarr": lambda path: hdscale.chain_model(STICKY, emission=STICKY, out=path),
    "code.zarr": lambda path: hdscale.code_model(HAMMING, flip=0.05, out=path),
    "grid.zarr": lambda path: hdscale.grid_model(2, noise=0.5, out=path),
    "pipeline.yaml": pipeline,
}


def made(folder, name):
    """The path of an input, which is made if it is not in the folder yet."""
    path = folder / name
    if not path.exists():
        INPUTS[name](path)
    return path


def arguments_of(name, inputs, out):
    words = [str(made(inputs, word[1:-1])) if word.startswith("{") else word for word in CASES[name].split()]
    if name == "append":
        shutil.copytree(made(inputs, "history.zarr"), f"{out}.zarr")
    if "-o" not in words and words[0] not in ("evaluate", "run"):
        words += ["-o", "OUT.zarr"]
    return [f"{out}{word.removeprefix('OUT')}" if word.startswith("OUT.") else word for word in words]


def passes(name, inputs, limit):
    """Run one case and print its line."""
    with scratch() as folder:
        arguments = [*arguments_of(name, inputs, folder / "out"), "--quiet", "--memory-limit", f"{limit}MiB"]
        try:
            # Status 3 is a fit that the cap on iterations cut short.
            seconds, peak, printed = measured("-c", LAUNCH, *arguments, statuses=(0, 2, 3))
        except subprocess.CalledProcessError as error:
            print(f"{name:28} CRASHED: {error.stdout.decode()[-400:]}", flush=True)
            return False
    error = re.search("hdscale: error: (.*)", printed)
    failed = error is not None and "memory limit" not in error[1]
    outcome = "ran" if error is None else f"{'FAILED' if failed else 'refused'}: {error[1]}"
    print(f"{name:28} {peak:5.0f} MiB, {'within' if peak <= limit else 'OVER'} {limit}; {seconds:3.0f} s; {outcome}")
    return peak <= limit and not failed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["*"], help=f"any of: {', '.join(CASES)}")
    parser.add_argument("--limit", type=int, help="in MiB, in place of each case's own")
    parser.add_argument("--inputs", type=Path, help="a folder that keeps the inputs from run to run")
    parser.add_argument("--compiled", action="store_true", help="use the kernels that earlier runs compiled")
    options = parser.parse_args()
    if unknown := [pattern for pattern in options.cases if not fnmatch.filter(CASES, pattern)]:
        parser.error(f"no case matches {', '.join(unknown)}")
    names = [name for name in CASES if any(fnmatch.fnmatch(name, pattern) for pattern in options.cases)]
    sys.stdout.reconfigure(line_buffering=True)
    with scratch() as folder:
        if not options.compiled:
            os.environ["NUMBA_CACHE_DIR"] = str(folder / "kernels")
        inputs = (options.inputs or folder).resolve()
        failures = [name for name in names if not passes(name, inputs, options.limit or LIMITS.get(name, TIGHT))]
    if failures:
        sys.exit(f"{len(failures)} of {len(names)} cases failed: {', '.join(failures)}")


if __name__ == "__main__":
    main()
