"""Time decompose, latent_graph and partial_svd beside other libraries that solve the same problems."""

from functools import partial

import dask.array
import numpy as np
import scipy.sparse.linalg
from completion import simulated
from harness import DATA, best_time, compare, peer, run, scratch

import hdscale


def true_low_rank(simulation):
    return simulation.truth["left"].values.astype(float) @ simulation.truth["right"].values.T


def exact_recovery():
    """Recover a low-rank matrix with no noise, of which a tenth of the entries are corrupted."""
    simulation = hdscale.simulate.low_rank_sparse(10_000, 1000, rank=10, outliers=0.1)
    y = simulation.data.values
    truth = true_low_rank(simulation)

    def error(low_rank):
        return np.linalg.norm(np.reshape(low_rank, truth.shape) - truth) / np.linalg.norm(truth)

    ours, fit = best_time(lambda: hdscale.decompose(y, exact=True))
    runs = {
        "rpca": peer("peers", "with_python.py", "altproj", threads=2, y=y, rank=10, tol=1e-5),
        "rrpca": peer("r", "with_r.R", "rrpca", threads=2, y=y),
        "pyrpca": peer("peers", "with_python.py", "pyrpca", threads=2, y=y, tol=1e-5),
    }
    times = {f"{name} (error {error(out['low_rank']):.0e})": out["seconds"][0] for name, out in runs.items()}
    compare(
        "Exact, 10,000 x 1,000",
        ours,
        times,
        f"Our error {error(hdscale.low_rank(fit).values):.0e}, gap {fit.attrs['gap']:.0e}",
    )


def harder_recovery():
    """The same at a higher rank, and with singular values of very different sizes."""
    for rows, columns, options in ((2000, 2000, {"rank": 50}), (10_000, 1000, {"rank": 10, "condition": 100})):
        simulation = hdscale.simulate.low_rank_sparse(rows, columns, **options)
        seconds, fit = best_time(partial(hdscale.decompose, simulation.data, exact=True), 1)
        truth = true_low_rank(simulation)
        error = np.linalg.norm(hdscale.low_rank(fit).values - truth) / np.linalg.norm(truth)
        print(
            f"Exact, {rows:,} x {columns:,}, {options}: {seconds:.2f} s, rank {fit.sizes['component']}, error "
            f"{error:.0e}"
        )


def real_clips():
    """The two libraries solve different problems, so pictures of both answers are written to the current folder."""
    import matplotlib.pyplot as plt

    for name, frames in (("demo.avi", None), ("escalator.avi", None), ("highway.mpg", 300)):
        with scratch() as folder:
            video = hdscale.ingest(DATA / "video" / name, folder / "clip").values[:frames]
        y = video.reshape(len(video), -1).T.astype(float)
        ours, fit = best_time(partial(hdscale.decompose, video))
        theirs = peer("peers", "with_python.py", "pyrpca", threads=2, y=y)
        low = theirs["low_rank"].reshape(y.shape)
        objective = np.linalg.norm(low, "nuc") + np.abs(y - low).sum() / np.sqrt(len(y))
        exact = hdscale.decompose(video, exact=True, max_iter=150).attrs
        remark = (
            f"With exact=True, 150 passes: {exact['objective'] / objective - 1:+.1e} of its objective, converged "
            f"{exact['converged']}"
        )
        compare(f"{name}, {len(video)} frames", ours, {"pyrpca": theirs["seconds"][0]}, remark)
        shown = len(video) // 3
        backgrounds = hdscale.low_rank(fit)[shown].values, low[:, shown].reshape(video.shape[1:])
        panels = [[video[shown], background, 2 * np.abs(video[shown] - background)] for background in backgrounds]
        plt.imsave(f"{name}.png", np.block(panels), cmap="gray", vmin=0, vmax=255)


def latent():
    """The tolerance of gglasso is lowered until its objective is as good as ours."""
    for nodes in (500, 2000):
        x = hdscale.simulate.gaussian(5 * nodes, nodes).data.values
        random = np.random.default_rng(0)
        x = x + random.normal(size=(len(x), 5)) @ random.normal(0, 0.3, (5, nodes))
        automatic, fit = best_time(partial(hdscale.latent_graph, x), 1)
        penalties = {name: fit.attrs[name] for name in ("penalty", "latent_penalty")}
        ours, fit = best_time(partial(hdscale.latent_graph, x, **penalties), 1)
        for tol in (1e-3, 1e-4, 1e-5, 1e-6):
            theirs = peer(
                "peers", "with_python.py", "gglasso", threads=2, sample=np.corrcoef(x.T), tol=tol, **penalties
            )
            excess = (theirs["objective"][0] - fit.attrs["objective"]) / nodes
            if excess <= 1e-5:
                break
        remark = (
            f"Its objective is {excess:+.0e} a node above ours; {fit.sizes['factor']} factors; automatic "
            f"{automatic:.3g} s"
        )
        compare(f"Latent graph, {nodes:,} nodes", ours, {"gglasso": theirs["seconds"][0]}, remark)


def worst_residual(matrix, u, s, v):
    return max((np.linalg.norm(part, axis=0) / s).max() for part in (matrix @ v - u * s, matrix.T @ u - v * s))


def sparse_svd():
    """Each of SciPy's solvers gets the loosest tolerance at which it reaches the residual that we ask for."""
    matrix = simulated(70_000, 10_000, 10_000_000)[0]
    ours, fit = best_time(lambda: hdscale.partial_svd(matrix, 50, tol=1e-3))
    times = {}
    for solver in ("arpack", "propack"):
        for tol in (0.1, 0.03, 0.01, 1e-3, 1e-4):
            seconds, (u, s, vt) = best_time(
                partial(scipy.sparse.linalg.svds, matrix, 50, tol=tol, solver=solver, rng=0), 0
            )
            reached = worst_residual(matrix, u, s, vt.T)
            if reached <= 1e-3:
                break
        times[f"svds {solver} (residual {reached:.0e})"] = seconds
    compare(
        "SVD of 10M ratings, k = 50",
        ours,
        times,
        f"Our residual {worst_residual(matrix, *(fit[name].values for name in 'usv')):.0e}",
    )


def run_svd_compressed(blocks, **options):
    return dask.compute(*dask.array.linalg.svd_compressed(blocks, 50, **options))


def dense_svd():
    """Dask's randomized SVD gets the fewest power iterations with which it reaches the residual that we ask for."""
    matrix = hdscale.simulate.low_rank_sparse(50_000, 2000, rank=200, condition=30, outliers=0, noise=0.3).data.values
    blocks = dask.array.from_array(matrix, (5000, -1), name=False)
    ours, fit = best_time(lambda: hdscale.partial_svd(blocks, 50, tol=1e-3))
    times = {}
    for extra in (100, 50):
        for steps in range(2, 40, 2):
            options = {"iterator": "QR", "n_power_iter": steps, "n_oversamples": extra, "seed": 0}
            seconds, (u, s, vt) = best_time(partial(run_svd_compressed, blocks, **options), 0)
            if worst_residual(matrix, u, s, vt.T) <= 1e-3 or seconds > min(times.values(), default=np.inf):
                break
        times[
            f"svd_compressed ({steps} iterations, {extra} extra, residual {worst_residual(matrix, u, s, vt.T):.0e})"
        ] = seconds
    compare(
        "SVD of a 50,000 x 2,000 Dask array, k = 50",
        ours,
        times,
        f"Our residual {worst_residual(matrix, *(fit[name].values for name in 'usv')):.0e}",
    )


if __name__ == "__main__":
    run(exact_recovery, harder_recovery, real_clips, latent, sparse_svd, dense_svd)
