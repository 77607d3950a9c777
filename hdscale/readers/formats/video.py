"""Reads videos and images, through PyAV, as a matrix with a row for each frame and a column for each pixel."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hdscale.errors import InputError, import_optional
from hdscale.execution.progress import report_progress
from hdscale.execution.runtime import Runtime
from hdscale.readers.arrays import make_dense_matrix
from hdscale.readers.formats.tiff import TIFF_SUFFIXES, read_tiff_frames
from hdscale.readers.formats.truncated_video import is_truncated
from hdscale.readers.options import TABLE_OPTIONS, ReadOptions
from hdscale.store.matrix import DenseMatrix
from hdscale.store.scratch_arrays import GrowingArray

if TYPE_CHECKING:
    from av.container import InputContainer

FRAME_SUFFIXES = (
    *(".avi", ".mp4", ".mpg", ".mpeg", ".mov", ".mkv", ".webm", ".m4v", ".wmv", ".gif"),
    *(".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", *TIFF_SUFFIXES),
)


def read_frames(paths: Iterable[Path], options: ReadOptions, runtime: Runtime) -> DenseMatrix:
    """Stack the frames of each video or image in turn. All must have one shape and type."""
    options.refuse(TABLE_OPTIONS, "video")
    colour = options.colour
    spool = None
    count = 0
    tiffs_done: set[str] = set()
    for path in paths:
        is_tiff = path.suffix.lower() in TIFF_SUFFIXES
        for pixels in read_tiff_frames(path, colour, tiffs_done) if is_tiff else _decode_frames(path, colour):
            if spool is None:
                shape = pixels.shape
                spool = GrowingArray(pixels.dtype, runtime.budget.room_to_keep // 4, (pixels.size,))
            if pixels.shape != shape or pixels.dtype != spool.dtype:
                raise InputError(
                    f"{path} has a {pixels.dtype} frame of {pixels.shape}, but earlier ones are "
                    f"{spool.dtype} of {shape}"
                )
            spool.append(pixels.reshape(1, -1))
            count += 1
            report_progress("frames read", count)
    if spool is None:
        raise InputError(f"{path} holds no frames")
    matrix = make_dense_matrix(spool.finish(), ("frame", "y", "x", "channel")[: 1 + len(shape)], (count, *shape))
    return replace(
        matrix, notes=(f"{count:,} {'colour' if colour else 'grey'} frames of {shape[0]} x {shape[1]} pixels",)
    )


@contextmanager
def open_video(path: Path) -> Iterator[InputContainer]:
    """PyAV's container for a video or an image."""
    av = import_optional("av", "video", "reading video or images")
    # FFmpeg gets an open file and no protocols, so that it reads no meaning into the name and follows no link inside.
    # Passed as `options`, the setting would also go to the streams, and PyAV 14 and 15 then crash on an MPEG file.
    with path.open("rb") as file, av.open(file, container_options={"protocol_whitelist": "none"}) as container:
        yield container


def _decode_frames(path: Path, colour: bool) -> Iterator[np.ndarray]:
    """Yield frames as uint8, or as uint16 where the source has more than 8 bits."""
    av = import_optional("av", "video", "reading video or images")
    truncated = InputError(
        f"{path} is cut off; copy or download it again, or keep the frames that it has by converting it with ffmpeg"
    )
    if is_truncated(path):
        raise truncated
    format_8, format_16 = ("rgb24", "rgb48le") if colour else ("gray", "gray16le")
    is_end_damaged = False
    try:
        with open_video(path) as container:
            stream = container.streams.video[0]
            if path.suffix.lower() in (".jpg", ".jpeg"):
                # Otherwise the decoder paints what a file lacks in one colour.
                stream.codec_context.options = {"err_detect": "explode"}
            for packet in container.demux(stream):
                frames = packet.decode()
                # An empty packet at the end brings out the frames that the decoder was holding back.
                is_end_damaged = is_end_damaged and not packet.size
                is_end_damaged |= packet.is_corrupt or any(frame.is_corrupt for frame in frames)
                for frame in frames:
                    yield frame.to_ndarray(format=format_16 if frame.format.components[0].bits > 8 else format_8)
    except (av.FFmpegError, IndexError) as error:
        raise InputError(f"{path} cannot be read as video or an image: {error}") from None
    if is_end_damaged:
        raise truncated
