"""An array that is filled a piece at a time and moves to a scratch file when it outgrows its allowance."""

from pathlib import Path
from typing import Any

import numpy as np

from hdscale.runtime.scratch import scratch_file


class Spool:
    """Rows of one dtype, appended in order. It is not memory-mapped: mapped pages count as resident."""

    def __init__(self, dtype: Any, allowance: int, row_shape: tuple[int, ...] = ()) -> None:
        self.dtype = np.dtype(dtype)
        self.shape = (0, *row_shape)
        self.ndim = len(self.shape)
        self._row_size = int(np.prod(row_shape))
        self._allowance = allowance
        self._pieces: list[np.ndarray] = []
        self._path: Path | None = None

    def __len__(self) -> int:
        return self.shape[0]

    def append(self, rows: np.ndarray) -> None:
        self._pieces.append(np.ascontiguousarray(rows, self.dtype))
        self.shape = (len(self) + len(rows), *self.shape[1:])
        if len(self) * self._row_size * self.dtype.itemsize > self._allowance:
            self._path = self._path or scratch_file(self)
            with self._path.open("ab") as file:
                file.writelines(piece.data for piece in self._pieces)
            self._pieces = []

    def finish(self) -> Any:
        """A NumPy array if the rows stayed in memory; otherwise this object, which can be sliced."""
        if self._path:
            return self
        pieces, self._pieces = self._pieces, []
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces or [np.empty(self.shape, self.dtype)])

    def __getitem__(self, key: slice | tuple[slice, ...]) -> np.ndarray:
        rows, *rest = key if isinstance(key, tuple) else (key,)
        start, stop, _ = rows.indices(len(self))
        if not rest or rest == [slice(None)]:
            return self._read(start * self._row_size, max(0, stop - start) * self._row_size).reshape(-1, *self.shape[1:])
        left, right, _ = rest[0].indices(self._row_size)
        out = np.empty((stop - start, right - left), self.dtype)
        with open(str(self._path), "rb") as file:
            for row, target in enumerate(out, start):
                file.seek((row * self._row_size + left) * self.dtype.itemsize)
                file.readinto(target.data)
        return out

    def _read(self, first: int, count: int) -> np.ndarray:
        return np.fromfile(str(self._path), self.dtype, count, offset=first * self.dtype.itemsize)
