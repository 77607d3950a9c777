"""complete beside its peers, to within 1e-5 of the objective of a long reference run."""

import itertools
from functools import partial

import numpy as np
import scipy.sparse
from harness import best_time, compare, peer, run, scratch

import hdscale

TARGET = 1e-5


def simulated(rows, columns, entries):
    with scratch() as folder:
        hdscale.simulate.ratings(rows, columns, entries, rank=20, out=folder / "train", held_out_to=folder / "test")
        opened = (hdscale.open_matrix(folder / name, sparse=True) for name in ("train", "test"))
        return [scipy.sparse.vstack([block.compute() for block in array.blocks]).tocsr() for array in opened]


def objective(ratings, left, right, penalty):
    entries, loss = ratings.tocoo(), 0.0
    for at in range(0, ratings.nnz, 2**18):
        part = slice(at, at + 2**18)
        loss += (
            np.square(
                entries.data[part] - np.einsum("ij,ij->i", left[entries.row[part]], right[entries.col[part]])
            ).sum()
            / 2
        )
    return loss + penalty * np.linalg.norm(np.linalg.qr(left, "r") @ np.linalg.qr(right, "r").T, "nuc")


def race(job, ratings, penalty, limits):
    """Each peer is told the optimum's rank. `limits` gives each one's first and most sweeps."""
    ratings = ratings.copy()
    ratings.data -= ratings.data.mean()
    plain = {"penalty": penalty, "weighting": 0, "offsets": False}

    def value(fit):
        return objective(ratings, fit["u"].values * fit["s"].values, fit["v"].values.astype(float), penalty)

    reference = hdscale.complete(ratings, tol=5e-5, **plain)
    optimum, rank = value(reference), reference.sizes["component"]
    ours, fit = best_time(lambda: hdscale.complete(ratings, **plain))
    entries, times = ratings.tocoo(), {}
    for name, (where, sweeps, most) in limits.items():
        while True:
            out = peer(
                *where,
                threads=2,
                rows=entries.row,
                columns=entries.col,
                values=entries.data,
                penalty=penalty,
                rank=rank,
                sweeps=sweeps,
            )
            left, right = (
                out[side].reshape(size, -1) for side, size in zip(("left", "right"), ratings.shape, strict=True)
            )
            error = objective(ratings, left, right, penalty) / optimum - 1
            if error <= TARGET or sweeps >= most:
                break
            sweeps = min(most, round(1.3 * sweeps))
        times[f"{name} ({sweeps} sweeps, error {error:.0e})"] = out["seconds"][0]
    compare(
        job,
        ours,
        times,
        f"Rank {rank}; our error {value(fit) / optimum - 1:.0e}, gap {fit.attrs['gap']:.0e}, "
        f"{fit.sizes['iteration']} sweeps",
    )


CMFREC, SOFTIMPUTE = ("peers", "with_python.py", "cmfrec"), ("r", "with_r.R", "softimpute")


def ten_million():
    ratings = simulated(70_000, 10_000, 10_000_000)[0]
    race("10M ratings", ratings, 115, {"cmfrec": (CMFREC, 26, 80), "softImpute": (SOFTIMPUTE, 40, 40)})


def hundred_thousand():
    race(
        "100,000 ratings",
        simulated(2000, 1000, 100_000)[0],
        18,
        {"cmfrec": (CMFREC, 10, 500), "softImpute": (SOFTIMPUTE, 20, 2000)},
    )


def held_out_error():
    train, test = simulated(70_000, 10_000, 10_000_000)

    def rmse(fit):
        return hdscale.evaluate(fit, test)["rmse"].sel(pairs="all").item()

    automatic, fit = best_time(lambda: hdscale.complete(train), 1)
    single = best_time(lambda: hdscale.complete(train, penalty=fit.attrs["penalty"]), 1)[0]
    print(
        f"Automatic penalty {fit.attrs['penalty']:.3g}: {automatic:.3g} s, or {automatic / single:.1f} single "
        f"fits; RMSE {rmse(fit):.4f}"
    )
    settings = np.array(list(itertools.product((20, 32, 48), (0.02, 0.035), (6, 10, 20))))
    inputs = {
        f"{part}{name}": values
        for part, matrix in (("", train.tocoo()), ("test_", test.tocoo()))
        for name, values in (("rows", matrix.row), ("columns", matrix.col), ("values", matrix.data))
    }
    libmf = peer("peers", "with_python.py", "libmf", threads=2, settings=settings, **inputs)
    near = np.flatnonzero(libmf["rmse"] <= libmf["rmse"].min() + 0.0005)
    best = near[libmf["seconds"][near].argmin()]
    close = []
    for rank, share, tol in itertools.product((16, 20, 24), (0.45, 0.65), (0.03, 0.06)):
        options = {"penalty": round(share * fit.attrs["penalty"], 1), "max_rank": rank, "tol": tol}
        seconds, tuned = best_time(partial(hdscale.complete, train, **options), 0)
        close += [(seconds, rmse(tuned), options)] * (rmse(tuned) <= libmf["rmse"].min() + 0.002)
    ours, error, options = min(close, key=lambda trial: trial[0])
    remark = f"RMSE {error:.4f} with {options}, against {libmf['rmse'][best]:.4f} with {settings[best].tolist()}"
    compare("10M ratings, both tuned", ours, {"LIBMF": libmf["seconds"][best]}, remark)


if __name__ == "__main__":
    run(ten_million, hundred_thousand, held_out_error)
