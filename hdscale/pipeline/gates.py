"""Quality gates, which stop a run before it publishes."""

from typing import Any

import xarray as xr

from hdscale.completion.api import evaluate
from hdscale.errors import GateFailed, InputError, check_number, listing
from hdscale.jobs import as_result
from hdscale.reporting.summary import verdict


def gate(
    fit: Any,
    *,
    certified: bool = False,
    at_most: dict[str, float] | None = None,
    at_least: dict[str, float] | None = None,
    no_worse_than: Any = None,
    compare: str | None = None,
    tolerance: float = 0.01,
    data: Any = None,
    **reading: Any,
) -> xr.Dataset:
    """Raise `GateFailed` unless the fit converged and meets every condition.

    A figure is a number among the result's attributes, the length of one of its dimensions, or, given held-out `data`,
    "rmse" or "mae". The one to `compare` may exceed that of the result `no_worse_than` by the share `tolerance`.
    """
    check_number("tolerance", tolerance, zero=True)
    result = as_result(fit)
    require_converged(result, fit, certified)
    figures, limits = _figures(result, data, reading), []
    for bounds, word in ((at_most, "at most"), (at_least, "at least")):
        limits += [(name, word, bound, "") for name, bound in (bounds or {}).items()]
    if no_worse_than is not None:
        name = compare or ("validation_rmse" if data is None else "rmse")
        earlier = _figure(_figures(as_result(no_worse_than), data, reading), name, no_worse_than)
        limits.append((name, "at most", earlier + tolerance * abs(earlier), f" ({no_worse_than} has {earlier:.6g})"))
    lines = []
    for name, word, bound, origin in limits:
        value = _figure(figures, name, fit)
        lines.append(f"{name} is {value:.6g} and must be {word} {bound:.6g}{origin}")
        if not (value <= bound if word == "at most" else value >= bound):
            raise GateFailed(f"{fit} failed its gate: {lines[-1]}")
    checked = {name: figures[name] for name, *_ in limits}
    return xr.Dataset(attrs={"summary": ["Passed: " + "; ".join(["it converged", *lines]) + "."]} | checked)


def require_converged(result: xr.Dataset, name: Any, certified: bool = False) -> None:
    if not result.attrs.get("certified" if certified else "converged", True):
        raise GateFailed(f"{name}: {verdict(result)}")


def _figures(result: xr.Dataset, data: Any, reading: dict[str, Any]) -> dict[Any, float]:
    figures = dict(result.sizes) | {name: v for name, v in result.attrs.items() if isinstance(v, int | float)}
    if data is not None:
        errors = evaluate(result, data, **reading).sel(pairs="all")
        figures |= {name: float(errors[name]) for name in ("rmse", "mae")}
    return figures


def _figure(figures: dict[Any, float], name: str, fit: Any) -> float:
    if name not in figures:
        hint = "; give held-out data, or leave the penalty automatic" * name.endswith(("rmse", "mae"))
        raise InputError(f"{fit} has no figure {name!r}, only {listing(figures, 40)}{hint}")
    return figures[name]
