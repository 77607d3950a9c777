"""Frames as a video file."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hdscale.errors import InputError, optional
from hdscale.reporting.files import replacing

# MP4 is for watching; the others keep every pixel.
VIDEO_CODECS = {".mp4": "libx264", ".mkv": "ffv1", ".avi": "ffv1"}
FRAME_RATE = 25


def write_video(chunks: Iterable[np.ndarray], shape: tuple[int, ...], white: float | None, path: Path) -> None:
    """`white` is the value shown as white; by default the first chunk's largest."""
    if len(shape) != 3 and shape[3:] != (3,):
        raise InputError(f"a video needs frames of height x width, or height x width x 3, not the shape {shape[1:]}")
    av = optional("av", "video", "writing video")
    codec, grey = VIDEO_CODECS[path.suffix.lower()], len(shape) == 3
    with replacing(path) as draft, av.open(str(draft), "w") as container:
        stream = container.add_stream(codec, rate=FRAME_RATE)
        encoder = stream.codec_context
        encoder.height, encoder.width = shape[1:3]
        even = not (shape[1] % 2 or shape[2] % 2)
        encoder.pix_fmt = ("gray" if grey else "bgr0") if codec == "ffv1" else "yuv420p" if even else "yuv444p"
        for chunk in chunks:
            white = white or float(chunk.max()) or None
            for frame in np.rint(np.clip(chunk * (255 / (white or 1)), 0, 255)).astype(np.uint8):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="gray" if grey else "rgb24")))
        container.mux(stream.encode())
