"""All calls to the zarr package, which makes the metadata of a store and names, encodes and decodes its chunks.

Importing zarr takes a tenth of a second, so this module is imported only when a store is read or written.
"""

import itertools
import json
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping, MutableMapping, Sequence
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import google_crc32c
import numpy as np
import zarr
import zarr.api.asynchronous
from zarr.abc.buffer import Buffer
from zarr.buffer import cpu
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.dtype import ZDType, parse_dtype
from zarr.storage import MemoryStore, StorePath

from hdscale.errors import HdscaleError
from hdscale.execution.runtime import allotted_cpus
from hdscale.store.files.locations import (
    REQUESTS_AT_ONCE,
    Place,
    list_files_under,
    read_file,
    read_files,
    remove,
    write_new_file,
)
from hdscale.store.files.workspace import METADATA_FILE
from hdscale.store.format.event_loops import run_jobs

if TYPE_CHECKING:
    from zarr.core.metadata import ArrayV3Metadata

# One slice with a start and a stop for each dimension of an array.
type Region = tuple[slice, ...]

# The CRC-32C of any bytes that end in their own CRC-32C.
_CRC_RESIDUE = 0x48674BC7


class BadChunk(Exception):
    """A chunk that cannot be read. `fault` completes a sentence about it."""

    def __init__(self, key: str, fault: str, *, is_missing: bool = False) -> None:
        super().__init__(key, fault)
        self.key = key
        self.fault = fault
        self.is_missing = is_missing


class _Piece(NamedTuple):
    """A chunk's index, and where its overlap with a region lies in the array and in the region."""

    chunk: tuple[int, ...]
    in_array: Region
    in_region: Region


class _ChunkFiles(MutableMapping[str, Buffer]):
    """The files of an array, as the mapping behind a Zarr store.

    A missing file raises `BadChunk`. Given a KeyError, Zarr would fill the chunk with zeros in silence.
    """

    def __init__(self, folder: Place) -> None:
        self._folder = folder

    def __getitem__(self, key: str) -> Buffer:
        content = read_file(self._folder, key)
        if content is None:
            raise BadChunk(key, "is missing", is_missing=True)
        return cpu.Buffer.from_bytes(content)

    def __setitem__(self, key: str, content: Buffer) -> None:
        write_new_file(self._folder / key, content.as_numpy_array().data)

    def __delitem__(self, key: str) -> None:
        remove(self._folder / key)

    def __iter__(self) -> Iterator[str]:
        return iter(list_files_under(self._folder))

    def __len__(self) -> int:
        return len(list_files_under(self._folder))


class ZarrArray:
    """The Zarr array whose files are in `folder`.

    Zarr is given one chunk in each call. A thread then holds only one decoded chunk, and an error can name the chunk.
    """

    def __init__(self, folder: Place, metadata: ArrayV3Metadata) -> None:
        self._folder = folder
        self._metadata = metadata
        self.shape: tuple[int, ...] = metadata.shape
        self.chunks: tuple[int, ...] = metadata.chunks
        self.dims = tuple(map(str, metadata.dimension_names or ()))
        self.dtype: np.dtype = metadata.data_type.to_native_dtype()
        self.attrs: dict[str, Any] = metadata.attributes

    @cached_property
    def _array(self) -> zarr.AsyncArray:
        store = StorePath(MemoryStore(_ChunkFiles(self._folder)))
        return zarr.AsyncArray(self._metadata, store, {"write_empty_chunks": True, "order": "C"})

    def text_as_bytes(self) -> ZarrArray:
        """The same array of text, with its items as `bytes` in UTF-8.

        Zarr stores bytes exactly as it stores text, and handles them several times faster.
        """
        fields: dict[str, Any] = self._metadata.to_dict()
        codecs = [{"name": "vlen-bytes", "configuration": {}}, *fields["codecs"][1:]]
        document = json.dumps(fields | {"data_type": "variable_length_bytes", "codecs": codecs})
        return open_array(self._folder, document.encode())

    def read(self, region: Region, out: np.ndarray) -> None:
        """Copy a region into `out`, which has its shape."""
        # Any other thread is one of several tasks, which share the processors among them already.
        is_main_thread = threading.current_thread() is threading.main_thread()
        jobs = [partial(self._read_piece, piece, out[piece.in_region]) for piece in self._split_by_chunk(region)]
        run_jobs(jobs, self._choose_threads(allotted_cpus() if is_main_thread else 1))

    async def _read_piece(self, piece: _Piece, out: np.ndarray) -> None:
        try:
            target = cpu.NDBuffer.from_numpy_array(out)
            await self._array.get_orthogonal_selection(piece.in_array, out=target, prototype=cpu.buffer_prototype)
        except HdscaleError:
            # It is the storage that has failed, and not the chunk.
            raise
        except ValueError, RuntimeError, TypeError:
            # The codecs raise these for any bad chunk, and only its checksum tells the two faults apart.
            key = self._metadata.encode_chunk_key(piece.chunk)
            _check_chunk(key, read_file(self._folder, key))
            raise BadChunk(key, "belongs to another array") from None

    def write_rows(self, first: int, rows: np.ndarray) -> None:
        """Write whole chunks, beginning at the row `first`. Nothing is forced to the disk."""
        region = (slice(first, first + len(rows)), *(slice(0, side) for side in self.shape[1:]))
        jobs = [
            partial(self._array.setitem, piece.in_array, rows[piece.in_region], cpu.buffer_prototype)
            for piece in self._split_by_chunk(region)
        ]
        run_jobs(jobs, self._choose_threads(allotted_cpus()))

    def chunk_keys(self) -> list[str]:
        """The path of each chunk within the array's folder."""
        whole = tuple(slice(0, side) for side in self.shape)
        return [self._metadata.encode_chunk_key(piece.chunk) for piece in self._split_by_chunk(whole)]

    def check_chunks(self) -> None:
        """Raise if any chunk is missing or fails its checksum. None is decoded."""
        keys = self.chunk_keys()
        for key, content in zip(keys, read_files(self._folder, keys), strict=True):
            _check_chunk(key, content)

    def _choose_threads(self, cpus: int) -> int:
        return cpus if isinstance(self._folder, Path) else REQUESTS_AT_ONCE

    def _split_by_chunk(self, region: Region) -> Iterator[_Piece]:
        for sides in itertools.product(*map(_split_side, region, self.chunks, strict=True)):
            yield _Piece(*zip(*sides, strict=True))


