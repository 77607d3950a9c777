"""Reads tables through a checkpoint, so that an interrupted run need not parse again what it had read."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from hdscale.execution.checkpoint import SavedSequence
from hdscale.execution.runtime import Runtime
from hdscale.readers.tables.table import Part, Table


class Stateful(Protocol):
    """Something that later parts depend on, such as the ids or the decimal mark seen so far."""

    def save_state(self) -> Any:
        """Its state, or the change since the last call, as plain values and arrays."""

    def restore_state(self, state: Any) -> None:
        """Take in what one call of `save_state` gave. The calls are replayed in order."""


class SavedRound(NamedTuple):
    """The results of parts that were parsed at once. Only between rounds do the states match what has been read."""

    table_number: int
    results: list[Any]
    states: list[object]


class ResumableReader:
    """Reads the tables of one input in order. The runtime's checkpoint must be that of this input and its options."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._table_number = 0
        self._stream = SavedSequence(runtime.checkpoint, min(runtime.budget.room_to_keep // 8, 2**29))
        self._saved_rounds = self._stream.read_saved()
        self._next_saved = next(self._saved_rounds, None)

    def read[Converted, Result](
        self,
        table: Table,
        positions: list[int],
        convert: Callable[[Part], Converted],
        stateful: Sequence[Stateful],
        finish: Callable[[Converted], Result],
    ) -> Iterator[Result]:
        """Yield `finish(convert(part))` for each part of the next table, from the checkpoint as far as that goes.

        `convert` runs on any thread, and `finish` on one part at a time, in order. Its result must be a tuple of plain
        values and arrays, which a checkpoint can hold.
        """
        self._table_number += 1
        parts_done = 0
        while self._next_saved and self._next_saved.table_number == self._table_number:
            saved = self._next_saved
            self._next_saved = next(self._saved_rounds, None)
            for owner, state in zip(stateful, saved.states, strict=True):
                owner.restore_state(state)
            parts_done += len(saved.results)
            yield from saved.results
        if self._next_saved:
            # The checkpoint goes on to a later table, so it held the whole of this one.
            return
        for converted in table.read_in_rounds(positions, convert, self._runtime, skip=parts_done):
            results = list(map(finish, converted))
            del converted
            if self._runtime.checkpoint:
                saved = SavedRound(self._table_number, results, [owner.save_state() for owner in stateful])
                self._stream.add(saved, _count_bytes(saved), len(results))
            yield from results


def _count_bytes(value: object) -> int:
    """The bytes of the arrays and byte strings in nested tuples and lists."""
    if isinstance(value, tuple | list):
        return sum(map(_count_bytes, value))
    return len(value) if isinstance(value, bytes) else getattr(value, "nbytes", 0)
