"""The node's answers: retrieval, renders and stored keyframes."""

from keepsake_ros.ros.memory_node.queries.mounting import Mountings
from keepsake_ros.ros.memory_node.queries.services import Queries

__all__ = ["Mountings", "Queries"]
