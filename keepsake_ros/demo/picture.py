"""One picture of the path, the retained views and the retrievals."""

from collections.abc import Sequence

import cv2
import numpy as np

from keepsake_ros.demo import room
from keepsake_ros.demo.outcome import Outcome
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.messages import Pixels
from keepsake_ros.pictures import sheets

_PATH = (120, 125, 135)
_KEPT = (70, 190, 255)
_TARGET = (255, 160, 50)
_MAP_WIDTH = 700
_MAP_HEIGHT = 620
_PIXELS_PER_METRE = 72
_KEYFRAME_TILE_WIDTH = 128
_KEYFRAMES_IN_A_ROW = 6
_QUERY_TILE_WIDTH = 183
# On the map, in metres. A camera is a triangle; a keyframe's label is ahead, and a query's behind.
_CAMERA_LENGTH = 0.3
_CAMERA_HALF_WIDTH = 0.2
_KEYFRAME_LABEL_AHEAD = 0.55
_QUERY_LABEL_AHEAD = -0.22
_HALF_LETTER_PIXELS = 4


def draw(scene: room.Room, targets: Floats, outcome: Outcome) -> Pixels:
    """The map and the retained views side by side, above the queries and their answers."""
    bank = _retained_views(outcome)
    retrievals = _retrievals(scene, targets, outcome)
    top = max(_MAP_HEIGHT, len(bank))
    picture = sheets.blank(retrievals.shape[1], top + len(retrievals))
    picture[:_MAP_HEIGHT, :_MAP_WIDTH] = _map(targets, outcome)
    picture[: len(bank), -bank.shape[1] :] = bank
    picture[top:] = retrievals
    return picture


def _retained_views(outcome: Outcome) -> Pixels:
    views = outcome.retained
    tiles = [sheets.tile(view.image, str(id), _KEYFRAME_TILE_WIDTH) for id, view in views.items()]
    caption = f"The {len(tiles)} views retained, of {outcome.diagnostics['frames_received']} frames"
    return sheets.sheet(tiles, caption, _KEYFRAMES_IN_A_ROW)


def _retrievals(scene: room.Room, targets: Floats, outcome: Outcome) -> Pixels:
    asked = [
        sheets.tile(scene.render(pose), _query_label(index, pose), _QUERY_TILE_WIDTH)
        for index, pose in enumerate(targets)
    ]
    answers = [_answer(outcome, hit) for hit in outcome.hits]
    caption = "What each query's pose really sees, and below it, what the memory returned"
    return sheets.sheet(asked + answers, caption, len(targets))


def _answer(outcome: Outcome, hit: tuple[int, float] | None) -> Pixels:
    if hit is None:
        return sheets.tile(None, "nothing sees this", _QUERY_TILE_WIDTH)
    id, score = hit
    return sheets.tile(outcome.retained[id].image, f"keyframe {id}: {score:.2f}", _QUERY_TILE_WIDTH)


def _map(targets: Floats, outcome: Outcome) -> Pixels:
    picture = sheets.blank(_MAP_WIDTH, _MAP_HEIGHT)
    sheets.write(
        picture, "From above: the path (grey), keyframes (blue), queries (orange)", (3, 18)
    )
    cv2.rectangle(picture, _pixel(-room.HALF_SIZE), _pixel(room.HALF_SIZE), _PATH, 2)
    path = [_pixel(room.tour_pose(share)[:3, 3]) for share in np.linspace(0, 1, room.FRAMES)]
    cv2.polylines(picture, [np.array(path, np.int32)], False, _PATH, 1, cv2.LINE_AA)
    for id, view in outcome.retained.items():
        _camera(picture, view.pose, _KEPT, str(id), _KEYFRAME_LABEL_AHEAD)
    for index, (pose, hit) in enumerate(zip(targets, outcome.hits, strict=True)):
        _camera(picture, pose, _TARGET, _letter(index), _QUERY_LABEL_AHEAD)
        if hit:
            found = outcome.retained[hit[0]].pose
            cv2.line(picture, _pixel(pose[:3, 3]), _pixel(found[:3, 3]), sheets.INK, 1, cv2.LINE_AA)
    return picture


def _camera(
    picture: Pixels, pose: Floats, colour: Sequence[int], label: str, label_ahead: float
) -> None:
    right, _, forward, position = pose[:3].T
    front = position + _CAMERA_LENGTH * forward
    corners = [position, front - _CAMERA_HALF_WIDTH * right, front + _CAMERA_HALF_WIDTH * right]
    outline = np.array([_pixel(corner) for corner in corners], np.int32)
    cv2.polylines(picture, [outline], True, colour, 1, cv2.LINE_AA)
    x, y = _pixel(position + label_ahead * forward)
    corner = x - _HALF_LETTER_PIXELS * len(label), y + _HALF_LETTER_PIXELS
    sheets.write(picture, label, corner, colour)


def _pixel(point: Floats) -> tuple[int, int]:
    x, y = _PIXELS_PER_METRE * point[:2]
    return round(_MAP_WIDTH / 2 + x), round(_MAP_HEIGHT / 2 - y)


def _letter(index: int) -> str:
    return chr(ord("A") + index)


def _query_label(index: int, pose: Floats) -> str:
    label = f"query {_letter(index)}"
    return label if room.contains(pose) else f"{label}, {np.linalg.norm(pose[:3, 3]):.0f} m away"
