"""Independent trials as Dask tasks, and the result that they add up to."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from hdscale.errors import ConvergenceWarning, warn
from hdscale.execution import progress
from hdscale.execution.checkpoint import digest
from hdscale.execution.executor import Runtime
from hdscale.execution.running import within_task
from hdscale.store.results import make_result

# `trial(generator, case, *common)` returns its measurements by name, and under "certified" a flag for each fit.
Trial = Callable[..., Mapping[str, Any]]


class Trials:
    """Runs `count` trials of each case, and counts their fits.

    A trial's random numbers depend only on the seed, its case and its number, and so not on where it runs, on the
    other cases, or on how many trials there are.
    """

    def __init__(self, runtime: Runtime, count: int, seed: int) -> None:
        self.runtime, self.count, self.seed = runtime, count, seed
        self.fits = self.uncertified = 0
        self.free = runtime.budget.free // runtime.budget.threads

    def run(
        self, trial: Trial, cases: Sequence[Any], *common: Any, numbers: range | None = None, per_task: int = 1
    ) -> dict[str, np.ndarray]:
        """Each measurement along (case, trial, its own dimensions). A case is made of plain Python values."""
        numbers = range(self.count) if numbers is None else numbers
        batches = [(case, numbers[at : at + per_task]) for case in cases for at in range(0, len(numbers), per_task)]
        shared = self.runtime.share(common)
        calls = [(trial, shared, self.seed, self.free, *batch) for batch in batches]
        slot = self.runtime.checkpoint.within(trial.__module__, trial.__name__, self.seed, repr(batches), common)
        rows: list[Mapping[str, Any]] = []
        for measured, proofs in slot.resumed(lambda done: self.runtime.map(_batch, calls[done:], ahead=8)):
            rows += measured
            self.fits, self.uncertified = self.fits + len(proofs), self.uncertified + proofs.count(False)
            progress.report(trial.__name__.strip("_").replace("_", " "), len(rows), len(cases) * len(numbers))
        stacked = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        return {name: values.reshape(len(cases), len(numbers), *values.shape[1:]) for name, values in stacked.items()}

    def first(self, trial: Trial, cases: Sequence[Any], *common: Any) -> dict[str, np.ndarray]:
        """The measurements of each case's first trial alone."""
        return {name: values[:, 0] for name, values in self.run(trial, cases, *common, numbers=range(1)).items()}

    def result(self, kind: str, found: xr.Dataset, settings: Mapping[str, Any]) -> xr.Dataset:
        """`found` has its lines in the attribute `summary`, and may have a `fingerprint` of real data."""
        attributes = {**settings, "trials": self.count, "seed": self.seed, **found.attrs}
        mark = attributes.pop("fingerprint", None) or digest(settings, self.count, self.seed)[:16]
        verdict = f"All {self.fits:,} fits were certified optimal."
        if self.uncertified:
            verdict = (
                f"{self.uncertified:,} of {self.fits:,} fits were not certified optimal; they count as they ended."
            )
            warn(verdict, ConvergenceWarning)
        attributes |= {
            "fits": self.fits,
            "uncertified": self.uncertified,
            "summary": [*found.attrs["summary"], verdict],
        }
        attributes |= dict.fromkeys(("converged", "certified"), not self.uncertified)
        return make_result(kind, _stored(found.data_vars), _stored(found.coords), mark, (), attributes)


def _stored(variables: Mapping[Any, xr.DataArray]) -> dict[str, Any]:
    """With text as objects, which is how the stores keep it."""
    return {
        name: (array.dims, array.values.astype(object) if array.dtype.kind == "U" else array.values)
        for name, array in variables.items()
    }


def _batch(
    trial: Trial, common: tuple[Any, ...], seed: int, free: int, case: Any, numbers: range
) -> tuple[list[dict[str, Any]], list[bool]]:
    key = zlib.crc32(repr(case).encode())
    with within_task(free):
        measured = [dict(trial(np.random.default_rng([seed, key, number]), case, *common)) for number in numbers]
    return measured, [flag for row in measured for flag in row.pop("certified")]
