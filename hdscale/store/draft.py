"""Writing a store: built under another name, marked complete last, and only then moved into place."""

import json
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pandas as pd

from hdscale.execution.checkpoint import Checkpoint
from hdscale.store.arrays import array_document, storable_times, tile_shape, write_labels, write_rows
from hdscale.store.folder import FIRST_FORMAT, FORMAT_VERSION, checksum
from hdscale.store.labels import FEW_LABELS, TEXT
from hdscale.store.locations import make_folder, reaching, remove, sync, sync_entry, write_file, write_files
from hdscale.store.ownership import check_target
from hdscale.store.workspace import ROOT, claimed


class Draft:
    """A Zarr group being filled. `progress` is what an interrupted writer of the same content had recorded."""

    def __init__(self, path: Any, slot: Checkpoint | None = None, content: str | None = None) -> None:
        self.path, self._slot, self._content = path, slot or Checkpoint(), content
        self._arrays: dict[str, int] = {}
        self._has_coarse_times = False
        saved, self.progress = self._slot.load() or (None, None)
        with reaching(self.path):
            if content is None or saved != content or not self.path.exists():
                self.progress = None
                self.discard()
            make_folder(self.path)

    def group(self, name: str, attributes: dict[str, Any]) -> None:
        write_files(self.path / name, {ROOT: lambda: _group_document(attributes)})

    def declare(
        self,
        name: str,
        shape: tuple[int, ...],
        dtype: Any,
        dims: tuple[str, ...],
        chunks: tuple[int, ...],
        description: Mapping[str, Any] | None = None,
    ) -> None:
        document = array_document(shape, dtype, dims, chunks, description or {})
        write_files(self.path / name, {ROOT: lambda: document})
        self._arrays[name] = zlib.crc32(document)
        self._has_coarse_times |= np.dtype(dtype).kind == "M" and np.dtype(dtype) != "M8[ns]"

    def array(
        self, name: str, source: Any, dims: tuple[str, ...], description: Mapping[str, Any] | None = None
    ) -> None:
        """Copy anything that can be sliced along its first axis, a few chunks at a time."""
        if isinstance(source, pd.Index) and source.dtype == TEXT:
            if len(source) > FEW_LABELS:
                chunks = tile_shape(source.shape, source.nbytes // len(source))
                self.declare(name, source.shape, object, dims, chunks, description)
                write_labels(self.path / name, chunks[0], source)
                return
            source = source.to_numpy(object)
        elif source.dtype.kind == "M":
            source = storable_times(np.asarray(source))
        chunks = tile_shape(source.shape, source.dtype.itemsize)
        self.declare(name, source.shape, source.dtype, dims, chunks, description)
        step = chunks[0] * (8 if chunks[1:] == source.shape[1:] else 1)
        for at in range(0, source.shape[0] if all(source.shape) else 0, step):
            part = source[at : at + step]
            part = part.compute(scheduler="synchronous") if hasattr(part, "dask") else part
            write_rows(self.path / name, chunks, at, np.asarray(part))

    def record(self, progress: Any) -> None:
        def members() -> list[tuple[str, Any]]:
            sync(self.path)
            return [("value", (self._content, progress))]

        if self._content:
            self._slot.offer(members)

    def seal(self, attributes: dict[str, Any]) -> None:
        self._slot.remove()
        sync(self.path)
        is_new = self._has_coarse_times or "parts" in attributes
        write_root(self.path, attributes, self._arrays, FORMAT_VERSION if is_new else FIRST_FORMAT)

    def discard(self) -> None:
        self._slot.remove()
        remove(self.path)


def write_root(path: Any, attributes: dict[str, Any], arrays: dict[str, int], version: int = FORMAT_VERSION) -> None:
    """Replace, in one step, the document that makes a folder a store. `arrays` holds their metadata's checksums."""
    marks = {"hdscale_format": version, "hdscale_arrays": dict(sorted(arrays.items()))}
    marked = json.loads(json.dumps(attributes | marks | {"hdscale_id": uuid.uuid4().hex}))
    write_file(path / ROOT, _group_document(marked | {"hdscale_checksum": checksum(marked)}))
    sync_entry(path)


def _group_document(attributes: dict[str, Any]) -> bytes:
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}, indent=1).encode()


@contextmanager
def building(out: Any, attributes: dict[str, Any], content: str | None = None) -> Iterator[Draft]:
    """If the block succeeds the draft replaces `out`, carrying `attributes` as they then are.

    `content` identifies what is being written, if a later run can know it again.
    """
    path = check_target(out, matrix=attributes["kind"] == "matrix")
    with claimed(path) as workspace:
        draft = Draft(workspace.draft, workspace.checkpoint.within("draft"), content)
        try:
            yield draft
            draft.seal(attributes)
        except BaseException as error:
            if isinstance(error, Exception) or content is None:
                with suppress(Exception):
                    draft.discard()
            raise
        workspace.commit()


def write_empty(out: Any, attributes: dict[str, Any]) -> None:
    with building(out, attributes):
        pass
