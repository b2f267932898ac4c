"""Recordings into the memory, in Python and through the command line."""

import functools
import importlib.util
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import cv2

from keepsake_ros.bench.encoding import PAPERS_PATH, model_folder, papers_ms_per_frame
from keepsake_ros.bench.timing import Bench, Figure
from keepsake_ros.demo import room
from keepsake_ros.errors import KeepsakeError
from keepsake_ros.evaluation.replay import replay
from keepsake_ros.intake.messages import SECOND, CameraImage
from keepsake_ros.intake.posed_frame import remember
from keepsake_ros.memory.memory import Memory
from keepsake_ros.rotations import placement_of
from keepsake_ros.sources import SourceOptions, open_recording
from keepsake_ros.sources.conventions import with_conventions

_KEEPSAKE = (sys.executable, "-m", "keepsake_ros")
_NO_NETWORKS = ("--encoder", "none", "--judge", "none")
_FRAME_RATE = 30
_TOUR_FRAMES = 600


def images_to_bank(bench: Bench) -> Iterator[Figure]:
    encoder, note = model_folder(bench.settings.encoder, bench.scratch)
    per_frame = papers_ms_per_frame(bench)
    for path in _recordings(bench):
        memory = Memory(bench.settings, encoder=encoder)
        memory.load_encoder()
        recording = open_recording(path, SourceOptions())
        add_to_memory = functools.partial(remember, memory)
        ms = bench.once(functools.partial(replay, recording, bench.settings, add_to_memory))
        frames = len(_stamps(path))
        about = f"{memory.bank.next_id} of {frames} frames encoded {note}".strip()
        yield Figure(f"images_to_bank_{path.name}", ms, PAPERS_PATH, frames * per_frame, note=about)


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
    """Without any of the user's, the demo's room as a TUM folder, at 640x480 and 30 Hz."""
    folder = bench.scratch / "room"
    if bench.recordings or folder.exists():
        return bench.recordings or [folder]
    folder.mkdir()
    scene = room.Room()
    images = []
    poses = []
    for frame in range(_FRAME_RATE if bench.quick else _TOUR_FRAMES):
        pose = room.tour_pose(frame / _TOUR_FRAMES)
        stamp = 1 + frame / _FRAME_RATE
        cv2.imwrite(str(folder / f"{frame}.jpg"), cv2.resize(scene.render(pose), (640, 480)))
        images.append(f"{stamp:.6f} {frame}.jpg")
        position, quaternion = placement_of(pose)
        poses.append(" ".join(f"{value:.6f}" for value in (stamp, *position, *quaternion)))
    (folder / "rgb.txt").write_text("\n".join(images))
    (folder / "groundtruth.txt").write_text("\n".join(poses))
    return [folder]
