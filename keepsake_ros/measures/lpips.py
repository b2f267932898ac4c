"""LPIPS (Zhang et al., 2018): how different two pictures look to VGG16."""

from importlib.metadata import distribution

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.nn.functional import conv2d, max_pool2d, normalize

from keepsake_ros.errors import KeepsakeError
from keepsake_ros.intake.messages import Pixels

# torchvision's ImageNet weights. Running them here spares a torchvision that matches this torch.
VGG = "timm/vgg16.tv_in1k"
# The numbers that the checkpoint gives to each stage's convolutions.
STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
# Each stage after the first halves the picture.
LEAST_SIDE = 2 ** (len(STAGES) - 1)
_CHANNEL_WEIGHTS = "torchmetrics/functional/image/lpips_models/vgg.pth"
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)


class Lpips:
    """Call it with two (H,W,3) uint8 pictures, at least `LEAST_SIDE` a side. 0 means identical.

    Raises KeepsakeError without the `lpips` extra, or if VGG16 cannot be downloaded.
    """

    def __init__(self, device: torch.device, vgg: dict[str, torch.Tensor] | None = None) -> None:
        """`vgg` is a state dict in torchvision's layout, in place of the hub's."""
        try:
            learned = torch.load(
                str(distribution("torchmetrics").locate_file(_CHANNEL_WEIGHTS)),
                map_location="cpu",
                weights_only=True,
            )
            vgg = vgg or load_file(hf_hub_download(VGG, "model.safetensors"))
        except (ImportError, OSError) as error:
            raise KeepsakeError(
                f"cannot load LPIPS ({error}). It needs keepsake_ros[lpips], and {VGG} from the hub"
            ) from error
        self._device = device
        self._vgg = {name: vgg[name].to(device) for name in vgg if name.startswith("features.")}
        self._channel_weights = [
            learned[f"lin{stage}.model.1.weight"].to(device) for stage in range(len(STAGES))
        ]

    def __call__(self, first: Pixels, second: Pixels) -> float:
        pair = (np.stack([first, second]) / 255 - _IMAGENET_MEAN) / _IMAGENET_STD
        features = torch.from_numpy(pair).float().to(self._device).permute(0, 3, 1, 2)
        distances = []
        for stage, layers in enumerate(STAGES):
            if stage:
                features = max_pool2d(features, 2)
            for layer in layers:
                name = f"features.{layer}"
                weight, bias = self._vgg[f"{name}.weight"], self._vgg[f"{name}.bias"]
                features = conv2d(features, weight, bias, padding=1).relu()
            unit = normalize(features, dim=1)
            difference = (unit[:1] - unit[1:]).square()
            distances.append(conv2d(difference, self._channel_weights[stage]).mean())
        return float(torch.stack(distances).sum())
