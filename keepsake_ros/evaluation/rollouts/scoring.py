"""How well a rollout agrees with itself at revisits, and with the truth."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.encoder.encoder import Encoder
from keepsake_ros.evaluation.rollouts.reading import Rollout
from keepsake_ros.evaluation.thumbnails import data_url
from keepsake_ros.intake.messages import Pixels
from keepsake_ros.measures.following import FollowingCheck
from keepsake_ros.measures.intervals import bootstrap
from keepsake_ros.measures.lpips import LEAST_SIDE, Lpips
from keepsake_ros.measures.quality import psnr, ssim
from keepsake_ros.measures.revisits import Alignment, Revisit, find_revisits, retraced
from keepsake_ros.measures.sampling import middles
from keepsake_ros.pictures.sheets import evenly, shrunk

MEASURES = ("revisit_psnr", "revisit_ssim", "revisit_lpips", "corruption")
# The first frame of each pair waits in memory for the second.
_MOST_PAIRS = 400
_EXAMPLES = 6
_EXAMPLE_SIZE = (320, 240)


class Networks(NamedTuple):
    """They are slow, so each sees only `samples` frames or pairs of a rollout."""

    judge: Encoder | None
    lpips: Lpips | None
    samples: int


def score(
    rollout: Rollout, networks: Networks, scene_depth: float
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The scores, and some pairs as pictures.

    A measure that was not taken is None. A video that does not follow its camera gets no measure,
    but a `reason`.
    """
    round_trip = retraced(rollout.poses)
    pairs = round_trip or find_revisits(
        rollout.poses, rollout.stamps, has_depth=False, scene_depth=scene_depth
    )
    revisits = _Revisits(rollout, evenly(pairs, _MOST_PAIRS), networks)
    following = FollowingCheck(rollout.poses, rollout.camera, scene_depth)
    judged = middles(range(len(rollout.poses)), networks.samples)
    values = revisits.values
    for frame, (image, true_image) in enumerate(rollout.frames()):
        following.add(frame, image, true_image)
        revisits.add(frame, image)
        if networks.judge and true_image is not None and frame in judged:
            values["corruption"].append(_judged_distance(networks.judge, image, true_image))

    reason = following.verdict().reason
    means = {key: float(np.mean(values[key])) if values[key] else None for key in MEASURES}
    scores = {
        "frames": len(rollout.poses),
        "revisits": len(values["revisit_psnr"]),
        "is_round_trip": bool(round_trip),
        **(dict.fromkeys(MEASURES) if reason else means),
        "reason": reason,
    }
    return scores, revisits.examples


def summarise(scores: list[dict[str, Any]]) -> dict[str, Any]:
    """For each measure, the mean and its interval over the `rollouts` that have it, or None."""
    summary: dict[str, Any] = dict.fromkeys(MEASURES)
    for key in MEASURES:
        if known := [each[key] for each in scores if each[key] is not None]:
            summary[key] = bootstrap(np.array(known)) | {"rollouts": len(known)}
    return summary


class _Revisits:
    """Compares each pair when its later frame comes."""

    def __init__(self, rollout: Rollout, pairs: list[Revisit], networks: Networks) -> None:
        self._rollout = rollout
        self._lpips = networks.lpips
        self._first_of = {pair.again: pair.first for pair in pairs}
        self._firsts: dict[int, Pixels | None] = dict.fromkeys(self._first_of.values())
        self._for_lpips = middles(list(self._first_of), networks.samples)
        self._shown = middles(list(self._first_of), _EXAMPLES)
        self.values: dict[str, list[float]] = defaultdict(list)
        self.examples: list[dict[str, Any]] = []

    def add(self, frame: int, image: Pixels) -> None:
        if frame in self._firsts:
            self._firsts[frame] = image
        if frame in self._first_of:
            self._compare(Revisit(self._first_of[frame], frame), image)

    def _compare(self, pair: Revisit, again: Pixels) -> None:
        poses, first = self._rollout.poses, self._firsts[pair.first]
        assert first is not None
        alignment = Alignment.between(poses[pair.first], poses[pair.again], self._rollout.camera)
        if not alignment.is_usable:
            return
        aligned = alignment.apply(first)
        self.values["revisit_psnr"].append(psnr(aligned, again, alignment.mask))
        # The other two look at neighbourhoods, so they need a whole picture.
        box = _box_within(alignment.mask)
        crops = aligned[box], again[box]
        if min(crops[0].shape[:2]) >= LEAST_SIDE:
            self.values["revisit_ssim"].append(ssim(*crops))
            if self._lpips and pair.again in self._for_lpips:
                self.values["revisit_lpips"].append(self._lpips(*crops))
        if pair.again in self._shown:
            pictures = [data_url(shrunk(each, *_EXAMPLE_SIZE)) for each in (first, again)]
            self.examples.append({"frames": pair, "pictures": pictures})


def _judged_distance(judge: Encoder, image: Pixels, true_image: Pixels) -> float:
    features = judge([torch.tensor(image), torch.tensor(true_image)])
    return max(1 - float(torch.cosine_similarity(features[0], features[1], dim=0)), 0)


def _box_within(mask: NDArray[np.bool_]) -> tuple[slice, slice]:
    """A large box where the mask is true, found by trimming the edge that has least of it."""
    top, left = 0, 0
    bottom, right = mask.shape
    while not (box := mask[top:bottom, left:right]).all():
        worst = np.argmin([edge.mean() for edge in (box[0], box[-1], box[:, 0], box[:, -1])])
        if worst == 0:
            top += 1
        elif worst == 1:
            bottom -= 1
        elif worst == 2:
            left += 1
        else:
            right -= 1
    return slice(top, bottom), slice(left, right)
