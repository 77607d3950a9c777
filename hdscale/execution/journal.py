"""Lets an iterative solver resume from a checkpoint, however its loops are nested.

The solver does all its heavy work in *journaled* methods, and its loops decide what to do next only from their small
results. The *journal* lists those results, and a checkpoint holds the journal and the solver's state after its last
entry. A resumed run goes through the same loops again at no cost, because each journaled call returns its recorded
result. At the end of the journal it restores the saved state, and so goes on exactly as the first run would have.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial, wraps
from typing import Any, Concatenate, NamedTuple

import numpy as np
import scipy.sparse

from hdscale.errors import Restart
from hdscale.execution.checkpoint import Checkpoint
from hdscale.execution.runtime import Runtime

# The rows and the state of each block. A state is a named tuple of arrays that have one row for each of those rows.
type RowStates = Iterable[tuple[slice, Any]]
type RowArray = np.ndarray | scipy.sparse.csr_array


class Entry(NamedTuple):
    """One journaled call: the method's name, its result, and the solver's small attributes after it."""

    method: str
    result: Any
    attributes: dict[str, Any]


class Resumable:
    """The base class of a solver with journaled methods.

    A subclass must keep two rules. Outside those methods it reads no part of the state but the small attributes that
    are recorded in the journal. Inside them it never modifies an array in place, since a snapshot may be waiting to be
    written.
    """

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        self._checkpoint = checkpoint
        self._runtime = runtime
        self._saved_members = checkpoint.members()
        self._journal: list[Entry] = next(checkpoint.read(["journal"])) if self._saved_members else []
        self._calls_done = 0
        self._is_inside_call = False

    def journaled_attributes(self) -> dict[str, Any]:
        """Return the small attributes to record after each journaled call, by name. They are also set on the solver."""
        return {}

    def snapshot(self) -> tuple[Any, Callable[[], RowStates]]:
        """Return the driver's part of the state, and a function that can later fetch the blocks' part as it is now."""
        raise NotImplementedError

    def restore(self, saved: Any, rows: Callable[[slice], Any] | None) -> None:
        """Go back to a snapshot. `saved` is the driver's part, and `rows`, if any, gives the state of some rows."""
        raise NotImplementedError

    def _call_or_replay[T](self, name: str, call: Callable[[], T]) -> T:
        if self._is_inside_call:
            return call()
        if self._calls_done < len(self._journal):
            return self._replay(name)
        self._is_inside_call = True
        result = call()
        self._is_inside_call = False
        entry = Entry(name, result, self.journaled_attributes())
        vars(self).update(entry.attributes)
        if self._checkpoint:
            self._journal.append(entry)
            self._calls_done += 1
            members = partial(_checkpoint_members, self._journal, self._calls_done, *self.snapshot())
            was_saved = self._checkpoint.offer(members)
            if was_saved and self._runtime.should_rebalance():
                raise Restart("more Dask workers have joined")
        return result

    def _replay(self, name: str) -> Any:
        entry = self._journal[self._calls_done]
        self._calls_done += 1
        if entry.method != name:
            self._checkpoint.remove()
            raise Restart("the checkpoint records other steps than this run takes, so it was dropped")
        vars(self).update(entry.attributes)
        if self._calls_done == len(self._journal):
            self._restore_saved_state()
        return entry.result

    def _restore_saved_state(self) -> None:
        # After the journal and the driver's part, each member is a block's state, named by its rows as "START-STOP".
        blocks = {name: slice(*map(int, name.split("-"))) for name in self._saved_members[2:]}
        self.restore(next(self._checkpoint.read(["driver"])), partial(self._read_rows, blocks) if blocks else None)
        logging.getLogger("hdscale").warning("resuming from a checkpoint, after %d solver steps", self._calls_done)

    def _read_rows(self, blocks: dict[str, slice], wanted: slice) -> tuple[RowArray | None, ...]:
        """Assemble the state of some rows from saved blocks, which a run with other memory or workers cut elsewhere."""
        needed = {name: rows for name, rows in blocks.items() if rows.start < wanted.stop and wanted.start < rows.stop}
        states = list(self._checkpoint.read(needed))
        pieces = []
        for rows, state in zip(needed.values(), states, strict=True):
            within = slice(max(wanted.start - rows.start, 0), wanted.stop - rows.start)
            pieces.append([None if array is None else array[within] for array in state])
        return type(states[0])(*map(_stack_rows, zip(*pieces, strict=True)))


def journaled[S: "Resumable", **P, T](method: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], T]:
    """Make a method journaled. A call from inside another journaled method is part of that one, and is not recorded."""

    @wraps(method)
    def call(self: S, /, *arguments: P.args, **options: P.kwargs) -> T:
        return self._call_or_replay(method.__name__, lambda: method(self, *arguments, **options))

    return call


def _checkpoint_members(
    journal: list[Entry], length: int, driver_state: object, fetch_blocks: Callable[[], RowStates]
) -> Iterator[tuple[str, object]]:
    yield "journal", journal[:length]
    yield "driver", driver_state
    for rows, state in fetch_blocks():
        yield f"{rows.start}-{rows.stop}", state


def _stack_rows(parts: tuple[Any, ...]) -> RowArray | None:
    if parts[0] is None:
        return None
    return scipy.sparse.vstack(parts, format="csr") if scipy.sparse.issparse(parts[0]) else np.concatenate(parts)
