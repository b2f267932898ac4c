"""Scores generated frames against the simulator's truth and against each other, as they come."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch

from keepsake_ros.encoder.encoder import Encoder
from keepsake_ros.generation.protocol import Targets
from keepsake_ros.generation.warp import Source, Surface
from keepsake_ros.intake.messages import Pixels
from keepsake_ros.pictures.sheets import evenly
from keepsake_ros.retrieval.hits import Hits
from keepsake_ros.simulation.quality import Lpips, psnr, ssim
from keepsake_ros.simulation.revisits import retraced, revisits
from keepsake_ros.simulation.simulator import Simulator

_MOST_SSIM = 100


class Exam:
    """What every policy is scored on. The networks see only `samples` evenly spread frames."""

    def __init__(
        self,
        simulator: Simulator,
        is_round_trip: bool,
        judge: Encoder | None,
        lpips: Lpips | None,
        samples: int,
    ) -> None:
        frames = len(simulator.poses)
        self.simulator, self.is_round_trip, self.judge = simulator, is_round_trip, judge
        self.pairs = retraced(frames) if is_round_trip else revisits(simulator)
        self.first_of = {again: first for first, again in self.pairs}
        self.firsts = set(self.first_of.values())
        self.judged = _spread(range(1, frames), samples)
        measures = {"psnr": (psnr, frames), "ssim": (ssim, _MOST_SSIM), "lpips": (lpips, samples)}
        self._measures: list[tuple[str, str, Callable[[Pixels, Pixels], float], set[int]]] = [
            (group, name, measure, _spread(among, most))
            for group, among in (("truth", range(1, frames)), ("round_trip", list(self.first_of)))
            for name, (measure, most) in measures.items()
            if measure is not None
        ]
        self.true_feature = cache(lambda frame: self.feature(simulator.view(frame).image))

    def compare(self, group: str, frame: int, first: Pixels, second: Pixels) -> dict[str, float]:
        return {
            f"{group}.{name}": measure(first, second)
            for its_group, name, measure, frames in self._measures
            if its_group == group and frame in frames
        }

    def feature(self, image: Pixels) -> torch.Tensor:
        assert self.judge is not None
        return torch.nn.functional.normalize(self.judge([torch.from_numpy(image)]))[0]


class Scores:
    """One policy's."""

    def __init__(self, exam: Exam) -> None:
        self._exam = exam
        self._values: dict[str, list[float]] = defaultdict(list)
        self._first_visits: dict[int, Pixels] = {}

    def add(self, start: int, targets: Targets, images: list[Pixels], hits: Hits | None) -> None:
        """Frames from `start` on. The observed one has no hits."""
        assert targets.true_images is not None
        exam = self._exam
        for index, image in enumerate(images):
            frame = start + index
            if frame in exam.firsts:
                self._first_visits[frame] = image.copy()
            values = exam.compare("truth", frame, image, targets.true_images[index])
            if frame in exam.first_of:
                values |= self._revisit(frame, image)
            if hits is not None:
                values["found_share"] = float(hits.found[index, 0])
                if exam.judge and frame in exam.judged and hits.found[index, 0]:
                    values |= self._retrieval(frame, hits, index)
            for name, value in values.items():
                self._values[name].append(value)

    def result(self) -> dict[str, Any]:
        """Means. A measure that was not taken is None."""

        def mean(name: str) -> float | None:
            return float(np.mean(self._values[name])) if self._values[name] else None

        groups = ["truth", *["round_trip"] * self._exam.is_round_trip]
        singles = ("revisit_psnr", "memory_corruption", "view_mismatch", "found_share")
        return {
            **{
                g: {name: mean(f"{g}.{name}") for name in ("psnr", "ssim", "lpips")} for g in groups
            },
            **{name: mean(name) for name in singles},
        }

    def _revisit(self, frame: int, image: Pixels) -> dict[str, float]:
        exam, simulator = self._exam, self._exam.simulator
        first = exam.first_of[frame]
        earlier = self._first_visits[first]
        if exam.is_round_trip:
            values = exam.compare("round_trip", frame, earlier, image)
            return values | {"revisit_psnr": values["round_trip.psnr"]}
        poses, camera = simulator.poses, simulator.camera
        source = Source(poses[first], camera, earlier, simulator.view(first).depth)
        surface = Surface(poses[frame], camera, simulator.view(frame).depth)
        return {"revisit_psnr": psnr(image, *surface.painted_from(source))}

    def _retrieval(self, frame: int, hits: Hits, index: int) -> dict[str, float]:
        exam, keyframe = self._exam, hits.keyframe(index)
        assert keyframe.image is not None
        true = exam.true_feature(int(np.searchsorted(exam.simulator.stamps, keyframe.stamp_ns)))
        stored = exam.feature(keyframe.image.numpy(force=True))
        return {
            "memory_corruption": max(1 - float(stored @ true), 0),
            "view_mismatch": max(1 - float(true @ exam.true_feature(frame)), 0),
        }


def _spread(frames: Sequence[int], most: int) -> set[int]:
    """The middles of equal stretches, since a path's two ends are its easiest frames."""
    return set(frames if most >= len(frames) else evenly(frames, 2 * most + 1)[1::2])
