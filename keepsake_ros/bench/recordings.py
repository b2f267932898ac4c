"""Recordings into the memory, in Python and through the command line."""

import functools
import importlib.util
import json
import math
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2

from keepsake_ros.bench.encoding import (
    PAPERS_PATH,
    cpu_ms,
    model_folder,
    papers_ms_per_frame,
    stock_cpu_ms_per_frame,
)
from keepsake_ros.bench.timing import Bench, Figure
from keepsake_ros.demo import room
from keepsake_ros.errors import KeepsakeError
from keepsake_ros.evaluation.replay import replay
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.messages import SECOND, CameraImage
from keepsake_ros.intake.posed_frame import remember
from keepsake_ros.memory.memory import Memory
from keepsake_ros.rotations import camera_pose, placement_of
from keepsake_ros.sources import SourceOptions, open_recording
from keepsake_ros.sources.conventions import with_conventions

_KEEPSAKE = (sys.executable, "-m", "keepsake_ros")
_NO_NETWORKS = ("--encoder", "none", "--judge", "none")
_FRAME_RATE = 30
_DRAWN_SECONDS = 20
# The slow handheld camera's steady motion, in metres and radians a second...
_HANDHELD_SPEED = 0.15
_HANDHELD_TURN = math.radians(8)
# ...and its sway, in metres and radians, at about this many swings a second.
_SWAY_METRES = 0.01
_SWAY_ANGLE = math.radians(0.5)
_SWAY_RATE = 1.5


def images_to_bank(bench: Bench) -> Iterator[Figure]:
    encoder, note = model_folder(bench.settings.encoder, bench.scratch)
    per_frame = papers_ms_per_frame(bench)
    for path in _recordings(bench):
        ms = bench.once(_replaying(path, bench, encoder)[0])
        baseline = len(_stamps(path)) * per_frame
        yield Figure(f"images_to_bank_{path.name}", ms, PAPERS_PATH, baseline, note=note)
    # On a GPU, CPU time says nothing about the model's work.
    if bench.device.type == "cpu" and bench.settings.encoder != "none":
        yield from _replay_cpu_times(bench, encoder, note)


def _replay_cpu_times(bench: Bench, encoder: str, note: str) -> Iterator[Figure]:
    per_frame = stock_cpu_ms_per_frame(bench)
    for path in [*_recordings(bench), _drawn(bench, "slow_handheld", _handheld_pose)]:
        work, memory = _replaying(path, bench, encoder)
        ms = cpu_ms(work)
        frames = len(_stamps(path))
        baseline = "the CPU time of stock float32 transformers on every frame"
        about = f"{memory.bank.next_id} of {frames} frames considered {note}".strip()
        yield Figure(f"replay_cpu_{path.name}", ms, baseline, frames * per_frame, note=about)


def _replaying(path: Path, bench: Bench, encoder: str) -> tuple[Callable[[], object], Memory]:
    """The call that replays a recording, and the new memory that it fills."""
    memory = Memory(bench.settings, encoder=encoder)
    memory.load_encoder()
    recording = open_recording(path, SourceOptions())
    add_to_memory = functools.partial(remember, memory)
    return functools.partial(replay, recording, bench.settings, add_to_memory), memory


def convention_check(bench: Bench) -> Iterator[Figure]:
    """The check of poses against images, which comes before a recording is read."""
    for path in _recordings(bench):
        recording = open_recording(path, SourceOptions())
        ms = bench.once(functools.partial(with_conventions, recording, bench.settings))
        stamps = _stamps(path)
        real_ms = 1000 * (max(stamps) - min(stamps)) / SECOND
        yield Figure(f"convention_check_{path.name}", ms, "real time", real_ms)


