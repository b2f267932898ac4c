"""DINOv2 features of images."""

from collections.abc import Sequence
from itertools import groupby

import torch
from torch.nn.functional import interpolate, normalize

from keepsake_ros.compute.device import fastest_precision, keep_freed_pages, uploaded
from keepsake_ros.encoder.checkpoint import load_model
from keepsake_ros.errors import EncoderError
from keepsake_ros.settings.memory import MemorySettings

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
# DINOv2 ships with "resize the shorter side to 256, then take the central 224".
_CROP_SHARE = 224 / 256
# Larger batches only fall out of a CPU's cache.
_BATCH = {"cpu": 4, "cuda": 80}
# A GPU's batches are padded to a multiple of this, so that it meets few shapes.
_GPU_STEP = 4


class Encoder:
    def __init__(self, settings: MemorySettings, device: torch.device) -> None:
        self.settings = settings
        self.device = device
        self.dtype = encoder_dtype(settings, device)
        self._model = load_model(settings.encoder, device, self.dtype)
        if device.type == "cpu":
            keep_freed_pages()
        self._extremes = uses_extremes(settings)
        self.length = self._model.width * (1 + self._extremes)
        self.identity = f"{recipe_of(settings)}, weights {self._model.fingerprint}"
        levels = 255 * torch.tensor(
            [_IMAGENET_MEAN, _IMAGENET_STD], dtype=torch.float32, device=device
        )
        self._mean, self._std = levels.unbind()

    @torch.no_grad()
    def __call__(self, images: Sequence[torch.Tensor]) -> torch.Tensor:
        """(N,D) pooled features of (H,W,3) uint8 RGB images, which may differ in size."""
        size, images = _BATCH[self.device.type], uploaded(images, self.device)
        runs = [list(run) for _, run in groupby(images, key=lambda image: image.shape)]
        batches = (run[start : start + size] for run in runs for start in range(0, len(run), size))
        features = torch.cat(list(map(self._pooled, batches)))
        if not features.isfinite().all():
            raise EncoderError(f"the encoder gave NaN in {self.dtype}: set precision to float32")
        return features

    def _pooled(self, images: list[torch.Tensor]) -> torch.Tensor:
        padding = images[-1:] * (-len(images) % _GPU_STEP if self.device.type == "cuda" else 0)
        classes, patches = (
            part[: len(images)] for part in self._model(self.prepared(images + padding))
        )
        if not self._extremes:
            return classes
        extremes = patches.amax(1) + patches.amin(1)
        # Their cosines then weigh two to one.
        return torch.cat([2**0.5 * normalize(classes), normalize(extremes)], 1)

    def prepared(self, images: list[torch.Tensor]) -> torch.Tensor:
        """Images of one size on the device, resized and normalised."""
        height, width, _ = images[0].shape
        side, patch = self.settings.encoder_size, self._model.patch
        if self.settings.preprocess == "crop":
            shorter = round(side / _CROP_SHARE)
            size = [shorter * length // min(height, width) for length in (height, width)]
            top, left = ((length - side) // 2 for length in size)
            pixels = _resized(images, size)[:, top : top + side, left : left + side]
        else:
            scale = side / max(height, width) / patch
            pixels = _resized(images, [max(round(n * scale), 1) * patch for n in (height, width)])
        return (pixels - self._mean).div_(self._std)


def uses_extremes(settings: MemorySettings) -> bool:
    """Whether the class token is followed by each channel's largest plus smallest patch value."""
    if settings.pooling == "auto":
        return settings.policy == "keepsake_plus"
    return settings.pooling == "class_and_extremes"


def recipe_of(settings: MemorySettings) -> str:
    """The settings that decide the features."""
    pooling = "class_and_extremes" if uses_extremes(settings) else "class"
    return f"{settings.encoder}, {settings.preprocess} at {settings.encoder_size}, {pooling}"


def encoder_dtype(settings: MemorySettings, device: torch.device) -> torch.dtype:
    automatic = settings.precision == "auto"
    return fastest_precision(device) if automatic else getattr(torch, settings.precision)


def _resized(images: list[torch.Tensor], size: list[int]) -> torch.Tensor:
    def resized(batch: torch.Tensor) -> torch.Tensor:
        planes: torch.Tensor = interpolate(
            batch.permute(0, 3, 1, 2), size, mode="bicubic", antialias=True
        )
        return planes.permute(0, 2, 3, 1)

    # Only the CPU has a uint8 kernel. It needs no batch, which saves copying the full images.
    if images[0].device.type == "cpu":
        return torch.cat([resized(image.contiguous().view(1, *image.shape)) for image in images])
    # A few at a time, since full images in float32 are large.
    step = max((1 << 26) // images[0].numel(), 1)
    parts = (
        torch.stack(images[start : start + step]).float() for start in range(0, len(images), step)
    )
    return torch.cat(list(map(resized, parts))).clamp_(0, 255)
