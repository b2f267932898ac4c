import pytest
from PIL import Image
from support import camera, random_images

from keepsake_ros import Memory
from keepsake_ros.rotations import quaternion_of


@pytest.fixture
def snapshot(tmp_path, tiny_encoder):
    memory = Memory(encoder=tiny_encoder)
    memory.update([camera(), camera(x=1, yaw=90)], random_images(2))
    memory.save(tmp_path / "map.keepsake")
    return tmp_path / "map.keepsake"


def test_a_snapshot_answers_by_pose_and_by_image(keepsake, snapshot, tmp_path):
    def ids(*view):
        return [each["id"] for each in keepsake("query", snapshot, "-k", 1, *view)["found"]]

    assert ids("--pose", 1, 0, 0, 85) == [1]
    assert ids("--pose", 0, 0, 0, *quaternion_of(camera(yaw=5))) == [0]
    assert ids("--pose", -500, 0, 0, 180) == []
    Image.fromarray(random_images(2)[1]).save(tmp_path / "seen.png")
    assert ids("--image", tmp_path / "seen.png") == [1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--pose", 1, 2, 3], "X Y Z YAW"),
        (["--pose", 1, 2, 3, "nan"], "X Y Z YAW"),
        (["--frame", "base_link"], "for a running node"),
        (["--image", __file__], "test_query.py"),
        (["--pose", 0, 0, 0, 0, "--out", "map.keepsake"], "should end in .png"),
    ],
)
def test_a_bad_query_gets_one_message(keepsake, arguments, message):
    assert message in keepsake("query", "map.keepsake", *arguments)
