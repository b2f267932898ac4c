"""Everything that a configured node owns: one memory, with its inputs and outputs."""

from functools import partial
from typing import Any, get_args

from nav_msgs.msg import Path
from tf2_msgs.msg import TFMessage

from keepsake_ros.device import limit_threads
from keepsake_ros.geometry import Floats
from keepsake_ros.intake.camera import CameraIntake
from keepsake_ros.intake.chunker import PosedFrame, remember
from keepsake_ros.intake.corrections import correction_from
from keepsake_ros.intake.ledger import Ledger, Reason
from keepsake_ros.intake.messages import from_tf, nanoseconds
from keepsake_ros.intake.poses import PoseSource
from keepsake_ros.intake.queues import QueuedMemory, queue_bytes
from keepsake_ros.ros import qos
from keepsake_ros.ros.branches import Branches
from keepsake_ros.ros.camera_input import CameraInput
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
        persistence = Persistence(entities, memory, lambda: mode.settings, ledger.report)

        self._poses = PoseSource(settings)
        topics = ["image", *settings.more_images.replace(",", " ").split()]
        self._intakes = {
            topic: CameraIntake(
                self._poses, ledger, self._on_camera_chunk, is_first=topic == "image"
            )
            for topic in topics
        }
        self._intakes["image"].on_reset = self._on_new_world
        outputs = Outputs(entities, memory, self._poses.world)
        self._updates = updates = Updates(Worker(settings.queue_frames), ledger, outputs)
        self._share_queue_bytes()
        Visuals(entities, memory, outputs.header)
        self._branches = branches = Branches(
            entities, memory, settings.max_branches, mode.require_active
        )
        deferred = Deferred(entities)
        Controls(deferred, memory, updates, persistence, mode, self._before_edit)
        GeneratorInput(
            entities, deferred, branches, updates, ledger, mode, self._accept, self._has_camera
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
        entities.subscribe(TFMessage, "/tf", qos.POSES, lambda tf: self._on_tf(tf, static=False))
        entities.subscribe(
            TFMessage, "/tf_static", qos.TF_STATIC, lambda tf: self._on_tf(tf, static=True)
        )
        entities.subscribe(Path, "corrected_path", qos.LATEST, self._on_path)
        entities.callback(updates.worker.close)

        self._cameras: list[CameraInput] = []
        self._correcting: Any = None
        self._while_active = entities.enter_context(Entities(entities.node))

    def activate(self) -> None:
        if self._mode.settings.use_camera:
            self._cameras = [
                CameraInput(
                    self._while_active, topic, self._mode, intake, self._poses, self._ledger
                )
                for topic, intake in self._intakes.items()
            ]
        self._mode.active = True

    def deactivate(self) -> None:
        """Frames that were already taken still reach the memory."""
        self._mode.active = False
        self._while_active.close()

    def change(self, settings: Settings) -> None:
        """Only LIVE_SETTINGS may differ. A new budget takes effect behind the queued frames."""
        before = self._mode.settings
        if (settings.budget, settings.budget_mb) != (before.budget, before.budget_mb):
            # A trial on a copy, so that the caller hears of a budget that cannot hold.
            self.memory.branch().set_budget(settings.budget, settings.budget_mb)
            self._updates.edit_unasked(
                "failed", partial(self.memory.set_budget, settings.budget, settings.budget_mb)
            )
        self._mode.settings = settings
        self._share_queue_bytes()
        self._flush()

    def _share_queue_bytes(self) -> None:
        half = queue_bytes(self._mode.settings) / 2
        self._updates.worker.most_bytes = half
        for intake in self._intakes.values():
            intake.most_bytes = half / len(self._intakes)

    def _accept(self, header: Any) -> Floats | None:
        self._mode.require_active()
        return self._poses.to_world(header.frame_id, nanoseconds(header.stamp))

    def _has_camera(self) -> bool:
        return any(camera.has_publisher for camera in self._cameras)

    def _flush(self) -> None:
        for intake in self._intakes.values():
            intake.flush(await_poses=self._mode.takes_frames)

    def _before_edit(self) -> None:
        """An edit may remove the view that a parked camera's gate still compares with."""
        self._flush()
        self._look_anew()

    def _look_anew(self) -> None:
        for intake in self._intakes.values():
            intake.look_anew()

    def _on_camera_chunk(self, chunk: list[PosedFrame]) -> None:
        nbytes = sum(frame.pixels.nbytes for frame in chunk)
        update = self._updates.submit(len(chunk), nbytes, partial(remember, self.memory, chunk))
        update.add_done_callback(self._after_camera_chunk)

    def _after_camera_chunk(self, update: Any) -> None:
        if update.cancelled() or update.exception():
            self._look_anew()

    def _on_new_world(self) -> None:
        self._before_edit()
        if not self._mode.settings.query_only:
            self._updates.edit_unasked("failed", self.memory.reset)

    def _on_tf(self, message: Any, *, static: bool) -> None:
        for stamped in message.transforms:
            self._poses.add_transform(from_tf(stamped, static=static), self._ledger.report)
        for intake in self._intakes.values():
            intake.poll()

    def _on_path(self, message: Any) -> None:
        if not self._mode.active or self._mode.settings.query_only:
            return
        if correction := correction_from(message, self._poses, self._ledger.report):
            self._flush()
            # A newer trajectory makes one that is still waiting pointless.
            if self._correcting:
                self._correcting.cancel()
            self._correcting = self._updates.edit_unasked("path", partial(correction, self.memory))

    def _readings(self) -> dict[str, object]:
        updates, ledger, mode = self._updates, self._ledger, self._mode
        with updates.counting:
            counts = {
                "frames_received": ledger.received,
                "frames_considered": updates.considered,
                "frames_pending": updates.pending
                + sum(each.pending for each in self._intakes.values()),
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
            + sum(each.nbytes for each in self._intakes.values()),
            "branches": len(self._branches.by_name),
            **counts,
            "queries_answered": self._queries.answered,
            "last_update_ms": round(1000 * updates.last_seconds, 1),
        }
