import io
import itertools
import struct
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from keepsake_ros import InputError
from keepsake_ros.intake.depth_images import from_depth

HEADER = SimpleNamespace(stamp=SimpleNamespace(sec=1, nanosec=0), frame_id="/camera")
MILLIMETRES = np.array([[0, 500, 65535], [1250, 40000, 3]], np.uint16)
FLOATS = np.array([[0, 0.5, np.inf], [1.25, 40, 0.003]])
METRES = np.array([[np.nan, 0.5, np.nan], [1.25, 40, 0.003]])


def raw(encoding, samples, **overrides):
    rows = np.pad(samples.view(np.uint8), ((0, 0), (0, 3)))
    fields = {"height": 2, "width": 3, "step": rows.shape[1], "data": rows.tobytes()}
    fields |= {"encoding": encoding, "is_bigendian": samples.dtype.str[0] == ">"}
    return SimpleNamespace(header=HEADER, **fields | overrides)


def compressed(format, data):
    return SimpleNamespace(header=HEADER, format=format, data=data)


def png(samples):
    file = io.BytesIO()
    Image.fromarray(samples).save(file, "PNG")
    return file.getvalue()


def rvl(samples):
    values, numbers, previous = samples.ravel().tolist(), [], 0
    while values:
        zeros = len(list(itertools.takewhile(lambda value: not value, values)))
        known = list(itertools.takewhile(bool, values[zeros:]))
        values = values[zeros + len(known) :]
        numbers += [zeros, len(known)]
        for value in known:
            step, previous = value - previous, value
            numbers.append(2 * step if step >= 0 else -2 * step - 1)
    nibbles = ""
    for number in numbers:
        *more, last = f"{number:o}"[::-1]
        nibbles += "".join(f"{int(digit) + 8:x}" for digit in more) + last
    words = [int(nibbles[at : at + 8].ljust(8, "0"), 16) for at in range(0, len(nibbles), 8)]
    return struct.pack(f"<{2 + len(words)}I", *samples.shape[::-1], *words)


@pytest.mark.parametrize(
    "message",
    [
        raw("16UC1", MILLIMETRES),
        raw("mono16", MILLIMETRES.astype(">u2")),
        raw("32FC1", FLOATS.astype("<f4")),
        raw("32FC1", METRES.astype(">f4")),
        raw("64FC1", FLOATS),
        compressed("16UC1; png compressed", png(MILLIMETRES)),
        compressed("16UC1; compressedDepth", bytes(12) + png(MILLIMETRES)),
        compressed("16UC1; compressedDepth png", bytes(12) + png(MILLIMETRES)),
        compressed("16UC1; compressedDepth rvl", bytes(12) + rvl(MILLIMETRES)),
    ],
)
def test_every_encoding_gives_metres_with_nan_for_unknown(message):
    np.testing.assert_allclose(from_depth(message).decode(), METRES, rtol=1e-6)


def test_compressed_float_depth_is_a_quantised_inverse():
    scale, offset = 100 * 101, 1 - 100 * 101 / 10
    samples = np.array([[0, scale / 0.5 + offset, scale / 4 + offset]]).astype(np.uint16)
    data = struct.pack("<iff", 0, scale, offset) + png(samples)
    metres = from_depth(compressed("32FC1; compressedDepth png", data)).decode()
    np.testing.assert_allclose(metres, [[np.nan, 0.5, 4]], rtol=1e-3)


@given(arrays(np.uint16, (5, 7), elements=st.just(0) | st.integers(1, 65534)))
def test_rvl_is_lossless(samples):
    message = compressed("16UC1; compressedDepth rvl", bytes(12) + rvl(samples))
    np.testing.assert_array_equal(
        np.nan_to_num(from_depth(message).decode() * 1000).round(), samples
    )


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (raw("rgb8", MILLIMETRES), "should be 16UC1, mono16 or 32FC1"),
        (raw("16UC1", MILLIMETRES, data=bytes(5)), "but has 5"),
        (compressed("png", png(MILLIMETRES.astype(np.uint8))), "16 bits or more"),
        (compressed("16UC1; compressedDepth", bytes(5)), "only 5 bytes"),
        (compressed("16UC1; compressedDepth rvl", bytes(12) + rvl(MILLIMETRES)[:8]), "corrupt"),
        (compressed("16UC1; compressedDepth rvl", bytes(12) + rvl(MILLIMETRES)[:-4]), "corrupt"),
        (compressed("16UC1; compressedDepth rvl", b"\xff" * 40), "pixels a side"),
    ],
)
def test_malformed_depth_gets_its_cause(message, cause):
    with pytest.raises(InputError, match=cause):
        from_depth(message).decode()
