"""The memory for a video generator alone, with no camera."""

from keepsake_ros.ros.launch_description import describe


def generate_launch_description():
    return describe(use_camera=False)
