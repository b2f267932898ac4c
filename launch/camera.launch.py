"""The memory on a robot's camera. It takes a generator's frames as well."""

from keepsake_ros.ros.launch_description import describe


def generate_launch_description():
    return describe(use_camera=True)
