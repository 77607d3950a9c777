"""Arrays in plain files, for data that do not fit in memory.

They are not memory-mapped, because mapped pages count as resident memory.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from hdscale.execution.scratch import make_scratch_file


class FileArray:
    """A C-ordered array of one or two dimensions, which is read and written by slices.

    It begins `offset` bytes into the file at `path`. Without a path it gets a scratch file of its own.
    """

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, path: Path | None = None, offset: int = 0) -> None:
        self.shape = shape
        self.dtype = np.dtype(dtype)
        self.ndim = len(shape)
        # A worker that reads the array may run in another folder.
        self.path = path.absolute() if path else make_scratch_file(self)
        self._offset = offset

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: slice | tuple[slice, ...]) -> np.ndarray:
        sides = self._parse_key(key)
        out = np.empty([len(side) for side in sides], self.dtype)
        with self.path.open("rb") as file:
            for position, piece in self._split_contiguous(sides, out):
                file.seek(position)
                if file.readinto(piece.view(np.uint8).data) != piece.nbytes:
                    raise OSError(f"{self.path} is shorter than its header says")
        return out

    def __setitem__(self, key: slice | tuple[slice, ...], values: np.ndarray) -> None:
        with self.path.open("r+b") as file:
            for position, piece in self._split_contiguous(
                self._parse_key(key), np.ascontiguousarray(values, self.dtype)
            ):
                file.seek(position)
                file.write(piece.view(np.uint8).data)

    def _parse_key(self, key: slice | tuple[slice, ...]) -> list[range]:
        """The range of indices along each dimension."""
        slices = (*key, slice(None)) if isinstance(key, tuple) else (key, slice(None))
        return [range(size)[side] for size, side in zip(self.shape, slices, strict=False)]

    def _split_contiguous(self, sides: list[range], values: np.ndarray) -> Iterable[tuple[int, np.ndarray]]:
        """The parts of `values` that are contiguous in the file, each with its position."""
        width = int(np.prod(self.shape[1:]))
        size = self.dtype.itemsize
        if len(sides) == 1 or len(sides[1]) == width:
            return [(self._offset + sides[0].start * width * size, values.reshape(-1))]
        # A list of these would take 200 bytes for each row.
        return (
            (self._offset + (row * width + sides[1].start) * size, piece)
            for row, piece in zip(sides[0], values, strict=True)
        )


class GrowingArray:
    """An array that grows by rows, and moves from memory to a scratch file when it exceeds `allowance` bytes."""

    def __init__(self, dtype: DTypeLike, allowance: int, row_shape: tuple[int, ...] = ()) -> None:
        self.dtype = np.dtype(dtype)
        self._allowance = allowance
        # The first piece is always empty, and records the shape of a row.
        self._pieces = [np.empty((0, *row_shape), dtype)]
        self._bytes_held = 0
        self._file: FileArray | None = None

    def append(self, rows: np.ndarray) -> None:
        self._pieces.append(np.ascontiguousarray(rows, self.dtype))
        self._bytes_held += self._pieces[-1].nbytes
        if self._bytes_held > self._allowance:
            self._flush()
            # Once on disk there is no reason to hold much back.
            self._allowance = min(self._allowance, 2**20)

    def finish(self) -> Any:
        """Return all the rows, as a NumPy array if they stayed in memory and otherwise as a `FileArray`."""
        if self._file is not None:
            self._flush()
            return self._file
        pieces = self._pieces
        self._pieces = []
        return pieces[1] if len(pieces) == 2 else np.concatenate(pieces)

    def _flush(self) -> None:
        if self._file is None:
            self._file = FileArray(self._pieces[0].shape, self.dtype)
        with self._file.path.open("ab") as file:
            file.writelines(piece.reshape(-1).view(np.uint8).data for piece in self._pieces)
        self._file.shape = (len(self._file) + sum(map(len, self._pieces)), *self._file.shape[1:])
        self._pieces = self._pieces[:1]
        self._bytes_held = 0
