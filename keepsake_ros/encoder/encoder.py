"""DINOv2 features of images."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import torch
from torch.nn.functional import interpolate, normalize

from keepsake_ros.compute.device import full_precision, uploaded
from keepsake_ros.encoder.checkpoint import read_weights
from keepsake_ros.encoder.dinov2 import Dinov2
from keepsake_ros.errors import EncoderError, InputError
from keepsake_ros.settings.memory import MemorySettings

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
# DINOv2 ships with "resize the shorter side to 256, then take the central 224".
_CROP_SHARE = 224 / 256
# Larger batches only fall out of a CPU's cache.
_BATCH_SIZE = {"cpu": 4, "cuda": 80}
# A GPU's batches are padded to a multiple of this, so that it meets few shapes.
_GPU_BATCH_STEP = 4
# A GPU resizes in float32, so it takes at most this many values at a time: 256 MiB of them.
_MOST_RESIZED_VALUES = 1 << 26
# int8 has been measured on DINOv2-small and -base. Wider models run in float32.
_WIDEST_INT8_MODEL = 768
# In a cosine of two features, the class token counts this many times as much as the extremes.
_CLASS_WEIGHT = 2


class Encoder:
    """Raises EncoderError if the model that the settings name cannot be loaded."""

    def __init__(self, settings: MemorySettings, device: torch.device) -> None:
        self.settings = settings
        self.device = device
        with full_precision(device):
            self._model = _load_model(settings, device)
        self.dtype = self._model.dtype
        self._uses_extremes = uses_extremes(settings)
        self.length = self._model.width * (2 if self._uses_extremes else 1)
        # Features are comparable when their encoders' identities are equal, at any precision.
        self.identity = f"{recipe_of(settings)}, weights {self._model.fingerprint}"
        self._mean = 255 * torch.tensor(_IMAGENET_MEAN, dtype=torch.float32, device=device)
        self._std = 255 * torch.tensor(_IMAGENET_STD, dtype=torch.float32, device=device)

    def __call__(self, images: Sequence[torch.Tensor]) -> torch.Tensor:
        """(N, `length`) float32 features, on the device, of (H,W,3) uint8 RGB images of any sizes.

        Raises EncoderError if the arithmetic overflows.
        """
        with torch.no_grad(), full_precision(self.device):
            batches = _batches(uploaded(images, self.device), _BATCH_SIZE[self.device.type])
            features = torch.cat([self._features_of(batch) for batch in batches])
        if not features.isfinite().all():
            raise EncoderError(f"the encoder gave NaN in {self.dtype}: set precision to float32")
        return features

    def prepared(self, images: list[torch.Tensor]) -> torch.Tensor:
        """The model's (N,H,W,3) input, from images of one size that are on the device."""
        shape = images[0].shape[:2]
        side, patch = self.settings.encoder_size, self._model.patch
        if self.settings.preprocess == "crop":
            shorter = round(side / _CROP_SHARE)
            size = [shorter * length // min(shape) for length in shape]
            top, left = ((length - side) // 2 for length in size)
            pixels = _resized(images, size)[:, top : top + side, left : left + side]
        else:
            patches_per_pixel = side / max(shape) / patch
            patches = [max(round(length * patches_per_pixel), 1) for length in shape]
            pixels = _resized(images, [count * patch for count in patches])
        return (pixels - self._mean) / self._std

    def _features_of(self, images: list[torch.Tensor]) -> torch.Tensor:
        padding = -len(images) % _GPU_BATCH_STEP if self.device.type == "cuda" else 0
        features, patches = self._model(self.prepared(images + padding * images[-1:]))
        if self._uses_extremes:
            extremes = patches.amax(1) + patches.amin(1)
            features = torch.cat([_CLASS_WEIGHT**0.5 * normalize(features), normalize(extremes)], 1)
        return features[: len(images)]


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
    """The arithmetic that the settings ask for. Raises InputError if the device lacks it."""
    if settings.precision == "auto":
        return torch.float16 if device.type == "cuda" else torch.int8
    dtype: torch.dtype = getattr(torch, settings.precision)
    if dtype == torch.int8 and device.type == "cuda":
        raise InputError(f"setting 'precision' is 'int8', which is for a CPU, not {device}")
    return dtype


def _load_model(settings: MemorySettings, device: torch.device) -> Dinov2:
    dtype = encoder_dtype(settings, device)
    try:
        weights = read_weights(settings.encoder)
        if dtype == torch.int8 and (weights.is_gated or weights.width > _WIDEST_INT8_MODEL):
            if settings.precision != "auto":
                raise ValueError("int8 is only for DINOv2-small and -base")
            dtype = torch.float32
        return Dinov2(weights, device, dtype)
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line
        raise EncoderError(
            f"cannot load the encoder {settings.encoder!r} ({cause}). Name a DINOv2 model on the "
            "hub or a folder that holds one, or set encoder to 'none' to run on poses alone"
        ) from error


def _batches(images: list[torch.Tensor], size: int) -> Iterator[list[torch.Tensor]]:
    """In order, with images of one shape in each."""
    for _, group in groupby(images, key=lambda image: image.shape):
        alike = list(group)
        for start in range(0, len(alike), size):
            yield alike[start : start + size]


def _resized(images: list[torch.Tensor], size: list[int]) -> torch.Tensor:
    def resized(batch: torch.Tensor) -> torch.Tensor:
        planes: torch.Tensor = interpolate(
            batch.permute(0, 3, 1, 2), size, mode="bicubic", antialias=True
        )
        return planes.permute(0, 2, 3, 1)

    # Only the CPU has a uint8 kernel. It needs no batch, which saves copying the full images.
    if images[0].is_cpu:
        return torch.cat([resized(image.contiguous().view(1, *image.shape)) for image in images])
    batches = _batches(images, max(_MOST_RESIZED_VALUES // images[0].numel(), 1))
    return torch.cat([resized(torch.stack(batch).float()) for batch in batches]).clamp(0, 255)
