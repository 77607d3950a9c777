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
from hdscale.jit.vectors import padded
from hdscale.linalg.factorization.factors import Factors


@cache
def machine():
    """Operations a second in a large float32 product, and bytes a second read from memory, on two threads."""
    square, long = np.ones((3000, 3000), np.float32), np.ones((2, 2**27), np.float32)
    with threadpool_limits(1), ThreadPoolExecutor(2) as pool:
        product = best_time(lambda: list(pool.map(lambda _: square @ square, range(2))))[0]
        reading = best_time(lambda: list(pool.map(np.max, long)))[0]
    print(f"The machine: {4 * 3000**3 / product / 1e9:.0f} GFLOP/s, {long.nbytes / reading / 1e9:.0f} GB/s")
    return 4 * 3000**3 / product, long.nbytes / reading


def show(job, seconds, operations, traffic):
    shares = [amount / rate / seconds for amount, rate in zip((operations, traffic), machine(), strict=True)]
    print(f"{job}: {seconds:.3g} s, at {shares[0]:.0%} of the arithmetic rate and {shares[1]:.0%} of the memory rate")


def graph():
    """Only the products that prove optimality count: each node's residuals with every column."""
    spins, nodes, product = hdscale.simulate.ising(5000, 2000, degree=4, sweeps=20).data.values, [], PathSolver._product
    seconds = best_time(lambda: hdscale.select_graph(spins, penalty=0.06))[0]
    with mock.patch.object(PathSolver, "_product", lambda s, *a: nodes.append(len(s.problems)) or product(s, *a)):
        hdscale.select_graph(spins, penalty=0.06)
    show(f"Ising, {sum(nodes) / 2000:.1f} products", seconds, 2 * spins.size * sum(nodes), spins.nbytes * len(nodes))


def completion():
    """A sweep meets each rating's column factors five times, and reads the ratings three times."""
    ratings, sweeps, sweep = simulated(70_000, 10_000, 10_000_000)[0], [], Factors.sweep

    def timed(self):
        seconds, result = best_time(lambda: sweep(self), 0)
        sweeps.append((seconds, padded(self.rank)))
        return result

    with mock.patch.object(Factors, "sweep", timed):
        whole = best_time(lambda: sweeps.clear() or hdscale.complete(ratings, penalty=45, max_rank=32))[0]
    seconds, width = np.median(sweeps[-5:], axis=0)
    job = f"A sweep at width {width:.0f} (sweeps are {sum(s for s, _ in sweeps) / whole:.0%} of {whole:.2f} s)"
    show(job, seconds, 5 * 2 * width * ratings.nnz, 3 * 8 * ratings.nnz)


def decomposition():
    """A pass forms the low-rank part, and multiplies the residuals twice by 16 columns."""
    table = hdscale.simulate.low_rank_sparse(10_000, 1000, rank=10).data.values
    seconds, fit = best_time(lambda: hdscale.decompose(table, exact=True))
    passes = fit.sizes["iteration"]
    show(f"Exact decomposition, {passes} passes", seconds, 2 * 42 * table.size * passes, table.nbytes * passes)


if __name__ == "__main__":
    run(graph, completion, decomposition)
