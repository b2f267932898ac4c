"""Policies decide which frames of a pool stay."""

from collections.abc import Callable
from functools import partial

from keepsake_ros.policies.baselines import Fifo, Threshold, Unbounded, Uniform
from keepsake_ros.policies.kcenter import KCenter
from keepsake_ros.policies.keepsake import Keepsake
from keepsake_ros.policies.mce import MarginalCoverage
from keepsake_ros.policies.plus.policy import KeepsakePlus
from keepsake_ros.policies.pool import Policy, Pool
from keepsake_ros.settings.memory import MemorySettings
from keepsake_ros.settings.own_code import load_class

__all__ = ["IGNORE_FEATURES", "POLICIES", "Policy", "Pool", "make_policy"]

# These choose the same frames with or without an encoder.
IGNORE_FEATURES = ("unbounded", "fifo", "uniform", "threshold", "keepsake_pose_only")
POLICIES: dict[str, Callable[[MemorySettings], Policy]] = {
    "keepsake_plus": KeepsakePlus,
    "keepsake": Keepsake,
    "unbounded": Unbounded,
    "fifo": Fifo,
    "kcenter": KCenter,
    "mce": MarginalCoverage,
    "uniform": Uniform,
    "threshold": Threshold,
    "keepsake_pose_only": partial(Keepsake, pose_weight=1),
    "keepsake_appearance_only": partial(Keepsake, pose_weight=0),
    "keepsake_no_redundancy": partial(Keepsake, redundancy_weight=0),
    "keepsake_no_rarity": partial(Keepsake, rarity_weight=0),
    "keepsake_no_uniqueness": partial(Keepsake, uniqueness_weight=0),
}


def make_policy(settings: MemorySettings) -> Policy:
    """The policy that the settings name. A user's own is imported, or InputError says why not."""
    make = POLICIES.get(settings.policy) or load_class(settings.policy, Policy)
    return make(settings)
