"""A history of the tf tree. It interpolates as tf2 does, and never extrapolates."""

import math
from bisect import bisect_left
from dataclasses import dataclass, field

import numpy as np

from keepsake_ros.errors import InputError, TransformError
from keepsake_ros.geometry.poses import Floats, angle_between, inverse
from keepsake_ros.intake.messages import SECOND, Transform
from keepsake_ros.limits import MAX_TF_LINKS
from keepsake_ros.rotations import check_placement, pose_between, pose_matrix

_DURATION = 30 * SECOND
_MOST_SAMPLES = 1 << 15
# Two samples in a row this far before their link's newest mean that the clock went back.
_CLOCK_JUMP = SECOND
# A link that is always slow may span a long gap if it moves no more than this.
_STILL_METRES = 0.1
_STILL_RADIANS = math.radians(2)
# It counts as always slow if the gap is at most this many times the one before.
_STEADY_GAP_RATIO = 1.5
# A stamp this far from the poses' is on another clock.
_OTHER_CLOCK = 60 * SECOND
_YEAR_2001 = 10**9 * SECOND
_MOST_FRAMES_LISTED = 100


class TransformHistory:
    def __init__(self, max_gap: float = float("inf")) -> None:
        self._max_gap = max_gap * SECOND
        self._links: dict[str, _Link] = {}
        # Rises when a link is added or replaced.
        self.revision = 0

    def add(self, transform: Transform) -> None:
        """A malformed dynamic sample is kept, so that lookups which need it fail with the cause."""
        parent, child = transform.parent, transform.child
        if not parent or not child or parent == child:
            raise InputError(
                f"a transform needs two different frames, not {parent!r} and {child!r}"
            )
        if transform.static:
            _check(transform)
        link = self._links.get(child)
        if link is None and len(self._links) >= MAX_TF_LINKS:
            raise InputError(f"tf has more than {MAX_TF_LINKS} frames, so {child!r} is ignored")
        if link is None or not link.continues_with(transform):
            link = self._links[child] = _Link(parent, child, transform.static)
            self.revision += 1
        link.add(transform)

    def forget_beyond(self, stamp_ns: int) -> None:
        """Restarts the links that reach past a stamp, after the clock has jumped back."""
        for child, link in list(self._links.items()):
            if link.static or link.stamps[-1] <= stamp_ns:
                continue
            if link.early is None:
                del self._links[child]
            else:
                link.restart()

    def lookup(self, target: str, source: str, stamp_ns: int | None) -> Floats:
        """The pose of `source` in `target`. Without a stamp, at the latest that all links cover."""
        up, down = self._route(target, source)
        if stamp_ns is None:
            stamp_ns = min((link.stamps[-1] for link in up + down if not link.static), default=0)
        source_pose = self._chained(up, stamp_ns)
        return inverse(self._chained(down, stamp_ns)) @ source_pose if down else source_pose

    def _chained(self, links: list["_Link"], stamp_ns: int) -> Floats:
        pose = np.eye(4)
        for link in reversed(links):
            pose = pose @ link.at(stamp_ns, self._max_gap)
        return pose

    def _route(self, target: str, source: str) -> tuple[list["_Link"], list["_Link"]]:
        """The links above the source, and those above the target, up to where they meet."""
        above_source, above_target = self.ancestors(source), self.ancestors(target)
        for steps, frame in enumerate(above_source):
            if frame in above_target:
                up, down = above_source[:steps], above_target[: above_target.index(frame)]
                return [self._links[name] for name in up], [self._links[name] for name in down]
        known = self.frames()
        missing = [name for name in (target, source) if name not in known]
        if not known:
            fault = f"no poses have arrived to relate {source!r} to {target!r}"
            fault += ". If tf is in the robot's namespace: -r /tf:=tf -r /tf_static:=tf_static"
        elif missing:
            fault = f"{missing[0]!r} is not in the tf tree, whose frames are "
            fault += ", ".join(sorted(known)[:_MOST_FRAMES_LISTED])
        else:
            fault = f"{source!r} (under {above_source[-1]!r}) and {target!r} "
            fault += f"(under {above_target[-1]!r}) are in separate tf trees"
        raise TransformError(fault, may_arrive=True)

    def moves(self, target: str, source: str) -> bool:
        """Whether the frames are connected, and not by static transforms alone."""
        if not self.connects(target, source):
            return False
        up, down = self._route(target, source)
        return not all(link.static for link in up + down)

    def frames(self) -> set[str]:
        return {name for link in self._links.values() for name in (link.parent, link.child)}

    def connects(self, target: str, source: str) -> bool:
        return not set(self.ancestors(target)).isdisjoint(self.ancestors(source))

    def ancestors(self, frame: str) -> list[str]:
        """The frame, its parent, and so on to the root."""
        # A dict is an ordered set here. A faulty tree may have a cycle.
        frames = {frame: None}
        while frame in self._links and self._links[frame].parent not in frames:
            frame = self._links[frame].parent
            frames[frame] = None
        return list(frames)


