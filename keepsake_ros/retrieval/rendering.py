"""Reprojects keyframes into target views: what the memory knows of each."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros import limits
from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.keyframe import Keyframe, Origin
from keepsake_ros.compute.arrays import ArrayLike
from keepsake_ros.compute.device import finish_work, full_precision, query_stream, uploaded
from keepsake_ros.errors import InputError
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.geometry.projection import Cameras
from keepsake_ros.geometry.scale import ROOM_DEPTH
from keepsake_ros.retrieval import checked_targets, retrieve
from keepsake_ros.retrieval.hits import Hits
from keepsake_ros.retrieval.painter import Painter, ranks_of
from keepsake_ros.retrieval.rule import blocks, scene_depth_of, trust_of
from keepsake_ros.retrieval.work import check_render_work
from keepsake_ros.settings.memory import MemorySettings

# Without depth a view is exact only for a pure rotation. This share of the scene's depth in travel
# misplaces a surface at half or twice that depth by 3 to 6 degrees.
GUESS_WITHIN = 0.1
# Preparing keyframes is a third of the work of one view. Keeping this many pixels takes 25 MB.
_MOST_KEPT_PIXELS = 1 << 21


@dataclass(frozen=True, eq=False)
class Rendered:
    """What is known of N views, as tensors on the memory's device.

    Attributes:
        images: (N,H,W,3) uint8 RGB, black where `mask` is false.
        mask: (N,H,W) bool, true where a keyframe shows the pixel.
        depth: (N,H,W) float32 metres along the optical axis. It is 0 where `mask` is false, and
            where the keyframe that shows the pixel has no depth.
        hits: The keyframes that were drawn, if a memory chose them.
    """

    images: torch.Tensor
    mask: torch.Tensor
    depth: torch.Tensor
    hits: Hits | None = None


def render_bank(
    bank: Bank,
    settings: MemorySettings,
    poses: ArrayLike,
    intrinsics: ArrayLike | None,
    k: int,
    exclude: Iterable[int] | None,
    origin: Origin | None,
    joint: bool,
) -> Rendered:
    """Retrieves k keyframes for each pose, or for all together, and draws them."""
    device = bank.device
    with full_precision(device):
        targets, cameras = checked_targets(bank, settings, poses, intrinsics)
        check_render_work(len(targets), *_size_of(cameras), k)
        hits = retrieve(bank, settings, targets, k, None, cameras, exclude, origin, joint)
        keyframes, ids = list(hits.keyframes.values()), np.array(list(hits.keyframes), np.int64)
        if keyframes and not any(keyframe.has_image for keyframe in keyframes):
            raise InputError("these keyframes have no images to render: give update() images")
        chosen = np.array([np.isin(ids, row) for row in hits.ids])
        with query_stream(device):
            rendered = render(
                keyframes,
                targets,
                cameras,
                device,
                chosen=chosen,
                trust=trust_of(bank)[np.searchsorted(bank.ids, ids)],
                scene_depth=scene_depth_of(bank, settings),
                kept=bank.rules.setdefault("painter", {}),
            )
            finish_work(device)
        if device.type == "cuda":
            # Made on the queries' stream, they must not be reused while the caller's still reads.
            for tensor in (rendered.images, rendered.mask, rendered.depth):
                tensor.record_stream(torch.cuda.current_stream(device))
    return replace(rendered, hits=hits)


def render(
    keyframes: Sequence[Keyframe],
    poses: Floats,
    intrinsics: Floats,
    device: torch.device,
    *,
    chosen: NDArray[np.bool_] | None = None,
    trust: Floats | None = None,
    scene_depth: float = ROOM_DEPTH,
    guess_within: float = GUESS_WITHIN,
    kept: dict[object, Painter] | None = None,
) -> Rendered:
    """Draws K keyframes into N views.

    Near surfaces hide far ones. Where several keyframes show one surface, the pixel comes from the
    most trusted, and then from the nearest camera, with observed keyframes preferred.

    Args:
        keyframes: Those without an image are left out.
        poses: (N,4,4) rigid camera-to-world matrices, with optical axes.
        intrinsics: (N,6) rows of fx, fy, cx, cy, width and height, all of one size.
        device: Where the work is done and the result lives.
        chosen: (N,K) flags for the keyframes that each view may use. All, by default.
        trust: (K,) numbers. A keyframe shows only where no more trusted one does.
        scene_depth: A keyframe without depth is taken to show a wall this many metres away.
        guess_within: Such a keyframe, or a wide gap in a keyframe's depth, is drawn only if its
            camera is within this share of that depth from the view's. Infinity always draws it.
        kept: Holds the last prepared keyframes from one call to the next, for one bank.

    Raises:
        InputError: The views differ in size.
    """
    width, height = _size_of(intrinsics)
    has_image = np.array([keyframe.has_image for keyframe in keyframes], bool)
    chosen = np.tile(has_image, (len(poses), 1)) if chosen is None else chosen & has_image
    with full_precision(device):
        shape = len(poses), height, width
        rendered = Rendered(
            torch.zeros((*shape, 3), dtype=torch.uint8, device=device),
            torch.zeros(shape, dtype=torch.bool, device=device),
            torch.zeros(shape, dtype=torch.float32, device=device),
        )
        if not chosen.any():
            return rendered
        all_poses = np.concatenate([[keyframe.pose for keyframe in keyframes], poses])
        all_rows = np.concatenate([[keyframe.intrinsics for keyframe in keyframes], intrinsics])
        cameras = Cameras.of(all_poses, all_rows, all_poses[0, :3, 3], device, torch.float64)
        targets = cameras.take(slice(len(keyframes), None))
        (ranks,) = uploaded([torch.from_numpy(ranks_of(keyframes, trust))], device)
        for views, rows in _runs(chosen):
            key = tuple(keyframe.id for keyframe in keyframes), tuple(rows)
            painter = kept.get(key) if kept else None
            if painter is None:
                painter = Painter(
                    [keyframes[row] for row in rows],
                    Cameras(*(torch.stack([part[row] for row in rows]) for part in cameras)),
                    torch.stack([ranks[row] for row in rows]),
                    scene_depth,
                    guess_within,
                )
                if kept is not None and painter.pixels <= _MOST_KEPT_PIXELS:
                    kept.clear()
                    kept[key] = painter
            for block in blocks(views, width * height * len(rows), device):
                images, mask, depth = painter.paint(targets.take(block), height, width)
                rendered.images[block] = images
                rendered.mask[block] = mask
                rendered.depth[block] = depth
    return rendered


def _runs(chosen: NDArray[np.bool_]) -> Iterable[tuple[range, list[int]]]:
    """Consecutive views that use the same keyframes, with the rows of those keyframes."""
    start = 0
    for rows, run in itertools.groupby(np.flatnonzero(flags).tolist() for flags in chosen):
        end = start + len(list(run))
        if rows:
            yield range(start, end), rows
        start = end


def _size_of(intrinsics: Floats) -> tuple[int, int]:
    sizes = intrinsics[:, 4:].round()
    if (sizes != sizes[0]).any():
        raise InputError("the views of one render should all have the same width and height")
    width, height = map(int, sizes[0])
    if max(width, height) > limits.MAX_IMAGE_SIDE:
        raise InputError(
            f"a view of {width}x{height} is past the limit of {limits.MAX_IMAGE_SIDE} pixels a side"
        )
    return width, height
