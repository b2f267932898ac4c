"""The features of a recording's frames: encoded once and kept on disk, or given in a file."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from keepsake_ros.bank.frames import unit_features
from keepsake_ros.compute.device import choose_device, full_precision
from keepsake_ros.encoder.checkpoint import model_files
from keepsake_ros.encoder.encoder import Encoder, encoder_dtype, recipe_of
from keepsake_ros.errors import InputError
from keepsake_ros.evaluation.cache import code_key, files_key, key_of
from keepsake_ros.files import written_whole
from keepsake_ros.intake.messages import Pixels
from keepsake_ros.settings.memory import MemorySettings

FRAMES_PER_BLOCK = 16
# All the code between pixels and features. An edit to any other code encodes nothing again.
ENCODING_CODE = ("*.py", "compute/*.py", "encoder/*.py", "settings/*.py", "evaluation/features.py")
_CPU = torch.device("cpu")


def block_name(images: Sequence[Pixels]) -> str:
    """A block of frames is named by its pixels, however they were read."""
    return key_of(*((image.shape, hashlib.sha256(image.tobytes()).digest()) for image in images))


class CachedFeatures:
    """One encoder's features, in a file for each block of frames, so that encoding can resume."""

    def __init__(self, cache: Path, settings: MemorySettings) -> None:
        # These begin with the class token, so one pass serves every policy and the judge.
        self._settings = settings.replace(pooling="class_and_extremes")
        self._device = choose_device(settings.device)
        self._encoder: Encoder | None = None
        if not model_files(settings.encoder):
            # Loading downloads the model, whose files the key needs.
            self._encoder = Encoder(self._settings, self._device)
        self.key = key_of(
            files_key(model_files(settings.encoder)),
            recipe_of(self._settings),
            self._device.type,
            encoder_dtype(settings, self._device),
            code_key(*ENCODING_CODE),
        )
        self._folder = cache / "features" / self.key

    def has(self, block: str) -> bool:
        try:
            np.load(self._file(block), mmap_mode="r")
        except (OSError, ValueError, EOFError):
            return False
        return True

    def add(self, block: str, images: Sequence[Pixels]) -> None:
        """Encodes the block, unless it is there already."""
        if self.has(block):
            return
        with full_precision(self._device):
            self._encoder = self._encoder or Encoder(self._settings, self._device)
            features = self._encoder([torch.tensor(image) for image in images])
        with written_whole(self._file(block)) as file:
            np.save(file, features.numpy(force=True))

    def load(self, blocks: Sequence[str], frames: int, extremes: bool) -> torch.Tensor:
        """(frames,D) unit features. Without the `extremes`, they are the class token alone."""
        # The model's memory is no longer needed.
        self._encoder = None
        features = np.concatenate([np.load(self._file(block)) for block in blocks])
        class_tokens = features[:, : features.shape[1] // 2]
        return unit_features(features if extremes else class_tokens, frames, _CPU)

    def _file(self, block: str) -> Path:
        return self._folder / f"{block}.npy"


class GivenFeatures:
    """An (N,D) array in an .npy file, with a row for each judged frame."""

    def __init__(self, path: Path) -> None:
        self.key = files_key([path])
        self._path = path
        try:
            self._values = np.lib.format.open_memmap(path, mode="r")
        except ValueError as error:
            raise InputError(f"{path} is not an .npy array of numbers: {error}") from None

    def load(self, blocks: Sequence[str], frames: int, extremes: bool) -> torch.Tensor:
        """(frames,D) unit features."""
        try:
            return unit_features(self._values, frames, _CPU)
        except InputError as error:
            raise InputError(f"{self._path}: {error}") from None
