"""The simulator, the memory and a generator, in a loop."""

from keepsake_ros.ros.launch_description import describe_simulation


def generate_launch_description():
    return describe_simulation()