def commands(bench: Bench) -> Iterator[Figure]:
    empty = functools.partial(_run, sys.executable, "-c", "")
    yield bench.timed(
        "help", functools.partial(_run, *_KEEPSAKE, "--help"), "an empty Python", empty
    )
    config = bench.scratch / "settings.yaml"
    encoder, note = model_folder(bench.settings.encoder, bench.scratch)
    config.write_text(json.dumps(bench.settings.given | {"encoder": encoder}))

    def command(name: str, seconds: float, *arguments: object) -> Figure:
        ms = bench.once(functools.partial(_run, *_KEEPSAKE, *arguments, "--config", config))
        return Figure(name, ms, "real time", 1000 * seconds, note=note)

    out = "--out", bench.scratch / "out"
    for path in _recordings(bench):
        stamps = _stamps(path)
        seconds = (max(stamps) - min(stamps)) / SECOND
        yield command(f"replay_{path.name}", seconds, "replay", path)
        cache = "--cache", bench.scratch / "cache"
        sweep = "evaluate", path, *out, *cache, *_NO_NETWORKS
        yield command(f"evaluate_poses_{path.name}", seconds, *sweep)
        # The same again finds everything in the cache, and only writes the report.
        yield command(f"report_{path.name}", seconds, *sweep)


def simulation(bench: Bench) -> Iterator[Figure]:
    """Without networks, which the other figures cover."""
    if importlib.util.find_spec("mujoco") is None:
        raise ModuleNotFoundError(name="mujoco")

    path, frames = ("round-trip-90", 153) if bench.quick else ("round-trip-360", 609)
    loop = *_KEEPSAKE, "simulate", "--path", path, *_NO_NETWORKS
    ms = bench.once(functools.partial(_run, *loop, "--out", bench.scratch / "out", "--compare"))
    yield Figure("simulate", ms, "real time", 1000 * frames / _FRAME_RATE)


def _run(*command: object) -> None:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise KeepsakeError(f"a command that was being timed failed: {done.stderr.strip()}")


def _stamps(path: Path) -> list[int]:
    messages = open_recording(path, SourceOptions()).messages()
    return [message.stamp_ns for message in messages if isinstance(message, CameraImage)]


def _recordings(bench: Bench) -> list[Path]:
    """Without any of the user's, a tour of the demo's room."""
    return bench.recordings or [_drawn(bench, "room", _tour_pose)]


def _tour_pose(seconds: float) -> Floats:
    return room.tour_pose(seconds / _DRAWN_SECONDS)


def _handheld_pose(seconds: float) -> Floats:
    swing = 2 * math.pi * _SWAY_RATE * seconds
    along = _HANDHELD_SPEED * (seconds - _DRAWN_SECONDS / 2)
    position = along, _SWAY_METRES * math.sin(swing), _SWAY_METRES * math.sin(2 * swing)
    yaw = _HANDHELD_TURN * seconds + _SWAY_ANGLE * math.sin(swing)
    return camera_pose(position, yaw, _SWAY_ANGLE * math.cos(swing))


def _drawn(bench: Bench, name: str, pose_at: Callable[[float], Floats]) -> Path:
    """The demo's room as a TUM folder, at 640x480 and 30 Hz. `pose_at` takes seconds."""
    folder = bench.scratch / name
    if folder.exists():
        return folder
    folder.mkdir()
    scene = room.Room()
    images = []
    poses = []
    for frame in range(_FRAME_RATE * (1 if bench.quick else _DRAWN_SECONDS)):
        pose = pose_at(frame / _FRAME_RATE)
        stamp = 1 + frame / _FRAME_RATE
        cv2.imwrite(str(folder / f"{frame}.jpg"), cv2.resize(scene.render(pose), (640, 480)))
        images.append(f"{stamp:.6f} {frame}.jpg")
        position, quaternion = placement_of(pose)
        poses.append(" ".join(f"{value:.6f}" for value in (stamp, *position, *quaternion)))
    (folder / "rgb.txt").write_text("\n".join(images))
    (folder / "groundtruth.txt").write_text("\n".join(poses))
    return folder
