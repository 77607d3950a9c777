"""Writing a store safely: it is built as a draft under another name, marked complete, and only then moved into place.

Marking a draft complete is called sealing it. That writes its root document, without which a folder is not a store.
"""

import json
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import DTypeLike

from hdscale.declarations.shared import Location
from hdscale.execution.checkpoint import Checkpoint
from hdscale.store.files.locations import (
    Place,
    make_folder,
    remove,
    sync,
    sync_entry,
    translate_storage_errors,
    write_file,
    write_new_file,
)
from hdscale.store.files.workspace import METADATA_FILE, lock_output
from hdscale.store.format.opening import FIRST_FORMAT, FORMAT_VERSION, Attributes, checksum_attributes, is_appended
from hdscale.store.format.ownership import check_target
from hdscale.store.format.stored_arrays import choose_chunks, choose_encoding, to_storable_times
from hdscale.store.labels import FEW_LABELS, TEXT, to_text
from hdscale.store.matrix import Sliceable

if TYPE_CHECKING:
    from hdscale.store.format.zarr_io import ZarrArray

# An array that is cut only between rows is copied this many chunks at a time, to be compressed in parallel.
_CHUNKS_AT_ONCE = 8


class Draft:
    """A store that is being written.

    `origin` identifies the data, if a later run could recognise them. The draft is then kept when its writer is
    interrupted, and `progress` is what that writer last passed to `save_progress`. Otherwise `progress` is None.
    """

    def __init__(self, path: Place, checkpoint: Checkpoint | None = None, origin: str | None = None) -> None:
        self.path = path
        self._checkpoint = checkpoint or Checkpoint()
        self._origin = origin
        self._array_checksums: dict[str, int] = {}
        self._has_coarse_times = False
        saved_origin, self.progress = self._checkpoint.load() or (None, None)
        with translate_storage_errors(self.path):
            if origin is None or saved_origin != origin or not self.path.exists():
                self.progress = None
                self.discard()
            make_folder(self.path)

    def create_group(self, name: str, attributes: Attributes) -> None:
        from hdscale.store.format.zarr_io import make_group_document

        write_new_file(self.path / name / METADATA_FILE, make_group_document(attributes))

    def create_array(
        self,
        name: str,
        *,
        shape: tuple[int, ...],
        dtype: DTypeLike,
        dims: tuple[str, ...],
        chunks: tuple[int, ...],
        attributes: Mapping[str, Any] | None = None,
    ) -> ZarrArray:
        """Write an array's metadata. The caller must then write all of its rows."""
        from hdscale.store.format.zarr_io import create_array

        dtype = np.dtype(dtype)
        stored_dtype, encoding = choose_encoding(dtype)
        array, document = create_array(
            self.path / name,
            shape=shape,
            dtype=stored_dtype,
            dims=dims,
            chunks=chunks,
            attributes={**(attributes or {}), **encoding},
        )
        self._array_checksums[name] = zlib.crc32(document)
        self._has_coarse_times |= dtype.kind == "M" and dtype != "M8[ns]"
        return array

    def write_array(
        self, name: str, source: Sliceable | pd.Index, dims: tuple[str, ...], attributes: Attributes | None = None
    ) -> None:
        """Copy an array into the store, a few chunks at a time."""
        if isinstance(source, pd.Index) and source.dtype == TEXT:
            if len(source) > FEW_LABELS:
                self._write_many_labels(name, source, dims, attributes)
                return
            source = source.to_numpy(object)
        elif source.dtype.kind == "M":
            source = to_storable_times(np.asarray(source))
        shape = source.shape
        chunks = choose_chunks(shape, source.dtype.itemsize)
        array = self.create_array(
            name, shape=shape, dtype=source.dtype, dims=dims, chunks=chunks, attributes=attributes
        )
        if 0 in shape:
            return
        step = chunks[0] * _CHUNKS_AT_ONCE if chunks[1:] == shape[1:] else chunks[0]
        for first in range(0, shape[0], step):
            array.write_rows(first, _load_rows(source, slice(first, first + step)))

    def _write_many_labels(
        self, name: str, labels: pd.Index, dims: tuple[str, ...], attributes: Attributes | None
    ) -> None:
        """Zarr takes text only as Python objects, so only one chunk at a time leaves its Arrow buffers."""
        chunks = choose_chunks(labels.shape, labels.nbytes // len(labels))
        array = self.create_array(
            name, shape=labels.shape, dtype=object, dims=dims, chunks=chunks, attributes=attributes
        )
        encoded = array.text_as_bytes()
        for first in range(0, len(labels), chunks[0]):
            text = to_text(labels[first : first + chunks[0]])
            encoded.write_rows(first, text.cast(pa.large_binary()).to_numpy(zero_copy_only=False))

    def save_progress(self, progress: object) -> None:
        """When a checkpoint is due, force what has been written to the disk and record `progress`."""

        def sync_and_describe() -> list[tuple[str, object]]:
            sync(self.path)
            return [("value", (self._origin, progress))]

        if self._origin:
            self._checkpoint.offer(sync_and_describe)

    def seal(self, attributes: Attributes) -> None:
        """Force the arrays to the disk, and then write the root document with these attributes."""
        self._checkpoint.remove()
        sync(self.path)
        needs_latest_format = self._has_coarse_times or is_appended(attributes)
        write_root(
            self.path, attributes, self._array_checksums, FORMAT_VERSION if needs_latest_format else FIRST_FORMAT
        )

    def discard(self) -> None:
        self._checkpoint.remove()
        remove(self.path)


def _load_rows(source: Sliceable | pd.Index, rows: slice) -> np.ndarray:
    part = source[rows]
    if hasattr(part, "dask"):
        part = part.compute(scheduler="synchronous")
    values = np.asarray(part)
    return values.view(np.int64) if values.dtype.kind == "M" else values


def write_root(
    path: Place, attributes: Attributes, array_checksums: Mapping[str, int], version: int = FORMAT_VERSION
) -> None:
    """Write or replace a store's root document in one step. `array_checksums` are those of the arrays' metadata."""
    from hdscale.store.format.zarr_io import make_group_document

    attributes = attributes | {
        "hdscale_format": version,
        "hdscale_arrays": dict(sorted(array_checksums.items())),
        "hdscale_id": uuid.uuid4().hex,
    }
    # The checksum must be that of the attributes as they will be read back.
    attributes = json.loads(json.dumps(attributes))
    write_file(
        path / METADATA_FILE, make_group_document(attributes | {"hdscale_checksum": checksum_attributes(attributes)})
    )
    sync_entry(path)


@contextmanager
def build_store(out: Location, attributes: Attributes, origin: str | None = None) -> Iterator[Draft]:
    """Yield a draft, which replaces `out` if the block succeeds. The block may still add to `attributes`."""
    path = check_target(out, matrix=attributes["kind"] == "matrix")
    with lock_output(path) as workspace:
        draft = Draft(workspace.draft, workspace.checkpoint.slot_for("draft"), origin)
        try:
            yield draft
            draft.seal(attributes)
        except BaseException as error:
            can_resume = origin is not None and not isinstance(error, Exception)
            if not can_resume:
                with suppress(Exception):
                    draft.discard()
            raise
        workspace.commit()


def write_empty_store(out: Location, attributes: Attributes) -> None:
    """Write a store that has attributes and no arrays."""
    with build_store(out, attributes):
        pass
