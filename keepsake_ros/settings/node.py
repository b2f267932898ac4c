"""The settings of the memory's node and its process."""

from typing import Literal

from keepsake_ros.schema import Schema, listing, number, option


class ProcessSettings(Schema):
    """The process"""

    threads: int = number(
        0,
        0,
        256,
        "CPU threads for torch. 0: half the cores up to 4 in the node, and all offline.",
    )


class NodeSettings(Schema):
    """The node"""

    autostart: bool = option(True, "Configure and activate without a lifecycle manager.")
    use_camera: bool = option(True, "Subscribe to a camera. Generator input is always on.")
    more_images: str = listing("Further cameras' image topics, as a list or with commas.")
    more_depths: str = listing("Their depth topics, in the same order. none: that camera has none.")
    query_only: bool = option(
        False, "Answer queries, but take no frames or edits, and save nothing."
    )
    snapshot_folder: str = option("", "Where to save and resume. Empty: nowhere.")
    snapshot_period: float = number(30.0, 0.1, 1e6, "Seconds between saves, if anything changed.")
    shutdown_timeout: float = number(
        4.0, 0, 3600, "Seconds for queued frames at shutdown. ros2 launch escalates after 5."
    )
    pose_source: Literal["tf", "topic"] = option("tf", "Take poses from tf or the pose topic.")
    stall_timeout: float = number(
        1.0, 0.05, 3600, "Seconds without an image after which the open chunk closes."
    )
    max_branches: int = number(4, 0, 256, "The most branches that are open at once.")
    queue_frames: int = number(256, 1, 65536, "The most frames that wait for the encoder.")
