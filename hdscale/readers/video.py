"""Video files: one row for each frame."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from hdscale.errors import InputError, optional
from hdscale.readers.arrays import dense_matrix
from hdscale.readers.options import TABLE_OPTIONS, ReadOptions
from hdscale.runtime.executor import Runtime
from hdscale.runtime.progress import report
from hdscale.store.matrix import DenseMatrix
from hdscale.store.spool import Spool

FRAME_SUFFIXES = (
    *(".avi", ".mp4", ".mpg", ".mpeg", ".mov", ".mkv", ".webm", ".m4v", ".wmv", ".gif"),
    *(".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm"),
)


def read_frames(paths: Iterable[Path], options: ReadOptions, runtime: Runtime) -> DenseMatrix:
    """The frames of each video or image in turn, as uint8, or as uint16 where the source has more than 8 bits."""
    options.refuse(TABLE_OPTIONS, "video")
    av, spool, count, colour = optional("av", "video", "reading video or images"), None, 0, options.colour
    for path in paths:
        try:
            # An open file, so that FFmpeg reads no meaning into the name and follows no link inside it.
            with path.open("rb") as file, av.open(file, options={"protocol_whitelist": "none"}) as container:
                for frame in container.decode(video=0):
                    deep = frame.format.components[0].bits > 8
                    pixels = frame.to_ndarray(format=(("gray", "gray16le"), ("rgb24", "rgb48le"))[colour][deep])
                    if spool is None:
                        shape, spool = pixels.shape, Spool(pixels.dtype, runtime.budget.room // 4, (pixels.size,))
                    if pixels.shape != shape or pixels.dtype != spool.dtype:
                        raise InputError(
                            f"{path} has a {pixels.dtype} frame of {pixels.shape}, but earlier ones are "
                            f"{spool.dtype} of {shape}"
                        )
                    spool.append(pixels.reshape(1, -1))
                    report("frames read", count := count + 1)
        except (av.FFmpegError, IndexError) as error:
            raise InputError(f"{path} cannot be read as video or an image: {error}") from None
    if spool is None:
        raise InputError(f"{path} holds no frames")
    matrix = dense_matrix(spool.finish(), ("frame", "y", "x", "channel")[: 1 + len(shape)], (count, *shape))
    return replace(
        matrix, notes=(f"{count:,} {'colour' if colour else 'grey'} frames of {shape[0]} x {shape[1]} pixels",)
    )
