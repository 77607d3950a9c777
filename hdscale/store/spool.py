"""Arrays in plain files. They are not memory-mapped, because mapped pages count as resident memory."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from hdscale.execution.scratch import scratch_file


class FileArray:
    """A C-ordered array of one or two dimensions, read and written by slices. With no `path`, a scratch file."""

    def __init__(self, shape: tuple[int, ...], dtype: Any, path: Path | None = None, offset: int = 0) -> None:
        self.shape, self.dtype, self.ndim = shape, np.dtype(dtype), len(shape)
        # A worker that reads the array may run in another folder.
        self.path = path.absolute() if path else scratch_file(self)
        self._offset = offset

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: slice | tuple[slice, ...]) -> np.ndarray:
        box = self._box(key)
        out = np.empty([len(side) for side in box], self.dtype)
        with self.path.open("rb") as file:
            for position, run in self._runs(box, out):
                file.seek(position)
                if file.readinto(run.view(np.uint8).data) != run.nbytes:
                    raise OSError(f"{self.path} is shorter than its header says")
        return out

    def __setitem__(self, key: slice | tuple[slice, ...], values: np.ndarray) -> None:
        with self.path.open("r+b") as file:
            for position, run in self._runs(self._box(key), np.ascontiguousarray(values, self.dtype)):
                file.seek(position)
                file.write(run.view(np.uint8).data)

    def _box(self, key: slice | tuple[slice, ...]) -> list[range]:
        keys = (*key, slice(None)) if isinstance(key, tuple) else (key, slice(None))
        return [range(size)[side] for size, side in zip(self.shape, keys, strict=False)]

    def _runs(self, box: list[range], values: np.ndarray) -> Iterable[tuple[int, np.ndarray]]:
        """The parts of `values` that are contiguous in the file, each with its position."""
        width, size = int(np.prod(self.shape[1:])), self.dtype.itemsize
        if len(box) == 1 or len(box[1]) == width:
            return [(self._offset + box[0].start * width * size, values.reshape(-1))]
        # A list of these would take 200 bytes for each row.
        return (
            (self._offset + (row * width + box[1].start) * size, run) for row, run in zip(box[0], values, strict=True)
        )


class Spool:
    """Rows of one dtype, appended in order, that move to a scratch file when they outgrow their allowance."""

    def __init__(self, dtype: Any, allowance: int, row_shape: tuple[int, ...] = ()) -> None:
        self.dtype, self._allowance = np.dtype(dtype), allowance
        self._pieces = [np.empty((0, *row_shape), dtype)]
        self._pending = 0
        self._file: FileArray | None = None

    def append(self, rows: np.ndarray) -> None:
        self._pieces.append(np.ascontiguousarray(rows, self.dtype))
        self._pending += self._pieces[-1].nbytes
        if self._pending > self._allowance:
            self._flush()
            # Once on disk there is no reason to hold much back.
            self._allowance = min(self._allowance, 2**20)

    def finish(self) -> Any:
        """A NumPy array if the rows stayed in memory, else a `FileArray`."""
        if self._file is not None:
            self._flush()
            return self._file
        pieces, self._pieces = self._pieces, []
        return pieces[1] if len(pieces) == 2 else np.concatenate(pieces)

    def _flush(self) -> None:
        if self._file is None:
            self._file = FileArray(self._pieces[0].shape, self.dtype)
        with self._file.path.open("ab") as file:
            file.writelines(piece.reshape(-1).view(np.uint8).data for piece in self._pieces)
        self._file.shape = (len(self._file) + sum(map(len, self._pieces)), *self._file.shape[1:])
        self._pieces, self._pending = self._pieces[:1], 0
