"""Draws a few keyframes into other cameras.

Each pixel follows its own ray to the surface that each keyframe shows there, takes the best, and
reads its colour at the exact place.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional as F

from keepsake_ros.bank.depth import DEPTH, as_grid, in_metres
from keepsake_ros.bank.generations import inherited_error
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.compute.device import uploaded
from keepsake_ros.geometry import grids
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.geometry.projection import Cameras, cell_rays
from keepsake_ros.geometry.scenery import Scenery

# Surfaces are found on at most this many cells a side. Colours have the view's full resolution.
_MOST_CELLS = 320
_LEAST_GRID = (48, 64)
# A gap in depth is bridged where enough is known within a twentieth of the image's width.
_GAP_SPANS_PER_WIDTH = 20
_LEAST_KNOWN_SHARE = 0.2
# That must be one surface: its standard deviation is at most this share of its nearness.
_MOST_SPREAD = 0.15
_LEAST_KNOWN_NEIGHBOURS = 3
# The first guess at a view's depth has cells of this many of the keyframes' cells a side, and
# coarser ones for surfaces that the view magnifies so many times.
_GUESS_CELL = 4
_MAGNIFICATIONS = (2, 6)
# Surfaces within this share of the nearest are the same one, as measured by different keyframes.
_SAME_SURFACE = 0.12
# What speaks against a source is its camera's distance, in depths of the surface. Being generated
# counts as this many depths, and the distance counts this many times more where depth is guessed.
_GENERATED_COST = 0.25
_COST_OF_GUESSING = 10.0
# Each step down in trust moves a keyframe's surfaces this many times further back.
_SETBACK_PER_TRUST_STEP = 100.0
_MOST_TRUST_STEPS = 8
# A guessed surface may be well off, so only a much nearer one hides it, or a more trusted one.
_GUESS_HIDDEN = 0.1
_UNUSABLE = 1e30
# A cell with so many of its eight neighbours shown is a crack, not a hole.
_NEIGHBOURS_OF_A_CRACK = 6


def ranks_of(keyframes: Sequence[Keyframe], trust: Floats | None) -> NDArray[np.float32]:
    """(K,2): the factor on each keyframe's nearness for its trust, and its own cost as a source."""
    trust = np.ones(len(keyframes)) if trust is None else trust
    steps = np.unique(-trust, return_inverse=True)[1].clip(max=_MOST_TRUST_STEPS)
    errors = inherited_error(np.array([keyframe.generation for keyframe in keyframes]))
    costs = _GENERATED_COST * (errors - errors.min()) + _SETBACK_PER_TRUST_STEP * steps
    return np.stack([_SETBACK_PER_TRUST_STEP**-steps, costs], axis=1).astype(np.float32)


class _Choice(NamedTuple):
    """(N,H,W) floats for the cells of N views. All are 0 where no source shows the cell."""

    nearness: torch.Tensor
    source: torch.Tensor
    # Flags: the source measured its depth there, and another source shows the cell too.
    measured: torch.Tensor
    shared: torch.Tensor


