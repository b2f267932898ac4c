"""Finds a DINOv2 checkpoint in a folder, the hub's cache or the hub, and loads it."""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file

from keepsake_ros.encoder.dinov2 import Dinov2
from keepsake_ros.errors import EncoderError


def load_model(name: str, device: torch.device, dtype: torch.dtype) -> Dinov2:
    try:
        # The cache comes first, so that a robot without a network does not wait for one.
        config_file, *weight_files = model_files(name) or _download(name)
        config = json.loads(config_file.read_bytes())
        if config["model_type"] not in ("dinov2", "dinov2_with_registers"):
            raise ValueError(f"it is a {config['model_type']} model")
        weights = {
            key.removeprefix(config["model_type"] + "."): tensor
            for file in weight_files
            for key, tensor in load_file(file).items()
        }
        return Dinov2(config, weights, device, dtype)
    except Exception as error:
        cause = (
            f"it lacks {error}"
            if isinstance(error, KeyError)
            else str(error).strip().partition("\n")[0]
        )
        raise EncoderError(
            f"cannot load the encoder {name!r} ({cause}). Name a DINOv2 model on the hub or a "
            "folder that holds one, or set encoder to 'none' to run on poses alone"
        ) from error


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
