"""Policies decide which frames of a pool stay."""

from collections.abc import Callable

from keepsake_ros.policies.keepsake import Keepsake
from keepsake_ros.policies.pool import Policy, Pool
from keepsake_ros.settings import MemorySettings

__all__ = ["POLICIES", "Policy", "Pool"]

POLICIES: dict[str, Callable[[MemorySettings], Policy]] = {"keepsake": Keepsake}
