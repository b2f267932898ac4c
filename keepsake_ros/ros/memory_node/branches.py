"""The open branches of the node's memory."""

from collections.abc import Callable
from typing import Any

from keepsake_ros.errors import InputError, MemoryFullError
from keepsake_ros.memory.memory import Branch, Memory
from keepsake_ros.ros.resources import RosResources
from keepsake_ros.ros.status import answering
from keepsake_ros.srv import DiscardBranch, OpenBranch


class Branches:
    def __init__(
        self, resources: RosResources, memory: Memory, most: int, require_active: Callable[[], None]
    ) -> None:
        self._memory, self._most, self._require_active = memory, most, require_active
        self.by_name: dict[str, Branch] = {}
        resources.serve(OpenBranch, "~/open_branch", answering(self._open))
        resources.serve(DiscardBranch, "~/discard_branch", answering(self._discard))

    def memory_for(self, branch: str) -> Memory:
        return self.by_name[self._name_of(branch)] if branch else self._memory

    def _name_of(self, branch: str) -> str:
        for name, each in self.by_name.items():
            if each.instance == branch:
                return name
        raise InputError(
            f"branch {branch!r} is not open: it was discarded or replaced, or the memory restarted"
        )

    def _open(self, request: Any, reply: Any) -> None:
        self._require_active()
        budget = self._memory.settings.budget
        if request.budget > budget:
            raise InputError(f"a branch's budget should be at most the memory's, which is {budget}")
        if request.name not in self.by_name and len(self.by_name) >= self._most:
            raise MemoryFullError(
                f"max_branches is {self._most}, and these are open: {list(self.by_name)}. "
                "Discard one, or open its name again"
            )
        self.by_name[request.name] = branch = self._memory.branch(request.budget or None)
        reply.branch = branch.instance

    def _discard(self, request: Any, reply: Any) -> None:
        # A chunk that is still queued for it keeps it alive until then.
        del self.by_name[self._name_of(request.branch)]
