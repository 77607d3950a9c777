"""decompose and partial_svd beside their peers."""

import dask.array
import numpy as np
import scipy.sparse.linalg
from completion import simulated
from harness import best_time, compare, peer, run

import hdscale


def exact_recovery():
    made = hdscale.simulate.low_rank_sparse(10_000, 1000, rank=10, outliers=0.1)
    y, truth = made.data.values, made.truth["left"].values.astype(float) @ made.truth["right"].values.T

    def error(low_rank):
        return np.linalg.norm(np.reshape(low_rank, truth.shape) - truth) / np.linalg.norm(truth)

    ours, fit = best_time(lambda: hdscale.decompose(y, exact=True))
    runs = {
        "rpca": peer("peers", "with_python.py", "altproj", threads=2, y=y, rank=10, tol=2e-6),
        "rrpca": peer("r", "with_r.R", "rrpca", threads=2, y=y),
        "pyrpca": peer("peers", "with_python.py", "pyrpca", threads=2, y=y),
    }
    times = {f"{name} (error {error(out['low_rank']):.0e})": out["seconds"][0] for name, out in runs.items()}
    compare(
        "Exact, 10,000 x 1,000",
        ours,
        times,
        f"Our error {error(hdscale.low_rank(fit).values):.0e}, gap {fit.attrs['gap']:.0e}",
    )


def residual(matrix, u, s, v):
    return max((np.linalg.norm(part, axis=0) / s).max() for part in (matrix @ v - u * s, matrix.T @ u - v * s))


def sparse_svd():
    matrix = simulated(70_000, 10_000, 10_000_000)[0]
    ours, fit = best_time(lambda: hdscale.partial_svd(matrix, 50, tol=1e-3))
    times = {}
    for solver in ("arpack", "propack"):
        for tol in (0.1, 0.03, 0.01, 1e-3, 1e-4):
            seconds, (u, s, vt) = best_time(
                lambda: scipy.sparse.linalg.svds(matrix, 50, tol=tol, solver=solver, rng=0), 0
            )  # noqa: B023
            if (reached := residual(matrix, u, s, vt.T)) <= 1e-3:
                break
        times[f"svds {solver} (residual {reached:.0e})"] = seconds
    compare(
        "SVD of 10M ratings, k = 50",
        ours,
        times,
        f"Our residual {residual(matrix, *(fit[name].values for name in 'usv')):.0e}",
    )


def dense_svd():
    matrix = hdscale.simulate.low_rank_sparse(50_000, 2000, rank=200, condition=30, outliers=0, noise=0.3).data.values
    blocks = dask.array.from_array(matrix, (5000, -1), name=False)
    ours, fit = best_time(lambda: hdscale.partial_svd(blocks, 50, tol=1e-3))
    times = {}
    for extra in (100, 50):
        for steps in range(2, 40, 2):
            options = {"iterator": "QR", "n_power_iter": steps, "n_oversamples": extra, "seed": 0}
            seconds, (u, s, vt) = best_time(
                lambda: dask.compute(*dask.array.linalg.svd_compressed(blocks, 50, **options)), 0
            )  # noqa: B023
            if residual(matrix, u, s, vt.T) <= 1e-3 or seconds > min(times.values(), default=np.inf):
                break
        times[f"svd_compressed ({steps} iterations, {extra} extra, residual {residual(matrix, u, s, vt.T):.0e})"] = (
            seconds
        )
    compare(
        "SVD of a 50,000 x 2,000 Dask array, k = 50",
        ours,
        times,
        f"Our residual {residual(matrix, *(fit[name].values for name in 'usv')):.0e}",
    )


if __name__ == "__main__":
    run(exact_recovery, sparse_svd, dense_svd)
