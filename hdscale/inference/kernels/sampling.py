"""Random draws that NumPy cannot vectorise. The generator is a counter through a hash, so a seed fixes everything."""

import numpy as np

from hdscale.jit.compiling import kernel
from hdscale.store.kernels.hashing import mix

u8 = np.uint64


@kernel
def gibbs_sweeps(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    spins: np.ndarray,
    sweeps: int,
    seed: int,
    fields: np.ndarray | None = None,
) -> None:
    """Run one Ising chain in each column of `spins` (nodes by samples), with symmetric couplings in CSR form."""
    count = spins.shape[1]
    field, counter = np.empty(count, np.float32), mix(u8(seed))
    for _ in range(sweeps):
        for node in range(len(spins)):
            for i in range(count):
                field[i] = 0 if fields is None else fields[node]
            for at in range(indptr[node], indptr[node + 1]):
                weight, neighbor = np.float32(weights[at]), spins[indices[at]]
                for i in range(count):
                    field[i] += weight * neighbor[i]
            for i in range(count):
                # tanh by a continued fraction, which vectorises.
                x = min(max(field[i], np.float32(-5)), np.float32(5))
                q = x * x
                mean = x * (135135 + q * (17325 + q * (378 + q))) / (135135 + q * (62370 + q * (3150 + 28 * q)))
                uniform = np.int32(mix(counter + u8(i)) >> u8(32)) / 2.0**31
                spins[node, i] = 1 if uniform < mean else -1
            counter += u8(count)


@kernel
def tree_draws(
    nodes: np.ndarray, parents: np.ndarray, weights: np.ndarray, fields: np.ndarray, spins: np.ndarray, seed: int
) -> None:
    """Exact Ising samples in the columns of `spins`, with `nodes` after their `parents`. Changes `fields`."""
    for at in range(len(nodes) - 1, -1, -1):
        # Summing over a subtree leaves a field of log(cosh(h + w) / cosh(h - w)) / 2 on its parent.
        same, other = abs(fields[nodes[at]] + weights[at]), abs(fields[nodes[at]] - weights[at])
        fields[parents[at]] += (same - other + np.log((1 + np.exp(-2 * same)) / (1 + np.exp(-2 * other)))) / 2
    counter = mix(u8(seed))
    for at in range(len(nodes)):
        own, given = spins[nodes[at]], spins[parents[at]]
        under_up, under_down = np.tanh(fields[nodes[at]] + weights[at]), np.tanh(fields[nodes[at]] - weights[at])
        for i in range(len(own)):
            uniform = np.int32(mix(counter + u8(i)) >> u8(32)) / 2.0**31
            own[i] = 1 if uniform < (under_up if given[i] > 0 else under_down) else -1
        counter += u8(len(own))


@kernel
def distinct_draws(indptr: np.ndarray, urn: np.ndarray, width: int, seed: int, out: np.ndarray) -> None:
    """Fill each row with distinct columns, drawn from `urn`, which holds every column at least once."""
    taken, counter = np.full(width, -1, np.int64), mix(u8(seed))
    for i in range(len(indptr) - 1):
        at = indptr[i]
        while at < indptr[i + 1]:
            counter += u8(1)
            column = urn[mix(counter) % u8(len(urn))]
            if taken[column] != i:
                taken[column], out[at] = i, column
                at += 1
