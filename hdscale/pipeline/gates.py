"""Quality gates, which stop a run before it publishes."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple, Unpack

import xarray as xr

from hdscale.completion.api import evaluate
from hdscale.declarations.public import public
from hdscale.declarations.shared import Data, Result
from hdscale.errors import GateFailed, InputError, quote_some
from hdscale.jobs import as_result
from hdscale.pipeline.options import GATE
from hdscale.readers.options import Reading
from hdscale.reporting.summary import describe_convergence


class _Bound(NamedTuple):
    metric: str
    limit: float
    is_upper: bool
    # Where the limit comes from, for the message.
    origin: str = ""

    def is_met_by(self, value: float) -> bool:
        return value <= self.limit if self.is_upper else value >= self.limit

    def describe(self, value: float) -> str:
        side = "at most" if self.is_upper else "at least"
        return f"{self.metric} is {value:.6g} and must be {side} {self.limit:.6g}{self.origin}"


@public(GATE)
def gate(
    fit: Result,
    *,
    certified: bool = False,
    at_most: Mapping[str, float] | None = None,
    at_least: Mapping[str, float] | None = None,
    no_worse_than: Result | None = None,
    compare: str | None = None,
    tolerance: float = 0.01,
    data: Data | None = None,
    **reading: Unpack[Reading],
) -> xr.Dataset:
    """Raise `GateFailed` unless the fit converged and meets every condition."""
    result = as_result(fit)
    require_converged(result, fit, certified)
    metrics = _collect_metrics(result, data, reading)
    bounds = [_Bound(name, limit, is_upper=True) for name, limit in (at_most or {}).items()]
    bounds += [_Bound(name, limit, is_upper=False) for name, limit in (at_least or {}).items()]
    if no_worse_than is not None:
        name = compare or ("validation_rmse" if data is None else "rmse")
        earlier = _pick_metric(_collect_metrics(as_result(no_worse_than), data, reading), name, no_worse_than)
        origin = f" ({no_worse_than} has {earlier:.6g})"
        bounds.append(_Bound(name, earlier + tolerance * abs(earlier), is_upper=True, origin=origin))

    passed = ["it converged"]
    for bound in bounds:
        value = _pick_metric(metrics, bound.metric, fit)
        if not bound.is_met_by(value):
            raise GateFailed(f"{fit} failed its gate: {bound.describe(value)}")
        passed.append(bound.describe(value))
    checked = {bound.metric: metrics[bound.metric] for bound in bounds}
    return xr.Dataset(attrs={"summary": [f"Passed: {'; '.join(passed)}."]} | checked)


def require_converged(result: xr.Dataset, name: object, certified: bool = False) -> None:
    """Raise `GateFailed` for a fit that did not converge. A result that is no fit passes."""
    if not result.attrs.get("certified" if certified else "converged", True):
        raise GateFailed(f"{name}: {describe_convergence(result)}")


def _collect_metrics(result: xr.Dataset, data: Data | None, reading: Reading) -> dict[Hashable, float]:
    metrics: dict[Hashable, float] = dict(result.sizes)
    metrics |= {name: value for name, value in result.attrs.items() if isinstance(value, int | float)}
    if data is not None:
        errors = evaluate(result, data, **reading).sel(pairs="all")
        metrics |= {name: float(errors[name]) for name in ("rmse", "mae")}
    return metrics


def _pick_metric(metrics: Mapping[Hashable, float], name: str, fit: Result) -> float:
    if name not in metrics:
        hint = "; give held-out data, or leave the penalty automatic" if name.endswith(("rmse", "mae")) else ""
        raise InputError(f"{fit} has no metric {name!r}, only {quote_some(metrics, 40)}{hint}")
    return metrics[name]
