"""Streams a text file as pieces of UTF-8 that end between records, so that each piece can be parsed on its own."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hdscale.errors import InputError
from hdscale.readers.formats.compression import open_bytes

PIECE_BYTES = 2**22
MAX_LINE_BYTES = 2**26
# The line ending of old Macs. A CR at the very end does not match, since it may be half of a CRLF.
_LONE_CR = re.compile(rb"\r(?=[^\n])")


def read_pieces(path: Path, encoding: str) -> Iterator[tuple[int, bytes]]:
    """Yield each piece of a file, after the number of lines that come before it."""
    decoder = _make_decoder(encoding)
    lines_before = 0
    remainder = b""
    try:
        with open_bytes(path) as stream:
            while True:
                # The reads double while a long line lasts, so that it is not copied over and over.
                raw = stream.read(max(PIECE_BYTES, len(remainder)))
                text = remainder + decoder.decode(raw, final=not raw).encode()
                if b"\r" in text:
                    text = _LONE_CR.sub(b"\n", text)
                _refuse_nul_bytes(text, path, lines_before)
                end = _find_last_record_end(text) if raw else len(text)
                if len(text) - end > MAX_LINE_BYTES:
                    raise InputError(
                        f"{path}, line {lines_before + 1:,} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB"
                    )
                if end:
                    yield lines_before, text[:end]
                if not raw:
                    return
                lines_before += _count_line_ends(text, end)
                remainder = text[end:]
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text; name its encoding with --encoding, such as cp1252 or utf-16"
        ) from None


def read_text(path: Path, encoding: str) -> str:
    """Read the whole of a small text file, with the same checks."""
    return b"".join(piece for _, piece in read_pieces(path, encoding)).decode()


def _make_decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        # Unlike `codecs`, `str.encode` refuses a codec that is no text encoding, such as "zip".
        "a".encode(encoding)
        return codecs.getincrementaldecoder("utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding)()
    except LookupError:
        raise InputError(f"--encoding names an unknown encoding, {encoding!r}") from None


def _refuse_nul_bytes(text: bytes, path: Path, lines_before: int) -> None:
    # UTF-16 and UTF-32 have NUL bytes from their first characters on.
    if not lines_before and text[:16].count(b"\0") > 1:
        raise UnicodeError
    nul = text.find(b"\0")
    if nul >= 0:
        raise InputError(
            f"{path}, line {lines_before + _count_line_ends(text, nul) + 1:,} has a NUL byte, which is no part of "
            "text; remove it, or get the file again if it was damaged"
        )


def _count_line_ends(text: bytes, stop: int) -> int:
    # This is several times quicker than `bytes.count`.
    return int(np.count_nonzero(np.frombuffer(text, np.uint8, stop) == ord("\n")))


def _find_last_record_end(text: bytes) -> int:
    """The offset just past the last line break outside quotes, or past the very last if a stray quote hides that."""
    last_line_end = end = text.rfind(b"\n") + 1
    quotes = text.count(b'"', 0, end) if b'"' in text else 0
    for _ in range(1000):
        if quotes % 2 == 0:
            return end or last_line_end
        line_start = text.rfind(b"\n", 0, end - 1) + 1
        quotes -= text.count(b'"', line_start, end)
        end = line_start
    return last_line_end
