import numpy as np
import pytest
from slam_systems import RATE, drive

from keepsake_ros.intake.slam.graphs import Graph
from keepsake_ros.intake.slam.matching import NEW, earlier_rows


@pytest.mark.parametrize("is_optimised", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_nodes_without_ids_are_known_again_whichever_come_and_go(seed, is_optimised):
    random = np.random.default_rng(seed)
    old = np.flatnonzero(random.random(40) < 0.9)
    new = np.concatenate([old[random.random(len(old)) < 0.9], [40, 41]])
    after = drive().truth if is_optimised else drive().drifted
    rows = earlier_rows(Graph("", drive().drifted[old * RATE]), Graph("", after[new * RATE]))
    found = np.where(rows == NEW, NEW, old[rows])
    assert found.tolist() == [*new[:-2], NEW, NEW]


def test_the_ids_of_a_restarted_system_name_new_nodes():
    poses = drive().truth[::RATE]
    old = Graph("", poses, ids=np.arange(len(poses)))
    assert earlier_rows(old, Graph("", poses[-2:], ids=np.arange(2))).tolist() == [NEW, NEW]
