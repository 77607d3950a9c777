"""Detects a video file that ends before its container says it does. FFmpeg stops there without a word."""

import os
from pathlib import Path
from typing import IO

_ASF_SIGNATURE = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
_MATROSKA_SIGNATURE = bytes.fromhex("1a45dfa3")
_MATROSKA_SEGMENT = bytes.fromhex("18538067")
_MPEG_PACK = bytes.fromhex("000001ba")
# An MPEG transport stream is made of packets of this length, which each begin with "G".
_PACKET_BYTES = 188
_MP4_BOXES = (b"ftyp", b"moov", b"mdat", b"moof", b"free", b"skip", b"wide", b"sidx", b"styp", b"uuid")


def is_truncated(path: Path) -> bool:
    """Whether the file is cut off. One that declares no total length and ends between two parts counts as whole."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        start = file.read(16)
        if start.startswith(b"GIF8"):
            return _is_gif_truncated(file)
        if start.startswith(b"G") and file.read(_PACKET_BYTES)[_PACKET_BYTES - len(start) :].startswith(b"G"):
            return size % _PACKET_BYTES > 0
        if start.startswith(_MATROSKA_SIGNATURE):
            return _find_matroska_end(file, size) > size
        if start.startswith(_ASF_SIGNATURE):
            # The header object is followed by the one that holds all the frames.
            return _find_asf_end(file, _find_asf_end(file, 0)) > size
        position = 0
        while position < size:
            file.seek(position)
            length = _parse_part_length(file.read(16))
            if not length:
                return False
            position += length
        return position > size


def _parse_part_length(start: bytes) -> int | None:
    """The bytes from the start of a part of an AVI, MP4 or MPEG file to the next, if the part declares them."""
    if start.startswith(b"RIFF"):
        length = int.from_bytes(start[4:8], "little")
        # A writer that cannot seek leaves the length unset.
        return None if length in (0, 2**32 - 1) else 8 + length
    if start[4:8] in _MP4_BOXES:
        length = int.from_bytes(start[:4])
        return int.from_bytes(start[8:16]) if length == 1 else length
    if start.startswith(_MPEG_PACK) and len(start) > 13:
        # MPEG-2 has a longer header than MPEG-1, which ends with the number of bytes that pad it.
        return 14 + (start[13] & 7) if start[4] & 0x40 else 12
    if start[:3] == _MPEG_PACK[:3] and start[:4] > _MPEG_PACK:
        return 6 + int.from_bytes(start[4:6])
    return None


def _find_matroska_end(file: IO[bytes], size: int) -> int:
    """Where the segment ends. A live recording leaves its length unknown, and then ends with its last element."""
    position = 0
    while position < size:
        file.seek(position)
        start = file.read(12).ljust(12, b"\xff")
        # An element begins with its name and its length. The leading zeros of each say how many more bytes it has.
        name_width = 9 - start[0].bit_length()
        if name_width > 4 or not start[name_width]:
            break
        width = 9 - start[name_width].bit_length()
        unknown = 2 ** (7 * width) - 1
        length = int.from_bytes(start[name_width : name_width + width]) & unknown
        position += name_width + width
        if length != unknown:
            position += length
            if start.startswith(_MATROSKA_SEGMENT):
                break
    return position


def _find_asf_end(file: IO[bytes], position: int) -> int:
    """Where the object that begins at `position` of a Windows Media file ends."""
    file.seek(position + 16)
    return position + int.from_bytes(file.read(8), "little")


def _is_gif_truncated(file: IO[bytes]) -> bool:
    """Whether the file ends inside one of its images or extensions."""

    def skip_palette(flags: int) -> None:
        if flags & 0x80:
            file.seek(6 << (flags & 7), os.SEEK_CUR)

    try:
        file.seek(0)
        skip_palette(file.read(13)[10])
        while (kind := file.read(1)) in (b"!", b","):
            if kind == b",":
                skip_palette(file.read(9)[8])
            # One more byte follows, and then runs of data that each begin with their length.
            file.read(1)
            while length := file.read(1)[0]:
                file.seek(length, os.SEEK_CUR)
    except IndexError:
        return True
    return False