@dataclass
class _Link:
    parent: str
    child: str
    static: bool
    stamps: list[int] = field(default_factory=list)
    samples: list[Transform] = field(default_factory=list)
    # A sample from long before the newest: either a stray, or the first after a jump.
    early: Transform | None = None

    def continues_with(self, sample: Transform) -> bool:
        return not self.static and not sample.static and sample.parent == self.parent

    def restart(self) -> None:
        """Starts anew from the early sample."""
        assert self.early is not None
        self.stamps = [self.early.stamp_ns]
        self.samples = [self.early]
        self.early = None

    def add(self, sample: Transform) -> None:
        if self.stamps and sample.stamp_ns < self.stamps[-1] - _CLOCK_JUMP:
            if self.early is None:
                self.early = sample
                return
            self.restart()
        self.early = None
        index = bisect_left(self.stamps, sample.stamp_ns)
        if index < len(self.stamps) and self.stamps[index] == sample.stamp_ns:
            return
        self.stamps.insert(index, sample.stamp_ns)
        self.samples.insert(index, sample)
        # One sample from before the window stays, so that a slow link still covers its start.
        expired = bisect_left(self.stamps, self.stamps[-1] - _DURATION) - 1
        surplus = max(expired, len(self.stamps) - _MOST_SAMPLES, 0)
        del self.stamps[:surplus], self.samples[:surplus]

    def at(self, stamp_ns: int, max_gap: float) -> Floats:
        index = 0 if self.static else bisect_left(self.stamps, stamp_ns)
        if not self.static and not self.stamps[0] <= stamp_ns <= self.stamps[-1]:
            raise TransformError(self._uncovered(stamp_ns), may_arrive=index > 0)
        after = _check(self.samples[index])
        if self.static or after.stamp_ns == stamp_ns:
            return pose_matrix(after.position, after.quaternion)
        before = _check(self.samples[index - 1])
        gap = after.stamp_ns - before.stamp_ns
        if gap > max_gap and not self._is_slow_and_still(index):
            raise TransformError(
                f"{self.parent} -> {self.child} has a gap of {gap / SECOND:.3f} s around "
                f"{stamp_ns / SECOND:.3f} s, which is longer than max_pose_gap",
                may_arrive=False,
            )
        share = (stamp_ns - before.stamp_ns) / gap
        start = before.position, before.quaternion
        return pose_between(start, (after.position, after.quaternion), share)

    def _is_slow_and_still(self, index: int) -> bool:
        """As with a localiser's correction, which comes every few seconds and changes little."""
        if index < 2:
            return False
        previous_gap, gap = np.diff(self.stamps[index - 2 : index + 1])
        if gap > _STEADY_GAP_RATIO * previous_gap:
            return False
        start, end = (
            pose_matrix(s.position, s.quaternion) for s in self.samples[index - 1 : index + 1]
        )
        metres = math.dist(start[:3, 3], end[:3, 3])
        return metres <= _STILL_METRES and angle_between(start, end) <= _STILL_RADIANS

    def _uncovered(self, stamp_ns: int) -> str:
        first, last = self.stamps[0], self.stamps[-1]
        fault = (
            f"the stamp is {stamp_ns / SECOND:.3f} s, but {self.parent} -> {self.child} covers "
            f"{first / SECOND:.3f} to {last / SECOND:.3f} s"
        )
        if stamp_ns == 0 or max(first - stamp_ns, stamp_ns - last) > _OTHER_CLOCK:
            fault += (
                f". The stamp's clock looks like {_clock_name(stamp_ns)} and the poses' like "
                f"{_clock_name(last)}: check the driver's stamps and use_sim_time"
            )
        return fault


def _clock_name(stamp_ns: int) -> str:
    if stamp_ns == 0:
        return "an unset one"
    return "wall time" if stamp_ns > _YEAR_2001 else "simulated time or time since boot"


def _check(sample: Transform) -> Transform:
    try:
        check_placement(sample.position, sample.quaternion)
    except InputError as error:
        where = f"{sample.parent} -> {sample.child} at {sample.stamp_ns / SECOND:.3f} s"
        raise InputError(f"{where}: {error}") from None
    return sample
