"""Words whose usual meaning is in doubt when their column also holds certain other cells."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.errors import InputError
from hdscale.readers.cells import Where


class Clash:
    """Raises once a column has shown both a word and a cell that conflicts with it, in whichever parts they come.

    The message gives the word's place, the word, and then `complaint`.
    """

    def __init__(self, names: Sequence[str], complaint: str) -> None:
        self._names, self._complaint, self._lock = names, complaint, threading.Lock()
        width = len(names)
        self._conflicts = np.zeros(width, bool)
        # Each column's first word, as a position among the spellings or -1, with its part and its row there.
        self._word = np.full(width, -1, np.int16)
        self._part, self._row = np.zeros((2, width), np.int32)
        self._spellings: list[str] = []
        self._parts: list[Where] = [lambda _: "an earlier line"]

    def news(self) -> tuple[Any, ...]:
        return self._conflicts.copy(), self._word.copy(), self._spellings.copy()

    def recall(self, news: tuple[Any, ...]) -> None:
        self._conflicts, self._word, self._spellings = (value.copy() for value in news)

    def add_words(self, columns: np.ndarray, found: np.ndarray, cells: pa.Array, where: Where) -> None:
        """`found` marks the words by column and row, and `cells` holds those `columns` end to end."""
        with self._lock:
            new = np.flatnonzero(found.any(axis=1) & (self._word[columns] < 0))
            if not new.size:
                return
            rows = found[new].argmax(axis=1)
            words = pc.utf8_trim_whitespace(cells.take(new * found.shape[1] + rows))
            self._spellings += [word for word in pc.unique(words).to_pylist() if word not in self._spellings]
            self._word[columns[new]] = pc.index_in(words, value_set=pa.array(self._spellings, words.type)).to_numpy()
            self._part[columns[new]], self._row[columns[new]] = len(self._parts), rows
            self._parts.append(where)
            self._check(columns)

    def has_conflicts(self, columns: np.ndarray) -> bool:
        """Whether all these columns are already known to hold a conflicting cell."""
        return bool(self._conflicts[columns].all())

    def add_conflicts(self, columns: np.ndarray) -> None:
        with self._lock:
            self._conflicts[columns] = True
            self._check(columns)

    def _check(self, columns: np.ndarray) -> None:
        clashing = columns[self._conflicts[columns] & (self._word[columns] >= 0)]
        if clashing.size:
            at = int(clashing[0])
            line = self._parts[self._part[at]](int(self._row[at]))
            raise InputError(
                f"{line}, column {self._names[at]!r}: {self._spellings[self._word[at]]!r}{self._complaint}"
            )
