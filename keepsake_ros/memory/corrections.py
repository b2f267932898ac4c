"""Moves a bank onto a corrected trajectory, after a loop closure.

A move is a (4,4) transform of the world: a frame's new pose is its move times its old pose.
"""

from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.bank.bank import Bank
from keepsake_ros.compute.arrays import ArrayLike, as_floats, as_integers
from keepsake_ros.errors import InputError
from keepsake_ros.geometry.poses import Floats, checked_poses
from keepsake_ros.limits import MAX_PATH_POSES
from keepsake_ros.memory.policy_arrays import policy_arrays, with_rows_moved
from keepsake_ros.policies.pool import Policy
from keepsake_ros.rotations import interpolated

Stamps: TypeAlias = NDArray[np.int64]

# A path that is published again differs by rounding. That is no move, in metres and in radians.
_LEAST_SHIFT = 1e-3
_LEAST_TURN = 1e-3


class Trajectory(NamedTuple):
    """The poses of a tracked frame at rising stamps."""

    stamps: Stamps
    poses: Floats
    # The camera's pose in that frame, for keyframes without a mount of their own.
    mount: Floats | None
    # The move at each stamp, if the trajectory that this one replaces is known.
    moves: Floats | None = None

    @classmethod
    def checked(cls, stamps: ArrayLike, poses: ArrayLike, mount: ArrayLike | None) -> "Trajectory":
        times = as_integers(stamps, "stamps (ns)")
        path = checked_poses(as_floats(poses, "poses"), MAX_PATH_POSES)
        if len(times) != len(path) or (times[1:] <= times[:-1]).any():
            raise InputError(
                "a corrected trajectory needs a stamp for each pose, and they must rise"
            )
        camera = None if mount is None else checked_poses(as_floats(mount, "mount"), 1)[0]
        return cls(times, path, camera)

    def replacing(self, before: ArrayLike) -> "Trajectory":
        old = checked_poses(as_floats(before, "before"), MAX_PATH_POSES)
        if len(old) != len(self.poses):
            raise InputError(f"before should have {len(self.poses)} poses, not {len(old)}")
        return self._replace(moves=self.poses @ np.linalg.inv(old))


class Correction:
    """How a trajectory moves one bank.

    The anchors are the observed keyframes of its time. Each moves onto it, and everything else of
    that time follows the anchor that is nearest in time.
    """

    def __init__(self, bank: Bank, trajectory: Trajectory) -> None:
        self._bank = bank
        self._trajectory = trajectory
        self._on_clock = bank.clock.owns(bank.ids, bank.stamps)
        self._of_its_time = self._on_clock & _covered(trajectory.stamps, bank.stamps)
        observed = np.flatnonzero(self._of_its_time & (bank.columns.generations == 0))
        mounts = {}
        for row in observed.tolist():
            own = bank.keyframes[row].mount
            if own is not None or trajectory.mount is not None:
                mounts[row] = trajectory.mount if own is None else own
        if len(observed) and not mounts:
            raise InputError("the keyframes of that time came without their pose in path_frame")
        self._anchors = anchors = np.array(list(mounts), np.intp)
        self._moves = moves_onto(
            trajectory.stamps,
            trajectory.poses,
            bank.stamps[anchors],
            bank.host_poses[anchors],
            np.array(list(mounts.values())).reshape(-1, 4, 4),
        )

    def moves_anything(self) -> bool:
        return bool(self._moved_ids())

    def _moved_ids(self) -> list[int]:
        is_moved = is_real_move(self._moves, self._bank.host_poses[self._anchors])
        return list(self._bank.ids[self._anchors[is_moved]].tolist())

    def applied(self, policy: Policy) -> Bank:
        """The moved bank, with the policy's state. It is the same bank if nothing moves."""
        bank = self._bank
        if not self.moves_anything():
            return bank
        moves = self._moves[_nearest(bank.stamps[self._anchors], bank.stamps)]
        moves[self._anchors] = self._moves
        keyframes = [
            keyframe.moved(move) if follows else keyframe
            for keyframe, move, follows in zip(
                bank.keyframes, moves, self._of_its_time, strict=True
            )
        ]
        device = bank.device
        doubted = bank.doubted.difference(self._moved_ids())
        moved = replace(bank.with_keyframes(keyframes, device), doubted=doubted)
        if arrays := policy_arrays(policy, bank):
            state = policy.state_from(with_rows_moved(arrays, self._moves_of_state), device)
            return replace(moved, policy_state=state)
        return moved

    def _moves_of_state(self, stamps: Stamps, positions: Floats) -> Floats:
        """The policy's rows have no ids, so their place shows which clock they are of."""
        bank = self._bank
        nearest = _nearest(bank.stamps[self._anchors], stamps)
        path = self._trajectory
        stays = ~_covered(path.stamps, stamps)
        others = np.flatnonzero(~self._on_clock)
        if len(others):
            rivals = others[_nearest(bank.stamps[others], stamps)]
            cameras = bank.host_poses[:, :3, 3]
            to_rival = np.linalg.norm(positions - cameras[rivals], axis=1)
            to_anchor = np.linalg.norm(positions - cameras[self._anchors[nearest]], axis=1)
            stays |= _covered(np.sort(bank.stamps[others]), stamps) & (to_rival < to_anchor)
        if path.moves is None:
            moves = self._moves[nearest]
        else:
            moves = path.moves[_nearest(path.stamps, stamps)]
        moves[stays] = np.eye(4)
        return moves


