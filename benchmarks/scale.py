"""Stores larger than the memory limit, by measured peak resident memory."""

import subprocess
import time

import numpy as np
from harness import HERE, measured, run, scratch

NETFLIX = ("--rows", 480_189, "--columns", 17_770, "--entries", 100_000_000, "--rank", 20)
FIT = ("--penalty", 75, "--max-rank", 48)


def show(job, *arguments):
    seconds, peak, summary = measured(*arguments)
    print(
        f"{job}: {seconds:.1f} s, peak {peak:.0f} MiB",
        *(f"    {line}" for line in summary.splitlines()[:-1]),
        sep="\n",
        flush=True,
    )
    return seconds


def large_ising():
    with scratch() as folder:
        store = folder / "x.zarr"
        measured("simulate", "ising", "--samples", 4_000_000, "--nodes", 1000, "--sweeps", 6, "-o", store)
        show("Ising, 4 GB", "graph", store, "--penalty", 0.01, "--memory-limit", "1GiB", "-o", folder / "g.zarr")


def wide_gaussian():
    with scratch() as folder:
        store = folder / "x.zarr"
        measured("simulate", "gaussian", "--samples", 1000, "--nodes", 50_000, "-o", store)
        show(
            "Gaussian, 50,000 nodes",
            "graph",
            store,
            "--penalty",
            0.15,
            "--memory-limit",
            "1GiB",
            "-o",
            folder / "g.zarr",
        )


def netflix():
    with scratch() as folder:
        store, model = folder / "r.zarr", folder / "m.zarr"
        measured("simulate", "ratings", *NETFLIX, "-o", store)
        show("100M ratings, no limit", "complete", store, *FIT, "-o", model)
        for job, arguments in {
            "100M ratings": ("complete", store, *FIT, "-o", model),
            "Top 10 for every user": ("recommend", model, "-o", folder / "top.parquet"),
            "SVD, k = 50": ("svd", store, "-k", 50, "--tol", 1e-3, "-o", folder / "svd.zarr"),
        }.items():
            show(f"{job}, 1 GiB", *arguments, "--memory-limit", "1GiB")


def sweep_seconds(store, limit):
    """The median time between two sweeps at the rank cap, and the peak memory of the whole fit."""
    script = (
        "import sys, time, numpy, hdscale; from hdscale.execution.progress import listen_to_progress; times = []\n"
        "with listen_to_progress(lambda event: 'rank 48' in event.detail and times.append(time.time())):\n"
        f"    fit = hdscale.complete({str(store)!r}, penalty=75, max_rank=48, memory_limit={limit!r}, "
        f"out={str(store) + '.fit'!r})\n"
        "print(numpy.median(numpy.diff(times)), *hdscale.summarise(fit), sep='\\n')"
    )
    seconds, peak, printed = measured("-c", script)
    print(f"{store.name} under {limit}: {seconds:.0f} s, peak {peak:.0f} MiB, seconds a sweep:", printed, flush=True)


def billion():
    with scratch() as folder:
        for name, scale, limit in (("100M", 1, "1GiB"), ("1B", 10, "4GiB")):
            shape = ("--rows", 480_189 * scale, "--columns", 17_770, "--entries", 10**8 * scale, "--rank", 20)
            measured("simulate", "ratings", *shape, "--held-out", 0, "--memory-limit", "4GiB", "-o", folder / name)
            sweep_seconds(folder / name, limit)


def ingest(scale=1, limit="1GiB"):
    import os

    import pyarrow as pa
    import pyarrow.csv

    with scratch() as folder:
        random, schema = np.random.default_rng(0), pa.schema(dict.fromkeys(("user", "item", "rating"), pa.int64()))
        with pyarrow.csv.CSVWriter(folder / "r.csv", schema) as writer:
            for _ in range(100 * scale):
                writer.write(pa.table([*random.integers(1, [[480_190 * scale], [17_771], [6]], (3, 10**6))], schema))
        ours = show(
            f"Ingest of {100 * scale}M lines in random order, {limit}",
            "ingest",
            folder / "r.csv",
            "-o",
            folder / "r.zarr",
            "--memory-limit",
            limit,
        )
        start = time.perf_counter()
        subprocess.run(
            [f"{os.environ['HDSCALE_PEERS']}/peers/bin/python", HERE / "peers" / "with_duckdb.py", folder / "r.csv"],
            check=True,
        )
        theirs = time.perf_counter() - start
        print(
            f"DuckDB reads and sorts it, with no memory limit, in {theirs:.1f} s; we take {ours / theirs:.1f} "
            "times that"
        )


def ingest_billion():
    ingest(10, "4GiB")


def dask_array_svd():
    script = (
        "import dask.array as da, numpy, hdscale\n"
        "array = da.random.default_rng(0).random((2**19, 2**11), 'float32', chunks=(2**11, -1)) - 0.5\n"
        "array *= (1 + numpy.arange(2**11, dtype='float32')) ** -0.3\n"
        "print(*hdscale.summarise(hdscale.partial_svd(array, 50, tol=1e-3, memory_limit='1GiB')), '', sep='\\n')"
    )
    show("SVD of a 4 GiB Dask array, k = 50, 1 GiB", "-c", script)


def frames(first, count, height, width):
    """A noisy still scene with a bright square moving over it."""
    scene = np.random.default_rng(0).integers(40, 160, (height, width), np.uint8)
    clip = scene + np.random.default_rng(first).integers(0, 8, (count, height, width), np.uint8)
    for at, frame in enumerate(clip, first):
        top, left = at // 7 % (height - 60), 5 * at % (width - 60)
        frame[top : top + 60, left : left + 60] = 250
    return clip


def save_video(path, count, height, width):
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "|u1", "fortran_order": False, "shape": (count, height, width)}
        )
        for first in range(0, count, 100):
            frames(first, 100, height, width).tofile(file)


def large_video():
    with scratch() as folder:
        save_video(folder / "v.npy", 26_100, 480, 640)
        show(
            "Ingest of 8 GB of video, 1 GiB",
            "ingest",
            folder / "v.npy",
            "--memory-limit",
            "1GiB",
            "-o",
            folder / "v.zarr",
        )
        (folder / "v.npy").unlink()
        show("8 GB of video, 1 GiB", "decompose", folder / "v.zarr", "--memory-limit", "1GiB", "-o", folder / "d.zarr")


if __name__ == "__main__":
    run(
        large_ising,
        wide_gaussian,
        netflix,
        billion,
        ingest,
        ingest_billion,
        dask_array_svd,
        large_video,
    )
