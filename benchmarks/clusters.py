"""Worker processes against threads, and what checkpoints cost."""

import atexit
import time
import warnings

import numpy as np
import psutil
from harness import LOCAL, best_time, measured, run, scratch, workers
from scale import save_video

import hdscale
from hdscale.execution import checkpoint
from hdscale.execution.progress import listen_to_progress


def two_workers():
    with scratch() as folder:
        spins = hdscale.simulate.ising(20_000, 3000, sweeps=15, out=folder / "x.zarr").data
        ratings = hdscale.simulate.ratings(240_000, 17_770, 50_000_000, rank=20, out=folder / "r.zarr").data
        jobs = {
            "graph": lambda: hdscale.select_graph(spins, penalty=0.03),
            "complete": lambda: hdscale.complete(ratings, penalty=60, max_rank=48, tol=0.02),
        }
        save_video(folder / "v.npy", 4000, 480, 640)
        video = hdscale.ingest(folder / "v.npy", folder / "v.zarr")
        jobs["decompose"] = lambda: hdscale.decompose(video, penalty=30_000, sparse_penalty=8)
        times = {name: [best_time(job, 1)[0]] for name, job in jobs.items()}
        for count in (1, 2):
            with workers(count):
                for name, job in jobs.items():
                    times[name].append(best_time(job, 1)[0])
        for name, (threads, one, two) in times.items():
            print(f"{name}: one worker {one:.1f} s, two {two:.1f} s ({one / two:.2f}x); two threads {threads:.1f} s")


def traffic():
    """Bytes through the loopback interface between one sweep and the next, with two workers."""
    with scratch() as folder:
        ratings, sent = hdscale.simulate.ratings(100_000, 17_770, 20_000_000, rank=20, out=folder / "r.zarr").data, []

        def note(event):
            if "rank 48" in event.detail:
                sent.append(psutil.net_io_counters(pernic=True)["lo"].bytes_sent)

        with workers(2), listen_to_progress(note):
            hdscale.complete(ratings, penalty=25, max_rank=48)
    print(
        f"{np.median(np.diff(sent)) / 1e6:.1f} MB a sweep, where the column factors are {17_770 * 48 * 4 / 1e6:.1f} MB"
    )


def long_jobs(folder):
    """Commands that take a minute or more on two threads."""
    measured("simulate", "ising", "--samples", 40_000, "--nodes", 6000, "--sweeps", 10, "-o", folder / "x.zarr")
    yield "graph", folder / "x.zarr"
    shape = ("--rows", 480_189, "--columns", 17_770, "--entries", 10**8, "--rank", 20, "--held-out", 0)
    measured("simulate", "ratings", *shape, "-o", folder / "r.zarr")
    yield "complete", folder / "r.zarr", "--max-rank", 48
    save_video(folder / "v.npy", 12_000, 480, 640)
    measured("ingest", folder / "v.npy", "-o", folder / "v.zarr")
    (folder / "v.npy").unlink()
    yield "decompose", folder / "v.zarr"


def timing_saves():
    """Have a command print the seconds that it spent on checkpoints, and how many it saved."""
    spent, flush = [], checkpoint.Checkpoint.flush

    def timed(self):
        start = time.perf_counter()
        saved = flush(self)
        spent.append(time.perf_counter() - start)
        return saved

    checkpoint.Checkpoint.flush = timed
    atexit.register(lambda: print(sum(spent), len(spent)))


def long_runs():
    """Whole commands, the cluster's start included, with checkpoints on."""
    script = "import clusters, hdscale.cli; clusters.timing_saves(); hdscale.cli.launch()"
    with scratch() as folder:
        for job in long_jobs(folder):
            times = {}
            for name, more in (("threads", ()), ("processes", ("--cluster", LOCAL))):
                times[name], _, printed = measured("-c", script, *job, *more, "-q", "-o", folder / "out.zarr")
                saving, saves = map(float, printed.splitlines()[-1].split())
                print(f"{job[0]}, two {name}: {times[name]:.1f} s, {saving / times[name]:.1%} in {saves:.0f} saves")
            print(f"{job[0]}: processes take {times['processes'] / times['threads']:.2f}x", flush=True)


def driver_memory(iterations=3000):
    """Of a driver that also holds the scheduler, through a fit that cannot reach its tolerance."""
    used = {}

    def note(event):
        used[event.done] = psutil.Process().memory_info().rss / 2**20

    table = hdscale.simulate.low_rank_sparse(2000, 400, rank=60, outliers=0.3).data.values
    with scratch() as folder, workers(2), listen_to_progress(note), warnings.catch_warnings(action="ignore"):
        hdscale.decompose(table, exact=True, max_rank=16, tol=1e-15, max_iter=iterations, out=folder / "d.zarr")
    marks = [at for at in (100, 300, 1000, 2000, 3000, 10_000) if at in used]
    print(*(f"{used[at]:.0f} MiB after {at} passes" for at in marks), sep="; ")


if __name__ == "__main__":
    run(two_workers, traffic, long_runs, driver_memory)
