"""Timing, peak memory, and the running of peers in their own environments."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
LOCAL = HERE.parent / "cluster_configs" / "local.yaml"
DATA = Path(os.environ.get("HDSCALE_DATA", HERE.parents[1] / "shared" / "data"))


def best_time(function, repeats=3):
    """The least of a few timings, after one call that loads the kernels; and the last result."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times[1:] or times), result


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="hdscale-benchmark-") as folder:
        yield Path(folder)


def peer(environment, script, task, threads=1, **inputs):
    """Run `task` of a script in `peers/`. Arrays go both ways as raw float64 files, and the rest as JSON or text."""
    root = Path(os.environ["HDSCALE_PEERS"], environment, "bin")
    limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), str(threads))
    with scratch() as folder:
        for name, value in inputs.items():
            array = np.atleast_1d(np.asarray(value, float))
            array.tofile(folder / f"{name}.in")
            (folder / f"{name}.shape").write_text(" ".join(map(str, array.shape)) + "\n")
        program = root / ("Rscript" if script.endswith(".R") else "python")
        subprocess.run(
            [program, HERE / "peers" / script, task, folder],
            check=True,
            env=os.environ | limits,
            stdout=subprocess.DEVNULL,
        )
        return {file.stem: np.fromfile(file) for file in folder.glob("*.out")}


def measured(*arguments, statuses=(0,)):
    """Run an hdscale command in a process of its own: its seconds, its peak resident MiB, and what it printed."""
    watcher = (
        "import json, resource, subprocess, sys, time; start = time.perf_counter();"
        "done = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True);"
        "peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024;"
        "print(json.dumps([time.perf_counter() - start, peak, done.stdout])); "
        f"sys.exit(done.returncode not in {statuses})"
    )
    # A small parent, because a child's peak starts at its parent's size.
    command = [sys.executable, *(() if arguments[0] == "-c" else ("-m", "hdscale")), *map(str, arguments)]
    return json.loads(
        subprocess.run([sys.executable, "-c", watcher, *command], check=True, stdout=subprocess.PIPE).stdout
    )


@contextmanager
def workers(count):
    from hdscale.execution.clusters import connect_to_cluster

    with scratch() as folder:
        (folder / "local.yaml").write_text(f"kind: local\nworkers: {count}")
        with connect_to_cluster(folder / "local.yaml") as client:
            yield client


def compare(job, ours, peers, remark=""):
    ratios = "; ".join(f"{name} {seconds:.3g} s ({seconds / ours:.1f}x)" for name, seconds in peers.items())
    print(f"{job}: hdscale {ours:.3g} s; {ratios}. {remark}", flush=True)


def run(*cases):
    """Run the cases named on the command line, or all of them."""
    if set(os.environ) & {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}:
        sys.exit("unset OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE, so that both sides get the machine's best BLAS kernels")
    named = {case.__name__: case for case in cases}
    for name in sys.argv[1:] or named:
        named[name]()
