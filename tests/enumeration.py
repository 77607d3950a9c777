"""Exact answers for small discrete models, found by listing every joint state, and the factors of such models."""

import numpy as np
from scipy.special import logsumexp


def log_joint(states, factors, costs=None):
    """The log of the unnormalised distribution, with an axis for each variable."""
    state_of = np.indices(states, sparse=True)
    total = np.zeros(states)
    with np.errstate(divide="ignore"):
        for scope, table in factors:
            total = total + np.log(np.asarray(table, float))[tuple(state_of[v] for v in scope)]
    if costs is not None:
        for v in range(len(states)):
            total = total - costs[v][state_of[v]]
    return total


def marginals(log_weights):
    """Each variable's probabilities under a result of `log_joint`, padded with zeros to the most states."""
    probability = np.exp(log_weights - logsumexp(log_weights))
    padded = np.zeros((log_weights.ndim, max(log_weights.shape)))
    for v, count in enumerate(log_weights.shape):
        padded[v, :count] = np.moveaxis(probability, v, 0).reshape(count, -1).sum(axis=1)
    return padded


def random_factors(rng, states, count, zero_share=0.0, is_tree=False):
    """A table on each variable, and then either a random tree of factors or `count` factors on any variables."""
    scopes = [[v] for v in range(len(states))]
    if is_tree:
        reached = 1
        while reached < len(states):
            children = list(range(reached, min(len(states), reached + rng.integers(1, 3))))
            scopes.append(rng.permutation([rng.integers(reached), *children]))
            reached += len(children)
    else:
        scopes += [rng.permutation(len(states))[: rng.integers(1, 5)] for _ in range(count)]
    factors = []
    for scope in scopes:
        shape = [states[v] for v in scope]
        factors.append((list(scope), np.exp(rng.normal(size=shape)) * (rng.random(shape) >= zero_share)))
    return factors


def parity_factors(checks):
    """For each row of a parity-check matrix, a table that is 1 where the row's bits have an even sum."""
    return [(list(np.flatnonzero(row)), 1 - np.indices((2,) * row.sum()).sum(axis=0) % 2) for row in checks]


def grid_factors(height, width, costs):
    """The same table on each pair of neighbours in a grid."""
    pixel = np.arange(height * width).reshape(height, width)
    pairs = [
        *zip(pixel[:, :-1].flat, pixel[:, 1:].flat, strict=True),
        *zip(pixel[:-1].flat, pixel[1:].flat, strict=True),
    ]
    return [(pair, np.exp(-costs)) for pair in pairs]
