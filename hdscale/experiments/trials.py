"""Independent trials as Dask tasks, and the result that they add up to.

A trial is a function `trial(generator, case, *common)`. It simulates data for one case, which is a setting of the
experiment, fits them with the public functions, and returns its `Measurements`.
"""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from hdscale.declarations.results import ResultKind
from hdscale.errors import ConvergenceWarning, warn
from hdscale.execution import progress
from hdscale.execution.checkpoint import hash_values
from hdscale.execution.running import within_task
from hdscale.execution.runtime import Runtime
from hdscale.store.datasets import build_result

# The values that one trial measured, by name. Under "certified" is a flag for each of its fits.
type Measurements = dict[str, ArrayLike]
type Trial = Callable[..., Measurements]


def measure(fits: Sequence[xr.Dataset], **values: ArrayLike) -> Measurements:
    """What a trial returns: its values, and whether each of the fits behind them was certified optimal."""
    return values | {"certified": [fit.attrs["certified"] for fit in fits]}


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What goes into a result.

    Attributes
    ----------
    variables
        The measurements, and the figures worked out from them.
    axes
        The labels along each dimension that has them.
    settings
        Further coordinates, which are declared like variables.
    summary
        The findings, as lines of text.
    fingerprint
        The hash of the data, if those are real and not simulated.
    """

    variables: Mapping[str, ArrayLike]
    axes: Mapping[str, ArrayLike]
    settings: Mapping[str, ArrayLike] = field(default_factory=dict)
    attributes: Mapping[str, Any] = field(default_factory=dict)
    summary: Sequence[str]
    fingerprint: str | None = None


class Trials:
    """Runs `count` trials of each case, and counts their fits. Progress is reported under the name `stage`.

    A trial's random numbers depend only on the seed, the `repr` of its case and its number. So they do not depend on
    where it runs, on the other cases, or on how many trials there are.
    """

    def __init__(self, runtime: Runtime, count: int, seed: int, stage: str = "trials") -> None:
        self.runtime = runtime
        self.count = count
        self.seed = seed
        self._stage = stage
        self._task_memory = runtime.budget.free // runtime.budget.threads
        self._certified: list[bool] = []

    def run(
        self, trial: Trial, cases: Sequence[Any], *common: Any, numbers: range | None = None, per_task: int = 1
    ) -> dict[str, np.ndarray]:
        """Return each measurement as an array along (case, trial, its own dimensions).

        A case is made of plain Python values. `numbers` picks the trials to run, by default all `count` of them.
        """
        if numbers is None:
            numbers = range(self.count)
        batches = [
            (case, numbers[first : first + per_task]) for case in cases for first in range(0, len(numbers), per_task)
        ]
        shared = self.runtime.share(common)
        calls = [(trial, shared, self.seed, self._task_memory, *batch) for batch in batches]
        checkpoint = self.runtime.checkpoint.slot_for(
            trial.__module__, trial.__name__, self.seed, repr(batches), common
        )
        rows: list[Measurements] = []
        for batch in checkpoint.resume_sequence(lambda done: self.runtime.map(_run_batch, calls[done:], ahead=8)):
            rows += batch
            progress.report_progress(self._stage, len(rows), len(cases) * len(numbers))
        stacked = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        self._certified += stacked.pop("certified").ravel().tolist()
        return {name: values.reshape(len(cases), len(numbers), *values.shape[1:]) for name, values in stacked.items()}

    def run_once(self, trial: Trial, cases: Sequence[Any], *common: Any) -> dict[str, np.ndarray]:
        """Run only the first trial of each case, and return each measurement along (case, its own dimensions)."""
        return {name: values[:, 0] for name, values in self.run(trial, cases, *common, numbers=range(1)).items()}

    def build_result(self, kind: ResultKind, findings: Findings, options: Mapping[str, Any]) -> xr.Dataset:
        """Label the findings, record the options, and say whether every fit was certified."""
        fits = len(self._certified)
        uncertified = self._certified.count(False)
        if uncertified:
            verdict = f"{uncertified:,} of {fits:,} fits were not certified optimal; their trials were kept."
            warn(verdict, ConvergenceWarning)
        else:
            verdict = f"All {fits:,} fits were certified optimal."
        attributes = {
            **options,
            "trials": self.count,
            "seed": self.seed,
            **findings.attributes,
            "summary": [*findings.summary, verdict],
            "fits": fits,
            "uncertified": uncertified,
            "converged": not uncertified,
            "certified": not uncertified,
        }
        return build_result(
            kind,
            _as_storable(findings.variables),
            _as_storable(findings.axes) | kind.label(_as_storable(findings.settings)),
            fingerprint=findings.fingerprint or hash_values(options, self.count, self.seed)[:16],
            notes=(),
            attributes=attributes,
        )


def _as_storable(values: Mapping[str, ArrayLike]) -> dict[str, Any]:
    """Arrays, with text as objects, which is how a store keeps it."""
    arrays = {name: np.asarray(value) for name, value in values.items()}
    return {name: array.astype(object) if array.dtype.kind == "U" else array for name, array in arrays.items()}


def _run_batch(
    trial: Trial, common: tuple[Any, ...], seed: int, memory: int, case: Any, numbers: range
) -> list[Measurements]:
    case_key = zlib.crc32(repr(case).encode())
    with within_task(memory):
        return [trial(np.random.default_rng([seed, case_key, number]), case, *common) for number in numbers]
