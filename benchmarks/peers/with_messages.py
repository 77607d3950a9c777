"""hmmlearn, ldpc and PyMaxflow. The first two use one thread, so their cases are split between two processes."""

import time
from functools import partial
from multiprocessing import get_context

import numpy as np
from exchange import serve


def _timed(work, half):
    start = time.perf_counter()
    found = work(half)
    return time.perf_counter() - start, found


def _on_two_cores(work, cases, repeats):
    """The slower half's best time, which leaves out starting the processes and moving the data; and the answers."""
    with get_context("fork").Pool(2) as pool:
        runs = [pool.map(partial(_timed, work), np.array_split(cases, 2), 1) for _ in range(int(repeats))]
    return min(max(seconds for seconds, _ in run) for run in runs), np.concatenate([found for _, found in runs[0]])


def _chains(start, transition, emission, task, implementation, symbols):
    from hmmlearn.hmm import CategoricalHMM

    model = CategoricalHMM(len(start), implementation=implementation)
    model.startprob_, model.transmat_, model.emissionprob_ = start, transition, emission
    given = symbols.reshape(-1, 1), [symbols.shape[1]] * len(symbols)
    if task == "map":
        return model.decode(*given)[1]
    return model.score_samples(*given)[1][:, 0]


def hmmlearn(start, transition, emission, symbols):
    """Forward-backward both ways that it offers, the default and the quicker, and Viterbi."""
    import hmmlearn.hmm  # noqa: F401  (loaded before the clock starts)

    work, symbols = partial(_chains, start, transition, emission), symbols.astype(int)
    logs, _ = _on_two_cores(partial(work, "marginals", "log"), symbols, 1)
    scaling, first_state = _on_two_cores(partial(work, "marginals", "scaling"), symbols, 2)
    viterbi, path = _on_two_cores(partial(work, "map", "scaling"), symbols, 2)
    return {"seconds": [logs, scaling, viterbi], "first_state": first_state, "path": path}


def _frames(checks, flip, iterations, received):
    from ldpc import BpDecoder

    decoder = BpDecoder(
        checks,
        error_rate=flip,
        max_iter=iterations,
        bp_method="product_sum",
        schedule="parallel",
        input_vector_type="received_vector",
    )
    return np.array([decoder.decode(frame) for frame in received])


def ldpc(degrees, bits, received, flip, iterations):
    import ldpc  # noqa: F401
    import scipy.sparse

    parts = np.ones(len(bits), np.uint8), bits.astype(int), np.append(0, degrees.cumsum()).astype(int)
    work = partial(_frames, scipy.sparse.csr_matrix(parts), flip, int(iterations))
    seconds, decoded = _on_two_cores(work, received.astype(np.uint8), 2)
    return {"seconds": seconds, "decoded": decoded}


def minimum_cut(costs, smoothness):
    import maxflow

    graph = maxflow.Graph[float]()
    pixels = graph.add_grid_nodes(costs.shape[:2])
    graph.add_grid_edges(pixels, smoothness, np.array([[0, 0, 0], [0, 0, 1], [0, 1, 0]]), symmetric=True)
    graph.add_grid_tedges(pixels, costs[..., 1], costs[..., 0])
    return {"energy": graph.maxflow()}


def expansion(costs, pairwise):
    from maxflow.fastmin import aexpansion_grid

    return {"states": aexpansion_grid(costs, pairwise)}


if __name__ == "__main__":
    serve(hmmlearn, ldpc, minimum_cut, expansion)
