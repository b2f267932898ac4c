import subprocess
import sys

import pytest
from support import ROOT

from keepsake_ros import InputError, Settings
from keepsake_ros.hosts import preset


@pytest.mark.parametrize(
    ("host", "differences"),
    [("memcam", ""), ("worldmem", "mce_geometry encoder preprocess precision chunk rule")],
)
def test_a_preset_has_the_papers_values(host, differences):
    settings, paper = preset(host, {}), Settings.from_file(ROOT / "config/paper.yaml")
    assert (settings.rule, settings.mce_geometry, settings.observed_share) == (host, host, 0)
    assert {"policy", "rule"} <= settings.given.keys()
    shared = paper.given.keys() - set(differences.split())
    assert settings.values(shared) == paper.values(shared)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"budgett": 4}, "the nearest is 'budget'"), ({"up_axis": "z"}, "has y up")],
)
def test_bad_overrides_are_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        preset("worldmem", overrides)


def test_the_adapters_need_no_ros():
    script = """
import sys
sys.modules.update(rclpy=None, ament_index_python=None)
from keepsake_ros.hosts import memcam, preset, worldmem
print(preset("worldmem", {}).up_axis)
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "y\n"
