"""Finding the sample size at which the chance of a success reaches a rate, with few trials far from it."""

from collections.abc import Callable
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtri

from hdscale.experiments.curves import crossing, wilson

# Sizes lie on a ladder with this many rungs to a doubling, from `LEAST` up.
_RUNGS, LEAST = 4, 16
_PILOT = 20


class Answer(NamedTuple):
    """The size and its 95% interval. A size is None if it is beyond the largest allowed."""

    samples: int | None
    low: int | None
    high: int | None


class Search:
    """`outcomes(size, numbers)` runs the trials of those numbers. `seen` holds every outcome, by size."""

    def __init__(self, outcomes: Callable[[int, range], np.ndarray], rate: float, trials: int, most: int) -> None:
        self._outcomes, self._rate, self._trials, self._most = outcomes, rate, trials, most
        self._top = self._rung(most)
        self.seen: dict[int, np.ndarray] = {}

    def run(self, guess: float) -> Answer:
        """Double from `guess` with a few trials, then move each way with all of them until the outcome is sure."""
        pilots, count = {}, min(_PILOT, self._trials)
        for rung in (*range(self._rung(guess), self._top, _RUNGS), self._top):
            pilots[rung] = self._chance(rung, count)
            if pilots[rung] >= self._rate:
                break
        best = max(pilots, key=lambda rung: (pilots[rung], rung))
        if wilson(pilots[best], count)[1] < self._rate:
            return Answer(None, None, None)
        self._walk(best, -1, lambda _, high: high < self._rate)
        self._walk(best, 1, lambda low, _: low >= self._rate)
        return self._answer()

    def _rung(self, size: float) -> int:
        return int(np.ceil(_RUNGS * np.log2(max(size, LEAST) / LEAST)))

    def _chance(self, rung: int, count: int) -> float:
        size = min(round(LEAST * 2 ** (rung / _RUNGS)), self._most)
        done = self.seen.get(size, np.zeros(0, bool))
        if len(done) < count:
            self.seen[size] = np.append(done, self._outcomes(size, range(len(done), count)))
        return float(self.seen[size].mean())

    def _walk(self, rung: int, direction: int, sure: Callable[[float, float], bool]) -> None:
        """A rung at a time over a doubling; a curve that is flatter than that is followed by whole doublings."""
        for stride in chain(repeat(1, _RUNGS), repeat(_RUNGS)):
            following = int(np.clip(rung + direction * stride, 0, self._top))
            if sure(*wilson(self._chance(rung, self._trials), self._trials)) or following == rung:
                return
            rung = following

    def _answer(self) -> Answer:
        sizes = np.array(sorted(size for size, outcomes in self.seen.items() if len(outcomes) == self._trials))
        chance = isotonic_regression([self.seen[size].mean() for size in sizes]).x
        low, high = wilson(chance, self._trials)
        return Answer(*(self._size(sizes, curve) for curve in (chance, high, low)))

    def _size(self, sizes: np.ndarray, curve: np.ndarray) -> int | None:
        """Between rungs the chance is an S, which is nearly straight in normal scores."""
        if curve[0] >= self._rate:
            return int(sizes[0])
        margin = min(1 / self._trials, self._rate) / 2
        size = crossing(sizes, ndtri(curve.clip(margin, 1 - margin)), ndtri(self._rate))
        return None if np.isnan(size) else min(int(np.ceil(size)), self._most)
