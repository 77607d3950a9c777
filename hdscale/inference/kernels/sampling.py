"""Random draws that NumPy cannot vectorise. Each random number is the hash of a counter, so the seed fixes them all."""

import numpy as np

from hdscale.jit.compiling import kernel
from hdscale.store.kernels.hashing import mix


@kernel
def run_gibbs_sweeps(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    spins: np.ndarray,
    sweeps: int,
    seed: int,
    fields: np.ndarray | None = None,
) -> None:
    """Advance a Gibbs sampler of an Ising model in each column of `spins`, which has one row for each node.

    `indptr`, `indices` and `weights` are the symmetric couplings in CSR form.
    """
    chains = spins.shape[1]
    local_field = np.empty(chains, np.float32)
    counter = mix(np.uint64(seed))
    for _ in range(sweeps):
        for node in range(len(spins)):
            for i in range(chains):
                local_field[i] = 0 if fields is None else fields[node]
            for entry in range(indptr[node], indptr[node + 1]):
                weight = np.float32(weights[entry])
                neighbor = spins[indices[entry]]
                for i in range(chains):
                    local_field[i] += weight * neighbor[i]
            for i in range(chains):
                # The spin's mean is tanh(x). This truncated continued fraction for it vectorises, unlike `np.tanh`.
                x = min(max(local_field[i], np.float32(-5)), np.float32(5))
                q = x * x
                mean = x * (135135 + q * (17325 + q * (378 + q))) / (135135 + q * (62370 + q * (3150 + 28 * q)))
                # A number that is uniform on [-1, 1) is below the mean with probability (1 + mean) / 2.
                uniform = np.int32(mix(counter + np.uint64(i)) >> np.uint64(32)) / 2.0**31
                spins[node, i] = 1 if uniform < mean else -1
            counter += np.uint64(chains)


@kernel
def draw_from_forest(
    nodes: np.ndarray, parents: np.ndarray, weights: np.ndarray, fields: np.ndarray, spins: np.ndarray, seed: int
) -> None:
    """Fill each column of `spins` with an exact sample of an Ising model on a forest. This overwrites `fields`.

    `nodes[k]` is coupled to `parents[k]` by `weights[k]`, and comes after its parent. A root has the weight 0.
    """
    for k in range(len(nodes) - 1, -1, -1):
        # Summing out a node with field h and coupling w adds log(cosh(h + w) / cosh(h - w)) / 2 to its parent's field.
        plus, minus = abs(fields[nodes[k]] + weights[k]), abs(fields[nodes[k]] - weights[k])
        fields[parents[k]] += (plus - minus + np.log((1 + np.exp(-2 * plus)) / (1 + np.exp(-2 * minus)))) / 2
    counter = mix(np.uint64(seed))
    for k in range(len(nodes)):
        child, parent = spins[nodes[k]], spins[parents[k]]
        mean_if_up, mean_if_down = np.tanh(fields[nodes[k]] + weights[k]), np.tanh(fields[nodes[k]] - weights[k])
        for i in range(len(child)):
            uniform = np.int32(mix(counter + np.uint64(i)) >> np.uint64(32)) / 2.0**31
            child[i] = 1 if uniform < (mean_if_up if parent[i] > 0 else mean_if_down) else -1
        counter += np.uint64(len(child))


@kernel
def draw_distinct_columns(indptr: np.ndarray, urn: np.ndarray, width: int, seed: int, out: np.ndarray) -> None:
    """Fill each row `out[indptr[i]:indptr[i + 1]]` with distinct columns, by drawing from `urn` and rejecting repeats.

    `urn` holds each of the `width` columns at least once, and more often to make it likelier.
    """
    last_row = np.full(width, -1, np.int64)
    counter = mix(np.uint64(seed))
    for row in range(len(indptr) - 1):
        entry = indptr[row]
        while entry < indptr[row + 1]:
            counter += np.uint64(1)
            column = urn[mix(counter) % np.uint64(len(urn))]
            if last_row[column] != row:
                last_row[column] = row
                out[entry] = column
                entry += 1
