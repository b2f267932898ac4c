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


@pytest.mark.parametrize(
    ("topic", "fx"),
    [
        ("/camera/image_raw", 500),
        ("/direct/corrected", 500),
        ("/camera/image_rect_color/compressed", 400),
        ("/camera/infra1/image_rect_raw", 400),
        ("/zed/rgb/color/rect/image", 400),
    ],
)
def test_a_rectified_topic_gets_the_intrinsics_of_p(topic, fx):
    assert from_camera_info(info(), topic).intrinsics.fx == fx


def test_the_baseline_and_the_rotation():
    quarter_turn = [0, -1, 0, 1, 0, 0, 0, 0, 1]
    calibration = from_camera_info(
        info(p=[400, 0, 3, -48, 0, 410, 2, 0, 0, 0, 1, 0], r=quarter_turn)
    )
    assert (calibration.baseline, list(calibration.rotation)) == ((0.12, 0, 0), quarter_turn)
    assert from_camera_info(info()).rotation == (1, 0, 0, 0, 1, 0, 0, 0, 1)
