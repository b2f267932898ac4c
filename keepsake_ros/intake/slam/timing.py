"""Finds when the robot was at a node that came without a stamp, and which way it faced."""

import math
from typing import NamedTuple

import numpy as np

from keepsake_ros.geometry.poses import Floats, inverse
from keepsake_ros.intake.slam.graphs import Graph
from keepsake_ros.intake.slam.motion import coordinates
from keepsake_ros.intake.slam.trail import AGREEMENT, Trail
from keepsake_ros.memory.corrections import Stamps

# A new node lies within these metres of what tf reported, or of where odometry leads from the last.
NEAR_TF = 0.15
_NEAR_ODOMETRY = 0.3
# A node that is further than this beyond an end of the trail does not lie on it.
_AHEAD = 0.01
# The travel to either side of a node over which its turn is judged.
_CHORD_METRES = 0.75


class Passing(NamedTuple):
    """The moment at which the robot came nearest to a node."""

    stamp_ns: int
    metres: float
    is_ahead: bool


def passing(graph: Graph, row: int, stamps: Stamps, poses: Floats) -> Passing:
    """Along two or more poses at rising stamps."""
    known = 12 if graph.has_orientations else 2 if graph.is_flat else 3
    points = coordinates(poses)[:, :known]
    node = coordinates(graph.poses[row, None])[0, :known]
    strides = np.diff(points, axis=0)
    lengths = np.square(strides).sum(axis=1)
    shares = (((node - points[:-1]) * strides).sum(axis=1) / np.maximum(lengths, 1e-18)).clip(0, 1)
    metres = np.linalg.norm(points[:-1] + shares[:, None] * strides - node, axis=1)
    best = int(metres.argmin())
    stamp_ns = int(stamps[best]) + round(shares[best] * int(stamps[best + 1] - stamps[best]))
    if stamp_ns == stamps[0] and metres[best] > _AHEAD:
        # The robot was there before these poses, if at all.
        return Passing(stamp_ns, math.inf, is_ahead=False)
    is_ahead = stamp_ns == stamps[-1] and metres[best] > _AHEAD
    return Passing(stamp_ns, float(metres[best]), bool(is_ahead))


def time_of(
    graph: Graph, row: int, trail: Trail, since_ns: int, move: Floats | None, has_moved: bool
) -> Passing | None:
    """When the robot passed a new node, or None if it did not.

    `move` is that of the last node that has a time, and `has_moved` says whether the graph has
    been optimised since the robot was there, so that what tf reported is out of date.
    """
    start = max(min(int(trail.stamps.searchsorted(since_ns)) - 1, len(trail) - 2), 0)
    stamps = trail.stamps[start:]
    by_tf = passing(graph, row, stamps, trail.reported[start:])
    options = [(by_tf, NEAR_TF)]
    if move is not None:
        by_odometry = passing(graph, row, stamps, move @ trail.smooth[start:])
        # Odometry's errors would add up from node to node, so tf goes first when it can.
        options.insert(0 if has_moved else 1, (by_odometry, _NEAR_ODOMETRY))
        if by_odometry.metres > _NEAR_ODOMETRY:
            # The node that re-localises a robot is a little older than tf's jump.
            relocalised = trail.reported[-1] @ inverse(trail.smooth[-1]) @ trail.smooth[start:]
            options.insert(0, (passing(graph, row, stamps, relocalised), AGREEMENT))
    return next((found for found, near in options if found.metres <= near), None)


def pose_of(graph: Graph, row: int, trail: Trail, stamp_ns: int, move: Floats | None) -> Floats:
    """A new node's whole pose. What the graph leaves out, the SLAM system has told tf since."""
    if graph.has_orientations:
        return np.asarray(graph.poses[row])
    known = 2 if graph.is_flat else 3
    position = graph.poses[row, :known, 3]
    (smooth,) = trail.at(trail.smooth, np.array([stamp_ns]))
    start = int(trail.stamps.searchsorted(stamp_ns))
    by_tf = trail.reported[start:] @ np.linalg.inv(trail.smooth[start:]) @ smooth
    misses = np.linalg.norm(by_tf[:, :known, 3] - position, axis=1)
    pose = by_tf[misses.argmin()].copy()
    if misses.min() > AGREEMENT and move is not None:
        by_odometry = move @ smooth
        if np.linalg.norm(by_odometry[:known, 3] - position) <= _NEAR_ODOMETRY:
            pose = by_odometry
    pose[:known, 3] = position
    return np.asarray(pose)


def turned_with(poses: Floats, positions: Floats) -> Floats:
    """Nodes at new (N,3) positions, each turned about the vertical as the line through it was."""
    old = poses[:, 0, 3] + 1j * poses[:, 1, 3]
    new = positions[:, 0] + 1j * positions[:, 1]
    travel = np.abs(np.diff(old, prepend=old[:1])).cumsum()
    behind = (travel.searchsorted(travel - _CHORD_METRES, "right") - 1).clip(min=0)
    ahead = travel.searchsorted(travel + _CHORD_METRES).clip(max=len(old) - 1)
    # The angle of this product is that by which a chord has turned, and its size is its weight.
    turns = sum((new[end] - new) * np.conj(old[end] - old) for end in (behind, ahead))
    angles = np.angle(turns + AGREEMENT**2)
    moved = poses.copy()
    cosines, sines = np.cos(angles)[:, None], np.sin(angles)[:, None]
    moved[:, 0, :3] = cosines * poses[:, 0, :3] - sines * poses[:, 1, :3]
    moved[:, 1, :3] = sines * poses[:, 0, :3] + cosines * poses[:, 1, :3]
    moved[:, :3, 3] = positions
    return moved
