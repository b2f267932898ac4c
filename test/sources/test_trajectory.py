import numpy as np
import pytest

from keepsake_ros import InputError
from keepsake_ros.cli import sources as cli
from keepsake_ros.sources import SourceOptions
from keepsake_ros.sources.formats import FORMATS
from keepsake_ros.sources.trajectory import read_trajectory

STAMP_NS = 1_700_000_000_500_000_000
PLACEMENT = [1, 2, 3, 0.1, 0.5, 0.7, -0.5]
KITTI_ROW = "1 0 0 4 0 1 0 5 0 0 1 6"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "poses.txt").write_text(text)
        return read_trajectory(tmp_path / "poses.txt", SourceOptions(**options))

    return read


@pytest.mark.parametrize(
    "text",
    [
        "# format: timestamp tx ty tz qw qx qy qz\n1700000000.5 1 2 3 -0.5 0.1 0.5 0.7",
        "# we log timestamp tx ty tz qw qx qy qz in SI\n1700000000.5 1 2 3 -0.5 0.1 0.5 0.7",
        "qw,qz,qy,qx,tz,ty,tx,timestamp\n-0.5,0.7,0.5,0.1,3,2,1,1700000000.5",
        "time x y z q0 q1 q2 q3\n1700000000.5 1 2 3 -0.5 0.1 0.5 0.7",
        "id,t [ms],x,y,z,qx,qy,qz,qw,note\n7,1700000000500,1,2,3,0.1,0.5,0.7,-0.5,checked",
        f"timestamp,px,py,pz,qx,qy,qz,qw,vx,vy,vz\n{STAMP_NS},1,2,3,0.1,0.5,0.7,-0.5,9,9,9",
        "%time,field.header.stamp,field.pose.position.x,field.pose.position.y,"
        "field.pose.position.z,field.pose.orientation.x,field.pose.orientation.y,"
        f"field.pose.orientation.z,field.pose.orientation.w\n5,{STAMP_NS},1,2,3,0.1,0.5,0.7,-0.5",
        "# yaw is free\n1700000000.5 1 2 3 0.1 0.5 0.7 -0.5",
        f"{STAMP_NS},1,2,3,-0.5,0.1,0.5,0.7,9,9,9,",
        f"{STAMP_NS}.000000 1 2 3 0.1 0.5 0.7 -0.5",
    ],
)
def test_columns_are_read_by_their_names_and_stamps_in_any_unit(read, text):
    trajectory = read(text)
    assert trajectory.stamps.tolist() == [STAMP_NS]
    assert trajectory.placements.tolist() == [PLACEMENT]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t x y z w x y z\n1.5 0 0 0 1 0 0 0", "does not name one stamp"),
        ("t frame x y z qx qy qz\n1.5 0 0 0 0 1 0 0", "does not name one stamp"),
        ("id t x y z roll pitch yaw\n1 1.5 0 0 0 0 0 1", "does not name one stamp"),
        ("t tx ty tz qx qy qz qw\n1.5 0 0 0 0 0 0 1 9", "8 fields, as its header has"),
        (f"1.5,0,0,0,1,0,0,0{',0' * 9}", "timestamp tx ty tz qx qy qz qw"),
        ("n/a 0 0 0 0 0 0 1\n2 0 0 0 0 0 0 1", "line 1 should be a row that starts with a number"),
        ("#N/A 0 0 0 0 0 0 1\n2 0 0 0 0 0 0 1", "line 1 should be a row that starts with a number"),
        ("nan 0 0 0 0 0 0 1", "whose stamp is a number"),
    ],
)
def test_a_doubt_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("format", "quaternion"), [("tum", "0.1 0.5 0.7 -0.5"), ("euroc", "-0.5 0.1 0.5 0.7")]
)
def test_bare_nanoseconds_get_both_hints_and_each_is_right(read, format, quaternion):
    text = f"{STAMP_NS} 1 2 3 {quaternion}"
    with pytest.raises(InputError, match=f"--trajectory-format {format}"):
        read(text)
    trajectory = read(text, trajectory_format=format)
    assert (trajectory.stamps.tolist(), trajectory.placements.tolist()) == ([STAMP_NS], [PLACEMENT])


def test_a_lost_kitti_pose_costs_one_frame(read):
    positions = read("\n".join([KITTI_ROW, " ".join(["nan"] * 12), KITTI_ROW])).placements[:, :3]
    np.testing.assert_array_equal(positions, [[4, 5, 6], [np.nan] * 3, [4, 5, 6]])


@pytest.mark.parametrize("lost", range(4))
def test_a_row_without_a_stamp_keeps_its_place_as_a_lost_pose(read, lost):
    rows = [f"{'nan' if row == lost else 5 + row} {row} 0 0 0 0 0 1" for row in range(4)]
    trajectory = read("\n".join(rows))
    assert (trajectory.stamps / 1e9).tolist() == [5, 6, 7, 8]
    expected = [np.nan if row == lost else row for row in range(4)]
    np.testing.assert_array_equal(trajectory.placements[:, 0], expected)
    assert "have no stamp" in trajectory.notes[0]


def test_the_command_line_offers_every_format():
    assert set(cli.FORMATS) == FORMATS.keys()
