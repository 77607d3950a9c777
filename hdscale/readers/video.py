"""Video files: one row for each frame."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hdscale.errors import InputError, optional
from hdscale.execution.executor import Runtime
from hdscale.execution.progress import report
from hdscale.readers.arrays import dense_matrix
from hdscale.readers.cut_off import is_cut_off
from hdscale.readers.options import TABLE_OPTIONS, ReadOptions
from hdscale.readers.tiff import TIFF_SUFFIXES, tiff_frames
from hdscale.store.matrix import DenseMatrix
from hdscale.store.spool import Spool

FRAME_SUFFIXES = (
    *(".avi", ".mp4", ".mpg", ".mpeg", ".mov", ".mkv", ".webm", ".m4v", ".wmv", ".gif"),
    *(".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", *TIFF_SUFFIXES),
)


def read_frames(paths: Iterable[Path], options: ReadOptions, runtime: Runtime) -> DenseMatrix:
    """The frames of each video or image in turn."""
    options.refuse(TABLE_OPTIONS, "video")
    spool, count, colour = None, 0, options.colour
    tiffs_done: set[str] = set()
    for path in paths:
        is_tiff = path.suffix.lower() in TIFF_SUFFIXES
        for pixels in tiff_frames(path, colour, tiffs_done) if is_tiff else _decoded(path, colour):
            if spool is None:
                shape, spool = pixels.shape, Spool(pixels.dtype, runtime.budget.room // 4, (pixels.size,))
            if pixels.shape != shape or pixels.dtype != spool.dtype:
                raise InputError(
                    f"{path} has a {pixels.dtype} frame of {pixels.shape}, but earlier ones are "
                    f"{spool.dtype} of {shape}"
                )
            spool.append(pixels.reshape(1, -1))
            report("frames read", count := count + 1)
    if spool is None:
        raise InputError(f"{path} holds no frames")
    matrix = dense_matrix(spool.finish(), ("frame", "y", "x", "channel")[: 1 + len(shape)], (count, *shape))
    return replace(
        matrix, notes=(f"{count:,} {'colour' if colour else 'grey'} frames of {shape[0]} x {shape[1]} pixels",)
    )


@contextmanager
def open_video(path: Path) -> Iterator[Any]:
    """PyAV's container for a video or an image."""
    av = optional("av", "video", "reading video or images")
    # An open file, so that FFmpeg reads no meaning into the name and follows no link inside it. Given as `options`,
    # the setting would also go to the streams, and PyAV 14 and 15 then crash on an MPEG file.
    with path.open("rb") as file, av.open(file, container_options={"protocol_whitelist": "none"}) as container:
        yield container


def _decoded(path: Path, colour: bool) -> Iterator[np.ndarray]:
    """As uint8, or as uint16 where the source has more than 8 bits."""
    av = optional("av", "video", "reading video or images")
    cut_off = InputError(
        f"{path} is cut off; copy or download it again, or keep the frames that it has by converting it with ffmpeg"
    )
    if is_cut_off(path):
        raise cut_off
    damaged_end = False
    try:
        with open_video(path) as container:
            stream = container.streams.video[0]
            if path.suffix.lower() in (".jpg", ".jpeg"):
                # Otherwise the decoder paints what a file lacks in one colour.
                stream.codec_context.options = {"err_detect": "explode"}
            for packet in container.demux(stream):
                frames = packet.decode()
                # An empty packet at the end brings out the frames that the decoder was holding back.
                damaged_end = damaged_end and not packet.size
                damaged_end |= packet.is_corrupt or any(frame.is_corrupt for frame in frames)
                for frame in frames:
                    deep = frame.format.components[0].bits > 8
                    yield frame.to_ndarray(format=(("gray", "gray16le"), ("rgb24", "rgb48le"))[colour][deep])
    except (av.FFmpegError, IndexError) as error:
        raise InputError(f"{path} cannot be read as video or an image: {error}") from None
    if damaged_end:
        raise cut_off
