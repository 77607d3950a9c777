"""Answers by listing every joint state."""

import numpy as np
from scipy.special import logsumexp


def joint(states, factors, costs=None):
    """The log of the unnormalised distribution, with an axis for each variable."""
    grid, total = np.indices(states, sparse=True), np.zeros(states)
    with np.errstate(divide="ignore"):
        for scope, table in factors:
            total = total + np.log(np.asarray(table, float))[tuple(grid[v] for v in scope)]
    for v in range(len(states) if costs is not None else 0):
        total = total - costs[v][grid[v]]
    return total


def marginals(total):
    chance, out = np.exp(total - logsumexp(total)), np.zeros((total.ndim, max(total.shape)))
    for v, count in enumerate(total.shape):
        out[v, :count] = np.moveaxis(chance, v, 0).reshape(count, -1).sum(axis=1)
    return out


def random_factors(rng, states, count, zeros=0.0, tree=False):
    scopes, reached = [[v] for v in range(len(states))], 1
    while tree and reached < len(states):
        fresh = list(range(reached, min(len(states), reached + rng.integers(1, 3))))
        scopes.append(rng.permutation([rng.integers(reached), *fresh]))
        reached += len(fresh)
    scopes += [rng.permutation(len(states))[: rng.integers(1, 5)] for _ in range(0 if tree else count)]
    shapes = [[states[v] for v in scope] for scope in scopes]
    return [
        (list(scope), np.exp(rng.normal(size=shape)) * (rng.random(shape) >= zeros))
        for scope, shape in zip(scopes, shapes, strict=True)
    ]


def parity_factors(checks):
    return [(list(np.flatnonzero(row)), 1 - np.indices((2,) * row.sum()).sum(axis=0) % 2) for row in checks]


def grid_factors(height, width, costs):
    pixel = np.arange(height * width).reshape(height, width)
    pairs = [
        *zip(pixel[:, :-1].flat, pixel[:, 1:].flat, strict=True),
        *zip(pixel[:-1].flat, pixel[1:].flat, strict=True),
    ]
    return [(pair, np.exp(-costs)) for pair in pairs]
