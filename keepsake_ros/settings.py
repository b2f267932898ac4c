"""The one schema behind the Python API, the command line, ROS parameters and their reference."""

import difflib
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import yaml

from keepsake_ros.errors import InputError
from keepsake_ros.limits import MAX_BUDGET, MAX_FRAMES_PER_UPDATE
from keepsake_ros.schema import Schema, listing, nearest_name, number, option
from keepsake_ros.text import read_text

MainPolicy = Literal[
    "keepsake_plus", "keepsake", "kcenter", "mce", "uniform", "threshold", "fifo", "unbounded"
]
Ablation = Literal[
    "keepsake_pose_only",
    "keepsake_appearance_only",
    "keepsake_no_redundancy",
    "keepsake_no_rarity",
    "keepsake_no_uniqueness",
]
RuleName = Literal["frustum", "memcam", "worldmem"]
Axis = Literal["x", "y", "z", "-x", "-y", "-z"]


class MemorySettings(Schema):
    """The memory"""

    budget: int = number(32, 1, MAX_BUDGET, "The most keyframes that are kept.")
    budget_mb: float = number(
        4000.0, 0.001, 1e7, "The most megabytes. A node keeps a quarter of them for its queues."
    )
    map_id: str = option("", "Names the world frame's origin. A snapshot loads only on a match.")
    policy: Literal[MainPolicy, Ablation] = option(
        "keepsake_plus", "What decides which keyframes stay."
    )
    observed_share: float = number(
        0.5, 0, 1, "The share of the budget that observed frames keep against generated ones."
    )
    device: str = option("auto", "Where keyframes and the encoder live: auto, cpu, cuda, cuda:N.")

    pose_weight: float = number(0.65, 0, 1, "The share of pose in the affinity (alpha).")
    substitute_threshold: float = number(
        0.65, 0, 1, "The affinity from which a view is a strong substitute (T)."
    )
    substitute_saturation: float = number(
        3.0, 0.001, 1e6, "The number of strong substitutes that makes a view redundant (tau)."
    )
    redundancy_weight: float = number(1.0, 0, 1e3, "The weight of that redundancy term.")
    rarity_weight: float = number(0.5, 0, 1e3, "The bonus for few substitutes (beta).")
    uniqueness_weight: float = number(0.25, 0, 1e3, "The bonus for no close match (lambda).")
    pin_first: bool = option(True, "keepsake: keep the first frame for good.")
    protect_newest: bool = option(True, "Never evict the newest frame of an update.")
    mce_geometry: Literal["worldmem", "memcam"] = option(
        "worldmem", "mce: whose pose kernel to use. MemCam's needs up_axis."
    )
    threshold_distance: float = number(0.5, 0, 1e6, "threshold: metres that make a view new.")
    threshold_angle_deg: float = number(20.0, 0, 180, "threshold: degrees that make a view new.")

    encoder: str = option(
        "facebook/dinov2-small", "A DINOv2 model's hub name or folder, or none for poses alone."
    )
    preprocess: Literal["whole", "crop"] = option(
        "whole", "Encode the whole image, or the centre crop that the model ships with."
    )
    pooling: Literal["auto", "class", "class_and_extremes"] = option(
        "auto", "The tokens that features come from. auto: the extremes for keepsake_plus alone."
    )
    encoder_size: int = number(224, 14, 1036, "The longer side of the encoder's input, in pixels.")
    precision: Literal["auto", "float32", "bfloat16", "float16"] = option(
        "auto", "The encoder's arithmetic. auto is half precision where the hardware has it."
    )

    rule: RuleName = option("frustum", "The retrieval rule for queries that name none.")
    fov_deg: float = number(90.0, 1, 170, "The horizontal field of view without intrinsics.")
    scene_depth: float = number(
        0.0, 0, 1e6, "The typical distance to what the camera sees, in metres. 0: fit it."
    )
    max_range: float = number(
        0.0, 0, 1e9, "frustum: keyframes further away do not see a target. 0: 8 scene depths."
    )
    least_similarity: float = number(
        0.5, 0, 1, "Query by image: the cosine below which a keyframe is not found."
    )
    up_axis: Axis = option("z", "memcam and worldmem: the world's up axis.")


