"""Scores one policy's frames against the simulator's and against each other, as they come."""

from collections import defaultdict
from typing import Any

import numpy as np

from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.intake.messages import Pixels
from keepsake_ros.measures.following import FollowingCheck
from keepsake_ros.measures.quality import psnr
from keepsake_ros.retrieval.hits import Hits
from keepsake_ros.simulation.exam import Exam

# These depend on poses and not on pictures, so they hold even for a video that gets no score.
_OF_RETRIEVAL = ("view_mismatch", "found_share")


class Scores:
    def __init__(self, exam: Exam) -> None:
        self._exam = exam
        simulator = exam.simulator
        self._following = FollowingCheck(simulator.poses, simulator.camera, exam.scene_depth)
        self._revisit_at = {pair.again: pair for pair in exam.revisits}
        self._retraced_at = {pair.again: pair.first for pair in exam.retraced}
        self._needed_later = {pair.first for pair in exam.revisits + exam.retraced}
        self._first_visits: dict[int, Pixels] = {}
        self._values: dict[str, list[float]] = defaultdict(list)

    def add(self, start: int, images: list[Pixels], truth: list[Pixels], hits: Hits | None) -> None:
        """Takes the frames from number `start` on. Observed frames have no hits."""
        for index, (image, true_image) in enumerate(zip(images, truth, strict=True)):
            frame = start + index
            self._following.add(frame, image, true_image)
            if frame in self._needed_later:
                self._first_visits[frame] = image.copy()
            if hits is None:
                continue
            values = self._exam.compare("truth", frame, image, true_image)
            values |= self._consistency(frame, image)
            is_found = bool(hits.found[index, 0])
            values["found_share"] = float(is_found)
            if is_found and self._exam.judge and frame in self._exam.judged:
                values |= self._retrieval(frame, hits.keyframe(index))
            for name, value in values.items():
                self._values[name].append(value)

    def result(self) -> dict[str, Any]:
        """Means. A score is None if it was not taken, or the video did not follow the camera."""
        verdict = self._following.verdict()
        means = {
            name: float(np.mean(values))
            for name, values in self._values.items()
            if verdict.reason is None or name in _OF_RETRIEVAL
        }
        result: dict[str, Any] = {}
        for group in ("truth", "round_trip") if self._exam.retraced else ("truth",):
            result[group] = {n: means.get(f"{group}.{n}") for n in ("psnr", "ssim", "lpips")}
        for name in ("revisit_psnr", "memory_corruption", *_OF_RETRIEVAL):
            result[name] = means.get(name)
        return result | {"following": verdict._asdict()}

    def _consistency(self, frame: int, image: Pixels) -> dict[str, float]:
        values: dict[str, float] = {}
        if frame in self._retraced_at:
            outward = self._first_visits[self._retraced_at[frame]]
            values |= self._exam.compare("round_trip", frame, outward, image)
        if frame in self._revisit_at:
            pair = self._revisit_at[frame]
            alignment = self._exam.alignment(pair)
            first_visit = alignment.apply(self._first_visits[pair.first])
            values["revisit_psnr"] = psnr(first_visit, image, alignment.mask)
        return values

    def _retrieval(self, frame: int, keyframe: Keyframe) -> dict[str, float]:
        """The judge's cosine distances for the best keyframe of a frame."""
        assert keyframe.image is not None
        exam = self._exam
        its_frame = int(np.searchsorted(exam.simulator.stamps, keyframe.stamp_ns))
        true = exam.true_feature(its_frame)
        stored = exam.feature(keyframe.image.numpy(force=True))
        return {
            "memory_corruption": max(1 - float(stored @ true), 0),
            "view_mismatch": max(1 - float(true @ exam.true_feature(frame)), 0),
        }
