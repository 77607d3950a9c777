"""Writing frames as a video file, through PyAV."""

from collections.abc import Iterable

import numpy as np

from hdscale.errors import InputError, import_optional
from hdscale.reporting.files import OutputPath, replace_atomically

# MP4 is for watching; the others keep every pixel.
VIDEO_CODECS = {".mp4": "libx264", ".mkv": "ffv1", ".avi": "ffv1"}
_FRAME_RATE = 25


def write_video(chunks: Iterable[np.ndarray], shape: tuple[int, ...], white: float | None, path: OutputPath) -> None:
    """Write chunks of frames, which together have this shape, in 8 bits.

    `white` is the value shown as white. Without it, that is the largest in the first chunk that is not all zero.
    """
    is_grey = len(shape) == 3
    if not is_grey and shape[3:] != (3,):
        raise InputError(f"a video needs frames of height x width, or height x width x 3, not the shape {shape[1:]}")
    av = import_optional("av", "video", "writing video")
    codec = VIDEO_CODECS[path.suffix.lower()]
    height, width = shape[1:3]
    with replace_atomically(path) as draft, av.open(str(draft), "w") as container:
        stream = container.add_stream(codec, rate=_FRAME_RATE)
        stream.codec_context.height = height
        stream.codec_context.width = width
        stream.codec_context.pix_fmt = _choose_pixel_format(codec, is_grey, height, width)
        for chunk in chunks:
            white = white or float(chunk.max()) or None
            for frame in np.rint(np.clip(chunk * (255 / (white or 1)), 0, 255)).astype(np.uint8):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="gray" if is_grey else "rgb24")))
        # This flushes the frames that the encoder still holds.
        container.mux(stream.encode())


def _choose_pixel_format(codec: str, is_grey: bool, height: int, width: int) -> str:
    if codec == "ffv1":
        return "gray" if is_grey else "bgr0"
    # Players prefer 4:2:0, which halves the resolution of the colours and so needs sides of even length.
    return "yuv420p" if height % 2 == 0 and width % 2 == 0 else "yuv444p"
