"""Asks a running node or a snapshot what it remembers of a view, and draws the answer."""

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keepsake_ros.cli.keyframes import keyframe_json
from keepsake_ros.cli.operate.node_options import add_node_options, node_from
from keepsake_ros.cli.options import add_options, given_options
from keepsake_ros.errors import InputError
from keepsake_ros.files import written_whole
from keepsake_ros.settings.memory import MemorySettings

if TYPE_CHECKING:
    from keepsake_ros.geometry.poses import Floats
    from keepsake_ros.intake.messages import Pixels
    from keepsake_ros.pictures.answers import Answer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "A .keepsake file to ask in place of a running node."
    parser.add_argument("snapshot", type=Path, nargs="?", help=text)
    view = parser.add_mutually_exclusive_group(required=True)
    text = (
        "X Y Z YAW: a level camera in a world with z up, in metres and degrees. "
        "X Y Z QX QY QZ QW: any pose with optical axes, or an upright robot's for a node."
    )
    view.add_argument("--pose", type=float, nargs="+", metavar="N", help=text)
    text = "A tf frame: the camera's, the robot's, or a place for the robot. It needs a node."
    view.add_argument("--frame", metavar="NAME", help=text)
    view.add_argument("--image", type=Path, metavar="FILE", help="Find keyframes that look alike.")
    parser.add_argument("-k", type=int, default=4, help="The most keyframes to find. Default: 4.")
    parser.add_argument("--out", type=Path, metavar="FILE", help="Write the answer as a PNG.")
    add_node_options(parser)
    overrides = parser.add_argument_group("for a snapshot, in place of what it was saved with")
    add_options(overrides, MemorySettings, ("policy", "rule", "encoder"))


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    if arguments.out and arguments.out.suffix.lower() != ".png":
        raise InputError(f"--out should end in .png, but is {arguments.out}")
    if arguments.snapshot and (arguments.frame or arguments.node):
        raise InputError("--frame and --node are for a running node, not for a snapshot")
    if not arguments.snapshot and given_options(arguments, MemorySettings):
        raise InputError("--policy, --rule and --encoder are for a snapshot: a node has its own")
    images = [_read_image(arguments.image)] if arguments.image else None
    poses = _poses_from(arguments.pose) if arguments.pose else None
    if arguments.snapshot:
        answer, scene_depth = _ask_snapshot(arguments, poses, images)
    else:
        answer, scene_depth = _ask_node(arguments, poses, images)
    if arguments.out:
        _write_picture(arguments.out, answer, scene_depth)
    hits = answer.hits
    return {
        "version": hits.version,
        "coverage": None if images else float(hits.coverage[0]),
        "found": [
            keyframe_json(hits.keyframe(0, rank)) | {"score": float(hits.scores[0, rank])}
            for rank in range(hits.found[0].sum())
        ],
        "picture": arguments.out and str(arguments.out),
    }


def _read_image(path: Path) -> "Pixels":
    from keepsake_ros.intake.images import open_compressed

    try:
        return open_compressed(path.read_bytes()).decode()
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _poses_from(numbers: list[float]) -> "Floats":
    """(1,4,4)"""
    from keepsake_ros.rotations import camera_pose, pose_matrix

    if len(numbers) not in (4, 7) or not all(map(math.isfinite, numbers)):
        raise InputError(f"--pose should be X Y Z YAW, or X Y Z QX QY QZ QW, not {numbers}")
    if len(numbers) == 4:
        return camera_pose(numbers[:3], math.radians(numbers[3]))[None]
    return pose_matrix(numbers[:3], numbers[3:])[None]


def _ask_snapshot(
    arguments: argparse.Namespace, poses: "Floats | None", images: "list[Pixels] | None"
) -> tuple["Answer", float]:
    from keepsake_ros.memory.conventions import DEFAULT_CONVENTIONS
    from keepsake_ros.memory.memory import Memory
    from keepsake_ros.pictures.answers import Answer
    from keepsake_ros.retrieval.rule import scene_depth_of

    overrides = given_options(arguments, MemorySettings)
    memory = Memory.load(arguments.snapshot, conventions=DEFAULT_CONVENTIONS, **overrides)
    if poses is None:
        hits = memory.retrieve_by_image(images, arguments.k)
    else:
        hits = memory.retrieve(poses, arguments.k)
    return Answer(hits, poses, images=images), scene_depth_of(memory.bank, memory.settings)


def _ask_node(
    arguments: argparse.Namespace, poses: "Floats | None", images: "list[Pixels] | None"
) -> tuple["Answer", float]:
    import numpy as np

    from keepsake_ros.geometry.scale import ROOM_DEPTH
    from keepsake_ros.pictures.answers import Answer

    with node_from(arguments) as node, node.client() as client:
        if images:
            return Answer(client.retrieve_by_image(images, arguments.k), images=images), ROOM_DEPTH
        client.frame_id = arguments.frame or ""
        cameras = client.camera_poses(np.eye(4)[None] if poses is None else poses)
        client.frame_id = ""
        hits = client.retrieve(cameras, arguments.k, pose_frame="optical")
        return Answer(hits, cameras), ROOM_DEPTH


def _write_picture(path: Path, answer: "Answer", scene_depth: float) -> None:
    from PIL import Image

    from keepsake_ros.pictures.answers import draw_answer

    with written_whole(path) as file:
        Image.fromarray(draw_answer(answer, scene_depth)).save(file, "PNG")


def describe(result: dict[str, Any]) -> str:
    lines = []
    for keyframe in result["found"]:
        position = ", ".join(f"{value:.2f}" for value in keyframe["position"])
        lines.append(f"Keyframe {keyframe['id']}: score {keyframe['score']:.2f}, at ({position})")
    if not lines:
        lines.append("Nothing stored shows this view.")
    elif result["coverage"] is not None:
        lines.append(f"Together they see {result['coverage']:.0%} of the view.")
    if result["picture"]:
        lines.append(f"Wrote {result['picture']}")
    return "\n".join(lines)
