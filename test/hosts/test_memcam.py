import gc
import math
import weakref

import numpy as np
import pytest
import torch
from support import camera, random_poses
from transforms3d.euler import euler2mat

from keepsake_ros import InputError, NotStoredError
from keepsake_ros.geometry.poses import angle_between
from keepsake_ros.hosts.memcam import MemCamMemory, optical_poses


def c2w(x=0.0, y=0.0, z=0.0, yaw=0.0, pitch=0.0):
    """As MemCam builds it: a positive pitch turns the matrix's x axis down."""
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = euler2mat(0, math.radians(pitch), math.radians(yaw)), (x, y, z)
    return pose


def video(count, seed=0):
    random = torch.Generator().manual_seed(seed)
    return (torch.rand(1, 3, count, 16, 24, generator=random) * 2 - 1).bfloat16()


def filled(c2ws, **overrides):
    """The cameras, and then four anchor frames that look backwards."""
    memory = MemCamMemory(c2ws[0], video(1), **{"encoder": "none"} | overrides)
    rest = [*c2ws[1:], *[c2w(yaw=180)] * 4]
    memory.add(rest, video(len(rest), seed=1))
    return memory


def test_unreal_y_and_yaw_go_right_and_pitch_goes_up():
    converted = optical_poses(c2w(1, 2, 3, yaw=40, pitch=25))
    assert converted[0] == pytest.approx(camera(1, -2, 3, yaw=-40, pitch=25))


def test_the_policy_sees_the_hosts_distances_and_angles():
    given = random_poses(20)
    converted = optical_poses(given)
    for measure in (angle_between, lambda a, b: math.dist(a[:3, 3], b[:3, 3])):
        expected = [measure(given[0], pose) for pose in given[1:]]
        assert [measure(converted[0], pose) for pose in converted[1:]] == pytest.approx(expected)


@pytest.mark.parametrize(("pitch", "expected"), [(50, 1), (-50, 0)])
def test_a_target_that_looks_up_gets_the_camera_below_it(pitch, expected):
    # Its view lies inside that of a camera behind it, on its line of sight.
    memory = filled([c2w(x=-8, z=10, pitch=pitch), c2w(x=-8, z=-10, pitch=pitch)])
    assert memory.retrieve(c2w(pitch=pitch)) == [expected]


def test_the_four_anchor_frames_are_not_retrieved():
    turn = [c2w(yaw=5 * index) for index in range(13)]
    memory = MemCamMemory(turn[0], video(1), encoder="none")
    assert memory.retrieve(turn[1:3]) == [None, None]
    memory.add(turn[1:], video(12))
    assert memory.retrieve(turn) == [*range(9), 8, 8, 8, 8]


def test_an_unseen_target_gets_the_oldest_candidate():
    memory = filled([c2w(yaw=index) for index in range(6)], policy="fifo", budget=7)
    assert memory.retrieve(c2w(yaw=180)) == [3]


def test_the_newest_frame_is_there_even_when_the_policy_drops_it():
    memory = filled([c2w()], budget=1)
    assert memory.memory.ids == [0]
    assert torch.equal(memory.frame(4), video(4, seed=1)[:, :, 3:])


def test_sections_keep_the_budget_and_give_frames_back_exactly(tiny_encoder, device):
    path, frames = np.array([c2w(x=i / 20, yaw=2 * i) for i in range(153)]), video(153)
    memory = MemCamMemory(
        path[0], frames[:, :, :1], budget=12, encoder=tiny_encoder, encoder_size=28, device=device
    )
    for start in (1, 77):
        change = memory.add(path[start : start + 76], frames[:, :, start : start + 76])
        assert change.ids == list(range(start, start + 76))
    assert [keyframe.origin for keyframe in memory.memory] == ["observed"] + ["generated"] * 11
    assert memory.memory.bank.features.shape == (12, 32)
    for index in memory.memory.ids:
        assert torch.equal(memory.frame(index).cpu(), frames[:, :, index : index + 1])


def test_the_encoder_sees_rgb_with_overshoot_clipped():
    image = torch.tensor([-1.2, 0, 1.2]).view(1, 3, 1, 1, 1).expand(1, 3, 1, 2, 4)
    stored = MemCamMemory(c2w(), image, encoder="none").memory[0].image
    assert stored.tolist() == [[[0, 127, 255]] * 4] * 2


def test_evicted_frames_and_their_sections_are_freed():
    memory = filled([c2w()], policy="fifo", budget=4)
    evicted = weakref.ref(memory.memory[2].tensors["frame"])
    memory.add([c2w()] * 6, video(6))
    gc.collect()
    assert evicted() is None
    for index in memory.memory.ids:
        assert memory.frame(index).untyped_storage().nbytes() == video(1).nbytes
    with pytest.raises(NotStoredError):
        memory.frame(2)


@pytest.mark.parametrize(
    ("c2ws", "frames", "message"),
    [
        ([c2w()] * 2, video(3), r"\(1, 3, 2, 16, 24\), with one frame per pose"),
        ([c2w()] * 2, video(2)[0], r"not torch.bfloat16 of shape \(3, 2, 16, 24\)"),
        ([c2w()], video(1)[..., :8], r"shape \(1, 3, 1, 16, 24\)"),
        ([c2w()], video(1).byte(), "should be floats"),
        ([c2w()], video(1) * math.nan, "no NaN"),
        (np.zeros((1, 12)), video(1), r"shape \(N, 4, 4\)"),
        ([c2w(x=1).T], video(1), "transposed"),
    ],
)
def test_bad_input_changes_nothing(c2ws, frames, message):
    memory = MemCamMemory(c2w(), video(1), encoder="none")
    with pytest.raises(InputError, match=message):
        memory.add(c2ws, frames)
    assert memory.add(c2w(), video(1)).ids == [1]
