"""How alike two pictures are."""

import math

import cv2
import numpy as np
import torch

from keepsake_ros.errors import KeepsakeError
from keepsake_ros.generation.warp import Mask
from keepsake_ros.intake.messages import Pixels

# The error of rounding to 8 bits. It gives identical pictures 58.9 dB, not infinity.
_LEAST_SQUARED_ERROR = 1 / 12
_VGG = "timm/vgg16.tv_in1k"


def psnr(first: Pixels, second: Pixels, where: Mask | None = None) -> float:
    mask, count = (None, first.size) if where is None else (where.view(np.uint8), 3 * where.sum())
    error = cv2.norm(first, second, cv2.NORM_L2SQR, mask) / count
    return 10 * math.log10(255**2 / max(error, _LEAST_SQUARED_ERROR))


def ssim(first: Pixels, second: Pixels) -> float:
    """Wang et al.'s, with their 11-pixel Gaussian window, over the three channels."""
    x, y = (image.astype(np.float32) - 128 for image in (first, second))
    mean_x, mean_y, squares, product = (
        cv2.GaussianBlur(part, (11, 11), 1.5)[5:-5, 5:-5] for part in (x, y, x * x + y * y, x * y)
    )
    spread = squares - mean_x * mean_x - mean_y * mean_y
    structure = (2 * (product - mean_x * mean_y) + 7.65**2) / (spread + 7.65**2)
    mean_x, mean_y = mean_x + 128, mean_y + 128
    brightness = (2 * mean_x * mean_y + 2.55**2) / (mean_x * mean_x + mean_y * mean_y + 2.55**2)
    return float(np.mean(brightness * structure))


class Lpips:
    """torchmetrics' LPIPS on VGG16, with torchvision's weights from the hub."""

    def __init__(self, device: torch.device) -> None:
        try:
            from huggingface_hub import hf_hub_download
            from safetensors.torch import load_file

            # The public class can only download its backbone from PyTorch's own server.
            from torchmetrics.functional.image.lpips import _LPIPS

            self._model = _LPIPS(net="vgg", pnet_rand=True).to(device)
            weights = load_file(hf_hub_download(_VGG, "model.safetensors"))
        except Exception as error:
            raise KeepsakeError(
                f"cannot load LPIPS ({error!r}). It needs keepsake_ros[lpips], a torchvision that "
                f"was built for this torch, and {_VGG} from the hub"
            ) from error
        backbone = self._model.net
        backbone.load_state_dict(
            {name: weights["features." + name.partition(".")[2]] for name in backbone.state_dict()}
        )
        self._device = device

    @torch.no_grad()
    def __call__(self, first: Pixels, second: Pixels) -> float:
        pair = torch.from_numpy(np.stack([first, second])).to(self._device).permute(0, 3, 1, 2)
        return float(self._model(*torch.split(pair / 127.5 - 1, 1)))