class Painter:
    """K keyframes with images, their float64 cameras and their `ranks_of`, ready to be drawn."""

    def __init__(
        self,
        keyframes: Sequence[Keyframe],
        cameras: Cameras,
        ranks: torch.Tensor,
        scene_depth: float,
        guess_within: float,
    ) -> None:
        device = ranks.device
        self._cameras, self._guess_within = cameras, guess_within
        self._trust, self._cost = ranks[:, :1], ranks[:, 1:]
        self._rows = torch.arange(len(keyframes), device=device)
        self._atlas = _Atlas([each.image for each in keyframes if each.image is not None], device)
        self.pixels = self._atlas.pixels

        nearness = _nearness_of(keyframes, device)
        self._scenery = Scenery(nearness, _known_or_bridged(nearness), scene_depth)
        self._guess_size = nearness.shape[1] // _GUESS_CELL, nearness.shape[2] // _GUESS_CELL

    def paint(
        self, targets: Cameras, height: int, width: int
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """(N,H,W,3) images, an (N,H,W) mask and (N,H,W) depth, as `Rendered` describes them."""
        targets = targets.take((slice(None), None))
        to_sources = targets.maps_to(self._cameras)
        grid = _halved_to_fit(height, width)
        choice = _without_cracks(self._choose(targets, to_sources, *grid))
        nearness = grids.resized(choice.nearness, height, width)
        source, measured, shared = (grids.repeated(part, height, width) for part in choice[1:])
        colours, inside = self._atlas.colours(to_sources, source, nearness)
        # A cell on its source's border may have a pixel just outside. If another source shows the
        # cell too, that pixel takes the border's colour, since leaving it out would draw a seam.
        mask = inside.maximum(shared).mul_(nearness.sign())
        images = colours.mul_(mask[:, None]).add_(0.5).to(torch.uint8).permute(0, 2, 3, 1)
        return images, mask.bool(), measured.mul_(mask).div_(nearness).nan_to_num_(0)

    def _choose(
        self, targets: Cameras, to_sources: torch.Tensor, height: int, width: int
    ) -> _Choice:
        to_targets = self._cameras.maps_to(targets)
        guess = self._scenery.first_guess(self._rows, to_targets, self._guess_size, _MAGNIFICATIONS)
        guess = grids.repeated(guess, height, width)
        nearness, facing, measured = self._scenery.trace(self._rows, to_sources, guess)

        weighted = nearness * self._trust
        front = (weighted * measured).amax(1, keepdim=True)
        least = torch.lerp(front * _GUESS_HIDDEN, front * (1 - _SAME_SURFACE), measured)
        travel = (targets.positions - self._cameras.positions).norm(dim=2).float()
        shift = travel * nearness
        guessed_shift = shift * (1 - measured)
        cost = shift.add_(guessed_shift, alpha=_COST_OF_GUESSING).add_(self._cost)
        usable = weighted.ge_(least).mul_(facing).mul_(guessed_shift.le_(self._guess_within))

        best = _first_lowest(cost.add_(1 - usable, alpha=_UNUSABLE))
        count, index = usable.sum(1, keepdim=True), best.long()
        shown = count.sign()
        parts = nearness.gather(1, index), best, measured.gather(1, index), count.gt_(1)
        return _Choice._make((part * shown).view(-1, height, width) for part in parts)


class _Atlas:
    """Images stacked into one, so that each pixel is sampled once, whichever image it is from."""

    def __init__(self, images: list[torch.Tensor], device: torch.device) -> None:
        images = uploaded(images, device)
        tallest, widest = (max(image.shape[axis] for image in images) for axis in (0, 1))
        shape = len(images), tallest, widest, 3
        pixels = torch.zeros(shape, dtype=torch.float32, device=device)
        # Each image's width, height and first row. Filling them in needs no transfer.
        self._places = pixels.new_empty(len(images), 3)
        for index, image in enumerate(images):
            height, width, _ = image.shape
            pixels[index, :height, :width] = image
            for column, value in enumerate((width, height, index * tallest)):
                self._places[index, column].fill_(value)
        self.pixels = len(images) * tallest * widest
        self._colours = pixels.flatten(0, 1).permute(2, 0, 1)

    def colours(
        self, to_sources: torch.Tensor, source: torch.Tensor, nearness: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """(N,3,H,W) colours and (N,H,W) flags for being in view, from (N,H,W) choices."""
        count, height, width = source.shape
        table = torch.cat([to_sources.flatten(2), self._places.expand(count, -1, -1)], 2)
        # A product with ones and zeros is the quickest way to give each pixel its source's row.
        rows = torch.arange(len(self._places), dtype=torch.float32, device=source.device)[:, None]
        is_source = source.flatten(1)[:, None].sub(rows).eq_(0)
        own = table.mT @ is_source
        maps = own[:, :12].view(count, 3, 4, height * width)
        widths, heights, tops = own[:, 12:].unbind(1)
        u, v, _ = cell_rays(height, width, source.device)
        points = torch.addcmul(maps[:, :, 2], maps[:, :, 0], u).addcmul_(maps[:, :, 1], v)
        across, down, depth = points.addcmul_(maps[:, :, 3], nearness.flatten(1)[:, None]).unbind(1)
        inside = torch.minimum(across, down).ge_(0).mul_(torch.maximum(across, down).lt_(depth))

        _, atlas_height, atlas_width = self._colours.shape
        x = across.div_(depth).nan_to_num_(0).mul_(widths).clamp_(min=0.5).clamp_(max=widths - 0.5)
        y = down.div_(depth).nan_to_num_(0).mul_(heights).clamp_(min=0.5).clamp_(max=heights - 0.5)
        grid = torch.stack([x.mul_(2 / atlas_width), y.add_(tops).mul_(2 / atlas_height)], 1)
        colours = F.grid_sample(
            self._colours.expand(count, -1, -1, -1), grid.sub_(1).mT[:, None], align_corners=False
        )
        return colours.view(count, 3, height, width), inside.view(source.shape)


def _known_or_bridged(nearness: torch.Tensor) -> torch.Tensor:
    """Flags for known depth, for the cells next to it, and for gaps within one surface.

    Bridging a gap between a near and a far surface would hang a sheet in the air.
    """
    known, span = nearness.sign(), nearness.shape[2] // _GAP_SPANS_PER_WIDTH
    share, total, squares = (grids.blurred(part, span) for part in (known, nearness, nearness**2))
    level = squares.mul_(share).le_(total.square_().mul_(1 + _MOST_SPREAD**2))
    bridged = level.mul_(share.gt_(_LEAST_KNOWN_SHARE))
    return (
        grids.around(known, torch.add).ge_(_LEAST_KNOWN_NEIGHBOURS).maximum(known).maximum(bridged)
    )


def _without_cracks(choice: _Choice) -> _Choice:
    """Noise in depth makes single rays miss their surface. They take their neighbours' choice."""
    shown = choice.nearness.sign()
    neighbours = grids.around(shown, torch.add)
    nearness = grids.around(choice.nearness, torch.add).div_(neighbours.clamp(min=1))
    crack = neighbours.ge_(_NEIGHBOURS_OF_A_CRACK).mul_(1 - shown)
    return choice._replace(
        nearness=choice.nearness.addcmul(crack, nearness),
        source=choice.source.addcmul(crack, grids.around(choice.source, torch.maximum)),
        measured=choice.measured.addcmul(crack, grids.around(choice.measured, torch.maximum)),
    )


def _nearness_of(keyframes: Sequence[Keyframe], device: torch.device) -> torch.Tensor:
    """(K,H,W), on one grid for all the keyframes."""
    depths = [as_grid(keyframe.tensors.get(DEPTH)) for keyframe in keyframes]
    given = {row: depth for row, depth in enumerate(depths) if depth is not None}
    sizes = [_LEAST_GRID, *(_halved_to_fit(*depth.shape) for depth in given.values())]
    height, width = np.max(sizes, axis=0).tolist()
    nearness = torch.zeros(len(keyframes), height, width, dtype=torch.float32, device=device)
    for row, depth in zip(given, uploaded(list(given.values()), device), strict=True):
        own = in_metres(depth).reciprocal_().nan_to_num_(0, 0)
        nearness[row] = grids.resized(own[None], height, width)[0]
    return nearness


def _halved_to_fit(height: int, width: int) -> tuple[int, int]:
    while max(height, width) > _MOST_CELLS:
        height, width = (height + 1) // 2, (width + 1) // 2
    return height, width


def _first_lowest(costs: torch.Tensor) -> torch.Tensor:
    """`argmin` over the axis K of (N,K,P), as (N,1,P) floats. It is ten times quicker on a CPU."""
    count = costs.shape[1]
    countdown = torch.arange(count, 0, -1, dtype=torch.float32, device=costs.device)[:, None]
    return count - costs.eq_(costs.amin(1, keepdim=True)).mul_(countdown).amax(1, keepdim=True)
