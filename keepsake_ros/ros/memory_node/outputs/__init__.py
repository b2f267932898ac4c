"""What the node publishes about its keyframes."""

from keepsake_ros.ros.memory_node.outputs.changes import Outputs

__all__ = ["Outputs"]
