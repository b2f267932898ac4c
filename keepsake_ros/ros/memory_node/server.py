"""Everything that a configured node owns: one memory, with its inputs and outputs."""

from functools import partial
from typing import Any, get_args

from keepsake_ros.compute.device import limit_threads
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.frame_counts import FrameCounts, Reason
from keepsake_ros.intake.messages import nanoseconds
from keepsake_ros.intake.queues import QueuedMemory, queue_bytes
from keepsake_ros.ros.bond import keep_bond
from keepsake_ros.ros.memory_node.branches import Branches
from keepsake_ros.ros.memory_node.cameras import Cameras
from keepsake_ros.ros.memory_node.controls import Controls
from keepsake_ros.ros.memory_node.deferred import Deferred
from keepsake_ros.ros.memory_node.diagnostics import Diagnostics
from keepsake_ros.ros.memory_node.generator_input import GeneratorInput
from keepsake_ros.ros.memory_node.outputs import Outputs
from keepsake_ros.ros.memory_node.persistence import Persistence
from keepsake_ros.ros.memory_node.queries import Mountings, Queries
from keepsake_ros.ros.memory_node.state import NodeState
from keepsake_ros.ros.memory_node.updates import Updates
from keepsake_ros.ros.memory_node.visuals import Visuals
from keepsake_ros.ros.memory_node.worker import Worker
from keepsake_ros.ros.resources import RosResources
from keepsake_ros.settings.combined import Settings

# The settings that can change while the memory runs.
LIVE_SETTINGS = ("budget", "budget_mb", "query_only")


