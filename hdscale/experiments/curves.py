"""Means over trials with their 95% intervals, and where curves of them cross a level."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.optimize import isotonic_regression
from scipy.special import ndtri, stdtrit

_Z = float(ndtri(0.975))
_RESAMPLES = 200


def wilson(rate: Any, count: Any) -> tuple[Any, Any]:
    """The 95% interval for a chance, of which `rate` was seen in `count` trials."""
    pull = _Z**2 / count
    middle, half = rate + pull / 2, np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    return np.clip((middle - half) / (1 + pull), 0, rate), np.clip((middle + half) / (1 + pull), rate, 1)


def interval(values: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray, xr.DataArray]:
    """The mean along `trial` and its 95% interval: Wilson's for successes, and else Student's."""
    mean, count = values.mean("trial"), values.sizes["trial"]
    if values.dtype == bool:
        low, high = wilson(mean.values, count)
        return mean, mean.copy(data=low), mean.copy(data=high)
    half = stdtrit(count - 1, 0.975) * values.std("trial", ddof=1) / np.sqrt(count)
    return mean, mean - half, mean + half


def crossing(sizes: np.ndarray, values: np.ndarray, level: float, rising: bool = True) -> float:
    """The size at which the nearest monotone curve passes `level`, interpolated in its logarithm; NaN if none does."""
    sign = 1 if rising else -1
    above = isotonic_regression(sign * (np.asarray(values, float) - level)).x
    if above[0] >= 0 or above[-1] < 0:
        return np.nan
    at = int(np.argmax(above >= 0))
    return float(np.exp(np.interp(0, above[at - 1 : at + 1], np.log(sizes[at - 1 : at + 1]))))


def with_crossings(found: xr.Dataset, name: str, level: float, *, rising: bool, seed: int) -> xr.Dataset:
    """Add where each mean curve of `name` crosses `level`, and each series' largest crossing over its least.

    `raw_ratio` compares the sizes themselves and `rescaled_ratio` the sizes over each curve's `unit`. The errors are
    standard errors, from resampling whole trials.
    """
    values, sizes, count = found[name].values, found["samples"].values, found.sizes["trial"]
    generator = np.random.default_rng(seed)
    crossed = np.empty((1 + _RESAMPLES, *sizes.shape[:2]))
    for at in np.ndindex(sizes.shape[:2]):
        shares = generator.multinomial(count, np.full(count, 1 / count), _RESAMPLES) / count
        means = np.vstack([values[at].mean(axis=0), shares @ values[at]])
        crossed[:, *at] = [crossing(sizes[at], mean, level, rising) for mean in means]
    draws = xr.DataArray(crossed, dims=("draw", "series", "curve"))
    figures = {"crossing": draws, "raw_ratio": _ratio(draws), "rescaled_ratio": _ratio(draws / found["unit"])}
    for figure, drawn in figures.items():
        found = found.assign({figure: drawn[0], f"{figure}_error": drawn[1:].std("draw", skipna=False)})
    return found.assign_attrs(level=level)


def _ratio(sizes: xr.DataArray) -> xr.DataArray:
    return sizes.max("curve", skipna=False) / sizes.min("curve", skipna=False)


def crossing_lines(found: xr.Dataset) -> list[str]:
    """One line for each series of a Dataset from `with_crossings`."""
    lines = []
    for at in range(found.sizes["series"]):
        own = found.isel(series=at)
        if own["crossing"].isnull().any():
            lines.append(f"  {own['series'].item()}: not every curve crosses it at the sizes tried.")
            continue
        sizes = ", ".join(f"{size:,.0f}" for size in own["crossing"].values)
        lines.append(
            f"  {own['series'].item()}: n = {sizes}; largest over least {own['raw_ratio'].item():.2f} raw, and "
            f"{own['rescaled_ratio'].item():.2f} as {own['rescaling'].item()}."
        )
    return lines


def straight_line(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The slope of the least-squares line, and the share of y's variance that it explains."""
    return float(np.polyfit(x, y, 1)[0]), float(np.corrcoef(x, y)[0, 1] ** 2)
