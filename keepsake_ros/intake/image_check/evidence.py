"""Weighs the ways of reading a camera's poses against the motion in its images."""

from collections.abc import Callable, Mapping
from typing import Generic, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from keepsake_ros.geometry.poses import Floats, inverse
from keepsake_ros.intake.image_check.epipolar import TRACKING_NOISE, misfit, pair_errors
from keepsake_ros.intake.image_check.focal import (
    ROUGH_FOCALS,
    Focal,
    centred_cameras,
    refined_focal,
)
from keepsake_ros.intake.image_check.tracks import Pair, Sighting

# Gives a frame's pose, with optical axes, under one convention.
Reading: TypeAlias = Callable[[Sighting], Floats]
NameT = TypeVar("NameT")

# The first verdict comes after this many pairs, that nothing fits after the next, and the last
# after the most.
_USUAL_PAIRS = 20
_PAIRS_TO_DISAGREE = 60
_MOST_PAIRS = 100
_LEAST_PAIRS = 5
# A reading fits if its errors, beyond the tracker's noise, are under this share of the corners'
# motion. To replace the assumed one, it must fit as closely as the other.
_FIT = 0.1
_CLOSE_FIT = 0.05
# A pair speaks for one reading if another's error is this many times as large, and a pixel more.
_CLEARLY_WORSE = 3
# One reading beats another if this share of the pairs speak for it, and few of them against.
_LEAST_SHARE = 0.2
_MOST_DISSENT = 0.2
# A stated focal length that is off by more than this ratio is wrong.
_FOCAL_RATIO = 1.2
# The focal length is worked out after every so many pairs. It is taken early if it is this sure,
# and in the end if it is as sure as the other.
_PAIRS_PER_FOCAL = 20
_SURE_FOCAL = 0.008
_USABLE_FOCAL = 0.025


class Verdict(NamedTuple):
    """What the images say of the assumed reading.

    Attributes:
        outcome: "right" if it fits, though others may too. "replaced" if one other is clearly
            right. "doubtful" if another fits closely, but is not clearly right. "disagree" if
            none does. "untold" if the images show too little.
        pairs: How many pairs of frames that rests on.
        assumed_error: The median Sampson error under the assumed reading, in nominal pixels.
        least_error: The same under the best reading.
    """

    outcome: Literal["right", "replaced", "doubtful", "disagree", "untold"]
    pairs: int
    assumed_error: float = 0.0
    least_error: float = 0.0


