"""Topic names that follow from others."""

from typing import Any

from keepsake_ros.intake.messages import camera_info_beside


def camera_info_topic(node: Any, image: str = "image") -> str:
    """Unless it is remapped itself, it follows the image, as with image_transport."""
    resolve = node.resolve_topic_name
    if image == "image" and resolve("camera_info") != resolve("camera_info", only_expand=True):
        return "camera_info"
    return camera_info_beside(resolve(image))
