"""Opens the bytes of a file that may be plain, compressed, or the one data file in a zip."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO

import pyarrow as pa

from hdscale.errors import NO_ROOM, InputError, quote_some
from hdscale.store.files.file_names import find_movielens_extras, select_data_files

_ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
COMPRESSED_SUFFIXES = (*_ARROW_CODECS, ".xz", ".zip")
_MAX_MEMBER_BYTES = 2**40
# Deflate cannot compress anything by more than this factor.
_MAX_DEFLATE_RATIO = 1032
# Control characters, other than white space, escapes and those that serve as separators.
_CONTROL_CHARACTER = re.compile("[\x00\x02-\x08\x0e-\x19]")


def find_inner_name(path: Path) -> PurePath:
    """The name of what `open_bytes` gives: r.csv for r.csv.gz, and the name of the data file for a zip."""
    if path.suffix.lower() == ".zip":
        with open_zip(path) as archive:
            return PurePath(_find_data_member(archive, path).filename)
    return PurePath(path.stem if path.suffix.lower() in COMPRESSED_SUFFIXES else path.name)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Stream a file, decompressed as its suffix says. A failure to read it becomes an `InputError`."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with open_zip(path) as archive, archive.open(_find_data_member(archive, path)) as stream:
            yield stream
        return
    try:
        with lzma.open(path) if suffix == ".xz" else pa.input_stream(str(path), _ARROW_CODECS.get(suffix)) as stream:
            yield stream
    except (OSError, EOFError, lzma.LZMAError) as error:
        _raise_if_disk_full(error)
        raise InputError(f"{path} cannot be read: {error}") from None


def is_binary(path: Path) -> bool:
    """Whether a file begins with more than a stray control character, and is not UTF-16 or UTF-32 text either."""
    with open_bytes(path) as stream:
        start = stream.read(4096)
    for encoding in ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"):
        text = start.decode(encoding, "replace")
        # Almost any bytes decode as UTF-16, but a table in it has digits or line ends.
        if re.search(r"[0-9\n]", text) and not re.search("[\0\ufffd]", text[:-1]):
            return False
    return len(_CONTROL_CHARACTER.findall(start.decode("latin-1"))) > max(2, len(start) // 100)


@contextmanager
def open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open a zip, a workbook or a `.npz` file, after checking that the sizes that it declares are possible.

    `zipfile` never reads a member past its declared size, so those sizes can be used to budget memory.
    """
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            archive_bytes = path.stat().st_size
            for member in archive.infolist():
                _check_member(member, path, archive_bytes)
            yield archive
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, NotImplementedError, UnicodeDecodeError) as error:
        _raise_if_disk_full(error)
        raise InputError(f"{path} is damaged, or is not a {path.suffix} file: {error}") from None


def _raise_if_disk_full(error: Exception) -> None:
    """The caller may write to scratch space while it reads, and a full disk must not be blamed on the file."""
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        raise error


def _check_member(member: zipfile.ZipInfo, path: Path, archive_bytes: int) -> None:
    is_encrypted = member.flag_bits & 1
    # With the other methods, `zipfile` inflates a whole read at once, however large that turns out to be.
    if is_encrypted or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"{path} is encrypted, or packed by a method other than deflate; unpack it first")
    limit = min(_MAX_MEMBER_BYTES, _MAX_DEFLATE_RATIO * archive_bytes)
    if member.file_size > limit:
        raise InputError(
            f"{path} declares {member.file_size:,} bytes for {member.filename!r}, past the limit of {limit:,} "
            "for a file of its size; if it is not damaged, unpack it first"
        )


def _find_data_member(archive: zipfile.ZipFile, path: Path) -> zipfile.ZipInfo:
    files = {PurePath(member.filename).parts: member for member in archive.infolist() if not member.is_dir()}
    # The folder that was zipped may itself have a hidden name.
    top_folders = {name[0] for name in files if len(name) > 1 and name[0] != "__MACOSX"}
    names = select_data_files(files) or select_data_files(files, list(top_folders))
    extras = find_movielens_extras(names)
    members = [files[name] for name in names if name not in extras]
    if not members:
        raise InputError(f"{path} holds no data file")
    if len(members) > 1:
        found = quote_some(member.filename for member in members)
        raise InputError(f"{path} holds {len(members):,} data files ({found}); unpack it and name those to read")
    return members[0]
