"""Fixed, evenly spread sample points: repeatable, and far less noisy than random ones."""

import functools
import math

import torch


def unit_cube(count: int) -> torch.Tensor:
    """(3,count) float64 points strictly inside the cube. `count` is a power of two."""
    # The caller may have made a GPU the default.
    with torch.device("cpu"):
        points = torch.quasirandom.SobolEngine(3).draw(count, dtype=torch.float64)  # type: ignore[no-untyped-call]
    return (points + 0.5 / count).T


@functools.cache
def ball(count: int, radius: float, device: torch.device) -> torch.Tensor:
    """(3,count) float32 points that fill a ball evenly."""
    around, height, volume = unit_cube(count)
    up = 2 * height - 1
    level = (1 - up**2).sqrt()
    azimuth = 2 * math.pi * around
    directions = torch.stack([level * azimuth.cos(), level * azimuth.sin(), up])
    points: torch.Tensor = radius * volume ** (1 / 3) * directions
    return points.to(device, torch.float32)


@functools.cache
def disc(count: int, radius: float, device: torch.device) -> torch.Tensor:
    """(2,count) float32 points that fill a disc evenly, as a sunflower's seeds do."""
    index = torch.arange(count, dtype=torch.float64, device="cpu") + 0.5
    azimuth = index * math.pi * (3 - math.sqrt(5))
    points = radius * (index / count).sqrt() * torch.stack([azimuth.cos(), azimuth.sin()])
    return points.to(device, torch.float32)
