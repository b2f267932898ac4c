"""How a memory behind an intake shares budget_mb with the frames that wait for it."""

from collections.abc import Callable

from keepsake_ros.bank.bank import Bank
from keepsake_ros.memory.memory import Memory
from keepsake_ros.policies.pool import Policy
from keepsake_ros.settings.memory import MemorySettings


class QueuedMemory(Memory):
    keyframe_share = 0.75

    def revise(self, edit: Callable[[Bank, Policy], Bank]) -> None:
        """For what the intake learns of frames after it has handed them over."""
        with self._turn():
            self._commit(edit(self.bank, self._updater.policy))


def queue_bytes(settings: MemorySettings) -> float:
    """Half is for the cameras' intakes, and half for the encoder's queue."""
    return settings.budget_mb * 1e6 * (1 - QueuedMemory.keyframe_share)
