"""The arrays of a store: the shape of their chunks, how times and text are kept, and reading them with checks."""

import math
import socket
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hdscale.errors import StoreError
from hdscale.execution.budget import Budget
from hdscale.store.files.locations import Place, read_file
from hdscale.store.files.workspace import METADATA_FILE
from hdscale.store.labels import FEW_LABELS, as_labels, join_text_labels

if TYPE_CHECKING:
    from hdscale.store.format.zarr_io import ZarrArray

CHUNK_BYTES = 2**21
# A full row or column of chunks is read at once, so large matrices get smaller chunks to keep it near this size.
# They shrink to an eighth of `CHUNK_BYTES` at the least.
_STRIP_BYTES = 2**25
# A matrix with no more columns than this is cut only between rows.
_FEW_COLUMNS = 256
# The `units` attribute of an array of times, by NumPy's name for the unit, from the finest to the coarsest.
_TIME_UNITS = {
    "ns": "nanoseconds since 1970-01-01",
    "us": "microseconds since 1970-01-01",
    "ms": "milliseconds since 1970-01-01",
    "s": "seconds since 1970-01-01",
}


def choose_chunks(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """The shape of an array's chunks. Both sides of a wide matrix are cut, so that rows and columns both read well.

    Each side is cut into a whole number of equal lengths, since a chunk that is mostly padding costs as much as any.
    """
    size = max(1, math.prod(shape) * itemsize)
    if len(shape) != 2 or shape[1] <= _FEW_COLUMNS:
        rows = max(1, math.ceil(shape[0] / math.ceil(size / CHUNK_BYTES)))
        return (rows, *(max(1, side) for side in shape[1:]))
    fewest_cuts = math.sqrt(size / CHUNK_BYTES)
    most_cuts = math.sqrt(8 * size / CHUNK_BYTES)
    cuts = max(1, round(min(max(fewest_cuts, size / _STRIP_BYTES), most_cuts)))
    return tuple(max(1, math.ceil(side / cuts)) for side in shape)


def to_storable_times(times: np.ndarray) -> np.ndarray:
    """Convert times to nanoseconds, or to the finest unit that holds them if some lie before 1678 or after 2262."""
    for unit in _TIME_UNITS:
        # A time that does not fit may raise or wrap around.
        with suppress(OverflowError):
            converted = times.astype(f"M8[{unit}]")
            if np.array_equal(converted.astype(times.dtype), times, equal_nan=True):
                return converted
    return times


def choose_encoding(dtype: np.dtype) -> tuple[np.dtype, dict[str, str]]:
    """The dtype in which such values are stored, and the attributes by which AnnData and xarray know what they are."""
    attributes = {"encoding-type": "array", "encoding-version": "0.2.0"}
    if dtype.kind in "OUT":
        return np.dtype("T"), attributes | {"encoding-type": "string-array"}
    if dtype.kind == "M":
        units = _TIME_UNITS[np.datetime_data(dtype)[0]]
        return np.dtype(np.int64), attributes | {"units": units, "calendar": "proleptic_gregorian"}
    return dtype.newbyteorder("<"), attributes


def without_encoding(attributes: Mapping[str, Any], dtype: np.dtype) -> dict[str, Any]:
    """An array's attributes, less those that only say how it is stored."""
    encoding = {"encoding-type", "encoding-version"}
    if dtype.kind == "M":
        encoding |= {"units", "calendar"}
    return {name: value for name, value in attributes.items() if name not in encoding}


class StoredArray:
    """An array of a finished store. It is read by slices, and can be pickled and sent to a worker.

    Reading raises `StoreError` if a chunk is missing or damaged, or if the store has been replaced since it was opened.
    `document` is the array's metadata, and `root_checksum` is the CRC-32 of the store's, which no other store shares.
    """

    def __init__(self, store: Place, name: str, document: bytes, root_checksum: int) -> None:
        self.store = store
        self.name = name
        self._document = document
        self._root_checksum = root_checksum

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return StoredArray, (self.store, self.name, self._document, self._root_checksum)

    @cached_property
    def _zarr(self) -> ZarrArray:
        from hdscale.store.format.zarr_io import open_array

        return open_array(self.store / self.name, self._document)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._zarr.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def chunks(self) -> tuple[int, ...]:
        return self._zarr.chunks

    @property
    def dims(self) -> tuple[str, ...]:
        return self._zarr.dims

    @property
    def attrs(self) -> dict[str, Any]:
        return without_encoding(self._zarr.attrs, self.dtype)

    @cached_property
    def dtype(self) -> np.dtype:
        """The dtype of what is read, in which text is `object` and times are `datetime64`."""
        for unit, text in _TIME_UNITS.items():
            if self._zarr.attrs.get("units") == text:
                return np.dtype(f"M8[{unit}]")
        return np.dtype(object) if self._zarr.dtype.kind == "T" else self._zarr.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: slice | tuple[slice, ...]) -> np.ndarray:
        slices = (key if isinstance(key, tuple) else (key,)) + (slice(None),) * self.ndim
        sides = [range(size)[side] for size, side in zip(self.shape, slices, strict=False)]
        region = tuple(slice(side.start, side.stop) for side in sides)
        out = np.empty([len(side) for side in sides], self.dtype)
        with self._reporting_damage():
            self._zarr.read(region, out.view(np.int64) if self.dtype.kind == "M" else out)
        self._check_not_replaced()
        return out

    @property
    def has_many_labels(self) -> bool:
        """Whether it holds too many texts to keep each as a Python object."""
        return self.dtype == object and len(self) > FEW_LABELS

    def read_labels(self) -> pd.Index:
        """Read the whole of a one-dimensional array. Text goes into Arrow buffers, a chunk at a time."""
        if not self.has_many_labels:
            return as_labels(self[:])
        with self._reporting_damage():
            labels = join_text_labels(self._read_text_chunks(), len(self))
        self._check_not_replaced()
        return labels

    def _read_text_chunks(self) -> Iterator[pa.Array]:
        encoded = self._zarr.text_as_bytes()
        (step,) = self.chunks
        for first in range(0, len(self), step):
            items = np.empty(min(step, len(self) - first), object)
            encoded.read((slice(first, first + len(items)),), items)
            yield pa.array(items, pa.large_binary())

    def estimate_label_bytes(self) -> int:
        """The memory that the result of `read_labels` would take, judged by a sample from the middle."""
        if not self.has_many_labels:
            return 8 * len(self)
        middle = len(self) // 2
        sample = pa.array(self[middle : middle + 1000], pa.large_string())
        return sample.nbytes * len(self) // len(sample)

    def chunk_files(self) -> list[str]:
        """The path of each chunk within the store."""
        return [f"{self.name}/{key}" for key in self._zarr.chunk_keys()]

    def verify(self) -> None:
        """Read every chunk, and raise if one is missing or fails its checksum."""
        with self._reporting_damage():
            self._zarr.check_chunks()

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        from hdscale.store.format.zarr_io import BadChunk

        try:
            yield
        except BadChunk as chunk:
            # The chunks of another store would look like damage.
            self._check_not_replaced()
            state = "incomplete" if chunk.is_missing else "damaged"
            raise StoreError(f"{self.store} is {state}: chunk {self.name}/{chunk.key} {chunk.fault}") from None

    def _check_not_replaced(self) -> None:
        root = read_file(self.store, METADATA_FILE)
        if root is None:
            raise StoreError(f"{self.store} was removed after it was opened, or {socket.gethostname()} cannot see it")
        if zlib.crc32(root) != self._root_checksum:
            raise StoreError(f"{self.store} was replaced after it was opened; open it again")


def require_room_for_labels(axes: Iterable[StoredArray], budget: Budget | None) -> None:
    """Refuse, before they are read, labels that would not fit in the budget."""
    if budget:
        needed = sum(labels.estimate_label_bytes() for labels in axes)
        budget.require(needed, "holding the labels of the rows and columns")
