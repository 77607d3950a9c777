"""Passes over a matrix that is cut into blocks of rows.

The blocks are dealt in turn into one *group* for each worker thread, and a pass runs one Dask task for each group. The
task adds up its blocks' contributions, so a pass sends back one result for each group, however many blocks there are.
What a solver keeps for a block between passes, such as its rows of U, is the block's *state*, and stays with its group.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from hdscale.execution.runtime import Calls, Handle, Runtime
from hdscale.execution.scratch import ValueOnDisk

# A function that reads one block. A block, and a block's state, can be of any type that cannot be called.
type Loader = Callable[[], Any]
# The rows and the loader of each block.
type Loaders = Sequence[tuple[slice, Loader]]


class _GroupUpdate(NamedTuple):
    """What a worker holds after updating a group: each block's state, and the sum of the blocks' contributions."""

    states: list[Any]
    contribution: Any = None


class BlockStates(NamedTuple):
    """The states of all blocks, as one handle for each group. The values stay on the workers that hold the blocks."""

    groups: Sequence[Handle]


class Blocks:
    """The blocks of a matrix, loaded when a pass needs them.

    `size` is their total bytes. As many as fit in the memory budget are loaded once and kept, and the rest are loaded
    again in each pass. A pass calls `step(block, block_state, *arguments)` for each block, where `block_state` is None
    if the pass has no state. A step must not modify its arguments.
    """

    def __init__(self, runtime: Runtime, loaders: Loaders, size: int) -> None:
        self.runtime = runtime
        self._rows = [rows for rows, _ in loaders]
        count = min(runtime.threads, len(loaders))
        self._groups = runtime.place([[load for _, load in loaders[group::count]] for group in range(count)])
        self._kept_bytes = min(size, runtime.budget.room_to_keep)
        runtime.budget.keep(self._kept_bytes)
        if self._kept_bytes:
            self._groups = self._run_and_wait(_preload, [(group, self._kept_bytes / size) for group in self._groups])

    def release(self) -> None:
        """Drop the blocks and return their memory to the budget."""
        self.runtime.budget.kept -= self._kept_bytes
        self._kept_bytes = 0
        self._groups = []
        self.runtime.local.return_freed_memory()

    def sum(self, step: Callable[..., Any], state: BlockStates | None, *arguments: object) -> Any:
        """Return the sum of what `step` returns for the blocks. Tuples are added field by field, and lists joined."""
        handles = self.runtime.start(_sum_group, self._group_calls(step, state, arguments))
        return reduce(_add, self.runtime.fetch(handles))

    def update(
        self, step: Callable[..., Any], state: BlockStates | None, *arguments: object, spill: bool = False
    ) -> tuple[BlockStates, Any]:
        """Run a step that returns `(new block state, contribution)`. Return the new state and the contributions' sum.

        With `spill`, the new state waits on disk until it is needed.
        """
        calls = [(*call, spill) for call in self._group_calls(step, state, arguments)]
        handles = self.runtime.start(_update_group, calls)
        return BlockStates(handles), reduce(_add, self.runtime.fetch(handles, attrgetter("contribution")))

    def stream(self, step: Callable[..., Any], state: BlockStates | None, *arguments: object) -> Iterator[Any]:
        """Yield what `step` returns for each block, in order, computing only a few blocks ahead."""
        calls = self._group_calls(step, state, arguments)
        positions = (divmod(block, len(calls)) for block in range(len(self._rows)))
        return self.runtime.map(_run_step, [(*calls[group], index) for index, group in positions])

    def fetch_states(
        self, state: BlockStates | None, trim: Callable[[Any], Any] | None = None
    ) -> Iterator[tuple[slice, Any]]:
        """Yield each block's rows and state, without loading the block. `trim` shrinks a state before it is sent."""
        if state is None:
            return
        for block, rows in enumerate(self._rows):
            index, group = divmod(block, len(state.groups))
            yield rows, self.runtime.fetch([state.groups[group]], partial(_read_state, index, trim))[0]

    def restore_states(self, value: Callable[[slice], Any], spill: bool) -> BlockStates:
        """Build the state in which each block has `value(rows)`, sending one block's state at a time."""
        groups = self.runtime.place([_GroupUpdate([]) for _ in self._groups])
        for block, rows in enumerate(self._rows):
            group = block % len(groups)
            (groups[group],) = self._run_and_wait(_append, [(groups[group], self.runtime.share(value(rows)), spill)])
        return BlockStates(groups)

    def _run_and_wait(self, function: Callable[..., object], calls: Calls) -> list[Handle]:
        handles = self.runtime.start(function, calls)
        # Fetching the lengths waits for the results without sending them.
        self.runtime.fetch(handles, len)
        return handles

    def _group_calls(self, step: Callable[..., Any], state: BlockStates | None, arguments: tuple[object, ...]) -> Calls:
        shared = self.runtime.share(arguments)
        states = state.groups if state else [None] * len(self._groups)
        return [(step, group, previous, shared) for group, previous in zip(self._groups, states, strict=True)]


