"""rclpy's start and end, for our own executables."""

from collections.abc import Iterator
from contextlib import contextmanager

import rclpy
from rclpy.signals import SignalHandlerOptions

from keepsake_ros.errors import InputError
from keepsake_ros.ros.transport import use_large_transport


@contextmanager
def ros_context(arguments: list[str], *, receives_camera: bool) -> Iterator[None]:
    use_large_transport(receives_camera=receives_camera)
    try:
        # rclpy's own handler would end the context while other threads still publish.
        rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(f"bad ROS arguments: {str(error).partition(', at ')[0]}") from None
    try:
        yield
    finally:
        rclpy.shutdown()
