"""Zarr arrays as hdscale writes them: blosc-lz4 with a checksum on every chunk, and no chunk left out."""

import itertools
import json
import socket
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import google_crc32c
import numcodecs
import numpy as np
import pandas as pd
import pyarrow as pa

from hdscale.errors import StoreError
from hdscale.execution.budget import Budget
from hdscale.store.kernels.texts import pack_texts, unpack_texts
from hdscale.store.labels import FEW_LABELS, as_labels, text_buffers, text_labels, to_text
from hdscale.store.locations import read_file, read_files, write_files

CHUNK_BYTES = 2**21
# The `units` attribute of an array of times, by NumPy's name for the unit.
_TIME_UNITS = {
    unit: f"{name} since 1970-01-01"
    for unit, name in (("ns", "nanoseconds"), ("us", "microseconds"), ("ms", "milliseconds"), ("s", "seconds"))
}


def tile_shape(shape: tuple[int, ...], itemsize: int, strip_bytes: int = 2**25) -> tuple[int, ...]:
    """Chunks for reading a matrix by rows or by columns: a strip of chunks either way is the same share of it."""
    size = max(1, int(np.prod(shape)) * itemsize)
    if len(shape) != 2 or shape[1] <= 256:
        return (max(1, min(shape[0], shape[0] * CHUNK_BYTES // size)), *(max(1, side) for side in shape[1:]))
    cuts = max(np.sqrt(size / CHUNK_BYTES), min(size / strip_bytes, np.sqrt(8 * size / CHUNK_BYTES)), 1)
    return tuple(max(1, int(np.ceil(side / cuts))) for side in shape)


def storable_times(times: np.ndarray) -> np.ndarray:
    """In nanoseconds, or if those would overflow (before 1678 or after 2262) in the finest unit that keeps them all."""
    for unit in _TIME_UNITS:
        # Older versions of NumPy wrap around where newer ones raise.
        with suppress(OverflowError):
            converted = times.astype(f"M8[{unit}]")
            if np.array_equal(converted.astype(times.dtype), times, equal_nan=True):
                return converted
    return times


def array_document(
    shape: tuple[int, ...], dtype: Any, dims: tuple[str, ...], chunks: tuple[int, ...], description: Mapping[str, Any]
) -> bytes:
    """An array's Zarr metadata."""
    kind, stored = np.dtype(dtype).kind, _stored_dtype(np.dtype(dtype))
    text = kind in "OUT"
    attributes = {**description, "encoding-type": "string-array" if text else "array", "encoding-version": "0.2.0"}
    if kind == "M":
        attributes |= {"units": _TIME_UNITS[np.datetime_data(dtype)[0]], "calendar": "proleptic_gregorian"}
    blosc = {"typesize": 1 if text else stored.itemsize, "cname": "lz4", "clevel": 5, "shuffle": "shuffle"}
    serialiser = ("vlen-utf8", {}) if text else ("bytes", {"endian": "little"})
    codecs = [serialiser, ("blosc", blosc | {"blocksize": 0})]
    document = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": list(map(int, shape)),
        "data_type": "string" if text else stored.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(map(int, chunks))}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "fill_value": "" if text else stored.type(0).item(),
        "codecs": [*({"name": name, "configuration": settings} for name, settings in codecs), {"name": "crc32c"}],
        "attributes": attributes,
        "dimension_names": dims,
    }
    return json.dumps(document, indent=1).encode()


def without_encoding(attributes: Mapping[str, Any], dtype: np.dtype) -> dict[str, Any]:
    """An array's attributes, less those that only say how it is stored."""
    encoding = {"encoding-type", "encoding-version"} | ({"units", "calendar"} if dtype.kind == "M" else set())
    return {name: value for name, value in attributes.items() if name not in encoding}


def _stored_dtype(dtype: np.dtype) -> np.dtype:
    return np.dtype(object if dtype.kind in "OUT" else "<i8" if dtype.kind == "M" else dtype.newbyteorder("<"))


def write_rows(folder: Any, chunks: tuple[int, ...], first: int, rows: np.ndarray) -> None:
    """Write the chunks that hold `rows`, from the row `first` on, which must begin a chunk.

    Zarr's own writer spends milliseconds on each array and copies every chunk three times.
    """
    rows = rows.view(np.int64) if rows.dtype.kind == "M" else rows
    counts = [-(-side // size) for side, size in zip(rows.shape, chunks, strict=True)]
    files = {
        "/".join(map(str, ("c", first // chunks[0] + index[0], *index[1:]))): partial(_encoded, rows, chunks, index)
        for index in np.ndindex(*counts)
    }
    write_files(folder, files)


def _encoded(rows: np.ndarray, chunks: tuple[int, ...], index: tuple[int, ...]) -> bytes:
    chunk = rows[tuple(slice(at * size, (at + 1) * size) for at, size in zip(index, chunks, strict=True))]
    if (dtype := _stored_dtype(rows.dtype)) != chunk.dtype or chunk.shape != chunks or not chunk.flags.c_contiguous:
        whole = np.full(chunks, "", object) if dtype.hasobject else np.zeros(chunks, dtype)
        whole[tuple(map(slice, chunk.shape))] = chunk
        chunk = whole
    return _compressed(numcodecs.VLenUTF8().encode(chunk) if dtype.hasobject else chunk)


def write_labels(folder: Any, step: int, labels: pd.Index) -> None:
    """Write many labels of text in chunks of `step`, straight from their Arrow buffers."""

    def encoded(first: int) -> bytes:
        return _compressed(pack_texts(*text_buffers(to_text(labels[first : first + step])), step))

    write_files(folder, {f"c/{first // step}": partial(encoded, first) for first in range(0, len(labels), step)})


def _compressed(chunk: Any) -> bytes:
    packed = numcodecs.Blosc("lz4", 5).encode(chunk)
    return packed + google_crc32c.value(packed).to_bytes(4, "little")


class StoredArray:
    """Reads slices straight from the chunk files, in the calling thread.

    Zarr's own reader fills a missing chunk in silence and does not say which chunk failed its checksum.
    `stamp` is the CRC-32 of the store's root document, which no other store shares.
    """

    def __init__(self, store: Any, name: str, metadata: dict[str, Any], stamp: int) -> None:
        self.store, self.name, self._stamp = store, name, stamp
        self.shape, self.ndim = tuple(metadata["shape"]), len(metadata["shape"])
        self.chunks = tuple(metadata["chunk_grid"]["configuration"]["chunk_shape"])
        self.dims = tuple(metadata["dimension_names"])
        units, kind = metadata["attributes"].get("units"), metadata["data_type"]
        unit = next((unit for unit, text in _TIME_UNITS.items() if text == units), None)
        self.dtype = np.dtype(f"M8[{unit}]" if unit else object if kind == "string" else kind)
        self.attrs = without_encoding(metadata["attributes"], self.dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        keys = (key if isinstance(key, tuple) else (key,)) + (slice(None),) * self.ndim
        box = [range(size)[side] for size, side in zip(self.shape, keys, strict=False)]
        out = np.empty([len(side) for side in box], self.dtype)
        touched = [
            range(side.start // size, -(-side.stop // size)) for side, size in zip(box, self.chunks, strict=True)
        ]
        indices = list(itertools.product(*touched)) if out.size else []
        names = list(map(self._file, indices))
        for index, name, content in zip(indices, names, read_files(self.store, names), strict=True):
            inside, target = [], []
            for i, size, side in zip(index, self.chunks, box, strict=True):
                low, high = max(side.start, i * size), min(side.stop, (i + 1) * size)
                inside.append(slice(low - i * size, high - i * size))
                target.append(slice(low - side.start, high - side.start))
            place = out[tuple(target)]
            if place.shape == self.chunks and place.flags.c_contiguous and self.dtype.kind in "iuf":
                self._decode(name, content, place)
            else:
                place[...] = self._decode(name, content, None)[tuple(inside)]
        self._check_unchanged()
        return out

    def labels(self) -> pd.Index:
        """The whole of an array of one dimension, with text in Arrow buffers."""
        if not self.has_many_labels:
            # So few are read sooner than a kernel is loaded.
            return as_labels(self[:])
        labels = text_labels(self._texts(), len(self))
        self._check_unchanged()
        return labels

    def _texts(self) -> Iterator[pa.Array]:
        names, (step,) = self.files(), self.chunks
        for at, (name, content) in enumerate(zip(names, read_files(self.store, names), strict=True)):
            packed = np.frombuffer(numcodecs.Blosc().decode(self._checked(name, content)), np.uint8)
            count = min(step, len(self) - at * step)
            offsets, text = np.empty(count + 1, np.int64), np.empty(len(packed), np.uint8)
            if int.from_bytes(packed[:4].tobytes(), "little") != step or not unpack_texts(packed, offsets, text):
                raise self._misplaced(name)
            yield pa.LargeStringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(text))

    @property
    def has_many_labels(self) -> bool:
        return self.dtype == object and len(self) > FEW_LABELS

    def label_bytes(self) -> int:
        """About what `labels` takes, to judge by those in the middle."""
        if not self.has_many_labels:
            return 8 * len(self)
        sample = pa.array(self[len(self) // 2 : len(self) // 2 + 1000], pa.large_string())
        return sample.nbytes * len(self) // len(sample)

    def files(self) -> list[str]:
        """The names of its chunks within the store."""
        counts = [-(-side // size) for side, size in zip(self.shape, self.chunks, strict=True)]
        return list(map(self._file, np.ndindex(*counts)))

    def verify(self) -> None:
        """Read every chunk, and raise if one is missing or fails its checksum."""
        names = self.files()
        for name, content in zip(names, read_files(self.store, names), strict=True):
            self._checked(name, content)

    def _file(self, index: tuple[int, ...]) -> str:
        return "/".join([self.name, "c", *map(str, index)])

    def _check_unchanged(self) -> None:
        root = read_file(self.store, "zarr.json")
        if root is None:
            raise StoreError(f"{self.store} was removed after it was opened, or {socket.gethostname()} cannot see it")
        if zlib.crc32(root) != self._stamp:
            raise StoreError(f"{self.store} was replaced after it was opened; open it again")

    def _checked(self, name: str, content: bytes | None) -> memoryview:
        """A chunk less its checksum."""
        # A CRC that covers its own value is always this.
        if content is None or len(content) <= 4 or google_crc32c.value(content) != 0x48674BC7:
            self._check_unchanged()
            state, fault = ("incomplete", "is missing") if content is None else ("damaged", "fails its checksum")
            raise StoreError(f"{self.store} is {state}: chunk {name} {fault}")
        return memoryview(content)[:-4]

    def _decode(self, name: str, content: bytes | None, out: np.ndarray | None) -> np.ndarray:
        packed = self._checked(name, content)
        try:
            decoded = numcodecs.Blosc().decode(packed, out)
            if self.dtype == object:
                return numcodecs.VLenUTF8().decode(decoded).reshape(self.chunks)
            return np.frombuffer(decoded, self.dtype).reshape(self.chunks)
        except (ValueError, RuntimeError):
            raise self._misplaced(name) from None

    def _misplaced(self, name: str) -> StoreError:
        self._check_unchanged()
        return StoreError(f"{self.store} is damaged: chunk {name} belongs to another array")


def require_labels(axes: Iterable[StoredArray], budget: Budget | None) -> None:
    """Refuse, before they are read, labels that would not fit."""
    if budget:
        budget.require(sum(labels.label_bytes() for labels in axes), "holding the labels of the rows and columns")
