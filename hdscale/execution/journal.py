"""Resuming an iterative solver, whatever loops it is in.

A solver does its heavy work in *moves*, and steers by their small results. A checkpoint holds those results and the
solver's state after the last. A resumed run goes through the same loops at no cost, each move answering from the
journal, and takes up the saved state on reaching its end. So it goes on exactly as the first run would have.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial, wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import numpy as np
import scipy.sparse

from hdscale.errors import Restart
from hdscale.execution.checkpoint import Checkpoint
from hdscale.execution.executor import Runtime

P = ParamSpec("P")
T = TypeVar("T")
S = TypeVar("S", bound="Resumable")
# Named tuples of arrays with one row for each row of a run, and the runs.
RowStates = Iterable[tuple[slice, Any]]


class Entry(NamedTuple):
    move: str
    result: Any
    glance: dict[str, Any]


class Resumable:
    """Between moves, code may read only what `glance` gives, and a move must not change an array in place."""

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        self._checkpoint, self._runtime = checkpoint, runtime
        self._members = checkpoint.members()
        self._journal: list[Entry] = next(checkpoint.read(["journal"])) if self._members else []
        self._made, self._moving = 0, False

    def glance(self) -> dict[str, Any]:
        """The small attributes that code between moves reads."""
        return {}

    def snapshot(self) -> tuple[Any, Callable[[], RowStates]]:
        """The driver's part of the state, and a function that will fetch the blocks' part as it is now."""
        raise NotImplementedError

    def restore(self, saved: Any, rows: Callable[[slice], Any] | None) -> None:
        """Take up a snapshot. `rows` gives the blocks' part for any run of rows, if there was one."""
        raise NotImplementedError

    def _make(self, name: str, action: Callable[[], T]) -> T:
        if self._moving:
            return action()
        if self._made < len(self._journal):
            return self._replay(name)
        self._moving = True
        result = action()
        self._moving = False
        entry = Entry(name, result, self.glance())
        vars(self).update(entry.glance)
        if self._checkpoint:
            self._journal.append(entry)
            self._made += 1
            saved = self._checkpoint.offer(partial(_members, self._journal, self._made, *self.snapshot()))
            if saved and self._runtime.outgrown():
                raise Restart("more Dask workers have joined")
        return result

    def _replay(self, name: str) -> Any:
        entry, self._made = self._journal[self._made], self._made + 1
        if entry.move != name:
            self._checkpoint.remove()
            raise Restart("the checkpoint took another course, so it was dropped")
        vars(self).update(entry.glance)
        if self._made == len(self._journal):
            runs = {name: slice(*map(int, name.split("-"))) for name in self._members[2:]}
            self.restore(next(self._checkpoint.read(["driver"])), partial(self._rows, runs) if runs else None)
            logging.getLogger("hdscale").warning("resuming from a checkpoint, after %d moves of the solver", self._made)
        return entry.result

    def _rows(self, runs: dict[str, slice], wanted: slice) -> Any:
        """Blocks are cut by the memory and the workers of the day, so saved ones are cut again to match."""
        runs = {name: run for name, run in runs.items() if run.start < wanted.stop and wanted.start < run.stop}
        states = list(self._checkpoint.read(runs))
        pieces = [
            [
                part if part is None else part[max(wanted.start - run.start, 0) : wanted.stop - run.start]
                for part in state
            ]
            for run, state in zip(runs.values(), states, strict=True)
        ]
        return type(states[0])(*map(_stacked, zip(*pieces, strict=True)))


def move(method: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], T]:
    """Mark a method as a move. One that another move calls is part of that."""

    @wraps(method)
    def make(self: S, /, *arguments: P.args, **options: P.kwargs) -> T:
        return self._make(method.__name__, lambda: method(self, *arguments, **options))

    return make


def _members(journal: list[Entry], count: int, saved: Any, rows: Callable[[], RowStates]) -> Iterator[tuple[str, Any]]:
    yield from (("journal", journal[:count]), ("driver", saved))
    for run, state in rows():
        yield f"{run.start}-{run.stop}", state


def _stacked(parts: tuple[Any, ...]) -> Any:
    if parts[0] is None:
        return None
    return scipy.sparse.vstack(parts, format="csr") if scipy.sparse.issparse(parts[0]) else np.concatenate(parts)
