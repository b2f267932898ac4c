"""`keepsake play`: a node that publishes one recording."""

import time
from itertools import takewhile

import rclpy

from keepsake_ros.evaluation.replay import with_progress
from keepsake_ros.intake.messages import CameraImage, DepthCalibration, Message
from keepsake_ros.ros.context import ros_context
from keepsake_ros.ros.player import Player
from keepsake_ros.sources import Recording

# A publisher learns of a match before its subscriber does, which would lose the first frames.
_SETTLE_SECONDS = 1.0


def play(
    recording: Recording, ros_arguments: list[str], speed: float, wait: float, loop: bool
) -> tuple[int, list[str]]:
    """The number of frames sent, and the cause for each that could not be."""
    with ros_context(["--ros-args", *ros_arguments], receives_camera=False):
        player = Player(rclpy.create_node("keepsake_play"), recording.has_depth)
        # This makes the publisher of depth's CameraInfo, which subscribers need time to find.
        for message in takewhile(_is_no_image, recording.messages()):
            if isinstance(message, DepthCalibration):
                player.publish(message)
        deadline = time.monotonic() + wait
        while not player.is_heard and time.monotonic() < deadline:
            time.sleep(0.05)
        time.sleep(_SETTLE_SECONDS)
        player.play(with_progress(recording), speed)
        while loop and player.frames_sent:
            player.faults.clear()
            player.depth_faults.clear()
            player.play(with_progress(recording), speed)
        player.wait_until_delivered()
        if player.depth_faults:
            recording.notes.append(f"some depth was left out: {player.depth_faults[0]}")
        return player.frames_sent, player.faults


def _is_no_image(message: Message) -> bool:
    return not isinstance(message, CameraImage)
