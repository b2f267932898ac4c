"""The settings of camera input."""

from typing import Literal

from keepsake_ros.limits import MAX_FRAMES_PER_UPDATE
from keepsake_ros.schema import Schema, number, option


class CameraSettings(Schema):
    """Camera input"""

    world_frame: str = option("map", "The frame that poses are kept in.")
    camera_frame: str = option("", "The camera's tf frame. Empty: each image's frame_id.")
    camera_axes: Literal["auto", "optical", "body", "opengl", "frd"] = option(
        "auto",
        "That frame's axes: optical (z forward, y down), body (x forward, z up), opengl (z back, "
        "y up) or frd (x forward, z down). auto: as tf or the images show.",
    )
    image_geometry: Literal["auto", "raw", "rectified"] = option(
        "auto", "Whether images are raw or rectified. auto: rectified if the topic's name says so."
    )
    pose_frame: str = option(
        "", "The frame that the pose topic tracks. Empty: Odometry's child, else the camera."
    )
    pose_timeout: float = number(2.0, 0, 30, "Seconds that an image waits for its pose.")
    max_pose_gap: float = number(
        1.0, 0.001, 3600, "The longest gap between poses to interpolate across, in seconds."
    )

    depth_timeout: float = number(0.5, 0, 30, "Seconds that an image waits for its depth.")
    max_depth_gap: float = number(
        0.08, 0, 10, "The most seconds between the stamps of an image and its depth."
    )

    path_frame: str = option(
        "", "The frame that corrected_path tracks, such as base_link. Empty: no corrections."
    )
    on_map_jump: Literal["doubt", "spread"] = option(
        "doubt", "What a jump of map to odom does to the keyframes, if no SLAM system explains it."
    )
    on_clock_jump: Literal["keep", "reset"] = option(
        "keep", "What becomes of the keyframes when the clock jumps back."
    )

    gate: bool = option(True, "Skip camera frames that add nothing.")
    gate_distance: float = number(0.1, 0, 1e6, "Metres of travel that make a frame new.")
    gate_angle_deg: float = number(4.0, 0, 180, "Degrees of rotation that make a frame new.")
    gate_change: float = number(0.05, 0, 1, "The changed share of an image that makes it new.")
    gate_max_rate: float = number(10.0, 0.01, 1e4, "The most frames per second that pass.")

    chunk: int = number(
        0, 0, MAX_FRAMES_PER_UPDATE, "Camera frames per update. 0: chunk_span decides."
    )
    chunk_span: float = number(0.5, 0, 3600, "Seconds of image stamps per update.")
