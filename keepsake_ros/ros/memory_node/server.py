"""Everything that a configured node owns: one memory, with its inputs and outputs."""

from functools import partial
from typing import Any, get_args

from keepsake_ros.compute.device import limit_threads
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.frame_counts import FrameCounts, Reason
from keepsake_ros.intake.messages import nanoseconds
from keepsake_ros.intake.queues import QueuedMemory, queue_bytes
from keepsake_ros.ros.memory_node.branches import Branches
from keepsake_ros.ros.memory_node.cameras import Cameras
from keepsake_ros.ros.memory_node.controls import Controls
from keepsake_ros.ros.memory_node.deferred import Deferred
from keepsake_ros.ros.memory_node.diagnostics import Diagnostics
from keepsake_ros.ros.memory_node.generator_input import GeneratorInput
from keepsake_ros.ros.memory_node.outputs import Outputs
from keepsake_ros.ros.memory_node.persistence import Persistence
from keepsake_ros.ros.memory_node.queries import Queries
from keepsake_ros.ros.memory_node.state import NodeState
from keepsake_ros.ros.memory_node.updates import Updates
from keepsake_ros.ros.memory_node.visuals import Visuals
from keepsake_ros.ros.memory_node.worker import Worker
from keepsake_ros.ros.resources import RosResources
from keepsake_ros.settings.combined import Settings

LIVE_SETTINGS = ("budget", "budget_mb", "query_only")


class MemoryServer:
    def __init__(self, resources: RosResources, settings: Settings) -> None:
        """Closing `resources` undoes all of it, last part first."""
        limit_threads(settings.threads)
        self._state = state = NodeState(settings)
        self.memory = memory = QueuedMemory(settings)
        # First, so that a client who finds the services finds them ready.
        memory.load_encoder()
        self._frame_counts = frame_counts = FrameCounts(
            Diagnostics(resources, self._readings).report
        )
        self._persistence = persistence = Persistence(
            resources, memory, settings, frame_counts.report
        )

        outputs = Outputs(resources, memory, memory.world_frame)
        self._updates = updates = Updates(Worker(settings.queue_frames), frame_counts, outputs)
        self._cameras = cameras = Cameras(resources, memory, state, updates, frame_counts)
        self._share_queue_bytes()
        Visuals(resources, memory, outputs.header)
        self._branches = branches = Branches(
            resources, memory, settings.max_branches, state.require_active
        )
        deferred = Deferred(resources)
        Controls(deferred, memory, updates, persistence, state, cameras.before_edit)
        GeneratorInput(
            resources,
            deferred,
            branches,
            updates,
            frame_counts,
            state,
            self._accept,
            cameras.has_publisher,
        )
        self._queries = Queries(
            resources,
            deferred,
            updates.worker,
            branches,
            outputs.header,
            self._accept,
            frame_counts.report,
        )
        resources.callback(updates.worker.close)
        self._while_active = resources.enter_context(RosResources(resources.node))

    def activate(self) -> None:
        if self._state.settings.use_camera:
            self._cameras.subscribe(self._while_active)
        self._state.active = True

    def deactivate(self) -> None:
        """Frames that were already taken still reach the memory."""
        self._state.active = False
        self._while_active.close()

    def change(self, settings: Settings) -> None:
        """Only LIVE_SETTINGS may differ. A new budget takes effect behind the queued frames."""
        before = self._state.settings
        budgets = settings.budget, settings.budget_mb
        if resizes := budgets != (before.budget, before.budget_mb):
            # A trial on a copy, so that the caller hears of a budget that cannot hold.
            self.memory.branch().set_budget(*budgets)
        self._state.settings = settings
        self._share_queue_bytes()
        self._cameras.flush()
        if settings.query_only != before.query_only:
            switch = partial(self._persistence.set_query_only, settings.query_only)
            self._updates.worker.submit(switch, refusable=False)
        if resizes:
            self._updates.edit_unasked("failed", partial(self.memory.set_budget, *budgets))

    def _share_queue_bytes(self) -> None:
        half = queue_bytes(self._state.settings) / 2
        self._updates.worker.most_bytes = half
        for intake in self._cameras.intakes.values():
            intake.most_bytes = half / len(self._cameras.intakes)

    def _accept(self, header: Any) -> Floats | None:
        self._state.require_active()
        return self._cameras.poses.to_world(header.frame_id, nanoseconds(header.stamp))

    def _readings(self) -> dict[str, object]:
        updates, frame_counts, state = self._updates, self._frame_counts, self._state
        with updates.counting:
            counts = {
                "frames_received": frame_counts.received,
                "frames_considered": updates.considered,
                "frames_pending": updates.pending
                + sum(each.pending for each in self._cameras.intakes.values()),
                **{
                    f"dropped.{reason}": frame_counts.dropped[reason] for reason in get_args(Reason)
                },
            }
        # After the counts, so that "none pending" is never paired with an outdated version.
        bank = self.memory.bank
        return {
            "instance": bank.instance,
            "version": bank.version,
            "active": state.active,
            "paused": state.paused,
            "query_only": state.settings.query_only,
            "device": self.memory.device,
            "encoder": state.settings.encoder,
            "keyframes": len(bank.keyframes),
            "pinned": len(bank.pinned),
            "budget": self.memory.settings.budget,
            "stored_bytes": bank.nbytes,
            "queued_bytes": updates.worker.nbytes
            + sum(each.nbytes for each in self._cameras.intakes.values()),
            "branches": len(self._branches.by_name),
            **counts,
            "queries_answered": self._queries.answered,
            "last_update_ms": round(1000 * updates.last_seconds, 1),
        }
