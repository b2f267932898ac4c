"""Finds a DINOv2 checkpoint in a folder, the hub's cache or the hub, and reads it."""

import json
from pathlib import Path

from safetensors.torch import load_file

from keepsake_ros.encoder.weights import Weights

_MODEL_TYPES = ("dinov2", "dinov2_with_registers")


def read_weights(name: str) -> Weights:
    """The model in this folder, or with this name on the hub."""
    # The cache comes first, so that a robot without a network does not wait for one.
    config_file, *weight_files = model_files(name) or _download(name)
    config = json.loads(config_file.read_bytes())
    if config["model_type"] not in _MODEL_TYPES:
        raise ValueError(f"it is a {config['model_type']} model")
    # A checkpoint with a classifier keeps the backbone under this prefix.
    prefix = config["model_type"] + "."
    tensors = {
        key.removeprefix(prefix): tensor
        for file in weight_files
        for key, tensor in load_file(file).items()
    }
    return Weights(config, tensors)


def model_files(name: str) -> list[Path]:
    """The configuration, then the weights. There are none before they have been downloaded."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        from huggingface_hub import try_to_load_from_cache

        try:
            config = try_to_load_from_cache(name, "config.json")
        except ValueError:
            config = None
        if not isinstance(config, str):
            return []
        folder = Path(config).parent
    weights = sorted(folder.glob("*.safetensors"))
    return [folder / "config.json", *weights] if weights else []


def _download(name: str) -> list[Path]:
    if not Path(name).expanduser().is_dir():
        if name.startswith(("/", ".", "~")):
            raise FileNotFoundError("no such folder")
        from huggingface_hub import snapshot_download

        name = snapshot_download(name, allow_patterns=["config.json", "*.safetensors"])
    if not (files := model_files(name)):
        raise FileNotFoundError("it has no file named model.safetensors")
    return files
