"""What the node takes at the moment."""

from dataclasses import dataclass

from keepsake_ros.ros.status import InactiveError, PausedError, QueryOnlyError
from keepsake_ros.settings.combined import Settings


@dataclass
class NodeState:
    settings: Settings
    active: bool = False
    paused: bool = False

    @property
    def takes_frames(self) -> bool:
        return not (self.paused or self.settings.query_only)

    def require_active(self) -> None:
        if not self.active:
            raise InactiveError

    def require_writable(self) -> None:
        if self.settings.query_only:
            raise QueryOnlyError("the node is in query-only mode")

    def require_taking_frames(self) -> None:
        self.require_writable()
        if self.paused:
            raise PausedError("the node is paused: call ~/resume")
