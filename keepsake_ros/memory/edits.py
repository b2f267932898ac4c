"""An operator's changes to a bank. Each gives a new one."""

from dataclasses import replace
from itertools import compress

import numpy as np
import torch
from numpy.typing import NDArray

from keepsake_ros.bank.bank import Bank
from keepsake_ros.errors import InputError
from keepsake_ros.geometry.poses import Floats, inverse
from keepsake_ros.policies import Policy

Stamps = NDArray[np.int64]


def without(bank: Bank, gone: NDArray[np.bool_]) -> Bank:
    rows = np.flatnonzero(~gone).tolist()
    keyframes = tuple(bank.keyframes[row] for row in rows)
    if not keyframes:
        empty = Bank.empty(bank.poses.device)
        return replace(empty, instance=bank.instance, version=bank.version, next_id=bank.next_id)
    return replace(
        bank,
        keyframes=keyframes,
        poses=bank.poses[rows],
        features=None if bank.features is None else bank.features[rows],
        trust=np.broadcast_to(bank.trust, len(gone))[rows],
        pinned=bank.pinned.intersection(keyframe.id for keyframe in keyframes),
    )


def without_period(bank: Bank, policy: Policy, start_ns: int, end_ns: int) -> Bank:
    """The policy forgets the views of that time too."""
    arrays = policy.arrays_of(bank.policy_state)
    if arrays:
        for table in ("views.", "points."):
            if (stamps := arrays.get(f"{table}stamps")) is not None:
                staying = (stamps < start_ns) | (stamps > end_ns)
                for name, array in arrays.items():
                    if name.startswith(table):
                        arrays[name] = array[staying.to(array.device)]
        any_left = len(arrays["views.stamps"])
        state = policy.state_from(arrays, bank.poses.device) if any_left else None
        bank = replace(bank, policy_state=state)
    return without(bank, (start_ns <= bank.stamps) & (bank.stamps <= end_ns))


def corrected(
    bank: Bank, policy: Policy, stamps: Stamps, poses: Floats, mount: Floats | None
) -> Bank:
    """Moves observed keyframes onto a trajectory. All else follows the one nearest in time."""
    from keepsake_ros.rotations import interpolated

    if len(stamps) != len(poses) or (np.diff(stamps) <= 0).any():
        raise InputError("a corrected trajectory needs a stamp for each pose, and they must rise")
    anchors, moves = [], []
    current = (
        (bank.ids >= bank.clock_since) & (stamps[0] <= bank.stamps) & (bank.stamps <= stamps[-1])
    )
    observed = [k for k in compress(bank.keyframes, current) if not k.generation]
    for keyframe in observed:
        its_mount = mount if keyframe.mount is None else keyframe.mount
        if its_mount is not None:
            anchors.append(keyframe)
            target = interpolated(stamps, poses, keyframe.stamp_ns) @ its_mount
            moves.append(target @ inverse(keyframe.pose))
    if observed and not anchors:
        raise InputError("the keyframes of that time came without their pose in path_frame")
    if not anchors:
        return bank
    anchor_stamps = np.array([keyframe.stamp_ns for keyframe in anchors])

    def moves_at(times: Stamps) -> Floats:
        nearest = np.array(moves)[np.abs(times[:, None] - anchor_stamps).argmin(1)]
        nearest[(times < stamps[0]) | (times > stamps[-1])] = np.eye(4)
        return np.asarray(nearest)

    own = moves_at(bank.stamps)
    own[bank.ids.searchsorted([keyframe.id for keyframe in anchors])] = moves
    own[~current] = np.eye(4)
    moved = own @ bank.host_poses
    on_device = bank.poses.new_tensor(moved)
    moved.flags.writeable = False
    keyframes = tuple(replace(k, pose=pose) for k, pose in zip(bank.keyframes, moved, strict=True))
    state = None
    if arrays := policy.arrays_of(bank.policy_state):
        shifts = torch.from_numpy(moves_at(arrays["views.stamps"].numpy())).to(on_device.device)
        arrays["views.poses"] = shifts @ arrays["views.poses"]
        if (points := arrays.get("points.positions")) is not None:
            shifts = points.new_tensor(moves_at(arrays["points.stamps"].numpy(force=True)))
            turned = (shifts[:, :3, :3] @ points[:, :, None])[:, :, 0]
            arrays["points.positions"] = turned + shifts[:, :3, 3]
        state = policy.state_from(arrays, on_device.device)
    return replace(bank, keyframes=keyframes, poses=on_device, policy_state=state)
