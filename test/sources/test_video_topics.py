import numpy as np
import pytest
from bags import FRAMES, START, STEP, Messages, assert_is_the_walk
from PIL import Image
from rosbags.typesys import get_types_from_msg
from videos import colour, packets

FOXGLOVE = "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"
FFMPEG = (
    "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\nuint64 pts\n"
    "uint8 flags\nbool is_bigendian\nuint8[] data"
)


def video_bag(folder, kind, format, sent):
    bag = Messages().tf().info().mount()
    bag.store.register(get_types_from_msg(FOXGLOVE, "foxglove_msgs/msg/CompressedVideo"))
    bag.store.register(get_types_from_msg(FFMPEG, "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"))
    for order, (index, packet) in enumerate(sent):
        header, data = bag.header(index, "optical"), np.frombuffer(packet, np.uint8)
        fields = {
            "compressed": ("sensor_msgs/CompressedImage", header, format, data),
            "foxglove": ("foxglove_msgs/CompressedVideo", header.stamp, "optical", data, format),
            "ffmpeg": (
                "ffmpeg_image_transport_msgs/FFMPEGPacket",
                *(header, 64, 48, format, index, 0, False, data),
            ),
        }
        bag.add(order, f"/cam/image_raw/{kind}", bag.make(*fields[kind]))
    return bag.write_mcap(folder / "run.mcap")


@pytest.mark.parametrize(
    ("kind", "format", "encoder", "reorders"),
    [
        ("compressed", "h264", "libx264", False),
        ("foxglove", "h265", "libx265", False),
        ("ffmpeg", "libx264", "libx264", True),
        ("ffmpeg", "hevc;yuv420p;bgr8;rgb8", "libx265", True),
    ],
)
def test_each_frame_has_its_own_colours_and_pose(
    keepsake, tmp_path, kind, format, encoder, reorders
):
    bag = video_bag(tmp_path, kind, format, packets(encoder, reorders=reorders))
    result = keepsake("replay", bag, "--encoder", "none", "--out", tmp_path)
    assert_is_the_walk(result)
    assert "intrinsics from /cam/camera_info" in result["notes"][0]
    for index in range(FRAMES):
        pixels = np.asarray(Image.open(tmp_path / f"keyframes/{index}.png"))
        np.testing.assert_allclose(pixels[9, 9], colour(index), atol=5)


def test_packets_before_the_first_key_frame_and_corrupt_ones_are_counted(keepsake, tmp_path):
    sent = [*packets()[2:10], (10, b""), (11, b"no video")]
    bag = video_bag(tmp_path, "compressed", "h264", sent)
    result = keepsake("replay", bag, "--encoder", "none")
    assert (result["frames_read"], result["dropped"]) == (10, {"bad_image": 4})
    assert [k["stamp_ns"] for k in result["retained"]] == [START + i * STEP for i in range(4, 10)]
