"""The open branches of the node's memory."""

from collections.abc import Callable
from typing import Any

from keepsake_ros.errors import InputError, MemoryFullError
from keepsake_ros.memory.memory import Memory
from keepsake_ros.ros.resources import RosResources
from keepsake_ros.ros.status import answering
from keepsake_ros.srv import DiscardBranch, OpenBranch


class Branches:
    """A client opens a branch under a name of its own. Requests then name it by its instance."""

    def __init__(
        self,
        resources: RosResources,
        memory: Memory,
        max_branches: int,
        require_active: Callable[[], None],
    ) -> None:
        self.memory = memory
        self.by_name: dict[str, Memory] = {}
        self._max_branches = max_branches
        self._require_active = require_active
        resources.serve(OpenBranch, "~/open_branch", answering(self._open))
        resources.serve(DiscardBranch, "~/discard_branch", answering(self._discard))

    def memory_for(self, branch: str) -> Memory:
        """What a request's branch field names. Raises InputError if that is not open."""
        return self.by_name[self._name_of(branch)] if branch else self.memory

    def _name_of(self, instance: str) -> str:
        for name, branch in self.by_name.items():
            if branch.instance == instance:
                return name
        raise InputError(
            f"branch {instance!r} is not open: it was discarded or replaced, "
            "or the memory restarted"
        )

    def _open(self, request: Any, reply: Any) -> None:
        self._require_active()
        budget = self.memory.settings.budget
        if request.budget > budget:
            raise InputError(f"a branch's budget should be at most the memory's, which is {budget}")
        if request.name not in self.by_name and len(self.by_name) >= self._max_branches:
            raise MemoryFullError(
                f"max_branches is {self._max_branches}, and these are open: {list(self.by_name)}. "
                "Discard one, or open its name again"
            )
        branch = self.memory.branch(request.budget or None)
        self.by_name[request.name] = branch
        reply.branch = branch.instance

    def _discard(self, request: Any, reply: Any) -> None:
        # A chunk that is still queued for it keeps it alive until then.
        del self.by_name[self._name_of(request.branch)]
