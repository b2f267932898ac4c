from types import SimpleNamespace

import pytest

from keepsake_ros.intake.calibration import NO_INTRINSICS, from_camera_info

NO_K, NO_P = [0.0] * 9, [0.0] * 12


def info(roi=(0, 0, 0, 0), **fields):
    region = SimpleNamespace(
        **dict(zip(("x_offset", "y_offset", "width", "height"), roi, strict=True))
    )
    defaults = {"width": 640, "height": 480, "binning_x": 0, "binning_y": 0, "roi": region}
    defaults |= {"distortion_model": "plumb_bob", "d": [0.0] * 5, "r": NO_K}
    defaults["k"] = [500, 0, 320, 0, 510, 240, 0, 0, 1]
    defaults["p"] = [400, 0, 300, 0, 0, 410, 220, 0, 0, 0, 1, 0]
    return SimpleNamespace(**defaults | fields)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (info(), (500, 510, 320, 240, 640, 480)),
        (info(k=NO_K), (400, 410, 300, 220, 640, 480)),
        (info(k=[float("nan")] * 9), (400, 410, 300, 220, 640, 480)),
        (info(k=NO_K, p=NO_P), NO_INTRINSICS),
        (info(width=0, height=0), (500, 510, 320, 240, 0, 0)),
        (info(binning_x=2, binning_y=2), (250, 255, 160, 120, 320, 240)),
        (info(roi=(100, 40, 400, 200), binning_x=2), (250, 510, 110, 200, 200, 200)),
    ],
)
def test_the_best_intrinsics_available(message, expected):
    assert from_camera_info(message).intrinsics == expected
