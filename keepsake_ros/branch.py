"""A copy of a memory for a rollout."""

from dataclasses import replace

from keepsake_ros.bank import Bank, new_instance
from keepsake_ros.device import full_precision
from keepsake_ros.encoder import Encoder
from keepsake_ros.errors import InputError
from keepsake_ros.memory import Memory


class Branch(Memory):
    """Its new ids mean nothing to its parent. A `with` block discards it at the end."""

    def __init__(self, parent: Memory, budget: int) -> None:
        self.keyframe_share = parent.keyframe_share
        super().__init__(parent.settings, budget=budget)
        self._parent: Memory | None = parent
        self.world_frame = parent.world_frame
        self.bank = replace(parent.bank, instance=new_instance())
        if self.settings.policy == "unbounded" and budget != parent.settings.budget:
            raise InputError("the unbounded policy has no budget, so its branches take none")
        with full_precision(self.device):
            self._show(self._curator.trimmed(self.bank)[0])

    def load_encoder(self) -> Encoder | None:
        if self.encoder is None and self._parent is not None:
            self.encoder = self._parent.encoder or self._parent.load_encoder()
        return self.encoder

    def discard(self) -> None:
        """Frees its keyframes. It then finds nothing, and takes no more frames."""
        self._parent = None
        self.bank = Bank.empty(self.device)

    def _show(self, bank: Bank) -> None:
        if self._parent is None:
            raise InputError("this branch has been discarded")
        super()._show(bank)

    def __enter__(self) -> "Branch":
        return self

    def __exit__(self, *exception: object) -> None:
        self.discard()
