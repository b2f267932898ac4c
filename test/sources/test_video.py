import struct

import av
import numpy as np
import pytest
from scenes import (
    COUNT,
    EPOCH,
    POSES,
    assert_is_the_scene,
    save,
    without,
    write_rows,
    write_video,
    xyzw,
)

from keepsake_ros.sources.video import Video


def tum(folder, stamp, kept=range(COUNT)):
    return write_rows(folder / "poses.txt", ([stamp(index), *xyzw(POSES[index])] for index in kept))


def on_time(index):
    return f"{EPOCH + index / 10:.1f}"


def remuxed(source, target, edit):
    """`edit` changes the list of packets."""
    with av.open(str(source)) as old, av.open(str(target), "w") as new:
        template = old.streams.video[0]
        if hasattr(new, "add_stream_from_template"):
            stream = new.add_stream_from_template(template)
        else:
            stream = new.add_stream(template=template)
        for packet in edit([packet for packet in old.demux(template) if packet.size]):
            packet.stream = stream
            new.mux(packet)
    return target


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".mov", ".ts"])
def test_each_real_frame_takes_its_row(every_frame, tmp_path, suffix):
    video = write_video(tmp_path / f"walk{suffix}", rate=30)
    assert_is_the_scene(every_frame(video, "--trajectory", tum(tmp_path, str)), pinhole=None)


def test_frames_that_a_cut_hides_do_not_count(every_frame, tmp_path):
    def hide_two(packets):
        step = packets[0].duration
        for packet in packets:
            packet.pts -= 2 * step
            packet.dts -= 2 * step
        return packets

    video = remuxed(write_video(tmp_path / "whole.mp4"), tmp_path / "cut.mp4", hide_two)
    kept = range(2, COUNT)
    assert_is_the_scene(every_frame(video, "--trajectory", tum(tmp_path, str, kept)), kept, None)


@pytest.mark.parametrize("poses", ["times", "numbers", "npy"])
def test_dropped_frames_leave_the_others_their_poses(every_frame, tmp_path, poses):
    kept = without(3, 4, 9)
    video = write_video(tmp_path / "walk.mkv", kept)
    path = save(tmp_path / "cameras.npy", POSES)
    if poses != "npy":
        path = tum(tmp_path, on_time if poses == "times" else str)
    assert_is_the_scene(every_frame(video, "--trajectory", path), kept, None)


def test_a_corrupt_frame_costs_only_itself(every_frame, tmp_path):
    def spoil(packets):
        packets[5].update(bytes(packets[5].size))
        return packets

    whole = write_video(tmp_path / "whole.mkv", codec="mjpeg")
    video = remuxed(whole, tmp_path / "walk.mkv", spoil)
    result = every_frame(video, "--trajectory", tum(tmp_path, str))
    assert_is_the_scene(result, without(5), None)
    assert result["dropped"] == {"bad_image": 1}


def test_rounded_times_and_a_late_first_frame_lose_nothing(every_frame, tmp_path):
    video = write_video(tmp_path / "walk.mkv", range(9), rate=30, first=7)
    poses = tum(tmp_path, lambda index: f"{EPOCH + index / 30:.6f}")
    assert_is_the_scene(every_frame(video, "--trajectory", poses), range(9), None)


def test_poses_that_begin_late_name_the_doubt_and_both_answers(every_frame, tmp_path):
    video, kept = write_video(tmp_path / "walk.mp4"), range(4, COUNT)
    arguments = video, "--trajectory", tum(tmp_path, lambda index: index / 10, kept)
    assert "own clock, pass --start 0. If the first frame" in every_frame(*arguments)
    assert "at the first pose, pass --start 0.4" in every_frame(*arguments)
    assert_is_the_scene(every_frame(*arguments, "--start", 0), kept, None)


def test_a_video_that_outlasts_its_poses_needs_its_start(every_frame, tmp_path):
    video, kept = write_video(tmp_path / "walk.mp4", rate=2), range(4, COUNT)
    arguments = video, "--trajectory", tum(tmp_path, lambda index: EPOCH + index / 2, kept)
    assert "tracking began late or ended early" in every_frame(*arguments)
    assert_is_the_scene(every_frame(*arguments, "--start", EPOCH), kept, None)


def test_numbered_poses_for_a_frame_less_are_not_paired_by_time(every_frame, tmp_path):
    arguments = write_video(tmp_path / "walk.mp4", range(11)), "--trajectory", tum(tmp_path, str)
    assert "neither counts nor times agree" in every_frame(*arguments)
    assert_is_the_scene(every_frame(*arguments, "--rate", 1), range(11), None)


def test_a_phones_video_is_turned_upright(tmp_path):
    path = tmp_path / "phone.mp4"
    white_on_the_left = np.zeros((24, 32, 3), np.uint8)
    white_on_the_left[:, :16] = 255
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 10)
        stream.codec_context.width, stream.codec_context.height = 32, 24
        container.mux(stream.encode(av.VideoFrame.from_ndarray(white_on_the_left, format="rgb24")))
        container.mux(stream.encode())
    # The track header's matrix, as a phone that is held upright writes it: a clockwise quarter.
    data = bytearray(path.read_bytes())
    one = 1 << 16
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, 0, one, 0, -one, 0)
    path.write_bytes(data)

    (frame,) = Video(path, upright=True).frames()
    assert frame.size == (24, 32)
    assert frame.decode()[[2, 29], 12, 0] == pytest.approx([255, 0], abs=8)
    assert next(Video(path, upright=False).frames()).size == (32, 24)
