"""The settings of a memory."""

from typing import Literal

from keepsake_ros.limits import MAX_BUDGET, MAX_IMAGE_SIDE
from keepsake_ros.schema import Schema, name_or_class, number, option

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
    branch_share: float = number(
        0.0, 0, 0.9, "The share of budget_mb that the memory leaves free for its branches."
    )
    compression: Literal["none", "jpeg"] = option(
        "none", "jpeg: keep images as JPEG and depth as 16-bit PNG, in host memory."
    )
    jpeg_quality: int = number(90, 1, 100, "The quality of those images.")
    max_stored_side: int = number(
        0, 0, MAX_IMAGE_SIDE, "Larger images and depth are stored at this many pixels. 0: as given."
    )
    map_id: str = option("", "Names the world frame's origin. A snapshot loads only on a match.")
    policy: str = name_or_class(
        "keepsake_plus",
        Literal[MainPolicy, Ablation],
        "What decides which keyframes stay. It may be your own, as module:Class.",
    )
    recent_frames: int = number(
        0, 0, MAX_BUDGET, "The newest frames that always stay, within the budget."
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
    guess_features: bool = option(
        True, "keepsake_plus on a CPU: guess features from nearby views, if a frame goes."
    )
    precision: Literal["auto", "int8", "float32", "bfloat16", "float16"] = option(
        "auto", "The encoder's arithmetic. auto is int8 on a CPU, and float16 on a GPU."
    )

    rule: str = name_or_class(
        "frustum",
        RuleName,
        "The retrieval rule for queries that name none. It may be your own, as module:Class.",
    )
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
