"""The bytes of a file, whether plain, compressed or zipped."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO

import pyarrow as pa

from hdscale.errors import NO_ROOM, InputError, listing
from hdscale.store.file_names import data_names, movielens_extras

LARGEST_MEMBER = 2**40
# Deflate cannot pack anything tighter than this.
_TIGHTEST = 1032
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
PACKED = (*_CODECS, ".xz", ".zip")
# Control characters, other than white space, escapes and those that serve as separators.
_CONTROLS = re.compile("[\x00\x02-\x08\x0e-\x19]")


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
        _raise_if_disk_full(error)
        raise InputError(f"{path} cannot be read: {error}") from None


def is_binary(path: Path) -> bool:
    """Whether a file begins with more than a stray control character, at every width that text can have."""
    with open_bytes(path) as stream:
        start = stream.read(4096)
    # Almost any bytes decode as UTF-16, but a table in it has digits or line ends.
    wide = (start.decode(encoding, "replace") for encoding in ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"))
    if any(re.search(r"[0-9\n]", text) and not re.search("[\0\ufffd]", text[:-1]) for text in wide):
        return False
    return len(_CONTROLS.findall(start.decode("latin-1"))) > max(2, len(start) // 100)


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
        _raise_if_disk_full(error)
        raise InputError(f"{path} is damaged, or is not a {path.suffix} file: {error}") from None


def _raise_if_disk_full(error: Exception) -> None:
    """What is read may be written to scratch space meanwhile, whose running out is no fault of the file."""
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        raise error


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
    files = {PurePath(member.filename).parts: member for member in archive.infolist() if not member.is_dir()}
    # The folder that was zipped may itself have a hidden name.
    tops = {name[0] for name in files if len(name) > 1 and name[0] != "__MACOSX"}
    names = data_names(files) or data_names(files, list(tops))
    extras = movielens_extras(names)
    members = [files[name] for name in names if name not in extras]
    if not members:
        raise InputError(f"{path} holds no data file")
    if len(members) > 1:
        found = listing(one.filename for one in members)
        raise InputError(f"{path} holds {len(members):,} data files ({found}); unpack it and name those to read")
    return members[0]
