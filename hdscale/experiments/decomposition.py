"""The error of noisy decomposition, which grows in a straight line with the rank and with the sparsity."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from hdscale.decomposition.api import decompose, sparse_part
from hdscale.experiments import charts
from hdscale.experiments.completion import unit_matrix
from hdscale.experiments.curves import straight_line
from hdscale.experiments.fits import low_rank_matrix
from hdscale.experiments.trials import Trials

TRIALS = 25, 4
NOISE = 0.1
_SPARSITIES = ("entries", "columns")
_PARTS = ("observed", "low-rank part", "sparse part", "noise")


class Case(NamedTuple):
    """`corrupted` counts entries or columns, as `sparsity` says."""

    sparsity: str
    side: int
    rank: int
    corrupted: int


def _truth(generator: np.random.Generator, case: Case) -> tuple[np.ndarray, np.ndarray]:
    """Every singular value of the low-rank part is half the side, so each rank adds the same to the error."""
    sparsity, side, rank, corrupted = case
    low, sparse = side / 2 * np.sqrt(rank) * unit_matrix(generator, side, rank), np.zeros((side, side))
    if sparsity == "entries":
        values = generator.choice([-1, 1], corrupted) * generator.uniform(2, 4, corrupted)
        sparse.flat[generator.choice(side**2, corrupted, replace=False)] = values
    else:
        columns = generator.choice(side, corrupted, replace=False)
        sparse[:, columns] = 1.5 * generator.standard_normal((side, corrupted))
    return low, sparse


def _penalties(case: Case) -> dict[str, float]:
    """Above the noise's spectral norm, and above its typical largest entry or column."""
    level = np.sqrt(2 * np.log(case.side)) + np.sqrt(case.side) * (case.sparsity == "columns")
    return {"penalty": 2.5 * NOISE * np.sqrt(case.side), "sparse_penalty": NOISE * level}


def _split(generator: np.random.Generator, case: Case) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """The observations, the two true parts and the two fitted ones."""
    truth = np.array(_truth(generator, case))
    observed = truth.sum(axis=0) + NOISE * generator.standard_normal(truth[0].shape)
    fit = decompose(observed, sparsity=case.sparsity, **_penalties(case))
    return (
        observed,
        truth,
        np.array([low_rank_matrix(fit), sparse_part(fit).data.compute(scheduler="synchronous")]),
        fit.attrs["certified"],
    )


def _decomposition_trials(generator: np.random.Generator, case: Case) -> dict[str, Any]:
    _, truth, fitted, certified = _split(generator, case)
    return {"error": np.square(fitted - truth).sum(), "certified": [certified]}


def _pictures(generator: np.random.Generator, case: Case) -> dict[str, Any]:
    observed, _, fitted, certified = _split(generator, case)
    return {"picture": np.array([observed, *fitted, observed - fitted.sum(axis=0)]), "certified": [certified]}


def _cases(side: int, steps: np.ndarray) -> np.ndarray:
    """The rank and the number corrupted, by sparsity, by which of them varies, and by step."""
    return np.array(
        [
            [[(step, 3 * each) for step in steps], [(3, step * each) for step in steps]]
            for each in (side**2 // 100, max(1, side // 50))
        ]
    )


def run(trials: Trials, quick: bool) -> xr.Dataset:
    side, steps = (50, np.arange(1, 6, 2)) if quick else (100, np.arange(1, 9))
    grid, dims = _cases(side, steps), ("sparsity", "varied", "step")
    cases = [Case(_SPARSITIES[at[0]], side, *grid[at].tolist()) for at in np.ndindex(grid.shape[:3])]
    error = trials.run(_decomposition_trials, cases, per_task=13)["error"].reshape(*grid.shape[:3], -1)
    picture = trials.first(_pictures, [Case("entries", 40, 2, 60), Case("columns", 40, 2, 3)])["picture"]
    lines = np.array(
        [[straight_line(grid[kind, at, :, at], error[kind, at].mean(1)) for at in (0, 1)] for kind in (0, 1)]
    )
    variables = {
        "error": ((*dims, "trial"), error),
        "slope": (dims[:2], lines[..., 0]),
        "straightness": (dims[:2], lines[..., 1]),
        "picture": (("sparsity", "part", "row", "column"), picture),
    }
    coords = {"sparsity": list(_SPARSITIES), "varied": ["rank", "corrupted"], "part": list(_PARTS)}
    summary = [f"Noisy decomposition at d = {side}. The squared error of the two parts grows:"]
    for sparsity, (by_rank, by_count) in zip(_SPARSITIES, lines, strict=True):
        summary.append(
            f"  Sparse by {sparsity}: by {by_rank[0]:.3g} a rank (R^2 {by_rank[1]:.3f}), and by {by_count[0]:.3g} "
            f"for each corrupted one (R^2 {by_count[1]:.3f})."
        )
    found = xr.Dataset(variables, coords, {"side": side, "noise": NOISE, "summary": summary})
    return found.assign_coords(rank=(dims, grid[..., 0]), corrupted=(dims, grid[..., 1]))


def draw(result: xr.Dataset) -> Figure:
    figure, axes = charts.panels(3, 4, 11, 8.4)
    for kind, sparsity in enumerate(_SPARSITIES):
        own = result.sel(sparsity=sparsity)
        for ax, varied in zip(axes[0, 2 * kind :], ("rank", "corrupted"), strict=False):
            _growth(ax, own.sel(varied=varied), kind)
        for ax, part in zip(axes[1 + kind], _PARTS, strict=True):
            title = part if part == "observed" else "remainder: the noise" if part == "noise" else f"fitted {part}"
            image = charts.heat_map(ax, own["picture"].sel(part=part), title, 2.5)
        axes[1 + kind, 0].set_ylabel(f"sparse by {sparsity}")
    figure.colorbar(image, ax=axes[1:], shrink=0.6, aspect=30, extend="both")
    axes[0, 0].set_ylabel("squared error of both parts")
    return figure


def _growth(ax: Any, own: xr.Dataset, number: int) -> None:
    sparsity, by_rank = own["sparsity"].item(), own["varied"].item() == "rank"
    x = own[own["varied"].item()].values
    charts.curve(ax, x, own["error"], number, linestyle="none")
    ax.plot(x, np.polyval(np.polyfit(x, own["error"].mean("trial"), 1), x), **charts.GUIDE)
    ax.set_title(f"{own['corrupted'].values[0]} corrupted {sparsity}" if by_rank else f"rank {own['rank'].values[0]}")
    ax.locator_params("x", integer=True, nbins=5)
    ax.set(xlabel="rank" if by_rank else f"corrupted {sparsity}", xlim=0, ylim=0)
