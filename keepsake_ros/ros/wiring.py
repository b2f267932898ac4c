"""Everything that a configured node owns: one memory, with its inputs and outputs."""

from functools import partial
from typing import Any, get_args

from tf2_msgs.msg import TFMessage

from keepsake_ros.device import limit_threads
from keepsake_ros.errors import InputError
from keepsake_ros.geometry import Floats
from keepsake_ros.intake.camera import CameraIntake
from keepsake_ros.intake.chunker import PosedFrame, remember
from keepsake_ros.intake.ledger import Ledger, Reason
from keepsake_ros.intake.messages import from_tf, nanoseconds
from keepsake_ros.intake.poses import PoseSource
from keepsake_ros.memory import Memory
from keepsake_ros.ros import qos
from keepsake_ros.ros.branches import Branches
from keepsake_ros.ros.camera_input import CameraInput
from keepsake_ros.ros.deferred import Deferred
from keepsake_ros.ros.diagnostics import Diagnostics
from keepsake_ros.ros.entities import Entities
from keepsake_ros.ros.generator_input import GeneratorInput
from keepsake_ros.ros.outputs import Outputs
from keepsake_ros.ros.queries import Queries
from keepsake_ros.ros.status import InactiveError
from keepsake_ros.ros.updates import Updates
from keepsake_ros.ros.visuals import Visuals
from keepsake_ros.settings import Settings


class Wiring:
    def __init__(self, entities: Entities, settings: Settings) -> None:
        """Closing `entities` undoes all of it."""
        limit_threads(settings.threads)
        self._settings = settings
        self.memory = memory = Memory(settings)
        # First, so that a client who finds the services finds them ready.
        memory.load_encoder()

        self._ledger = ledger = Ledger(Diagnostics(entities, self._readings).report)
        self._poses = PoseSource(settings)
        self._intake = CameraIntake(self._poses, ledger, self._on_camera_chunk)
        outputs = Outputs(entities, memory, self._poses.world)
        self._updates = Updates(settings.queue_frames, ledger, outputs)
        Visuals(entities, memory, outputs.header)
        self._branches = branches = Branches(
            entities, memory, settings.max_branches, self._require_active
        )
        deferred = Deferred(entities)
        GeneratorInput(
            entities, deferred, branches, self._updates, ledger, self._accept, self._has_camera
        )
        self._queries = Queries(
            entities,
            deferred,
            self._updates.worker,
            branches,
            outputs.header,
            self._accept,
            ledger.report,
        )
        entities.subscribe(TFMessage, "/tf", qos.POSES, lambda tf: self._on_tf(tf, static=False))
        entities.subscribe(
            TFMessage, "/tf_static", qos.TF_STATIC, lambda tf: self._on_tf(tf, static=True)
        )
        entities.callback(self._updates.worker.close)

        self._active = False
        self._camera: CameraInput | None = None
        self._while_active = entities.enter_context(Entities(entities.node))

    def activate(self) -> None:
        if self._settings.use_camera:
            self._camera = CameraInput(
                self._while_active, self._settings, self._intake, self._poses, self._ledger
            )
        self._active = True

    def deactivate(self) -> None:
        """Frames that were already taken still reach the memory."""
        self._active = False
        self._while_active.close()

    def _require_active(self) -> None:
        if not self._active:
            raise InactiveError

    def _accept(self, header: Any) -> Floats | None:
        self._require_active()
        return self._poses.to_world(header.frame_id, nanoseconds(header.stamp))

    def _has_camera(self) -> bool:
        return self._camera is not None and self._camera.has_publisher

    def _on_camera_chunk(self, chunk: list[PosedFrame]) -> None:
        self._updates.submit(len(chunk), partial(remember, self.memory, chunk))

    def _on_tf(self, message: Any, *, static: bool) -> None:
        for stamped in message.transforms:
            try:
                self._poses.history.add(from_tf(stamped, static=static))
            except InputError as error:
                self._ledger.report("bad_pose", str(error))
        self._intake.poll()

    def _readings(self) -> dict[str, object]:
        # Read before the bank, so that "none pending" is never paired with an outdated version.
        pending = self._intake.pending + self._updates.worker.frames
        bank = self.memory.bank
        return {
            "instance": self.memory.instance,
            "version": bank.version,
            "active": self._active,
            "device": self.memory.device,
            "encoder": self._settings.encoder,
            "keyframes": len(bank.keyframes),
            "budget": self._settings.budget,
            "stored_bytes": bank.nbytes,
            "branches": len(self._branches.by_name),
            "frames_received": self._ledger.received,
            "frames_considered": self._updates.considered,
            "frames_pending": pending,
            **{f"dropped.{reason}": self._ledger.dropped[reason] for reason in get_args(Reason)},
            "queries_answered": self._queries.answered,
            "last_update_ms": round(1000 * self._updates.last_seconds, 1),
        }
