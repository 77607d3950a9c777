"""The arithmetic of measured curves: 95% intervals of means, crossings of a level, and straight lines."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.optimize import isotonic_regression
from scipy.special import ndtri, stdtrit

_Z = float(ndtri(0.975))


def wilson_interval(share: np.ndarray | float, count: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's 95% interval for a chance, when this share of `count` trials succeeded."""
    correction = _Z**2 / count
    middle = share + correction / 2
    half_width = np.sqrt(correction * share * (1 - share) + correction**2 / 4)
    # Clipping undoes rounding, which could leave the share just outside its own interval.
    low = np.clip((middle - half_width) / (1 + correction), 0, share)
    high = np.clip((middle + half_width) / (1 + correction), share, 1)
    return low, high


def mean_with_interval(values: xr.DataArray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean along `trial` and the ends of its 95% interval: Wilson's for successes, and otherwise Student's."""
    mean = values.mean("trial").values
    count = values.sizes["trial"]
    if values.dtype == bool:
        return mean, *wilson_interval(mean, count)
    half_width = stdtrit(count - 1, 0.975) * values.std("trial", ddof=1).values / np.sqrt(count)
    return mean, mean - half_width, mean + half_width


def find_crossing(sizes: np.ndarray, values: ArrayLike, level: float, is_rising: bool = True) -> float:
    """The size at which the nearest monotone curve passes `level`, interpolated on a log scale. NaN if it does not."""
    sign = 1 if is_rising else -1
    excess = isotonic_regression(sign * (np.asarray(values, float) - level)).x
    if excess[0] >= 0 or excess[-1] < 0:
        return np.nan
    first_past = int(np.argmax(excess >= 0))
    around = slice(first_past - 1, first_past + 1)
    return float(np.exp(np.interp(0, excess[around], np.log(sizes[around]))))


def fit_line(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The slope of the least-squares line, and its R^2."""
    return float(np.polyfit(x, y, 1)[0]), float(np.corrcoef(x, y)[0, 1] ** 2)
