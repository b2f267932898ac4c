import io
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from support import random_images

from keepsake_ros import InputError
from keepsake_ros.intake.images import open_compressed, open_raw

RGB = random_images(1, height=6, width=8)[0]
ALPHA = np.full((6, 8, 1), 77, np.uint8)
GREY = np.repeat(RGB[..., :1], 3, axis=2)
ORANGE = np.full((6, 8, 3), (220, 120, 30), np.uint8)


def raw(encoding, pixels, padding=0, **overrides):
    rows = np.ascontiguousarray(pixels).view(np.uint8).reshape(len(pixels), -1)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=255)
    fields = {"height": pixels.shape[0], "width": pixels.shape[1], "step": rows.shape[1]}
    fields |= {"encoding": encoding, "data": rows.tobytes()}
    return SimpleNamespace(**fields | {"is_bigendian": pixels.dtype.str[0] == ">"} | overrides)


def compressed(pixels, codec):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, codec)
    return file.getvalue()


def mosaic(pattern):
    return np.tile(ORANGE[0, 0, ["rgb".index(c) for c in pattern]].reshape(2, 2), (3, 4))


LAYOUTS = {
    "rgb": (RGB, RGB),
    "bgr": (RGB[..., ::-1], RGB),
    "rgba": (np.dstack([RGB, ALPHA]), RGB),
    "bgra": (np.dstack([RGB[..., ::-1], ALPHA]), RGB),
    "mono": (RGB[..., 0], GREY),
    **{f"bayer_{p}": (mosaic(p), ORANGE) for p in ("rggb", "bggr", "gbrg", "grbg")},
}


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2"])
@pytest.mark.parametrize("padding", [0, 5])
def test_every_layout_depth_byte_order_and_step(name, dtype, padding):
    pixels, expected = LAYOUTS[name]
    if dtype != "u1":
        pixels = (pixels.astype(int) * 256 + 9).astype(dtype)
    message = raw(f"{name}{8 * pixels.itemsize}", pixels, padding)
    np.testing.assert_array_equal(open_raw(message).decode(), expected)


@pytest.mark.parametrize(
    ("encoding", "name"), [("8UC1", "mono"), ("8UC3", "bgr"), ("8UC4", "bgra")]
)
def test_opencv_types_have_opencvs_order(encoding, name):
    np.testing.assert_array_equal(
        open_raw(raw(encoding, LAYOUTS[name][0])).decode(), LAYOUTS[name][1]
    )


@pytest.mark.parametrize(
    ("encoding", "order"),
    [("yuv422", "uyvy"), ("uyvy", "uyvy"), ("yuv422_yuy2", "yuyv"), ("yuyv", "yuyv")],
)
def test_yuv(encoding, order):
    red = {"y": 81, "u": 90, "v": 240}
    pixels = np.tile(np.uint8([red[c] for c in order]).reshape(2, 2), (6, 4, 1))
    decoded = open_raw(raw(encoding, pixels, padding=2)).decode()
    np.testing.assert_allclose(decoded, np.full((6, 8, 3), (255, 0, 0)), atol=2)


@pytest.mark.parametrize("encoding", ["nv12", "nv21", "nv24"])
@pytest.mark.parametrize(("padding", "is_whole_step"), [(0, False), (4, False), (0, True)])
def test_two_planes(encoding, padding, is_whole_step):
    """The left half is red, and the right half blue."""
    brightness = np.tile(np.uint8([81] * 4 + [41] * 4 + [0] * padding), 6)
    pairs = np.uint8([[90, 240], [240, 110]])[:, :: -1 if encoding == "nv21" else 1]
    across, down = (4, 6) if encoding == "nv24" else (2, 3)
    row = np.pad(pairs.repeat(across, axis=0).ravel(), (0, padding * across // 2))
    data = brightness.tobytes() + row.tobytes() * down
    step = len(data) // 6 if is_whole_step else 8 + padding
    decoded = open_raw(raw(encoding, RGB, data=data, step=step)).decode()
    expected = np.tile([[255, 0, 0]] * 4 + [[0, 0, 255]] * 4, (6, 1, 1))
    np.testing.assert_allclose(decoded, expected, atol=2)


@pytest.mark.parametrize(
    ("format", "data", "expected"),
    [
        *(
            (f, compressed(ORANGE, "JPEG"), ORANGE)
            for f in ("jpeg", "jpg", "bgr8; jpeg compressed bgr8")
        ),
        ("png", compressed(RGB, "PNG"), RGB),
        ("png", compressed(np.dstack([RGB, ALPHA]), "PNG"), RGB),
        ("mono8; png compressed", compressed(RGB[..., 0], "PNG"), GREY),
        ("mono16; png compressed", compressed(RGB[..., 0].astype(np.uint16) * 256, "PNG"), GREY),
        ("bayer_grbg8; png compressed", compressed(mosaic("grbg"), "PNG"), ORANGE),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_compressed(format, data, expected):
    np.testing.assert_allclose(open_compressed(data, format).decode(), expected, atol=2)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (raw("rgb8", RGB, data=bytes(100)), "needs 144 bytes, but has 100"),
        (raw("rgb8", RGB, step=8), "needs a step of 24"),
        (raw("rgb8", RGB, width=0), "pixels a side"),
        (raw("rgb8", RGB, height=100_000), "pixels a side"),
        (raw("16UC1", RGB), "depth image"),
        (raw("32FC1", RGB), "depth image"),
        (raw("h264", RGB), "'h264' is not one of"),
        (raw("nv12", RGB, data=bytes(50), step=8), "needs 72 bytes, but has 50"),
        (raw("yuyv", RGB, width=7), "even width"),
    ],
)
def test_a_malformed_raw_image_gets_its_cause(message, cause):
    with pytest.raises(InputError, match=cause):
        open_raw(message)


@pytest.mark.parametrize(
    ("format", "data", "cause"),
    [
        ("jpeg", b"", "not a JPEG or PNG"),
        (
            "jpeg",
            compressed(random_images(1, 0, 64, 64)[0], "JPEG")[:1200],
            "JPEG image is corrupt",
        ),
        ("png", compressed(RGB, "PNG")[:80], "PNG image is corrupt"),
        ("png", compressed(np.zeros((1, 9000), np.uint8), "PNG"), "pixels a side"),
        ("16UC1; compressedDepth png", bytes(40), "depth image"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_compressed_image_gets_its_cause(format, data, cause):
    with pytest.raises(InputError, match=cause):
        open_compressed(data, format).decode()
