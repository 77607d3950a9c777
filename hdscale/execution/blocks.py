"""The one way to make a pass over the blocks of a matrix.

Blocks are dealt into one lane for each worker thread, and a lane is one Dask task. A task adds up its
blocks' contributions, so a pass moves one column-sized result a lane however many blocks there are.
A block's own state, such as its row factors, stays in its lane.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from hdscale.execution.executor import Runtime
from hdscale.execution.scratch import Spilled

Loader = Callable[[], Any]
# Each block's rows and its loader.
Loaders = Sequence[tuple[slice, Loader]]


class State(NamedTuple):
    """One value for each block, left where the blocks are."""

    lanes: Sequence[Any]


class Blocks:
    """Blocks that load on demand. As many as fit in the budget, given their total `size`, load only once.

    A step is `step(block, its state, *arguments)`. It must not change what it is given.
    """

    def __init__(self, runtime: Runtime, loaders: Loaders, size: int) -> None:
        self.runtime, self.cuts = runtime, [rows for rows, _ in loaders]
        count = min(runtime.workers, len(loaders))
        self._lanes = runtime.place([[load for _, load in loaders[lane::count]] for lane in range(count)])
        self._held = min(size, runtime.budget.room)
        runtime.budget.keep(self._held)
        if self._held:
            self._lanes = self._finished(_hold, [(lane, self._held / size) for lane in self._lanes])

    def release(self) -> None:
        """Give the blocks' memory back to the budget."""
        self.runtime.budget.kept -= self._held
        self._lanes, self._held = [], 0
        self.runtime.local.return_freed_memory()

    def sum(self, step: Callable[..., Any], state: State | None, *arguments: Any) -> Any:
        """The sum of what `step` returns; tuples add field by field, and lists are joined."""
        return reduce(add, self.runtime.fetch(self.runtime.start(_sum_lane, self._calls(step, state, arguments))))

    def update(
        self, step: Callable[..., Any], state: State | None, *arguments: Any, spill: bool = False
    ) -> tuple[State, Any]:
        """Like `sum` for a step that returns `(new state, contribution)`; `spill` parks the state on disk."""
        calls = [(*call, spill) for call in self._calls(step, state, arguments)]
        handles = self.runtime.start(_update_lane, calls)
        return State(handles), reduce(add, self.runtime.fetch(handles, itemgetter(1)))

    def stream(self, step: Callable[..., Any], state: State | None, *arguments: Any) -> Iterator[Any]:
        """What `step` returns for each block, in order, a few blocks at a time."""
        calls = self._calls(step, state, arguments)
        places = (divmod(at, len(calls)) for at in range(len(self.cuts)))
        return self.runtime.map(_one_block, [(*calls[lane], index) for index, lane in places])

    def states(self, state: State | None, trim: Callable[[Any], Any] | None = None) -> Iterator[tuple[slice, Any]]:
        """Each block's rows and state, or `trim` of it, one at a time and without loading the block."""
        for at, rows in enumerate(self.cuts if state else ()):
            assert state
            index, lane = divmod(at, len(state.lanes))
            yield rows, self.runtime.fetch([state.lanes[lane]], partial(_one_state, index, trim))[0]

    def restored(self, value: Callable[[slice], Any], spill: bool) -> State:
        """The state that has `value(rows)` for each block."""
        lanes = self.runtime.place([([], None) for _ in self._lanes])
        for at, rows in enumerate(self.cuts):
            lane = at % len(lanes)
            (lanes[lane],) = self._finished(_appended, [(lanes[lane], self.runtime.share(value(rows)), spill)])
        return State(lanes)

    def _finished(self, function: Callable[..., Any], calls: list[tuple[Any, ...]]) -> list[Any]:
        handles = self.runtime.start(function, calls)
        self.runtime.fetch(handles, len)
        return handles

    def _calls(self, step: Callable[..., Any], state: State | None, arguments: Any) -> list[tuple[Any, ...]]:
        shared = self.runtime.share(arguments)
        states = state.lanes if state else [None] * len(self._lanes)
        return [(step, lane, own, shared) for lane, own in zip(self._lanes, states, strict=True)]


def add(left: Any, right: Any) -> Any:
    if isinstance(left, tuple):
        parts = map(add, left, right)
        return type(left)(*parts) if hasattr(left, "_fields") else tuple(parts)
    return None if left is None else left + right


def spans(weights: np.ndarray, most: int, least: int, workers: int, row_cost: int = 0) -> list[slice]:
    """Cut `range(len(weights) - 1)` into runs of about equal weight, given the cumulative `weights`.

    Each row weighs `row_cost` more. A run weighs about `most` at most, unless one row alone is heavier. Every worker
    gets as many runs, unless they would weigh under `least`.
    """

    def weight_before(row: int) -> int:
        return int(weights[row]) + row_cost * row

    rows = len(weights) - 1
    whole = weight_before(rows)
    lanes = max(1, min(workers, whole // least))
    count = lanes * max(1, -(-whole // (lanes * max(most, 1))))
    # A search by key makes no array as long as the rows.
    inner = (bisect_left(range(rows), run * (whole / count), key=weight_before) for run in range(1, count))
    edges = sorted({0, *inner, rows})
    return list(map(slice, edges[:-1], edges[1:]))


def _value(held: Any) -> Any:
    return held() if callable(held) else held


def _hold(lane: list[Loader], share: float) -> list[Any]:
    count = int(share * len(lane))
    return [load() for load in lane[:count]] + lane[count:]


def _one_state(index: int, trim: Callable[[Any], Any] | None, states: Any) -> Any:
    return (trim or _value)(_value(states[0][index]))


def _appended(states: Any, value: Any, spill: bool) -> Any:
    return [*states[0], Spilled(value) if spill else value], None


def _one_block(step: Callable[..., Any], lane: list[Any], states: Any, arguments: Any, index: int) -> Any:
    return step(_value(lane[index]), _value(states[0][index]) if states else None, *arguments)


def _sum_lane(step: Callable[..., Any], lane: list[Any], states: Any, arguments: Any) -> Any:
    return reduce(add, (_one_block(step, lane, states, arguments, index) for index in range(len(lane))))


def _update_lane(step: Callable[..., Any], lane: list[Any], states: Any, arguments: Any, spill: bool) -> Any:
    kept, result = [], None
    for index in range(len(lane)):
        state, contribution = _one_block(step, lane, states, arguments, index)
        kept.append(Spilled(state) if spill else state)
        result = add(result, contribution) if index else contribution
    return kept, result
