"""Everything that a configured node owns: one memory, with its inputs and outputs."""

from functools import partial
from typing import Any, get_args

from keepsake_ros.device import limit_threads
from keepsake_ros.geometry import Floats
from keepsake_ros.intake.ledger import Ledger, Reason
from keepsake_ros.intake.messages import nanoseconds
from keepsake_ros.intake.queues import QueuedMemory, queue_bytes
from keepsake_ros.ros.branches import Branches
from keepsake_ros.ros.cameras import Cameras
from keepsake_ros.ros.controls import Controls
from keepsake_ros.ros.deferred import Deferred
from keepsake_ros.ros.diagnostics import Diagnostics
from keepsake_ros.ros.entities import Entities
from keepsake_ros.ros.generator_input import GeneratorInput
from keepsake_ros.ros.mode import Mode
from keepsake_ros.ros.outputs import Outputs
from keepsake_ros.ros.persistence import Persistence
from keepsake_ros.ros.queries import Queries
from keepsake_ros.ros.updates import Updates
from keepsake_ros.ros.visuals import Visuals
from keepsake_ros.ros.worker import Worker
from keepsake_ros.settings import Settings

LIVE_SETTINGS = ("budget", "budget_mb", "query_only")


class Wiring:
    def __init__(self, entities: Entities, settings: Settings) -> None:
        """Closing `entities` undoes all of it, last part first."""
        limit_threads(settings.threads)
        self._mode = mode = Mode(settings)
        self.memory = memory = QueuedMemory(settings)
        # First, so that a client who finds the services finds them ready.
        memory.load_encoder()
        self._ledger = ledger = Ledger(Diagnostics(entities, self._readings).report)
        self._persistence = persistence = Persistence(entities, memory, settings, ledger.report)

        outputs = Outputs(entities, memory, memory.world_frame)
        self._updates = updates = Updates(Worker(settings.queue_frames), ledger, outputs)
        self._cameras = cameras = Cameras(entities, memory, mode, updates, ledger)
        self._share_queue_bytes()
        Visuals(entities, memory, outputs.header)
        self._branches = branches = Branches(
            entities, memory, settings.max_branches, mode.require_active
        )
        deferred = Deferred(entities)
        Controls(deferred, memory, updates, persistence, mode, cameras.before_edit)
        GeneratorInput(
            entities, deferred, branches, updates, ledger, mode, self._accept, cameras.has_publisher
        )
        self._queries = Queries(
            entities,
            deferred,
            updates.worker,
            branches,
            outputs.header,
            self._accept,
            ledger.report,
        )
        entities.callback(updates.worker.close)
        self._while_active = entities.enter_context(Entities(entities.node))

    def activate(self) -> None:
        if self._mode.settings.use_camera:
            self._cameras.subscribe(self._while_active)
        self._mode.active = True

    def deactivate(self) -> None:
        """Frames that were already taken still reach the memory."""
        self._mode.active = False
        self._while_active.close()

    def change(self, settings: Settings) -> None:
        """Only LIVE_SETTINGS may differ. A new budget takes effect behind the queued frames."""
        before = self._mode.settings
        budgets = settings.budget, settings.budget_mb
        if resizes := budgets != (before.budget, before.budget_mb):
            # A trial on a copy, so that the caller hears of a budget that cannot hold.
            self.memory.branch().set_budget(*budgets)
        self._mode.settings = settings
        self._share_queue_bytes()
        self._cameras.flush()
        if settings.query_only != before.query_only:
            switch = partial(self._persistence.set_query_only, settings.query_only)
            self._updates.worker.submit(switch, refusable=False)
        if resizes:
            self._updates.edit_unasked("failed", partial(self.memory.set_budget, *budgets))

    def _share_queue_bytes(self) -> None:
        half = queue_bytes(self._mode.settings) / 2
        self._updates.worker.most_bytes = half
        for intake in self._cameras.intakes.values():
            intake.most_bytes = half / len(self._cameras.intakes)

    def _accept(self, header: Any) -> Floats | None:
        self._mode.require_active()
        return self._cameras.poses.to_world(header.frame_id, nanoseconds(header.stamp))

    def _readings(self) -> dict[str, object]:
        updates, ledger, mode = self._updates, self._ledger, self._mode
        with updates.counting:
            counts = {
                "frames_received": ledger.received,
                "frames_considered": updates.considered,
                "frames_pending": updates.pending
                + sum(each.pending for each in self._cameras.intakes.values()),
                **{f"dropped.{reason}": ledger.dropped[reason] for reason in get_args(Reason)},
            }
        # After the counts, so that "none pending" is never paired with an outdated version.
        bank = self.memory.bank
        return {
            "instance": bank.instance,
            "version": bank.version,
            "active": mode.active,
            "paused": mode.paused,
            "query_only": mode.settings.query_only,
            "device": self.memory.device,
            "encoder": mode.settings.encoder,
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
