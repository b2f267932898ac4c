"""rclpy's start and end, for our own executables."""

import signal
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from keepsake_ros.errors import InputError
from keepsake_ros.ros.resources import RosResources
from keepsake_ros.ros.transport import our_profile


@contextmanager
def ros_context(arguments: list[str], *, receives_camera: bool) -> Iterator[None]:
    with our_profile(receives_camera=receives_camera):
        try:
            # rclpy's own handler would end the context while other threads still publish.
            rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
        except RuntimeError as error:
            raise InputError(f"bad ROS arguments: {str(error).partition(', at ')[0]}") from None
        try:
            yield
        finally:
            rclpy.shutdown()


def spin_until_interrupted(node: Any) -> None:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    # Python runs a signal's handler only once the executor wakes.
    wake = RosResources(node)
    wake.every(0.25, lambda: None)
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    while not stop.is_set():
        try:
            executor.spin_once()
        except Exception:
            # rclpy raises on an invalid lifecycle request. That must not cost the memory.
            node.get_logger().error(traceback.format_exc())
    # Humble would wait for ever for a reply that is waiting for the worker.
    executor.shutdown(timeout_sec=0)
