"""A query's answer as a picture: each target beside the keyframes that were retrieved for it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.geometry.intrinsics import Intrinsics, intrinsics_rows
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.geometry.scale import ROOM_DEPTH
from keepsake_ros.intake.messages import Pixels
from keepsake_ros.pictures import sheets
from keepsake_ros.retrieval.hits import Hits
from keepsake_ros.retrieval.rendering import render

MOST_TARGETS = 4
MOST_RANKS = 4
TILE_WIDTH = 256
# A hole is chequered, so that it cannot pass for a dark surface.
HOLE_COLOURS = np.array([(70, 40, 80), (100, 55, 110)], np.uint8)
_CHEQUER_SIDE = 8


class Answer(NamedTuple):
    """What was asked, by poses or by images, and what was found."""

    hits: Hits
    # (N,4,4) camera poses in the world frame.
    poses: Floats | None = None
    # None stands for the camera of the newest keyframe that was found.
    intrinsics: Intrinsics | None = None
    images: Sequence[Pixels] | None = None


def draw_answer(answer: Answer, scene_depth: float = ROOM_DEPTH) -> Pixels:
    """An (H,W,3) uint8 sheet with a row for each of up to four targets, from first to last.

    A row starts with the target as its keyframes render it, or with the image that was asked for.
    Its four best keyframes follow. `scene_depth` is for rendering keyframes that have no depth.
    """
    hits = answer.hits
    count, k = hits.ids.shape
    ranks = range(min(k, MOST_RANKS))
    tiles = []
    for target in sheets.evenly(range(count), MOST_TARGETS):
        tiles.append(_target_tile(answer, target, scene_depth))
        tiles += [_hit_tile(hits, target, rank) for rank in ranks]
    return sheets.sheet(tiles, _caption(answer), 1 + len(ranks))


def _caption(answer: Answer) -> str:
    hits = answer.hits
    caption = f"version {hits.version}: {hits.found[:, 0].sum()} of {len(hits.ids)} targets found"
    if answer.poses is None:
        return caption
    return f"{caption}, {hits.coverage.mean():.0%} covered on average"


def _target_tile(answer: Answer, target: int, scene_depth: float) -> Pixels:
    if answer.poses is None:
        image = None if answer.images is None else answer.images[target]
        return sheets.tile(image, f"image {target}", TILE_WIDTH)
    hits = answer.hits
    label = f"target {target}: {hits.coverage[target]:.0%} covered"
    keyframes = [hits.keyframe(target, rank) for rank in range(hits.found[target].sum())]
    if not keyframes:
        return sheets.tile(None, label, TILE_WIDTH)
    camera = answer.intrinsics or hits.keyframes[max(hits.keyframes)].intrinsics
    view = _rendered(keyframes, answer.poses[target], camera, scene_depth)
    return sheets.tile(view, label, TILE_WIDTH)


def _rendered(
    keyframes: Sequence[Keyframe], pose: Floats, camera: Intrinsics, scene_depth: float
) -> Pixels:
    """At a tile's size, whatever the camera's."""
    row = intrinsics_rows(np.array(camera), 1, None, None)
    size = row[:, 4:]
    tile_size = np.maximum(np.rint(size * TILE_WIDTH / size.max()), 1)
    devices = (keyframe.image.device for keyframe in keyframes if keyframe.image is not None)
    rendered = render(
        keyframes,
        pose[None],
        intrinsics_rows(row, 1, tile_size, None),
        next(devices, torch.device("cpu")),
        scene_depth=scene_depth,
    )
    image, mask = rendered.images[0].numpy(force=True), rendered.mask[0].numpy(force=True)
    rows, columns = np.indices(mask.shape) // _CHEQUER_SIDE
    return np.where(mask[..., None], image, HOLE_COLOURS[(rows + columns) % 2])


def _hit_tile(hits: Hits, target: int, rank: int) -> Pixels:
    if not hits.found[target, rank]:
        return sheets.tile(None, "no more" if rank else "nothing stored sees this", TILE_WIDTH)
    keyframe = hits.keyframe(target, rank)
    label = f"keyframe {keyframe.id}: score {hits.scores[target, rank]:.2f}"
    return sheets.keyframe_tile(keyframe, label, TILE_WIDTH)
