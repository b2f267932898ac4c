"""A first look at a bag's tf, to learn the shape of its tree."""

import shlex
from contextlib import suppress

from keepsake_ros.errors import InputError
from keepsake_ros.intake.messages import SECOND, Transform, from_tf
from keepsake_ros.intake.transforms import TransformHistory
from keepsake_ros.sources.bag import Bag

# A localiser that takes longer than this to start costs a noticeable share of the frames.
_LATE = 2 * SECOND


def is_static(topic: str) -> bool:
    return topic.endswith("tf_static")


class Survey:
    """Reads tf until it carries both cameras in the world, or to its end."""

    def __init__(
        self, bag: Bag, topics: list[str], camera: str, depth_camera: str, world: str
    ) -> None:
        self.tree = TransformHistory()
        # Here a link that never changes is static, as ROS 1 repeats fixed mountings on /tf.
        self.rigid = TransformHistory()
        self._first: dict[str, Transform] = {}
        self._changing: set[str] = set()
        for topic, message in bag.read(topics):
            for stamped in getattr(message, "transforms", ()):
                with suppress(InputError):
                    self._add(from_tf(stamped, static=is_static(topic)))
            if self.tree.moves(world, camera) and self.tree.connects(camera, depth_camera):
                break

    @property
    def static(self) -> list[Transform]:
        return [transform for transform in self._first.values() if transform.static]

    def late_start(self, camera: str) -> str | None:
        """Says so if the top of the camera's tree joins long after the links below it."""
        links = [self._first[name] for name in self.tree.ancestors(camera) if name in self._first]
        moving = [link for link in links if not link.static]
        if len(moving) < 2:
            return None
        delay = moving[-1].stamp_ns - moving[-2].stamp_ns
        if delay < _LATE:
            return None
        return (
            f"tf reaches {moving[-1].parent!r} only after {delay / SECOND:.0f} s: "
            f"--world-frame {shlex.quote(moving[-1].child)} keeps the frames before that"
        )

    def _add(self, transform: Transform) -> None:
        self.tree.add(transform)
        first = self._first.setdefault(transform.child, transform)
        if (first.position, first.quaternion) != (transform.position, transform.quaternion):
            self._changing.add(transform.child)
        self.rigid.add(
            transform._replace(static=transform.static or transform.child not in self._changing)
        )
