"""About how large an input is, from its metadata or its first lines."""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np

from hdscale.declarations.sizes import DataSize
from hdscale.errors import HdscaleError
from hdscale.readers.formats.video import FRAME_SUFFIXES, open_video
from hdscale.readers.options import ReadOptions
from hdscale.readers.source import open_table
from hdscale.store.files.input_files import list_sources, stamp_files_under
from hdscale.store.files.locations import is_url
from hdscale.store.format.opening import Store, read_kind

# These are typical of ratings.
_COMPRESSION_RATIO = 4
_BYTES_PER_LINE = 20
_MOST_LONG_TABLE_COLUMNS = 6
_COMPRESSED_SUFFIXES = (".gz", ".zip", ".bz2", ".xz", ".zst", ".parquet", ".xlsx")


def measure_input(path: str) -> DataSize:
    if read_kind(path):
        return _measure_store(Store(path))
    files = list_sources([path])
    largest = max(files, key=lambda file: file.size or 0)
    parts = stamp_files_under(largest.place).values() if largest.is_store else files
    file_bytes = sum(part.size or 0 for part in parts)
    if not is_url(path):
        # A file that cannot be sampled is sized as a long table; the run itself will say what is wrong with it.
        with suppress(HdscaleError, OSError, ValueError, ArithmeticError, LookupError):
            return _measure_by_sampling(largest.place, file_bytes, len(files))
    return _size_of_ratings(_uncompressed_bytes(str(largest.place), file_bytes) // _BYTES_PER_LINE)


def _uncompressed_bytes(name: str, file_bytes: int) -> int:
    return file_bytes * _COMPRESSION_RATIO if name.lower().endswith(_COMPRESSED_SUFFIXES) else file_bytes


def _measure_store(folder: Store) -> DataSize:
    sizes = {dim: size for array in folder.arrays.values() for dim, size in zip(array.dims, array.shape, strict=True)}
    rows, columns = (sizes.get(dim, sizes.get("node", 1)) for dim in ("row", "column"))
    if "X" in folder.arrays:
        return DataSize.dense(rows, columns, folder.arrays["X"].dtype.itemsize, needs_parsing=False)
    entries = sizes.get("entry", 0)
    return DataSize(rows, columns, entries, nbytes=8 * entries, needs_parsing=False)


def _measure_by_sampling(file: Path, file_bytes: int, file_count: int) -> DataSize:
    """`file` is the largest of `file_count` files, which have `file_bytes` in all."""
    if file.suffix.lower() == ".npy":
        array = np.load(file, mmap_mode="r")
        return DataSize.dense(len(array), array.size // len(array), array.itemsize, needs_parsing=False)
    if file.suffix.lower() in FRAME_SUFFIXES:
        with open_video(file) as container:
            stream = container.streams.video[0]
            seconds = (container.duration or 0) / 1e6
            frames = max(stream.frames or int(seconds * (stream.average_rate or 0)), 1)
            return DataSize.dense(file_count * frames, stream.width * stream.height, 1, needs_parsing=True)
    columns = open_table(file, ReadOptions()).head
    line_bytes = sum(np.mean([len(str(cell)) + 1 for cell in column]) for column in columns if len(column))
    lines = int(_uncompressed_bytes(file.name, file_bytes) / line_bytes)
    if len(columns) <= _MOST_LONG_TABLE_COLUMNS:
        return _size_of_ratings(lines)
    return DataSize.dense(lines, len(columns), 4, needs_parsing=True)


def _size_of_ratings(lines: int) -> DataSize:
    """A long table, taken to have the proportions of ratings."""
    columns = 2 * (math.isqrt(lines) + 1)
    return DataSize(max(lines // 100, columns), columns, lines, nbytes=12 * lines, needs_parsing=True)
