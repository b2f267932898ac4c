"""A client for the memory node."""

from keepsake_ros.ros.client.memory_client import MemoryClient

__all__ = ["MemoryClient"]