def split_rows(weights: np.ndarray, max_weight: int, min_weight: int, workers: int, row_cost: int = 0) -> list[slice]:
    """Split the rows into consecutive blocks of about equal weight.

    `weights[i]` is the total weight of the rows before row i, as in the `indptr` of a CSR matrix, and every row weighs
    `row_cost` more. A block exceeds the weight `max_weight` by no more than one row. Each of the `workers` gets the
    same number of blocks, but fewer workers are used if the blocks would weigh less than `min_weight`.
    """

    def weight_before(row: int) -> int:
        return int(weights[row]) + row_cost * row

    rows = len(weights) - 1
    total = weight_before(rows)
    groups = max(1, min(workers, total // min_weight))
    blocks = groups * max(1, -(-total // (groups * max(max_weight, 1))))
    # Searching with a key avoids making an array as long as the rows.
    starts = (bisect_left(range(rows), block * (total / blocks), key=weight_before) for block in range(1, blocks))
    bounds = sorted({0, *starts, rows})
    return list(map(slice, bounds[:-1], bounds[1:], strict=True))


def map_leaves(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Apply `function` to corresponding values inside nested tuples, and return tuples of the types in `first`."""
    if not isinstance(first, tuple):
        return function(first, *others)
    fields = map(partial(map_leaves, function), first, *others, strict=True)
    return type(first)(*fields) if hasattr(first, "_fields") else tuple(fields)


def _add(left: Any, right: Any) -> Any:
    return map_leaves(lambda a, b: None if a is None else a + b, left, right)


# The functions below run in tasks. There a group is a list that holds each block, or its loader if it is not kept.


def _load[T](value: T | Callable[[], T]) -> T:
    """Return a block or a state, reading it first if it is not in memory."""
    return value() if callable(value) else value


def _preload(group: list[Loader], share: float) -> list[Any]:
    count = int(share * len(group))
    return [load() for load in group[:count]] + group[count:]


def _read_state(index: int, trim: Callable[[Any], Any] | None, update: _GroupUpdate) -> Any:
    state = _load(update.states[index])
    return trim(state) if trim else state


def _append(update: _GroupUpdate, state: object, spill: bool) -> _GroupUpdate:
    return _GroupUpdate([*update.states, ValueOnDisk(state) if spill else state])


def _run_step[T](
    step: Callable[..., T], group: list[Any], previous: _GroupUpdate | None, arguments: tuple[object, ...], index: int
) -> T:
    return step(_load(group[index]), _load(previous.states[index]) if previous else None, *arguments)


def _sum_group[T](
    step: Callable[..., T], group: list[Any], previous: _GroupUpdate | None, arguments: tuple[object, ...]
) -> T:
    return reduce(_add, (_run_step(step, group, previous, arguments, index) for index in range(len(group))))


def _update_group(
    step: Callable[..., tuple[object, object]],
    group: list[Any],
    previous: _GroupUpdate | None,
    arguments: tuple[object, ...],
    spill: bool,
) -> _GroupUpdate:
    states = []
    total = None
    for index in range(len(group)):
        state, contribution = _run_step(step, group, previous, arguments, index)
        states.append(ValueOnDisk(state) if spill else state)
        total = _add(total, contribution) if index else contribution
    return _GroupUpdate(states, total)