class CameraSettings(Schema):
    """Camera input"""

    world_frame: str = option("map", "The frame that poses are kept in.")
    camera_frame: str = option("", "The camera's tf frame. Empty: each image's frame_id.")
    camera_axes: Literal["optical", "body"] = option(
        "optical", "That frame's axes: optical (z forward) or body (x forward, z up)."
    )
    pose_frame: str = option(
        "", "The frame that the pose topic tracks. Empty: Odometry's child, else the camera."
    )
    pose_timeout: float = number(2.0, 0, 30, "Seconds that an image waits for its pose.")
    max_pose_gap: float = number(
        1.0, 0.001, 3600, "The longest gap between poses to interpolate across, in seconds."
    )

    path_frame: str = option(
        "", "The frame that corrected_path tracks, such as base_link. Empty: no corrections."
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
    query_only: bool = option(
        False, "Answer queries, but take no frames or edits, and save nothing."
    )
    snapshot_folder: str = option("", "Where to save and resume. Empty: nowhere.")
    snapshot_period: float = number(30.0, 0.1, 1e6, "Seconds between saves, if anything changed.")
    pose_source: Literal["tf", "topic"] = option("tf", "Take poses from tf or the pose topic.")
    stall_timeout: float = number(
        1.0, 0.05, 3600, "Seconds without an image after which the open chunk closes."
    )
    max_branches: int = number(4, 0, 256, "The most branches that are open at once.")
    queue_frames: int = number(256, 1, 65536, "The most frames that wait for the encoder.")


class ReplaySettings(ProcessSettings, CameraSettings, MemorySettings):
    """Everything that decides which frames of a recording are kept."""


class Settings(NodeSettings, ReplaySettings):
    """Every setting."""

    @classmethod
    def from_file(cls, path: str | Path) -> "Settings":
        """Reads a YAML file of settings, either flat or as a ROS parameter file."""
        text = read_text(Path(path))
        try:
            values = yaml.safe_load(text)
        except (yaml.YAMLError, ValueError) as error:
            raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
        return cls.parse(_parameters_in(values))


def is_meant_for_us(name: str, schema: type[Schema] = Settings) -> bool:
    """Our name, or one slip from it. A /** section also holds other nodes' parameters."""
    name = name.lower().replace("-", "_")
    for ours in schema.fields:
        shared = sum(
            block.size for block in difflib.SequenceMatcher(None, name, ours).get_matching_blocks()
        )
        # One letter makes another word of a short name, as with rate and gate.
        slips = 1 if len(ours) > 4 or len(name) != len(ours) else 0
        if max(len(name), len(ours)) - shared <= slips or sorted(name) == sorted(ours):
            return True
    return False


def ignoring(name: str, schema: type[Schema] = Settings) -> str:
    nearest = nearest_name(name, schema.fields, cutoff=0)
    return f"ignoring the parameter {name!r}, which is not this node's. The nearest is {nearest!r}"


def _parameters_in(document: object) -> dict[str, object]:
    if not isinstance(document, dict):
        raise InputError("a settings file should hold 'name: value' lines")
    if not any(isinstance(value, dict) for value in document.values()):
        return document
    sections = dict(_ros_sections(document, ""))
    ours = [name for name in sections if name.rsplit("/", 1)[-1] in ("**", "*", "keepsake")]
    if not ours:
        raise InputError("the settings file has no ros__parameters for 'keepsake' or '/**'")
    values = {}
    for name in ours:
        for key, value in sections[name].items():
            if key == "use_sim_time":
                continue
            if name.endswith("keepsake") or is_meant_for_us(str(key)):
                values[key] = value
            else:
                logging.getLogger("keepsake").warning(ignoring(str(key)))
    return values


def _ros_sections(tree: dict[Any, Any], name: str) -> Iterable[tuple[str, dict[str, object]]]:
    for key, branch in tree.items():
        if key == "ros__parameters" and isinstance(branch, dict):
            yield name, branch
        elif isinstance(branch, dict):
            yield from _ros_sections(branch, f"{name}/{key}")
