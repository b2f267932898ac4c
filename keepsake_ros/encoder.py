"""DINOv2 features of images."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import interpolate, normalize

from keepsake_ros.device import fastest_precision
from keepsake_ros.errors import EncoderError
from keepsake_ros.settings import MemorySettings

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
# DINOv2 ships with "resize the shorter side to 256, then take the central 224".
_CROP_SHARE = 224 / 256
# Larger batches only fall out of a CPU's cache.
_BATCH = {"cpu": 8, "cuda": 128}


class Encoder:
    def __init__(self, settings: MemorySettings, device: torch.device) -> None:
        self.settings = settings
        self.device = device
        self.dtype = encoder_dtype(settings, device)
        self._model = _load(settings.encoder).to(device, self.dtype).eval().requires_grad_(False)
        self._extremes = uses_extremes(settings)
        self.length: int = self._model.config.hidden_size * (1 + self._extremes)
        self._mean = 255 * torch.tensor(_IMAGENET_MEAN, device=device).view(3, 1, 1)
        self._std = 255 * torch.tensor(_IMAGENET_STD, device=device).view(3, 1, 1)

    @torch.no_grad()
    def __call__(self, images: Sequence[torch.Tensor]) -> torch.Tensor:
        """(N,D) pooled features of (H,W,3) uint8 RGB images, which may differ in size."""
        size = _BATCH[self.device.type]
        runs = [list(run) for _, run in groupby(images, key=lambda image: image.shape)]
        batches = (run[start : start + size] for run in runs for start in range(0, len(run), size))
        features = torch.cat([self._pooled(self._prepare(batch)) for batch in batches])
        if not features.isfinite().all():
            raise EncoderError(f"the encoder gave NaN in {self.dtype}: set precision to float32")
        return features.float()

    def _pooled(self, pixels: torch.Tensor) -> torch.Tensor:
        tokens: torch.Tensor = self._model(pixels).last_hidden_state
        if not self._extremes:
            return tokens[:, 0]
        patches = tokens[:, 1 + getattr(self._model.config, "num_register_tokens", 0) :]
        extremes = patches.amax(1).float() + patches.amin(1)
        # Their cosines then weigh two to one.
        return torch.cat([2**0.5 * normalize(tokens[:, 0].float()), normalize(extremes)], 1)

    def _prepare(self, images: list[torch.Tensor]) -> torch.Tensor:
        pixels = torch.stack([image.to(self.device) for image in images]).permute(0, 3, 1, 2)
        height, width = pixels.shape[2:]
        side, patch = self.settings.encoder_size, self._model.config.patch_size
        if self.settings.preprocess == "crop":
            shorter = round(side / _CROP_SHARE)
            size = [shorter * length // min(height, width) for length in (height, width)]
            top, left = ((length - side) // 2 for length in size)
            pixels = _resize(pixels, size)[:, :, top : top + side, left : left + side]
        else:
            scale = side / max(height, width) / patch
            pixels = _resize(pixels, [max(round(n * scale), 1) * patch for n in (height, width)])
        return ((pixels - self._mean) / self._std).to(self.dtype)


def uses_extremes(settings: MemorySettings) -> bool:
    """Whether the class token is followed by each channel's largest plus smallest patch value."""
    if settings.pooling == "auto":
        return settings.policy == "keepsake_plus"
    return settings.pooling == "class_and_extremes"


def encoder_dtype(settings: MemorySettings, device: torch.device) -> torch.dtype:
    automatic = settings.precision == "auto"
    return fastest_precision(device) if automatic else getattr(torch, settings.precision)


def model_files(name: str) -> list[Path]:
    """The files that a model loads from. There are none before it has been downloaded."""
    from huggingface_hub import try_to_load_from_cache

    folder = Path(name).expanduser()
    if not folder.is_dir():
        try:
            config = try_to_load_from_cache(name, "config.json")
        except ValueError:
            config = None
        if not isinstance(config, str):
            return []
        folder = Path(config).parent
    weights = sorted([*folder.glob("*.safetensors"), *folder.glob("*.bin")])
    return [folder / "config.json", *weights] if weights else []


def _resize(pixels: torch.Tensor, size: list[int]) -> torch.Tensor:
    # Only the CPU has a uint8 kernel, which is several times faster than its float one.
    source = pixels if pixels.device.type == "cpu" else pixels.float()
    resized: torch.Tensor = interpolate(source, size, mode="bicubic", antialias=True)
    return resized.clamp(0, 255)


def _load(name: str) -> Any:
    source = str(Path(name).expanduser())
    try:
        try:
            # The cache comes first, so that a robot without a network does not wait for one.
            return _read_model(source, local_files_only=True)
        except OSError:
            if Path(source).exists() or name.startswith(("/", ".", "~")):
                raise
            return _read_model(source, local_files_only=False)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise EncoderError(
            f"cannot load the encoder {name!r} ({cause}). Name a DINOv2 model on the hub or a "
            "folder that holds one, or set encoder to 'none' to run on poses alone"
        ) from error


def _read_model(source: str, *, local_files_only: bool) -> Any:
    from transformers import AutoConfig, AutoModel

    if source.startswith("/") and not Path(source).is_dir():
        raise FileNotFoundError("no such folder")
    options: dict[str, Any] = {"local_files_only": local_files_only, "trust_remote_code": False}
    config = AutoConfig.from_pretrained(source, **options)
    if not config.model_type.startswith("dinov2"):
        raise ValueError(f"it is a {config.model_type} model")
    model, report = AutoModel.from_pretrained(source, output_loading_info=True, **options)
    # transformers would fill these with random numbers.
    if report["missing_keys"]:
        raise ValueError(f"its weights lack {len(report['missing_keys'])} tensors")
    return model
