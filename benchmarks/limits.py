"""How near the three main solvers come to the machine's arithmetic and memory rates."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from unittest import mock

import numpy as np
from completion import simulated
from harness import best_time, run
from threadpoolctl import threadpool_limits

import hdscale
from hdscale.graph.path import PathSolver
from hdscale.jit.vectors import round_up_to_lanes
from hdscale.linalg.factorization.iterate import Iterate


@cache
def measure_machine():
    """Operations a second in a large float32 product, and bytes a second read from memory, on two threads."""
    square = np.ones((3000, 3000), np.float32)
    long_rows = np.ones((2, 2**27), np.float32)
    with threadpool_limits(1), ThreadPoolExecutor(2) as pool:
        product_seconds = best_time(lambda: list(pool.map(lambda _: square @ square, range(2))))[0]
        reading_seconds = best_time(lambda: list(pool.map(np.max, long_rows)))[0]
    operation_rate = 4 * 3000**3 / product_seconds
    byte_rate = long_rows.nbytes / reading_seconds
    print(f"The machine: {operation_rate / 1e9:.0f} GFLOP/s, {byte_rate / 1e9:.0f} GB/s")
    return operation_rate, byte_rate


def report_rates(job, seconds, *, operations, bytes_read):
    operation_rate, byte_rate = measure_machine()
    arithmetic = operations / seconds / operation_rate
    memory = bytes_read / seconds / byte_rate
    print(f"{job}: {seconds:.3g} s, at {arithmetic:.0%} of the arithmetic rate and {memory:.0%} of the memory rate")


def graph():
    """Only the products that prove optimality count: each node's residuals with every column."""
    spins = hdscale.simulate.ising(5000, 2000, degree=4, sweeps=20).data.values
    nodes_per_call = []
    compute_gradients = PathSolver._compute_negative_gradients

    def count_nodes(solver, *arguments, **options):
        nodes_per_call.append(len(solver.batch))
        return compute_gradients(solver, *arguments, **options)

    seconds = best_time(lambda: hdscale.select_graph(spins, penalty=0.06))[0]
    with mock.patch.object(PathSolver, "_compute_negative_gradients", count_nodes):
        hdscale.select_graph(spins, penalty=0.06)
    report_rates(
        f"Ising, {sum(nodes_per_call) / 2000:.1f} products",
        seconds,
        operations=2 * spins.size * sum(nodes_per_call),
        bytes_read=spins.nbytes * len(nodes_per_call),
    )


def completion():
    """A sweep meets each rating's column factors five times, and reads the ratings three times."""
    ratings = simulated(70_000, 10_000, 10_000_000)[0]
    sweeps = []
    sweep = Iterate.sweep

    def time_sweep(factors):
        seconds, result = best_time(lambda: sweep(factors), 0)
        sweeps.append((seconds, round_up_to_lanes(factors.rank)))
        return result

    def fit():
        sweeps.clear()
        hdscale.complete(ratings, penalty=45, max_rank=32)

    with mock.patch.object(Iterate, "sweep", time_sweep):
        whole = best_time(fit)[0]
    seconds, width = np.median(sweeps[-5:], axis=0)
    job = f"A sweep at width {width:.0f} (sweeps are {sum(s for s, _ in sweeps) / whole:.0%} of {whole:.2f} s)"
    report_rates(job, seconds, operations=5 * 2 * width * ratings.nnz, bytes_read=3 * 8 * ratings.nnz)


def decomposition():
    """A pass forms the low-rank part, and multiplies the residuals twice by 16 columns."""
    table = hdscale.simulate.low_rank_sparse(10_000, 1000, rank=10).data.values
    seconds, fit = best_time(lambda: hdscale.decompose(table, exact=True))
    passes = fit.sizes["iteration"]
    job = f"Exact decomposition, {passes} passes"
    report_rates(job, seconds, operations=2 * 42 * table.size * passes, bytes_read=table.nbytes * passes)


if __name__ == "__main__":
    run(graph, completion, decomposition)
