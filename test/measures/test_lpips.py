import numpy as np
import pytest
import torch
from support import random_images
from torch import nn

from keepsake_ros.measures.lpips import Lpips

POOL = "pool"
VGG16 = (64, 64, POOL, 128, 128, POOL, 256, 256, 256, POOL, 512, 512, 512, POOL, 512, 512, 512)


def seeded_vgg16():
    torch.manual_seed(0)
    layers, channels = [], 3
    for width in VGG16:
        if width == POOL:
            layers.append(nn.MaxPool2d(2))
        else:
            convolution = nn.Conv2d(channels, width, 3, padding=1)
            nn.init.kaiming_normal_(convolution.weight)
            layers += [convolution, nn.ReLU()]
            channels = width
    return nn.Sequential(*layers)


def test_lpips_matches_torchmetrics_on_the_same_backbone(monkeypatch, device):
    from torchmetrics.functional.image import lpips as theirs

    backbone = seeded_vgg16()
    monkeypatch.setattr(theirs, "_get_tv_model_features", lambda *_, **__: backbone)
    first, other = random_images(2, height=32, width=48)
    second = first // 2 + other // 2
    pair = torch.from_numpy(np.stack([first, second])).permute(0, 3, 1, 2) / 127.5 - 1
    expected = theirs.learned_perceptual_image_patch_similarity(pair[:1], pair[1:], net_type="vgg")

    lpips = Lpips(torch.device(device), backbone.state_dict(prefix="features."))
    assert lpips(first, second) == pytest.approx(float(expected), rel=1e-3)
    assert lpips(first, first) == 0 < lpips(first, second) < lpips(first, other)
