"""One encoder's features for one recording, on disk in blocks so that encoding can resume."""

from pathlib import Path

import numpy as np
import torch

from keepsake_ros.bank.frames import unit_features
from keepsake_ros.compute.device import choose_device
from keepsake_ros.encoder.checkpoint import model_files
from keepsake_ros.encoder.encoder import Encoder, encoder_dtype
from keepsake_ros.errors import InputError
from keepsake_ros.evaluation.cache import code_key, files_key, key_of
from keepsake_ros.files import written_whole
from keepsake_ros.intake.messages import Pixels
from keepsake_ros.settings.memory import MemorySettings

_BLOCK = 128
_BATCH = 8


class CachedFeatures:
    """Feed it every frame in order, then finish. It encodes only the blocks that it lacks."""

    def __init__(self, cache: Path, frames_key: str, settings: MemorySettings) -> None:
        # One pass then serves every policy and the judge.
        settings = settings.replace(pooling="class_and_extremes")
        self._settings, self._device = settings, choose_device(settings.device)
        self._encoder: Encoder | None = None
        if not model_files(settings.encoder):
            self._encoder = Encoder(settings, self._device)
        code = code_key("encoder/*.py", "compute/kernels.py")
        model = files_key(model_files(settings.encoder)), code
        arithmetic = self._device.type, encoder_dtype(settings, self._device)
        self.key = key_of(frames_key, model, settings.preprocess, settings.encoder_size, arithmetic)
        self._folder = cache / "features" / self.key
        self._count, self._lacking = 0, False
        self._images: list[torch.Tensor] = []
        self._features: list[torch.Tensor] = []

    def is_complete(self, frames: int) -> bool:
        return all(self._has(start) for start in range(0, frames, _BLOCK))

    def add(self, pixels: Pixels) -> None:
        if self._count % _BLOCK == 0:
            self._lacking = not self._has(self._count)
        self._count += 1
        if self._lacking:
            self._images.append(torch.from_numpy(np.require(pixels, requirements="W")))
            if self._count % _BLOCK == 0:
                self.finish()
            elif len(self._images) == _BATCH:
                self._encode()

    def finish(self) -> None:
        self._encode()
        if self._features:
            with written_whole(self._block(self._count - 1)) as file:
                np.save(file, torch.cat(self._features).numpy())
            self._features = []

    def load(self, frames: int, extremes: bool) -> torch.Tensor:
        self._encoder = None
        both = np.concatenate([np.load(self._block(start)) for start in range(0, frames, _BLOCK)])
        chosen = both if extremes else both[:, : both.shape[1] // 2]
        return unit_features(chosen, frames, torch.device("cpu"))

    def _encode(self) -> None:
        if self._images:
            self._encoder = self._encoder or Encoder(self._settings, self._device)
            self._features.append(self._encoder(self._images).cpu())
            self._images = []

    def _block(self, frame: int) -> Path:
        return self._folder / f"{frame // _BLOCK}.npy"

    def _has(self, frame: int) -> bool:
        try:
            np.load(self._block(frame), mmap_mode="r")
        except (OSError, ValueError, EOFError):
            return False
        return True


class GivenFeatures:
    """An (N,D) array in an .npy file, with a row for each frame that has a pose."""

    def __init__(self, path: Path) -> None:
        self._path, self.key = path, files_key([path])
        try:
            self._values = np.lib.format.open_memmap(path, mode="r")
        except ValueError as error:
            raise InputError(f"{path} is not an .npy array of numbers: {error}") from None

    def load(self, frames: int, extremes: bool) -> torch.Tensor:
        try:
            return unit_features(self._values, frames, torch.device("cpu"))
        except InputError as error:
            raise InputError(f"{self._path}: {error}") from None
