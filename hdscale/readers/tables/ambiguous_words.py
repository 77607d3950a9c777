"""Catches words whose usual meaning becomes doubtful beside certain other cells of their column.

"N" means 0 among yes and no, but not among ratings from 1 to 5. The word and the conflicting cell may come in different
parts, on different threads and in either order, so both are remembered for each column.
"""

import threading
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.errors import InputError
from hdscale.readers.tables.cells import Where

# For each column, whether it has a conflict and which spelling its first word has; and the spellings.
type WordState = tuple[np.ndarray, np.ndarray, list[str]]


class AmbiguousWords:
    """Raises as soon as one column has shown both a word and a cell that conflicts with it.

    The message gives the word's place, the word, and then `complaint`. Columns are positions in `names`.
    """

    def __init__(self, names: Sequence[str], complaint: str) -> None:
        self._names = names
        self._complaint = complaint
        self._lock = threading.Lock()
        self._has_conflict = np.zeros(len(names), bool)
        # Each column's first word is kept in arrays, since there may be a million columns: its position in
        # `_spellings` or -1 for none, the position in `_parts` of its part, and its row in that part.
        self._first_word = np.full(len(names), -1, np.int16)
        self._first_part, self._first_row = np.zeros((2, len(names)), np.int32)
        self._spellings: list[str] = []
        # Words that were restored from a checkpoint have lost their place, and keep part 0.
        self._parts: list[Where] = [lambda _: "an earlier line"]

    def save_state(self) -> WordState:
        """What a checkpoint must hold."""
        return self._has_conflict.copy(), self._first_word.copy(), self._spellings.copy()

    def restore_state(self, state: WordState) -> None:
        """Go on from what `save_state` gave."""
        has_conflict, first_word, spellings = state
        self._has_conflict = has_conflict.copy()
        self._first_word = first_word.copy()
        self._spellings = spellings.copy()

    def add_words(self, columns: np.ndarray, is_word: np.ndarray, cells: pa.Array, where: Where) -> None:
        """Record a part's words. `is_word` is by column and row, and `cells` holds those `columns` end to end."""
        with self._lock:
            new = np.flatnonzero(is_word.any(axis=1) & (self._first_word[columns] < 0))
            if not new.size:
                return
            rows = is_word[new].argmax(axis=1)
            words = pc.utf8_trim_whitespace(cells.take(new * is_word.shape[1] + rows))
            self._spellings += [word for word in pc.unique(words).to_pylist() if word not in self._spellings]
            spellings = pa.array(self._spellings, words.type)
            self._first_word[columns[new]] = pc.index_in(words, value_set=spellings).to_numpy()
            self._first_part[columns[new]] = len(self._parts)
            self._first_row[columns[new]] = rows
            self._parts.append(where)
            self._check(columns)

    def all_have_conflicts(self, columns: np.ndarray) -> bool:
        """Whether all these columns are already known to hold a conflicting cell."""
        return bool(self._has_conflict[columns].all())

    def add_conflicts(self, columns: np.ndarray) -> None:
        """Record that each of these columns holds a conflicting cell."""
        with self._lock:
            self._has_conflict[columns] = True
            self._check(columns)

    def _check(self, columns: np.ndarray) -> None:
        doubtful = columns[self._has_conflict[columns] & (self._first_word[columns] >= 0)]
        if doubtful.size:
            column = int(doubtful[0])
            line = self._parts[self._first_part[column]](int(self._first_row[column]))
            word = self._spellings[self._first_word[column]]
            raise InputError(f"{line}, column {self._names[column]!r}: {word!r}{self._complaint}")
