"""Topic names that follow from others."""

from typing import Any

from keepsake_ros.intake.messages import camera_info_beside


def is_remapped(node: Any, topic: str) -> bool:
    return bool(node.resolve_topic_name(topic) != node.resolve_topic_name(topic, only_expand=True))


def camera_info_topic(node: Any, image: str = "image") -> str:
    """Unless it is remapped itself, it follows the image, as with image_transport."""
    if image == "image" and is_remapped(node, "camera_info"):
        return "camera_info"
    return camera_info_beside(node.resolve_topic_name(image))


def depth_info_topic(node: Any, image: str = "image", depth: str = "depth") -> str | None:
    """Likewise, but a CameraInfo in the colour image's own namespace is not the depth's."""
    resolve = node.resolve_topic_name
    beside = camera_info_beside(resolve(depth))
    is_own = beside != camera_info_beside(resolve(image))
    if depth == "depth" and (is_remapped(node, "depth_camera_info") or not is_own):
        return "depth_camera_info"
    return beside if is_own else None
