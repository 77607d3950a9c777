"""Independent answers, in dense float64 and CVXPY, and the data that several tests share."""

import cvxpy as cp
import numpy as np
import scipy.sparse

import hdscale


def edges(fit):
    ends = zip(fit["source"].values.tolist(), fit["target"].values.tolist(), strict=True)
    return {tuple(sorted(pair)): weight for pair, weight in zip(ends, fit["weight"].values.tolist(), strict=True)}


def assert_same_graph(one, other, atol=3e-4):
    one, other = edges(one), edges(other)
    assert one
    assert max(abs(one.get(pair, 0) - other.get(pair, 0)) for pair in {*one, *other}) <= atol


def coefficients(fit, name="coef", kept=slice(None)):
    out, labels = np.zeros((fit.sizes["node"],) * 2), fit.indexes["node"]
    node, neighbor = (labels.get_indexer(fit[f"{name}_{end}"].values[kept]) for end in ("node", "neighbor"))
    out[node, neighbor] = fit[name].values[kept]
    return out


def standardised(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def graph_kkt(x, coef, intercept, penalty, binary):
    """Each node's largest violation, given the design as the regressions see it."""
    eta = x @ coef.T + intercept
    residual = x - np.where(binary, np.tanh(eta), eta)
    gradient, penalty = -residual.T @ x / len(x), np.reshape(penalty, (-1, 1))
    violation = np.where(
        coef == 0, np.maximum(np.abs(gradient) - penalty, 0), np.abs(gradient + penalty * np.sign(coef))
    )
    np.fill_diagonal(violation, np.abs(residual.mean(axis=0)))
    return violation.max(axis=1)


def cvxpy_node(x, node, penalty, binary, factors=1.0):
    others, y = np.delete(x, node, axis=1), x[:, node]
    coef, intercept = cp.Variable(others.shape[1]), cp.Variable()
    eta = others @ coef + intercept
    loss = cp.sum(cp.logistic(-2 * cp.multiply(y, eta))) if binary else cp.sum_squares(y - eta) / 2
    cp.Problem(cp.Minimize(loss / len(y) + penalty * cp.norm1(cp.multiply(factors, coef)))).solve(solver=cp.CLARABEL)
    return np.insert(coef.value, node, 0), intercept.value


def spins(samples=400, nodes=12, **options):
    return hdscale.simulate.ising(samples, nodes, **options).data.values


def normals(samples=400, nodes=12, **options):
    return hdscale.simulate.gaussian(samples, nodes, **options).data.values.astype(float)


def holey(rows=24, columns=18, seen=0.6, rank=3, seed=0):
    """A noisy low-rank table around 3, with uneven row counts and NaN in its holes."""
    random = np.random.default_rng(seed)
    table = (
        3
        + random.normal(size=(rows, rank)) @ random.normal(size=(rank, columns))
        + 0.3 * random.normal(size=(rows, columns))
    )
    kept = random.random(table.shape) < seen * np.linspace(0.6, 1.4, rows)[:, None]
    kept[:, 0] = kept[0] = True
    return np.where(kept, table + random.normal(size=(rows, 1)), np.nan)


def sparse_ratings(table):
    row, column = np.nonzero(~np.isnan(table))
    return scipy.sparse.csr_array((table[row, column], (row, column)), shape=table.shape)


def product(fit):
    return (fit["u"].values.astype(float) * fit["s"].values) @ fit["v"].values.T


def completed(fit):
    return fit.attrs["mean"] + fit["row_offset"].values[:, None] + fit["column_offset"].values + product(fit)


def norm_scales(table, weighting):
    seen = ~np.isnan(table)
    return [(counts / counts.mean()) ** (weighting / 2) for counts in (seen.sum(axis=1), seen.sum(axis=0))]


def cvxpy_completion(table, penalty, weighting, offsets):
    seen, (left, right) = ~np.isnan(table), norm_scales(table, weighting)
    m, row, column = cp.Variable(table.shape), cp.Variable((len(left), 1)), cp.Variable((1, len(right)))
    fitted = m + (
        np.nanmean(table) + row @ np.ones((1, len(right))) + np.ones((len(left), 1)) @ column if offsets else 0
    )
    objective = cp.sum_squares(cp.multiply(seen, np.nan_to_num(table) - fitted)) / 2 + 1.5 * (
        cp.sum_squares(row) + cp.sum_squares(column)
    )
    problem = cp.Problem(cp.Minimize(objective + penalty * cp.normNuc(np.diag(left) @ m @ np.diag(right))))
    problem.solve(solver=cp.SCS, eps=1e-9)
    return problem.value, fitted.value


def completion_bounds(table, fit):
    """The objective, and the relative gap at the residuals scaled until they are dual feasible."""
    penalty, (left, right) = fit.attrs["penalty"], norm_scales(table, fit.attrs["weighting"])
    residual = np.nan_to_num(table - completed(fit))
    objective = np.square(residual).sum() / 2 + penalty * np.linalg.norm(left[:, None] * product(fit) * right, "nuc")
    objective += 1.5 * (np.square(fit["row_offset"].values).sum() + np.square(fit["column_offset"].values).sum())
    dual = residual * min(1, penalty / np.linalg.norm(residual / left[:, None] / right, 2))
    value = (dual * np.nan_to_num(table - fit.attrs["mean"])).sum() - np.square(dual).sum() / 2
    value -= fit.attrs["offsets"] * (np.square(dual.sum(axis=0)).sum() + np.square(dual.sum(axis=1)).sum()) / 6
    return objective, 1 - value / objective


def corrupted(rows=30, columns=20, **options):
    made = hdscale.simulate.low_rank_sparse(rows, columns, **{"rank": 2, "outliers": 0.05} | options)
    return made.data.values.astype(float), made.truth["left"].values.astype(float) @ made.truth["right"].values.T


def cvxpy_decomposition(table, penalty, sparse_penalty, sparsity="entries", spikiness=None, exact=False):
    seen, low, sparse = ~np.isnan(table), cp.Variable(table.shape), cp.Variable(table.shape)
    residual = cp.multiply(seen, np.nan_to_num(table) - low - sparse)
    axis = {"columns": 0, "rows": 1}.get(sparsity)

    def sizes(part):
        return cp.abs(part) if axis is None else cp.norm(part, axis=axis)

    constraints = [residual == 0] if exact else []
    if spikiness:
        constraints.append(sizes(low) <= spikiness / np.sqrt(table.size if axis is None else table.shape[1 - axis]))
    objective = cp.sum_squares(residual) / 2 + penalty * cp.normNuc(low) + sparse_penalty * cp.sum(sizes(sparse))
    problem = cp.Problem(cp.Minimize(objective), constraints)
    problem.solve(solver=cp.SCS, eps=1e-8)
    return problem.value, low.value
