"""What a generator in the same process sets in torch must not change the memory's answers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import numpy as np
import pytest
import torch
from support import camera, features_along, random_images

from keepsake_ros import Memory
from keepsake_ros.compute.device import choose_device, full_precision
from keepsake_ros.settings.memory import RuleName

FRAMES, CHUNK = 90, 30


@contextmanager
def changed(setter, value, usual):
    setter(value)
    try:
        yield
    finally:
        setter(usual)


def matmul_precision(level):
    return changed(torch.set_float32_matmul_precision, level, "highest")


def allow_tf32(allowed):
    torch.backends.cuda.matmul.allow_tf32 = allowed


HOST_SETTINGS = {
    "high": lambda device: matmul_precision("high"),
    "medium": lambda device: matmul_precision("medium"),
    "allow_tf32": lambda device: changed(allow_tf32, True, False),
    "autocast": lambda device: torch.autocast(device, torch.bfloat16),
    "default_bfloat16": lambda _: changed(torch.set_default_dtype, torch.bfloat16, torch.float32),
    "default_float64": lambda _: changed(torch.set_default_dtype, torch.float64, torch.float32),
    # Any tensor that lands there by mistake has no values.
    "default_device": lambda device: torch.device("meta"),
    "inference_mode": lambda device: torch.inference_mode(),
}


def answers(device, host, folder, policy="keepsake_plus"):
    """Ids that must be equal, and scores that must be close, from each kind of call."""
    poses = np.array([camera(x=np.sin(n / 9), y=n / 70, yaw=5.3 * n) for n in range(FRAMES)])
    features = features_along(poses, depth=3)
    images = random_images(FRAMES)
    depth = np.random.default_rng(0).integers(2900, 3100, (FRAMES, 6, 8), np.int32)
    targets = poses[::23] @ camera(x=0.05, yaw=3) @ np.linalg.inv(camera())
    with host:
        memory = Memory(device=device, policy=policy, budget=12, encoder="none")
        for start in range(0, FRAMES, CHUNK):
            rows = slice(start, start + CHUNK)
            memory.update(poses[rows], images[rows], features[rows], tensors={"depth": depth[rows]})
        memory.save(folder / "map.keepsake")
        memory = Memory.load(folder / "map.keepsake").branch(budget=10)
        hits = [memory.retrieve(targets, 2, rule) for rule in get_args(RuleName)]
        hits.append(memory.retrieve(targets, 2, joint=True))
        hits.append(memory.retrieve_by_image(features=features[:3], k=2))
        drawn = memory.render(targets[:2])
    # A memory that was filled under the setting goes on working after it.
    memory.update(poses[:CHUNK], images[:CHUNK], features[:CHUNK])
    ids = [memory.ids, *(each.ids.tolist() for each in hits)]
    known = torch.as_tensor(drawn.mask).flatten(1).float().mean(1).cpu()
    return ids, np.concatenate([known, *(np.ravel(each.scores) for each in hits)])


@cache
def usual_answers(device, **options):
    with TemporaryDirectory() as folder:
        return answers(device, nullcontext(), Path(folder), **options)


def assert_unchanged(device, setting, folder, **options):
    expected_ids, expected_scores = usual_answers(device, **options)
    ids, scores = answers(device, HOST_SETTINGS[setting](device), folder, **options)
    assert ids == expected_ids
    np.testing.assert_allclose(scores, expected_scores, atol=1e-5)


@pytest.mark.parametrize("setting", HOST_SETTINGS)
def test_no_setting_changes_an_answer(device, setting, tmp_path):
    assert_unchanged(device, setting, tmp_path)


@pytest.mark.parametrize("policy", ["keepsake", "kcenter", "mce"])
@pytest.mark.parametrize("setting", ["medium", "default_bfloat16", "default_device"])
def test_nor_under_the_other_policies(device, setting, policy, tmp_path):
    assert_unchanged(device, setting, tmp_path, policy=policy)


@pytest.mark.parametrize("setting", HOST_SETTINGS)
def test_no_setting_changes_the_features(device, setting, tiny_encoder):
    def features(host):
        with host:
            memory = Memory(device=device, encoder=tiny_encoder, precision="float32")
            memory.update([camera(), camera(yaw=90)], random_images(2))
        return memory.bank.features.cpu()

    found = features(HOST_SETTINGS[setting](device))
    torch.testing.assert_close(found, features(nullcontext()), atol=2e-6, rtol=0)


def test_the_host_keeps_tf32_in_its_own_threads_while_we_do_without(fake_gpu):
    device = choose_device("cuda")
    matrix = torch.rand(40, 40, generator=torch.Generator().manual_seed(0)).to(device)
    exact = matrix.double() @ matrix.double()

    def error():
        return float((matrix @ matrix - exact).abs().max())

    with matmul_precision("high"), ThreadPoolExecutor(1) as host:
        with full_precision(device):
            assert error() < 1e-5
            assert host.submit(error).result() > 1e-3
        assert error() > 1e-3


def test_the_hosts_random_numbers_are_left_alone(tmp_path):
    before = torch.get_rng_state()
    answers("cpu", nullcontext(), tmp_path)
    assert torch.equal(torch.get_rng_state(), before)