class Evidence(Generic[NameT]):
    """Takes pairs of frames until it `is_complete`, or until `conclude` is called.

    Each reading is judged under the focal length that suits it best, so that wrong intrinsics
    cannot make right poses look wrong.

    Attributes:
        verdict: None until there is one. It never changes after that.
        chosen: The assumed reading, or the one that replaced it.
        fitting: The readings that fit, best first.
        focal: The focal length, if the images show it and the camera states none or a wrong one.
    """

    def __init__(self, readings: Mapping[NameT, Reading], wants_focal: bool = True) -> None:
        """The first of the `readings` is the assumed one."""
        self._names = list(readings)
        self._readings = list(readings.values())
        self._wants_focal = wants_focal
        self._pairs: list[Pair] = []
        # For each pair, (R,4,4) by reading, and (F+1,R) by camera and reading.
        self._motions: list[Floats] = []
        self._errors: list[Floats] = []
        self.verdict: Verdict | None = None
        self.chosen = self._names[0]
        self.fitting: list[NameT] = []
        self.focal: Focal | None = None
        self.is_complete = False

    @property
    def states_camera(self) -> bool:
        return bool(self._pairs) and self._pairs[-1].camera is not None

    def add(self, pair: Pair) -> None:
        first, second = pair.sightings
        motions = np.array([inverse(read(second)) @ read(first) for read in self._readings])
        self._pairs.append(pair)
        self._motions.append(motions)
        if self.verdict is None:
            rough = centred_cameras(ROUGH_FOCALS)
            cameras = np.vstack([rough, rough[0] if pair.camera is None else pair.camera])
            self._errors.append(pair_errors(pair.corners[None], motions, cameras[:, None]))
        if len(self._pairs) >= _USUAL_PAIRS:
            self._weigh(is_last=len(self._pairs) >= _MOST_PAIRS)

    def conclude(self) -> Verdict:
        """Decides on the pairs that there are."""
        if not self.is_complete:
            self._weigh(is_last=True)
        assert self.verdict is not None
        return self.verdict

    def _weigh(self, *, is_last: bool) -> None:
        if self.verdict is None:
            self.verdict = self._decided(is_last)
        if self.verdict is None:
            return
        self.is_complete = True
        if self.verdict.outcome not in ("right", "replaced") or not self._lacks_focal():
            return
        if is_last or len(self._pairs) % _PAIRS_PER_FOCAL == 0:
            focal = self._focal()
            if focal and focal.doubt <= (_USABLE_FOCAL if is_last else _SURE_FOCAL):
                self.focal = focal
        self.is_complete = is_last or self.focal is not None

    def _decided(self, is_last: bool) -> Verdict | None:
        """None while more pairs could tell more."""
        count = len(self._pairs)
        if count < _LEAST_PAIRS:
            return Verdict("untold", count)
        table = np.array(self._errors)
        readings = np.arange(len(self._names))
        # (P,R), each reading under its best camera.
        errors = table[:, misfit(table).mean(axis=0).argmin(axis=0), readings]
        is_turning = np.array([pair.is_turning for pair in self._pairs])
        telling = is_turning if is_turning.sum() >= _LEAST_PAIRS else np.ones(count, bool)
        flows = np.array([[pair.flow] for pair in self._pairs])
        shares = np.median(((errors - TRACKING_NOISE) / flows)[telling], axis=0)
        ranking = np.argsort(misfit(errors).mean(axis=0), kind="stable").tolist()
        best = ranking[0]
        self.fitting = [self._names[each] for each in ranking if shares[each] <= _FIT]
        is_clear = all(_beats(errors[:, best], errors[:, other]) for other in ranking[1:])
        # Without a turn, a scene that moves could pass for a camera that moves another way.
        can_replace = (
            is_clear
            and shares[best] <= _CLOSE_FIT
            and _beats(errors[is_turning, best], errors[is_turning, 0])
            and not self._has_wrong_focal(best)
        )
        medians = np.median(errors[telling], axis=0)
        figures = count, float(medians[0]), float(medians[best])
        if can_replace:
            self.chosen = self._names[best]
            return Verdict("replaced", *figures)
        if shares[0] <= _FIT:
            return Verdict("right", *figures) if is_last or (is_clear and best == 0) else None
        if shares[best] <= _CLOSE_FIT:
            return Verdict("doubtful", *figures) if is_last else None
        return Verdict("disagree", *figures) if is_last or count >= _PAIRS_TO_DISAGREE else None

    def _rough_focal(self, reading: int) -> float:
        errors = np.array(self._errors)[:, : len(ROUGH_FOCALS), reading]
        return float(ROUGH_FOCALS[misfit(errors).mean(axis=0).argmin()])

    def _has_wrong_focal(self, reading: int) -> bool:
        """Whether it fits much better under another focal length than under the stated one."""
        camera = self._pairs[-1].camera
        if camera is None:
            return False
        if misfit(np.array(self._errors)[:, :, reading]).mean(axis=0).argmin() == len(ROUGH_FOCALS):
            return False
        return not 1 / _FOCAL_RATIO < self._rough_focal(reading) / camera[0] < _FOCAL_RATIO

    def _lacks_focal(self) -> bool:
        if self.states_camera:
            return self._has_wrong_focal(self._names.index(self.chosen))
        return self._wants_focal

    def _focal(self) -> Focal | None:
        """Only a turn shows it: without one, any focal length has the same epipolar lines."""
        turning = [index for index, pair in enumerate(self._pairs) if pair.is_turning]
        if len(turning) < _LEAST_PAIRS:
            return None
        reading = self._names.index(self.chosen)
        corners = np.array([self._pairs[index].corners for index in turning])
        motions = np.array(self._motions)[turning, reading]
        rough = misfit(pair_errors(corners, motions, centred_cameras(ROUGH_FOCALS)[:, None]))
        return refined_focal(corners, motions, float(ROUGH_FOCALS[rough.mean(axis=1).argmin()]))


def _beats(errors: Floats, others: Floats) -> bool:
    """Both are (P,), by pair."""
    votes = np.sum(others > _CLEARLY_WORSE * errors + 1)
    dissent = np.sum(errors > _CLEARLY_WORSE * others + 1)
    is_enough = votes >= max(_LEAST_PAIRS, _LEAST_SHARE * len(errors))
    return bool(is_enough and dissent <= _MOST_DISSENT * votes)
