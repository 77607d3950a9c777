"""The error of noisy completion, which depends on the sample size only through n / (r d log d)."""

from typing import Any

import numpy as np
import scipy.sparse
import xarray as xr
from matplotlib.figure import Figure

from hdscale.completion.api import complete
from hdscale.experiments import charts
from hdscale.experiments.curves import crossing_lines, with_crossings
from hdscale.experiments.fits import low_rank_matrix
from hdscale.experiments.trials import Trials

TRIALS = 25, 3
NOISE = 0.5
_SERIES = ("Exactly low rank", "Nearly low rank")
_LEVEL = 0.2


def unit_matrix(generator: np.random.Generator, side: int, rank: int, nearly: bool = False) -> np.ndarray:
    """Of Frobenius norm 1, with `rank` equal singular values. With `nearly`, the j-th goes on as `(rank / j)^2`."""
    left, right = (np.linalg.qr(generator.standard_normal((side, side if nearly else rank)))[0] for _ in range(2))
    values = np.minimum(1, rank / np.arange(1, left.shape[1] + 1)) ** 2
    return (left * values / np.linalg.norm(values)) @ right.T


def observe(generator: np.random.Generator, truth: np.ndarray, count: int) -> scipy.sparse.coo_array:
    """Entries drawn with replacement, each times the matrix's side and with noise of its own."""
    rows, columns = generator.integers(len(truth), size=(2, count))
    values = len(truth) * truth[rows, columns] + NOISE * generator.standard_normal(count)
    return scipy.sparse.coo_array((values, (rows, columns)), truth.shape)


def penalty(observed: scipy.sparse.coo_array) -> float:
    """The theory's bound on the spectral norm of the noise, `NOISE * sqrt(n log d / d)`, with the constant 1."""
    side = observed.shape[0]
    return float(NOISE * np.sqrt(observed.nnz * np.log(side) / side))


def complete_plainly(observed: scipy.sparse.coo_array, **options: Any) -> xr.Dataset:
    """The theory's estimator: the plain nuclear norm at its penalty, with no offsets and every repeat kept."""
    return complete(
        observed,
        penalty=penalty(observed),
        weighting=0,
        offsets=False,
        max_rank=min(observed.shape),
        absent="missing",
        repeats="all",
        **options,
    )


def _completion_trials(generator: np.random.Generator, case: tuple[Any, ...]) -> dict[str, Any]:
    side, rank, nearly, sizes = case
    truth = unit_matrix(generator, side, rank, nearly)
    fits = [complete_plainly(observe(generator, truth, size), tol=1e-4) for size in sizes]
    return {
        "error": [np.square(low_rank_matrix(fit) / side - truth).sum() for fit in fits],
        "certified": [fit.attrs["certified"] for fit in fits],
    }


def run(trials: Trials, quick: bool) -> xr.Dataset:
    sides = np.array([20, 40] if quick else [40, 60, 80, 100])
    ranks = np.ceil(np.log(sides) ** 2).astype(int)
    unit = ranks * sides * np.log(sides)
    sizes = np.outer(unit, np.geomspace(0.5, 8, 5 if quick else 8)).round().astype(int)
    curves = list(zip(sides.tolist(), ranks.tolist(), sizes.tolist(), strict=True))
    cases = [(side, rank, nearly, own) for nearly in (False, True) for side, rank, own in curves]
    error = trials.run(_completion_trials, cases)["error"].reshape(2, len(sides), trials.count, -1)
    coords = {
        "series": list(_SERIES),
        "rescaling": ("series", ["n / (r d log d)"] * 2),
        "side": ("curve", sides),
        "rank": ("curve", ranks),
        "unit": ("curve", unit),
        "label": ("curve", [f"d = {side}, r = {rank}" for side, rank, _ in curves]),
        "samples": (("series", "curve", "size"), [sizes] * 2),
    }
    found = xr.Dataset({"error": (("series", "curve", "trial", "size"), error)}, coords)
    found = with_crossings(found, "error", _LEVEL, rising=False, seed=trials.seed)
    lead = f"Noisy completion at d = {', '.join(map(str, sides))}. The squared error falls to {_LEVEL} at:"
    return found.assign_attrs(noise_variance=NOISE**2, summary=[lead, *crossing_lines(found)])


def draw(result: xr.Dataset) -> Figure:
    figure, axes = charts.panels(2, 2, 9, 7, sharey=True)
    for at, (raw, rescaled) in enumerate(axes.T):
        charts.collapse(raw, rescaled, result.isel(series=at), "error")
        raw.set_title(result["series"].values[at])
    for ax in axes.flat:
        charts.logarithmic(ax, "xy")
    for ax in axes[:, 0]:
        ax.set_ylabel("squared Frobenius error")
    axes[0, 1].legend(frameon=False, loc="lower left")
    return figure
