"""Which files an input names, and the bytes of one, whether plain, compressed or zipped."""

import glob
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO, Any

import pyarrow as pa

from hdscale.errors import InputError, listing
from hdscale.store.locations import is_url, is_web, located, reaching, resolved
from hdscale.store.remote import local_copy
from hdscale.store.workspace import stand_in

LARGEST_MEMBER = 2**40
# Deflate cannot pack anything tighter than this.
_TIGHTEST = 1032
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
PACKED = (*_CODECS, ".xz", ".zip")
_MOVIELENS = ("ratings.csv", "ratings.dat", "u.data")


def list_files(source: Any) -> list[Path]:
    """A file or store, or the files of a folder or a pattern, in natural order."""
    if not is_web(source) and is_zarr(place := resolved(source) if is_url(source) else located(source)):
        return [place]
    if (path := local_copy(source)).is_file():
        return [path]
    if path.is_dir() and (known := [path / name for name in _MOVIELENS if (path / name).is_file()]):
        return known[:1]
    found = path.rglob("*") if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))
    files = [file for file in found if file.is_file() and _holds_data(file)]
    if not files:
        raise InputError(f"{source} holds no files" if path.is_dir() else f"{source} does not exist")
    return sorted(
        files,
        key=lambda file: [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", str(file)))],
    )


def _holds_data(file: PurePath) -> bool:
    return "__MACOSX" not in file.parts and not re.match(r"[._]|~\$|readme|licen[sc]e", file.name.lower())


def is_zarr(path: Any) -> bool:
    with reaching(path):
        if not path.is_dir():
            return bool(stand_in(path))
        return path.suffix == ".zarr" or any((path / name).exists() for name in ("zarr.json", ".zgroup", ".zarray"))


def inner_name(path: Path) -> PurePath:
    """The name of what `open_bytes` gives: r.csv for r.csv.gz, and the data file of a zip."""
    if path.suffix.lower() == ".zip":
        with open_zip(path) as archive:
            return PurePath(_data_member(archive, path).filename)
    return PurePath(path.stem if path.suffix.lower() in PACKED else path.name)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with open_zip(path) as archive, archive.open(_data_member(archive, path)) as stream:
            yield stream
        return
    try:
        with lzma.open(path) if suffix == ".xz" else pa.input_stream(str(path), _CODECS.get(suffix)) as stream:
            yield stream
    except (OSError, EOFError, lzma.LZMAError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None


@contextmanager
def open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    """A zip, workbook or `.npz` file whose declared sizes can be believed. No member is read past its own."""
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            size = path.stat().st_size
            for member in archive.infolist():
                _check_member(member, path, size)
            yield archive
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, NotImplementedError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is damaged, or is not a {path.suffix} file: {error}") from None


def _check_member(member: zipfile.ZipInfo, path: Path, size: int) -> None:
    # The other methods inflate a whole read at once, however large that turns out to be.
    if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"{path} is encrypted, or packed by a method other than deflate; unpack it first")
    if member.file_size > (most := min(LARGEST_MEMBER, _TIGHTEST * size)):
        raise InputError(
            f"{path} declares {member.file_size:,} bytes for {member.filename!r}, past the limit of {most:,} "
            "for a file of its size; if it is not damaged, unpack it first"
        )


def _data_member(archive: zipfile.ZipFile, path: Path) -> zipfile.ZipInfo:
    members = [one for one in archive.infolist() if not one.is_dir() and _holds_data(PurePath(one.filename))]
    members = [one for one in members if PurePath(one.filename).name in _MOVIELENS] or members
    if not members:
        raise InputError(f"{path} holds no data file")
    if len(members) > 1:
        names = listing(one.filename for one in members)
        raise InputError(f"{path} holds {len(members):,} data files ({names}); unpack it and name those to read")
    return members[0]
