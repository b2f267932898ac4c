"""The method read plainly, one pair at a time: the benchmarks' baseline and the tests' oracle."""

import math
import statistics
from itertools import combinations

import numpy as np
import torch

from keepsake_ros.geometry.poses import Floats
from keepsake_ros.retrieval import memcam, worldmem
from keepsake_ros.settings.memory import MemorySettings

MEMCAM_SAMPLES = 5000
WORLDMEM_SAMPLES = 10000


def priorities(poses: Floats, features: Floats | None, settings: MemorySettings) -> list[float]:
    pairs = list(combinations(range(len(poses)), 2))
    apart = [float(np.linalg.norm(poses[i, :3, 3] - poses[j, :3, 3])) for i, j in pairs]
    scale = max(statistics.median([length for length in apart if length > 1e-8] or [1]), 1e-6)
    affinity = np.zeros((len(poses), len(poses)))
    for (i, j), length in zip(pairs, apart, strict=True):
        relative = poses[i, :3, :3].T @ poses[j, :3, :3]
        angle = np.arccos(np.clip((np.trace(relative) - 1) / 2, -1, 1))
        value = np.exp(-(length / scale + 2 * angle / np.pi))
        if features is not None:
            lengths = np.linalg.norm(features[i]) * np.linalg.norm(features[j])
            cosine = features[i] @ features[j] / lengths
            value = settings.pose_weight * value + (1 - settings.pose_weight) * max(cosine, 0)
        affinity[i, j] = affinity[j, i] = value
    return list(_priorities_from(affinity, settings))


def _priorities_from(affinity: Floats, settings: MemorySettings) -> Floats:
    counts = (affinity >= settings.substitute_threshold).sum(1)
    return np.asarray(
        settings.redundancy_weight * (1 - np.minimum(counts / settings.substitute_saturation, 1))
        + settings.rarity_weight / (counts + 1)
        + settings.uniqueness_weight * (1 - affinity.max(1))
    )


def retained(poses: Floats, features: Floats | None, settings: MemorySettings) -> list[int]:
    """The rows that stay, with the first and the newest pinned."""
    values = priorities(poses, features, settings)
    unpinned = sorted(range(1, len(poses) - 1), key=lambda row: (values[row], row))
    evicted = unpinned[: max(len(poses) - settings.budget, 0)]
    return [row for row in range(len(poses)) if row not in evicted]


def retained_vectorised(poses: Floats, features: Floats, settings: MemorySettings) -> list[int]:
    """The same with whole matrices, all computed anew."""
    squares = sum((axis[:, None] - axis) ** 2 for axis in poses[:, :3, 3].T)
    metres, rotations = np.sqrt(squares), poses[:, :3, :3].reshape(-1, 9)
    angles = np.arccos(np.clip((rotations @ rotations.T - 1) / 2, -1, 1))
    distance = metres / np.median(metres[metres > 1e-8]) + 2 / np.pi * angles
    unit = features / np.linalg.norm(features, axis=1, keepdims=True)
    weight = settings.pose_weight
    affinity = weight * np.exp(-distance) + (1 - weight) * np.maximum(unit @ unit.T, 0)
    np.fill_diagonal(affinity, 0)
    values = _priorities_from(affinity, settings)
    values[[0, -1]] = np.inf
    return sorted(values.argsort(kind="stable")[max(len(poses) - settings.budget, 0) :].tolist())


def memcam_overlap(first: Floats, second: Floats, samples: int = MEMCAM_SAMPLES) -> float:
    """With z up, and fresh random points for each pair."""
    points = _random_ball((first[:3, 3] + second[:3, 3]) / 2, memcam.RADIUS, samples)
    one, other = (_sees(pose, points, memcam.HALF_ANGLES_DEG) for pose in (first, second))
    return int((one & other).sum()) / max(int((one | other).sum()), 1)


def memcam_best(targets: Floats, stored: Floats) -> list[int]:
    return [int(np.argmax([memcam_overlap(q, pose) for pose in stored])) for q in targets]


def worldmem_picks(
    targets: Floats, stored: Floats, ages: Floats, k: int, samples: int = WORLDMEM_SAMPLES
) -> list[tuple[int, float]]:
    """Rows of `stored` with their scores, for all the targets together. Ages run from 0 to 1."""
    points = _random_ball(targets[0, :3, 3], worldmem.RADIUS, samples)
    wanted = torch.stack([_sees(q, points, worldmem.HALF_ANGLES_DEG) for q in targets]).any(0)
    seen = torch.stack([_sees(pose, points, worldmem.HALF_ANGLES_DEG) for pose in stored])
    picks: dict[int, float] = {}
    for _ in range(k):
        shares = (wanted & seen).sum(1).numpy() / max(int(wanted.sum()), 1)
        scores = shares - worldmem.AGE_PENALTY * ages
        scores[list(picks)] = -math.inf
        row = int(scores.argmax())
        picks[row] = float(scores[row])
        wanted = wanted & ~seen[row]
    return list(picks.items())


def _random_ball(centre: Floats, radius: float, count: int) -> torch.Tensor:
    directions = torch.nn.functional.normalize(torch.randn(count, 3), dim=1)
    points: torch.Tensor = directions * radius * torch.rand(count, 1) ** (1 / 3)
    return points + torch.tensor(centre, dtype=torch.float32)


def _sees(pose: Floats, points: torch.Tensor, half_angles_deg: tuple[float, float]) -> torch.Tensor:
    forward = pose[:3, 2]
    yaw = math.atan2(forward[1], forward[0])
    pitch = math.atan2(forward[2], math.hypot(forward[0], forward[1]))
    x, y, z = (points - torch.tensor(pose[:3, 3], dtype=torch.float32)).T
    aside = (torch.atan2(y, x) - yaw + math.pi) % (2 * math.pi) - math.pi
    above = torch.atan2(z, torch.sqrt(x**2 + y**2)) - pitch
    half_width, half_height = map(math.radians, half_angles_deg)
    return (aside.abs() < half_width) & (above.abs() < half_height)
