"""Depth for the frames of a generator that makes only colours. Needs the wan extra.

Without depth, a keyframe can be drawn only into views from nearly its own position.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.functional import interpolate

from keepsake_ros.errors import InputError
from keepsake_ros.intake.messages import Pixels

MODEL = "depth-anything/Depth-Anything-V2-Metric-Indoor-Small-hf"
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)


class DepthEstimator:
    def __init__(self, model: str, device: torch.device) -> None:
        """`model` is the hub name or folder of a metric Depth Anything model."""
        from transformers import DepthAnythingForDepthEstimation

        self._model = DepthAnythingForDepthEstimation.from_pretrained(model, device_map=device)
        config: Any = self._model.config
        if config.depth_estimation_type != "metric":
            raise InputError(f"{model} gives relative depth, but the memory needs metres")
        self._patch: int = config.patch_size
        self._side: int = config.backbone_config.image_size
        self._mean, self._std = 255 * torch.tensor([_IMAGENET_MEAN, _IMAGENET_STD], device=device)

    @torch.no_grad()
    def __call__(self, images: Sequence[Pixels], known: torch.Tensor) -> torch.Tensor:
        """(N,H,W) metres, scaled to agree with the (N,H,W) `known` depth where that is not 0."""
        depths = torch.stack([self._estimate(image) for image in images]).to(known.device)
        scales = (
            torch.where(known > 0, known / depths, torch.nan).flatten(1).nanmedian(dim=1).values
        )
        # A frame that shows nothing known takes the scale of the others.
        scales = torch.where(scales.isnan(), scales.nanmedian(), scales).nan_to_num(1)
        return depths * scales[:, None, None]

    def _estimate(self, image: Pixels) -> torch.Tensor:
        size = image.shape[:2]
        patches = [round(side / min(size) * self._side / self._patch) for side in size]
        pixels = (torch.tensor(image, device=self._mean.device) - self._mean) / self._std
        model_size = [count * self._patch for count in patches]
        batch = interpolate(pixels.permute(2, 0, 1)[None], model_size, mode="bicubic")
        depth = self._model(batch.to(self._model.dtype)).predicted_depth
        resized: torch.Tensor = interpolate(depth[None].float(), size, mode="bilinear")
        return resized[0, 0]