def with_doubted(bank: Bank, start_ns: int, end_ns: int) -> Bank:
    """The bank with the keyframes of that time in doubt. The same bank if they were already."""
    of_that_time = (start_ns <= bank.stamps) & (bank.stamps <= end_ns)
    ids = frozenset(bank.ids[of_that_time & bank.clock.owns(bank.ids, bank.stamps)].tolist())
    if ids <= bank.doubted:
        return bank
    return replace(bank, doubted=ids | bank.doubted.intersection(bank.ids.tolist()))


def moves_onto(
    path_stamps: Stamps, path_poses: Floats, stamps: Stamps, poses: Floats, mounts: Floats
) -> Floats:
    """(N,4,4) moves that put cameras on a path. One that is outside its time does not move.

    `mounts` is (4,4) or (N,4,4): the cameras' poses in the frame that the path tracks.
    """
    moves = np.tile(np.eye(4), (len(stamps), 1, 1))
    covered = _covered(path_stamps, stamps)
    tracked = [interpolated(path_stamps, path_poses, stamp) for stamp in stamps[covered].tolist()]
    targets = np.reshape(tracked, (-1, 4, 4)) @ np.broadcast_to(mounts, moves.shape)[covered]
    moves[covered] = targets @ np.linalg.inv(poses[covered])
    return moves


def is_real_move(moves: Floats, poses: Floats) -> NDArray[np.bool_]:
    """Which of these moves changes its camera's pose by more than rounding would."""
    difference = moves @ poses - poses
    shift = np.linalg.norm(difference[:, :3, 3], axis=1)
    # For a small angle, the difference of two rotations has a norm of √2 times the angle.
    turn = np.linalg.norm(difference[:, :3, :3], axis=(1, 2)) / np.sqrt(2)
    return np.asarray((shift > _LEAST_SHIFT) | (turn > _LEAST_TURN))


def _covered(rising: Stamps, stamps: Stamps) -> NDArray[np.bool_]:
    return np.asarray((rising[0] <= stamps) & (stamps <= rising[-1]))


def _nearest(known: Stamps, wanted: Stamps) -> NDArray[np.intp]:
    """For each wanted stamp, the index of the nearest known one. The earlier wins a tie."""
    order = known.argsort(kind="stable")
    rising = known[order]
    midpoints = rising[:-1] + np.diff(rising) // 2
    return np.asarray(order[midpoints.searchsorted(wanted)])