class MemoryServer:
    def __init__(self, resources: RosResources, settings: Settings) -> None:
        """Closing `resources` undoes all of it, last part first."""
        limit_threads(settings.threads)
        self._log = resources.node.get_logger()
        self._state = NodeState(settings)
        self.memory = QueuedMemory(settings)
        # First, so that a client who finds the services finds them ready.
        self.memory.load_encoder()

        self._diagnostics = Diagnostics(resources, self._readings)
        report = self._diagnostics.report
        self._frame_counts = FrameCounts(report)
        self._persistence = Persistence(resources, self.memory, settings, report)
        outputs = Outputs(resources, self.memory)
        self._visuals = Visuals(resources, self.memory, outputs.header, report)
        self._worker = Worker(settings.queue_frames)
        self._updates = Updates(self._worker, self._frame_counts, outputs, self._persistence)
        self._cameras = Cameras(
            resources, self.memory, self._state, self._updates, self._frame_counts
        )
        self._share_queue_bytes()
        self._serve_requests(resources, outputs)
        resources.callback(self._updates.close)
        self._while_active = resources.enter_context(RosResources(resources.node))

    def _serve_requests(self, resources: RosResources, outputs: Outputs) -> None:
        state = self._state
        self._branches = Branches(
            resources, self.memory, state.settings.max_branches, state.require_active
        )
        deferred = Deferred(resources)
        Controls(
            deferred,
            self.memory,
            self._updates,
            self._persistence,
            state,
            self._cameras.before_edit,
        )
        GeneratorInput(
            resources,
            deferred,
            self._branches,
            self._updates,
            self._frame_counts,
            state,
            self._accept,
            self._cameras.has_publisher,
        )
        self._queries = Queries(
            resources,
            deferred,
            self._worker,
            self._branches,
            outputs.header,
            self._accept,
            self._frame_counts.report,
            Mountings(
                self._cameras.poses, self._cameras.intakes, resources.node.resolve_topic_name
            ),
            self._visuals.note_answer,
        )

    @property
    def is_idle(self) -> bool:
        """Whether every queued chunk and edit is done."""
        return self._worker.is_idle

    def activate(self) -> None:
        if self._state.settings.use_camera:
            self._cameras.subscribe(self._while_active)
        if not self._state.settings.autostart:
            keep_bond(self._while_active)
        self._state.active = True

    def deactivate(self) -> None:
        """Frames that were already taken still reach the memory."""
        self._state.active = False
        self._while_active.close()

    def finish_queue(self) -> None:
        """Takes no more frames, and blocks for up to shutdown_timeout for those that wait."""
        self.deactivate()
        self._worker.wait(self._state.settings.shutdown_timeout)

    def begin_exit(self) -> None:
        """Takes no more frames. What is stored is saved at once, in case a kill follows."""
        self.deactivate()
        self._persistence.save_soon()

    def end_exit(self) -> None:
        """Drops the frames that are still queued, and gives the final count."""
        self._updates.abandon()
        self._diagnostics.publish()
        counts = self._frame_counts
        drops = "".join(
            f", {frames} dropped as {reason}" for reason, frames in counts.dropped.items() if frames
        )
        self._log.info(
            f"stopping with {len(self.memory)} keyframes: {counts.received} frames received, "
            f"{self._updates.considered} considered{drops}"
        )

    def change(self, settings: Settings) -> None:
        """Only LIVE_SETTINGS may differ. A new budget takes effect behind the queued frames.

        Raises a KeepsakeError, and changes nothing, if the pinned keyframes do not fit.
        """
        before = self._state.settings
        budgets = settings.budget, settings.budget_mb
        resizes = budgets != (before.budget, before.budget_mb)
        if resizes:
            # A trial on a copy, so that the caller hears of a budget that cannot hold.
            self.memory.branch().set_budget(*budgets)
        self._state.settings = settings
        self._share_queue_bytes()
        self._cameras.flush()
        if settings.query_only != before.query_only:
            switch = partial(self._persistence.set_query_only, settings.query_only)
            self._worker.submit(switch, refusable=False)
        if resizes:
            resize = partial(self.memory.set_budget, *budgets)
            self._updates.edit_unasked("failed", resize, step="budget")

    def _share_queue_bytes(self) -> None:
        half = queue_bytes(self._state.settings) / 2
        self._worker.most_bytes = half
        for intake in self._cameras.intakes.values():
            intake.most_bytes = half / len(self._cameras.intakes)

    def _accept(self, header: Any) -> Floats | None:
        """The transform from a request's frame to the world. Raises if the node is not active."""
        self._state.require_active()
        return self._cameras.poses.to_world(header.frame_id, nanoseconds(header.stamp))

    def _readings(self) -> dict[str, object]:
        # The counts come first, so that "none pending" is never paired with an outdated version.
        counts = self._frame_readings()
        bank = self.memory.bank
        settings = self._state.settings
        in_intakes = sum(intake.nbytes for intake in self._cameras.intakes.values())
        return {
            "instance": bank.instance,
            "version": bank.version,
            "active": self._state.active,
            "paused": self._state.paused,
            "query_only": settings.query_only,
            "device": self.memory.device,
            "encoder": settings.encoder,
            "keyframes": len(bank.keyframes),
            "pinned": len(bank.pinned),
            "budget": self.memory.settings.budget,
            "stored_bytes": bank.nbytes,
            "queued_bytes": self._worker.nbytes + in_intakes,
            "branches": len(self._branches.by_name),
            **counts,
            "queries_answered": self._queries.answered,
            "last_update_ms": round(1000 * self._updates.last_seconds, 1),
            "automatic_snapshot": self._persistence.automatic_name,
            "last_backup": self._persistence.last_backup,
        }

    def _frame_readings(self) -> dict[str, int]:
        counts = self._frame_counts
        in_intakes = sum(intake.pending for intake in self._cameras.intakes.values())
        with self._updates.counting:
            return {
                "frames_received": counts.received,
                "frames_with_depth": counts.with_depth,
                "frames_considered": self._updates.considered,
                "frames_pending": self._updates.pending + in_intakes,
                **{f"dropped.{reason}": counts.dropped[reason] for reason in get_args(Reason)},
            }