def _split_side(side: slice, chunk_length: int) -> Iterator[tuple[int, slice, slice]]:
    """The fields of `_Piece` along one dimension."""
    start = side.start
    while start < side.stop:
        index, offset = divmod(start, chunk_length)
        length = min(side.stop - start, chunk_length - offset)
        yield index, slice(start, start + length), slice(start - side.start, start - side.start + length)
        start += length


def _check_chunk(key: str, content: bytes | None) -> None:
    """Raise if a chunk is missing or fails its checksum."""
    if content is None:
        raise BadChunk(key, "is missing", is_missing=True)
    if len(content) <= 4 or google_crc32c.value(content) != _CRC_RESIDUE:
        raise BadChunk(key, "fails its checksum")


def open_array(folder: Place, document: bytes) -> ZarrArray:
    """Open an array whose `zarr.json` has been read and checked already."""
    return ZarrArray(folder, _parse_metadata(document))


@lru_cache(maxsize=256)
def _parse_metadata(document: bytes) -> ArrayV3Metadata:
    """The result is kept because a worker opens the same array again for each task."""
    return zarr.AsyncArray(json.loads(document), StorePath(MemoryStore())).metadata


def create_array(
    folder: Place,
    *,
    shape: Sequence[int],
    dtype: np.dtype,
    dims: Sequence[str],
    chunks: Sequence[int],
    attributes: Mapping[str, Any],
) -> tuple[ZarrArray, bytes]:
    """Create an array whose chunks are compressed with blosc-lz4 and end in a checksum. Return its `zarr.json` too."""
    typesize = 1 if dtype.kind == "T" else dtype.itemsize
    blosc = BloscCodec(cname="lz4", clevel=5, shuffle="shuffle", typesize=typesize)
    create = partial(
        zarr.api.asynchronous.create_array,
        shape=tuple(map(int, shape)),
        dtype=_zarr_dtype(dtype),
        chunks=tuple(map(int, chunks)),
        compressors=[blosc, Crc32cCodec()],
        dimension_names=dims,
        attributes=dict(attributes),
    )
    array, document = _create_in_memory(create)
    write_new_file(folder / METADATA_FILE, document)
    return ZarrArray(folder, array.metadata), document


@cache
def _zarr_dtype(dtype: np.dtype) -> ZDType:
    return parse_dtype(dtype, zarr_format=3)


def make_group_document(attributes: Mapping[str, Any]) -> bytes:
    """The `zarr.json` of a group, which the caller writes when it chooses."""
    _, document = _create_in_memory(partial(zarr.api.asynchronous.create_group, attributes=dict(attributes)))
    return document


def _create_in_memory[Node](create: Callable[..., Awaitable[Node]]) -> tuple[Node, bytes]:
    files: dict[str, Buffer] = {}
    nodes = []

    async def create_node() -> None:
        nodes.append(await create(store=MemoryStore(files), zarr_format=3))

    run_jobs([create_node])
    return nodes[0], files[METADATA_FILE].to_bytes()
