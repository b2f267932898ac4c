"""How well the memory redraws real frames that it did not store. Thumbnails stand in for images."""

from dataclasses import replace

import numpy as np
import torch

from keepsake_ros.bank.depth import DEPTH
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.evaluation.scores.stretches import Stretches, in_stretches
from keepsake_ros.evaluation.thumbnails import Thumbnails
from keepsake_ros.evaluation.track import Track
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.lens import as_grid
from keepsake_ros.intake.messages import Pixels
from keepsake_ros.measures.quality import psnr
from keepsake_ros.memory.memory import Memory
from keepsake_ros.pictures.sheets import evenly
from keepsake_ros.retrieval.rendering import render_bank

_TARGETS = 40


def rendering_of(
    track: Track, memory: Memory, rule: str, context_size: int
) -> dict[str, Stretches]:
    """The share of the pixels that `render` draws, and its PSNR there, weighted by that share."""
    targets = np.array(evenly(range(len(track)), _TARGETS))
    is_unstored = ~np.isin(targets, track.offered[memory.bank.ids])
    shares, decibels = np.zeros(len(targets)), np.zeros(len(targets))
    settings = memory.settings.replace(rule=rule)
    hits = memory.retrieve(
        track.poses[targets], context_size, rule, intrinsics=track.intrinsics[targets]
    )
    with track.open_thumbnails() as thumbnails:
        # A trial's keyframes have no pictures. Only those that will be drawn need one.
        keyframes = [
            _pictured(keyframe, track, thumbnails, memory.device)
            if keyframe.id in hits.keyframes
            else keyframe
            for keyframe in memory
        ]
        bank = memory.bank.with_keyframes(keyframes, memory.device)
        unpictured = [id for id in memory.ids if id not in hits.keyframes]
        for index in np.flatnonzero(is_unstored):
            row = targets[index]
            real = thumbnails.image(row)
            camera = _fitted(track.intrinsics[row], real)
            drawn = render_bank(
                bank, settings, track.poses[row], camera, context_size, unpictured, None, False
            )
            mask = drawn.mask[0].numpy(force=True)
            if mask.any():
                shares[index] = mask.mean()
                decibels[index] = psnr(drawn.images[0].numpy(force=True), real, mask)
    return {
        "render_share": in_stretches(shares, is_unstored),
        "render_psnr": in_stretches(decibels * shares, shares),
    }


def _pictured(
    keyframe: Keyframe, track: Track, thumbnails: Thumbnails, device: torch.device
) -> Keyframe:
    row = track.offered[keyframe.id]
    image, depth = thumbnails.image(row), thumbnails.depth(row)
    return replace(
        keyframe,
        image=torch.from_numpy(image).to(device),
        intrinsics=_fitted(track.intrinsics[row], image),
        tensors={} if depth is None else {DEPTH: torch.from_numpy(depth).to(device)},
    )


def _fitted(intrinsics: Floats, thumbnail: Pixels) -> Intrinsics:
    height, width, _ = thumbnail.shape
    return as_grid(Intrinsics.from_row(intrinsics), width, height)
