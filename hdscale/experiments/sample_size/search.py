"""Finding the sample size at which the chance of a success reaches a rate, with few trials far from that size.

The sizes that may be tried lie on a geometric grid. The search doubles the size with a few pilot trials until they
reach the rate. From there it steps down and up with all the trials, until the chance is clearly below the rate on one
side and clearly above it on the other. The answer is interpolated on a monotone fit to those chances.
"""

from collections.abc import Callable
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtri

from hdscale.experiments.curves import find_crossing, wilson_interval
from hdscale.experiments.options import MIN_SAMPLES, SearchOptions

_STEPS_PER_DOUBLING = 4
_PILOT_TRIALS = 20


class SampleSize(NamedTuple):
    """The size that is needed, and its 95% interval. Any of them is None if it is beyond the largest size allowed."""

    needed: int | None
    low: int | None
    high: int | None


class Search:
    """`run_trials(size, numbers)` runs the trials of those numbers, and returns whether each succeeded.

    `outcomes` holds what every trial so far returned, by size. A step is a position on the grid of sizes.
    """

    def __init__(self, run_trials: Callable[[int, range], np.ndarray], options: SearchOptions) -> None:
        self._run_trials = run_trials
        self._options = options
        self._last_step = _step_of(options.max_samples)
        self.outcomes: dict[int, np.ndarray] = {}

    def run(self, first_size: float) -> SampleSize:
        """Search upwards from a size that is thought to be too small."""
        rate = self._options.rate
        pilot_trials = min(_PILOT_TRIALS, self._options.trial_count)
        pilot_chances = {}
        for step in (*range(_step_of(first_size), self._last_step, _STEPS_PER_DOUBLING), self._last_step):
            pilot_chances[step] = self._estimate_chance(step, pilot_trials)
            if pilot_chances[step] >= rate:
                break
        best = max(pilot_chances, key=lambda step: (pilot_chances[step], step))
        if wilson_interval(pilot_chances[best], pilot_trials)[1] < rate:
            return SampleSize(None, None, None)
        self._step_until(best, -1, lambda _, high: high < rate)
        self._step_until(best, 1, lambda low, _: low >= rate)
        return self._interpolate_answer()

    def _estimate_chance(self, step: int, trials: int) -> float:
        size = min(round(MIN_SAMPLES * 2 ** (step / _STEPS_PER_DOUBLING)), self._options.max_samples)
        done = self.outcomes.get(size, np.zeros(0, bool))
        if len(done) < trials:
            self.outcomes[size] = np.append(done, self._run_trials(size, range(len(done), trials)))
        return float(self.outcomes[size].mean())

    def _step_until(self, step: int, direction: int, is_clear: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> None:
        """Move until the chance's interval `is_clear` of the rate: by single steps at first, and then by doublings."""
        trials = self._options.trial_count
        for stride in chain(repeat(1, _STEPS_PER_DOUBLING), repeat(_STEPS_PER_DOUBLING)):
            next_step = int(np.clip(step + direction * stride, 0, self._last_step))
            if is_clear(*wilson_interval(self._estimate_chance(step, trials), trials)) or next_step == step:
                return
            step = next_step

    def _interpolate_answer(self) -> SampleSize:
        trials = self._options.trial_count
        sizes = np.array(sorted(size for size, outcomes in self.outcomes.items() if len(outcomes) == trials))
        chance = isotonic_regression([self.outcomes[size].mean() for size in sizes]).x
        least_chance, most_chance = wilson_interval(chance, trials)
        return SampleSize(*(self._interpolate_size(sizes, curve) for curve in (chance, most_chance, least_chance)))

    def _interpolate_size(self, sizes: np.ndarray, chances: np.ndarray) -> int | None:
        """The chance follows an S-shaped curve, which is nearly straight on the probit scale."""
        rate = self._options.rate
        if chances[0] >= rate:
            return int(sizes[0])
        margin = min(1 / self._options.trial_count, rate) / 2
        size = find_crossing(sizes, ndtri(chances.clip(margin, 1 - margin)), ndtri(rate))
        return None if np.isnan(size) else min(int(np.ceil(size)), self._options.max_samples)


def _step_of(size: float) -> int:
    """The first step of the grid whose size is at least this."""
    return int(np.ceil(_STEPS_PER_DOUBLING * np.log2(max(size, MIN_SAMPLES) / MIN_SAMPLES)))
