import numpy as np
import pytest
import torch
from support import camera
from transforms3d.euler import euler2mat

from keepsake_ros import Memory
from keepsake_ros.bench import reference


def test_memcam_matches_the_hosts_overlap(shared, device):
    rows = np.loadtxt(shared / "conformance/memcam_overlap.csv", delimiter=",", skiprows=1)
    memory = Memory(budget=len(rows), device=device)
    memory.update([camera(*row[5:10]) for row in rows])
    hits = memory.retrieve([camera(*row[:5]) for row in rows], k=len(rows), rule="memcam")
    own_pair = hits.ids == np.arange(len(rows))[:, None]
    np.testing.assert_allclose((hits.scores * own_pair).sum(1), rows[:, 10], atol=0.02)


@pytest.mark.parametrize(
    "other", [(0, 0, 0, 50, 70), (3, 1, 0, 0, 89), (130, 0, 0, 180, 0), (0, 9, 4, -20, 40)]
)
def test_memcam_matches_dense_sampling_at_steep_pitches_and_great_distances(other):
    torch.manual_seed(0)
    target, memory = camera(pitch=55 if other[4] else 0), Memory()
    memory.update(camera(*other))
    expected = reference.memcam_overlap(target, camera(*other), samples=400_000)
    assert expected > 0.1
    assert memory.retrieve(target, rule="memcam").scores[0, 0] == pytest.approx(expected, abs=0.02)


def test_memcam_gives_a_tie_to_the_first(device):
    memory = Memory(device=device)
    memory.update([camera(yaw=90), camera(), camera()])
    assert memory.retrieve(camera(yaw=5), rule="memcam").ids.tolist() == [[1]]
    assert memory.retrieve(camera(yaw=-5), k=2, rule="memcam").ids.tolist() == [[1, 2]]


STORED = np.array([camera(x=i / 2, yaw=37 * i, pitch=25 * np.sin(i)) for i in range(14)])


@pytest.mark.parametrize("yaws", [[15], [200], [0, 50, 110]])
def test_worldmem_matches_dense_sampling(device, yaws):
    torch.manual_seed(0)
    targets = np.array([camera(y=1, yaw=yaw, pitch=10) for yaw in yaws])
    memory = Memory(device=device)
    memory.update(STORED)
    rows, scores = zip(
        *reference.worldmem_picks(targets, STORED, 1 - np.arange(14) / 14, 2, 400_000), strict=True
    )
    hits = memory.retrieve(targets, k=8, rule="worldmem", joint=len(yaws) > 1)
    assert hits.ids[:, :2].tolist() == [list(rows)] * len(yaws)
    assert hits.scores[0, :2] == pytest.approx(scores, abs=0.03)
    assert len(set(hits.ids[0])) == 8


def test_worldmem_prefers_the_recent_of_equal_views():
    memory = Memory()
    memory.update([camera()] * 4)
    hits = memory.retrieve(camera(), k=2, rule="worldmem")
    assert hits.ids.tolist() == [[3, 2]]
    assert hits.scores[0] == pytest.approx([1 - 0.2 / 4, -0.2 * 2 / 4])


@pytest.mark.parametrize("rule", ["memcam", "worldmem"])
@pytest.mark.parametrize(
    ("up", "turn"),
    [("y", (-90, 0)), ("-y", (90, 0)), ("x", (0, 90)), ("-x", (0, -90)), ("-z", (180, 0))],
)
def test_the_up_axis_is_a_setting(rule, up, turn):
    world, target = np.eye(4), camera(y=1, yaw=15, pitch=30)
    world[:3, :3] = euler2mat(*np.radians(turn), 0)
    level, turned = Memory(), Memory(up_axis=up)
    level.update(STORED)
    turned.update(world @ STORED)
    ours, expected = turned.retrieve(world @ target, rule=rule), level.retrieve(target, rule=rule)
    assert ours.ids == expected.ids
    assert ours.scores == pytest.approx(expected.scores, abs=0.02)
