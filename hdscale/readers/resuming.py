"""Reading tables so that an interrupted run need not parse again what it had read."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from hdscale.execution.checkpoint import Stream
from hdscale.execution.executor import Runtime
from hdscale.readers.table import Part, Table


class Learner(Protocol):
    """Something that later parts depend on, such as the ids or the decimal mark seen so far."""

    def news(self) -> Any:
        """What it has learnt since it was last asked, as plain values and arrays."""

    def recall(self, news: Any) -> None: ...


class Wave(NamedTuple):
    """Parts that were parsed at once. Only between waves do the learners match what has been read."""

    table: int
    results: list[Any]
    news: list[Any]


class Reading:
    """The tables of one input, in order. The runtime's checkpoint must be that of this input and its options."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._tables = runtime, 0
        self._stream = Stream(runtime.checkpoint, min(runtime.budget.room // 8, 2**29))
        self._saved = self._stream.saved()
        self._next = next(self._saved, None)

    def read(
        self,
        table: Table,
        positions: list[int],
        convert: Callable[[Part], Any],
        learners: Sequence[Learner],
        in_order: Callable[[Any], Any] = lambda converted: converted,
    ) -> Iterator[Any]:
        """`in_order(convert(part))` for each part, which must be a tuple of plain values and arrays."""
        self._tables, done = self._tables + 1, 0
        while self._next and self._next.table == self._tables:
            wave, self._next = self._next, next(self._saved, None)
            for learner, news in zip(learners, wave.news, strict=True):
                learner.recall(news)
            done += len(wave.results)
            yield from wave.results
        for converted in () if self._next else table.waves(positions, convert, self._runtime, done):
            results = list(map(in_order, converted))
            del converted
            if self._runtime.checkpoint:
                wave = Wave(self._tables, results, [learner.news() for learner in learners])
                self._stream.add(wave, _size(wave), len(results))
            yield from results


def _size(value: Any) -> int:
    """The bytes of the arrays and byte strings in nested tuples and lists."""
    if isinstance(value, tuple | list):
        return sum(map(_size, value))
    return len(value) if isinstance(value, bytes) else getattr(value, "nbytes", 0)
