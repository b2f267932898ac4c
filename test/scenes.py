"""One small scene, for tests to write in each format on disk."""

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image
from support import camera

from keepsake_ros.rotations import quaternion_of

COUNT = 12
POSES = np.array([camera(0.2 * i, 1 - 0.1 * i, 0.5, yaw=15 * i, pitch=i) for i in range(COUNT)])
PINHOLE = (40.0, 41.0, 15.5, 11.5)
K = np.array([[40, 0, 15.5], [0, 41, 11.5], [0, 0, 1]])
METRES = [1 + index / 8 for index in range(COUNT)]
OPENGL = np.diag([1.0, -1, -1, 1])
EPOCH = 1_700_000_000


def pixels(index, size=(32, 24)):
    return np.full((size[1], size[0], 3), (200, 20 * index % 256, 60), np.uint8)


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, array)
    elif path.suffix in (".txt", ".csv"):
        np.savetxt(path, array, delimiter="," if path.suffix == ".csv" else " ")
    else:
        Image.fromarray(array).save(path)
    return path


def write_images(folder, name="{}.png", size=(32, 24), count=COUNT):
    for index in range(count):
        save(folder / name.format(index), pixels(index, size))
    return folder


def write_depths(folder, name="{}.png", size=(32, 24), count=COUNT):
    """In millimetres."""
    for index in range(count):
        save(folder / name.format(index), np.full(size[::-1], 1000 * METRES[index], np.uint16))


def write_rows(path, rows, separator=" ", header=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [separator.join(map(str, row)) for row in rows]
    path.write_text("\n".join([header, *lines] if header else lines) + "\n")
    return path


def xyzw(pose):
    return [*pose[:3, 3].tolist(), *quaternion_of(pose)]


def wxyz(pose):
    *position, x, y, z, w = xyzw(pose)
    return [*position, w, x, y, z]


def write_video(path, shown=range(COUNT), rate=10, codec="libx264", first=0):
    """Frame `i` is shown at (first + i) / rate seconds."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate)
        encoder = stream.codec_context
        encoder.width, encoder.height = 32, 24
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if codec == "libx264":
            encoder.options = {
                "qp": "8",
                "x264-params": "b-adapt=0:scenecut=0:keyint=4:min-keyint=4",
            }
        for index in shown:
            frame = av.VideoFrame.from_ndarray(pixels(index), format="rgb24")
            frame.pts, frame.time_base = first + index, Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def assert_is_the_scene(result, kept=range(COUNT), pinhole=PINHOLE, has_depth=False):
    assert not isinstance(result, str), result
    keyframes = list(result["memory"])
    np.testing.assert_allclose([each.pose for each in keyframes], POSES[list(kept)], atol=1e-5)
    colours = [each.image[4, 4].tolist() for each in keyframes]
    np.testing.assert_allclose(colours, [pixels(index)[0, 0] for index in kept], atol=7)
    if pinhole is not None:
        np.testing.assert_allclose(
            [each.intrinsics[:4] for each in keyframes], [pinhole] * len(kept)
        )
    depths = [METRES[index] if has_depth else None for index in kept]
    assert result["depths"] == pytest.approx(depths, abs=1e-3)


def without(*lost):
    return [index for index in range(COUNT) if index not in lost]
