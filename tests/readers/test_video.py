"""Videos and pictures that are cut off."""

import io

import av
import numpy as np
import pytest
from PIL import Image

import hdscale
from tests.inputs import matrix_of, saved

FRAMES = np.random.default_rng(0).integers(0, 255, (30, 48, 64, 3), np.uint8)
VIDEOS = {
    "v.avi": ("mpeg4", {}),
    "v.mp4": ("mpeg4", {}),
    "index-first.mp4": ("mpeg4", {"movflags": "faststart"}),
    "fragments.mp4": ("mpeg4", {"movflags": "frag_keyframe+empty_moov"}),
    "v.mkv": ("mpeg4", {}),
    "live.mkv": ("mpeg4", {"live": "1"}),
    "v.mpg": ("mpeg2video", {}),
    "v.wmv": ("wmv2", {}),
    "v.gif": ("gif", {}),
}


@pytest.mark.parametrize("name", VIDEOS)
def test_part_of_a_video_is_an_error(tmp_path, name):
    (codec, options), path = VIDEOS[name], tmp_path / name
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, rate=25)
        context = stream.codec_context
        context.height, context.width, context.pix_fmt = 48, 64, "rgb8" if codec == "gif" else "yuv420p"
        for frame in FRAMES:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
    whole = path.read_bytes()
    assert matrix_of(path).shape[0] == matrix_of(saved(path, whole + bytes(100))).shape[0] == len(FRAMES)
    for share in (0.5, 0.8):
        with pytest.raises(hdscale.InputError, match=f"{name} is cut off"):
            matrix_of(saved(path, whole[: int(share * len(whole))]))


@pytest.mark.parametrize(("name", "frames"), [("demo.avi", 51), ("escalator.avi", 198), ("highway.mpg", 1700)])
def test_real_videos_are_read_only_whole(data, tmp_path, name, frames):
    whole = (data / "video" / name).read_bytes()
    assert matrix_of(data / "video" / name).shape[0] == frames
    with pytest.raises(hdscale.InputError, match="is cut off"):
        matrix_of(saved(tmp_path / name, whole[: len(whole) // 2]))


def test_half_of_a_jpeg_is_an_error(tmp_path):
    Image.fromarray(FRAMES[0]).save(buffer := io.BytesIO(), "jpeg")
    whole = buffer.getvalue()
    assert matrix_of(saved(tmp_path / "p.jpg", whole + b"a camera's own trailer")).shape[0] == 1
    with pytest.raises(hdscale.InputError, match="cannot be read"):
        matrix_of(saved(tmp_path / "p.jpg", whole[: len(whole) // 2]))
