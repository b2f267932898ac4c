import cv2
import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from support import random_images

from keepsake_ros.measures.quality import psnr, ssim


def test_psnr_and_ssim_match_scikit_images():
    noise, other = random_images(2, height=40, width=60)
    first = cv2.GaussianBlur(noise, (5, 5), 1)
    second = cv2.addWeighted(first, 0.8, other, 0.1, 0)
    assert psnr(first, second) == pytest.approx(peak_signal_noise_ratio(first, second))
    options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2}
    expected = structural_similarity(first, second, **options)
    assert ssim(first, second) == pytest.approx(expected, abs=1e-4)


def test_psnr_under_a_mask_ignores_the_rest():
    first, second = random_images(2)
    where = np.zeros(first.shape[:2], bool)
    where[:7] = True
    assert psnr(first, second, where) == pytest.approx(psnr(first[:7], second[:7]))
    assert psnr(first, first) == pytest.approx(58.9, abs=0.05)
