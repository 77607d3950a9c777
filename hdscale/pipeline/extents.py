"""About how large an input is, from its metadata or its first lines."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hdscale.errors import HdscaleError
from hdscale.readers.options import ReadOptions
from hdscale.readers.source import open_table
from hdscale.readers.video import FRAME_SUFFIXES, open_video
from hdscale.store.folder import Folder, kind_of
from hdscale.store.listing import listed_files, stamps_under
from hdscale.store.locations import is_url

# Typical of ratings: how much compression saves, and the bytes of a line.
_PACKING, _LINE = 4, 20


class Extent(NamedTuple):
    """`size` is the bytes of the values in memory, and `raw` says that they have yet to be parsed."""

    rows: int
    columns: int
    entries: int
    size: int
    raw: bool


def extent_of(given: Any) -> Extent:
    if kind_of(given):
        return _stored(Folder(given))
    files = listed_files([given])
    largest = max(files, key=lambda file: file.size or 0)
    parts = stamps_under(largest.place).values() if largest.is_store else files
    size = sum(part.size or 0 for part in parts)
    if not is_url(given):
        # A file that cannot be sampled is sized as a long table; the run itself will say what is wrong with it.
        with suppress(HdscaleError, OSError, ValueError, ArithmeticError, LookupError):
            return _sampled(largest.place, size, len(files))
    return _long(size * _packing(largest.place) // _LINE)


def _packing(name: Any) -> int:
    return _PACKING if str(name).lower().endswith((".gz", ".zip", ".bz2", ".xz", ".zst", ".parquet", ".xlsx")) else 1


def _stored(folder: Folder) -> Extent:
    sizes = {dim: size for array in folder.arrays.values() for dim, size in zip(array.dims, array.shape, strict=True)}
    rows, columns = (sizes.get(dim, sizes.get("node", 1)) for dim in ("row", "column"))
    if "X" in folder.arrays:
        return Extent(rows, columns, rows * columns, rows * columns * folder.arrays["X"].dtype.itemsize, False)
    return Extent(rows, columns, sizes.get("entry", 0), 8 * sizes.get("entry", 0), False)


def _sampled(file: Path, size: int, count: int) -> Extent:
    if file.suffix.lower() == ".npy":
        array = np.load(file, mmap_mode="r")
        return Extent(len(array), array.size // len(array), array.size, array.nbytes, False)
    if file.suffix.lower() in FRAME_SUFFIXES:
        with open_video(file) as container:
            stream = container.streams.video[0]
            # The duration is in microseconds.
            timed = int((container.duration or 0) / 1e6 * (stream.average_rate or 0))
            frames, pixels = count * max(stream.frames or timed, 1), stream.width * stream.height
        return Extent(frames, pixels, frames * pixels, frames * pixels, True)
    head = open_table(file, ReadOptions()).head
    lines = int(
        size * _packing(file) / sum(np.mean([len(str(cell)) + 1 for cell in column]) for column in head if len(column))
    )
    return _long(lines) if len(head) <= 6 else Extent(lines, len(head), lines * len(head), 4 * lines * len(head), True)


def _long(lines: int) -> Extent:
    """With the proportions of a ratings table."""
    side = math.isqrt(lines) + 1
    return Extent(max(lines // 100, 2 * side), 2 * side, lines, 12 * lines, True)
