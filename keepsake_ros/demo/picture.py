"""One picture of the path, the retained views and the retrievals."""

from collections.abc import Sequence

import cv2
import numpy as np

from keepsake_ros.demo import room
from keepsake_ros.demo.outcome import Outcome
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.messages import Pixels
from keepsake_ros.pictures import sheets

_PATH, _KEPT, _TARGET = (120, 125, 135), (70, 190, 255), (255, 160, 50)
_MAP_SIZE = (700, 620)
_MAP_SCALE = 72


def draw(scene: room.Room, targets: Floats, outcome: Outcome) -> Pixels:
    views = outcome.retained
    kept = [sheets.tile(view.image, str(id), 128) for id, view in views.items()]
    received = outcome.diagnostics["frames_received"]
    bank = sheets.sheet(kept, f"The {len(kept)} views retained, of {received} frames", 6)
    asked = [
        sheets.tile(scene.render(pose), f"query {_letter(i)}" + _aside(pose), 183)
        for i, pose in enumerate(targets)
    ]
    answers = [
        sheets.tile(views[hit[0]].image, f"keyframe {hit[0]}: {hit[1]:.2f}", 183)
        if hit
        else sheets.tile(None, "nothing sees this", 183)
        for hit in outcome.hits
    ]
    caption = "What each query's pose really sees, and below it, what the memory returned"
    retrievals = sheets.sheet(asked + answers, caption, len(targets))

    top = max(_MAP_SIZE[1], len(bank))
    picture = sheets.blank(retrievals.shape[1], top + len(retrievals))
    picture[: _MAP_SIZE[1], : _MAP_SIZE[0]] = _map(targets, outcome)
    picture[: len(bank), -bank.shape[1] :] = bank
    picture[top:] = retrievals
    return picture


def _map(targets: Floats, outcome: Outcome) -> Pixels:
    picture = sheets.blank(*_MAP_SIZE)
    sheets.write(
        picture, "From above: the path (grey), keyframes (blue), queries (orange)", (3, 18)
    )
    cv2.rectangle(picture, _pixel(-room.HALF_SIZE), _pixel(room.HALF_SIZE), _PATH, 2)
    path = [_pixel(room.tour_pose(share)[:3, 3]) for share in np.linspace(0, 1, room.FRAMES)]
    cv2.polylines(picture, [np.array(path, np.int32)], False, _PATH, 1, cv2.LINE_AA)
    for id, view in outcome.retained.items():
        _camera(picture, view.pose, str(id), _KEPT)
    for index, (pose, hit) in enumerate(zip(targets, outcome.hits, strict=True)):
        _camera(picture, pose, _letter(index), _TARGET)
        if hit:
            found = outcome.retained[hit[0]].pose
            cv2.line(picture, _pixel(pose[:3, 3]), _pixel(found[:3, 3]), sheets.INK, 1, cv2.LINE_AA)
    return picture


def _camera(picture: Pixels, pose: Floats, label: str, colour: Sequence[int]) -> None:
    position, right, forward = pose[:3, 3], pose[:3, 0], pose[:3, 2]
    corners = [position, *(position + 0.3 * forward + side * right for side in (-0.2, 0.2))]
    outline = np.array([_pixel(corner) for corner in corners], np.int32)
    cv2.polylines(picture, [outline], True, colour, 1, cv2.LINE_AA)
    x, y = _pixel(position + (-0.22 if label.isalpha() else 0.55) * forward)
    sheets.write(picture, label, (x - 4 * len(label), y + 4), colour)


def _pixel(point: Floats) -> tuple[int, int]:
    width, height = _MAP_SIZE
    return round(width / 2 + _MAP_SCALE * point[0]), round(height / 2 - _MAP_SCALE * point[1])


def _letter(index: int) -> str:
    return chr(ord("A") + index)


def _aside(pose: Floats) -> str:
    return "" if room.contains(pose) else f", {np.linalg.norm(pose[:3, 3]):.0f} m away"
