"""An operator's changes to a bank. Each gives a new bank, or the same one if nothing changes."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.clock import Clock
from keepsake_ros.memory.policy_arrays import policy_arrays, without_rows_between
from keepsake_ros.policies.pool import Policy


def with_pinned(bank: Bank, pinned: frozenset[int]) -> Bank:
    return bank if pinned == bank.pinned else replace(bank, pinned=pinned)


def emptied(bank: Bank) -> Bank:
    """Nothing of it is left but its identity and its counters."""
    if not bank.keyframes:
        return bank
    return replace(
        Bank.empty(bank.device),
        instance=bank.instance,
        version=bank.version,
        next_id=bank.next_id,
        clock=Clock(since=bank.next_id),
        erasures=bank.erasures + 1,
    )


def without(bank: Bank, gone: NDArray[np.bool_]) -> Bank:
    """Without the keyframes whose rows are flagged."""
    if not gone.any():
        return bank
    if gone.all():
        return emptied(bank)
    rows = np.flatnonzero(gone)
    return replace(
        bank,
        keyframes=bank.keyframes_after(rows),
        columns=bank.columns.without(rows),
        trust=np.broadcast_to(bank.trust, len(gone))[~gone],
        erasures=bank.erasures + 1,
        pinned=bank.pinned.difference(bank.ids[gone].tolist()),
    )


def without_period(bank: Bank, policy: Policy, start_ns: int, end_ns: int) -> Bank:
    """Without the blocks that have a frame of that time, or what the policy remembers of it."""
    arrays = policy_arrays(policy, bank)
    remaining = without_rows_between(arrays, start_ns, end_ns)
    if remaining is not arrays:
        state = policy.state_from(remaining, bank.device) if remaining else None
        bank = replace(bank, policy_state=state, erasures=bank.erasures + 1)
    gone = [
        any(start_ns <= frame.stamp_ns <= end_ns for frame in keyframe.block)
        for keyframe in bank.keyframes
    ]
    return without(bank, np.array(gone, bool))
