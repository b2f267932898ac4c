"""Adapters that put a memory inside a video model's own loop, and what they share."""

from collections.abc import Mapping

import torch

from keepsake_ros.compute.arrays import ArrayLike, as_tensor
from keepsake_ros.errors import InputError
from keepsake_ros.interfaces import share_folder
from keepsake_ros.settings.combined import Settings


def preset(host: str, overrides: Mapping[str, object]) -> Settings:
    """config/HOST.yaml, with the caller's changes."""
    own = Settings.from_file(share_folder() / "config" / f"{host}.yaml")
    settings = own.replace(**overrides)
    if settings.up_axis != own.up_axis:
        raise InputError(f"{host}'s world has {own.up_axis} up, so up_axis cannot be changed")
    return settings


def checked_video(values: ArrayLike, name: str, shape: tuple[int | str, ...]) -> torch.Tensor:
    """Finite floats of that shape, where a letter stands for any size."""
    video = as_tensor(values, name)
    fits = video.ndim == len(shape) and all(
        isinstance(wanted, str) or size == wanted
        for size, wanted in zip(video.shape, shape, strict=True)
    )
    if not (fits and video.numel() and video.is_floating_point()):
        raise InputError(
            f"{name} should be floats of shape ({', '.join(map(str, shape))}), with one frame "
            f"per pose, not {video.dtype} of shape {tuple(video.shape)}"
        )
    if not video.isfinite().all():
        raise InputError(f"{name} should hold no NaN or infinity")
    return video


def as_rgb(frames: torch.Tensor, black: float, white: float) -> list[torch.Tensor]:
    """(H,W,3) uint8 images from (N,3,H,W) floats."""
    scale = 255 / (white - black)
    levels = (((frame.float() - black) * scale).clamp_(0, 255) for frame in frames)
    return [frame.byte().permute(1, 2, 0) for frame in levels]
