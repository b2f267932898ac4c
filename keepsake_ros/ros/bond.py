"""The heartbeat that Nav2's lifecycle manager expects of an active node."""

import uuid

from keepsake_ros.ros import qos
from keepsake_ros.ros.resources import RosResources

# Nav2's own values.
_PERIOD_SECONDS = 0.1
_TIMEOUT_SECONDS = 4.0
_INSTANCE_ID = str(uuid.uuid4())


def keep_bond(resources: RosResources) -> None:
    """Beats on `bond` until `resources` closes. The node goes on if its manager dies."""
    try:
        from bond.msg import Status
    except ImportError:
        # It comes with Nav2, so nobody is waiting for a heartbeat here.
        return
    node = resources.node
    publisher = resources.publisher(Status, "bond", qos.LATEST)
    status = Status(
        id=node.get_name(),
        instance_id=_INSTANCE_ID,
        active=True,
        heartbeat_period=_PERIOD_SECONDS,
        heartbeat_timeout=_TIMEOUT_SECONDS,
    )

    def beat() -> None:
        status.header.stamp = node.get_clock().now().to_msg()
        publisher.publish(status)

    resources.every(_PERIOD_SECONDS, beat)
