"""The package stays easy to survey, and released names stay where they were."""

import pkgutil

import pytest
from support import ROOT

PACKAGE = ROOT / "keepsake_ros"
MOST_LOOSE_MODULES = 12
MOST_MODULES_IN_A_FOLDER = 20

RELEASED = {
    "keepsake_ros": "Change EncoderError Hits InputError Intrinsics KeepsakeError Keyframe Memory "
    "MemoryFullError NotStoredError Settings SnapshotError",
    "keepsake_ros.generation.protocol": "Generated",
    "keepsake_ros.generation.reprojector": "Reprojector",
    "keepsake_ros.hosts.memcam": "MemCamMemory optical_poses",
    "keepsake_ros.hosts.worldmem": "WorldMemMemory optical_poses",
    "keepsake_ros.rotations": "camera_pose",
}
RELEASED_WITH_ROS = {
    "keepsake_ros.msg": "Frame FrameChunk Intrinsics Keyframe KeyframeSet MemoryEvent Query "
    "Retrieval Status Tensor",
    "keepsake_ros.srv": "AddFrames DiscardBranch EditKeyframes ForgetBetween GetKeyframes "
    "OpenBranch Retrieve RetrieveByImage Step UseSnapshot",
    "keepsake_ros.ros.client": "MemoryClient",
    "keepsake_ros.ros.convert": "image_message pose_message poses_from tensor_from tensor_message",
}


def modules_in(folder):
    return [path.name for path in folder.glob("*.py") if not path.name.startswith("__")]


def test_few_modules_lie_loose_in_the_root():
    assert 0 < len(modules_in(PACKAGE)) <= MOST_LOOSE_MODULES


def test_no_folder_is_crowded():
    counts = {file.parent: len(modules_in(file.parent)) for file in PACKAGE.rglob("__init__.py")}
    assert counts[PACKAGE / "ros/memory_node"] > 0
    assert [folder for folder, count in counts.items() if count > MOST_MODULES_IN_A_FOLDER] == []


def test_the_tests_mirror_the_tree():
    folders = {file.parent.relative_to(ROOT / "test") for file in ROOT.glob("test/**/test_*.py")}
    assert [folder for folder in folders if not (PACKAGE / folder).is_dir()] == []


@pytest.mark.parametrize("module", RELEASED | RELEASED_WITH_ROS)
def test_released_names_import_from_where_they_were(module):
    if module in RELEASED_WITH_ROS:
        pytest.importorskip("rclpy")
    for name in (RELEASED | RELEASED_WITH_ROS)[module].split():
        assert pkgutil.resolve_name(f"{module}:{name}").__name__ == name
