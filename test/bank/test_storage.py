"""Compression, and the largest stored side."""

import weakref

import numpy as np
import pytest
import torch
from support import camera, contents, random_poses

from keepsake_ros import Memory

HEIGHT, WIDTH = 120, 160
INTRINSICS = (150, 150, 79.5, 59.5)


def pictures(count):
    rows, columns = np.mgrid[:HEIGHT, :WIDTH]
    waves = [
        np.sin(rows / 9 + n)[..., None] * np.cos(columns[..., None] / (11, 13, 17))
        for n in range(count)
    ]
    return (128 + 100 * np.array(waves)).astype(np.uint8)


def slope(count=1):
    depth = np.tile(np.linspace(1, 60, WIDTH, dtype=np.float32), (count, HEIGHT, 1))
    depth[:, :10] = 0
    return depth


def filled(count=1, tensors=None, **settings):
    memory = Memory(**{"encoder": "none", "policy": "fifo", "compression": "jpeg"} | settings)
    poses = [camera(yaw=10 * n) for n in range(count)]
    memory.update(
        poses, pictures(count), intrinsics=INTRINSICS, tensors=tensors, stamps=range(1, count + 1)
    )
    return memory


def error_of(image, original):
    return np.abs(image.cpu().numpy().astype(int) - original).mean()


def test_a_compressed_keyframe_reads_as_any_other(device):
    latent = torch.arange(6.0).bfloat16().reshape(1, 2, 3)
    memory = filled(
        tensors={"depth": slope(), "latent": latent, "none": np.ones((1, 0))}, device=device
    )
    keyframe = memory[0]
    assert 0 < error_of(keyframe.image, pictures(1)[0]) < 2
    assert {each.device for each in (keyframe.image, *keyframe.tensors.values())} == {memory.device}
    assert keyframe.tensors["latent"].tolist() == latent[0].tolist()
    assert keyframe.tensors["none"].shape == (0,)
    assert keyframe.nbytes == HEIGHT * WIDTH * 7 + 12 > 10 * memory.bank.nbytes
    view = memory.render(camera())
    assert error_of(view.images[0, 20:], pictures(1)[0, 20:]) < 3


@pytest.mark.parametrize(
    ("depth", "tolerance"),
    [
        (slope(), 5e-4),
        (np.where(slope(), slope(), np.nan).astype(np.float64), 5e-4),
        (slope().astype(np.float16)[..., None], 0),
        ((1000 * slope()).astype(np.uint16), 0),
        ((1000 * slope()).astype(np.int32), 0),
        ((9000 * slope()).astype(np.int64) - 1, 0),
    ],
)
def test_depth_keeps_its_type_its_holes_and_its_values(depth, tolerance):
    stored = filled(tensors={"depth": depth}, device="cpu")[0].tensors["depth"].numpy()
    assert stored.dtype == depth.dtype
    np.testing.assert_allclose(stored, depth[0], rtol=tolerance)


@pytest.mark.parametrize("compression", ["none", "jpeg"])
def test_a_smaller_image_keeps_its_view_and_its_depth_its_edges(compression, device):
    depth = np.where(slope() > 30, 5000, 1000).astype(np.uint16)
    memory = filled(1, {"depth": depth}, max_stored_side=40, compression=compression, device=device)
    keyframe = memory[0]
    assert keyframe.intrinsics == (37.5, 37.5, 19.5, 14.5, 40, 30)
    assert memory.bank.intrinsics.tolist() == [list(keyframe.intrinsics)]
    assert error_of(keyframe.image, pictures(1)[0].reshape(30, 4, 40, 4, 3).mean((1, 3))) < 8
    assert keyframe.tensors["depth"].tolist() == depth[0, 2::4, 2::4].tolist()
    assert filled(max_stored_side=400)[0].image.shape == (HEIGHT, WIDTH, 3)


def test_the_byte_budget_holds_ten_times_the_views():
    plain, packed = (
        filled(60, {"depth": slope(60)}, budget=100, budget_mb=0.45, compression=compression)
        for compression in ("none", "jpeg")
    )
    assert len(plain) == 3
    assert len(packed) >= 30
    assert packed.bank.nbytes <= 0.45e6


def test_only_the_keyframes_in_use_stay_decoded():
    memory = filled(4, budget_mb=2.5 * HEIGHT * WIDTH * 3 / 0.05e6)
    images = {id: weakref.ref(memory[id].image) for id in (0, 1, 0, 2)}
    assert [images[id]() is not None for id in range(3)] == [True, False, True]
    assert memory[2].image is images[2]()
    memory.forget([2])
    assert images[2]() is None


def test_saving_and_loop_closures_neither_decode_nor_compress_again(tmp_path, device):
    memory = filled(3, {"depth": slope(3)}, max_stored_side=80, device=device)
    size = memory.bank.nbytes
    assert memory.correct([0, 9], random_poses(2)).changed
    memory.save(tmp_path / "memory")
    for settings in ({}, {"jpeg_quality": 10}, {"compression": "none", "max_stored_side": 0}):
        restored = Memory.load(tmp_path / "memory", device=device, **settings)
        assert contents(restored) == contents(memory)
        assert restored.bank.nbytes == memory.bank.nbytes == size
        assert restored[0].image.device == memory.device


def test_a_lossless_snapshot_can_be_opened_compressed(tmp_path):
    filled(3, compression="none").save(tmp_path / "memory")
    restored = Memory.load(tmp_path / "memory", compression="jpeg", max_stored_side=80)
    assert contents(restored) == contents(filled(3, max_stored_side=80))


def test_every_frame_of_a_block_is_compressed():
    memory = Memory(encoder="none", compression="jpeg")
    memory.update(random_poses(4), pictures(4), block_size=4)
    assert memory.bank.nbytes < pictures(4).nbytes / 10
    for frame, original in zip(memory[0].block, pictures(4), strict=True):
        assert error_of(frame.image, original) < 2
