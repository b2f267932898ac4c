"""Seeded inputs that tests share."""

import math
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from transforms3d.quaternions import quat2mat

from keepsake_ros.rotations import camera_pose, quaternion_of

ROOT = Path(__file__).parents[1]
KEEPSAKE = (sys.executable, "-m", "keepsake_ros")


def camera(x=0.0, y=0.0, z=0.0, yaw=0.0, pitch=0.0):
    """With z up, and angles in degrees."""
    return camera_pose((x, y, z), math.radians(yaw), math.radians(pitch))


def random_poses(count, seed=0, spread=2.0):
    random = np.random.default_rng(seed)
    poses = np.tile(np.eye(4), (count, 1, 1))
    poses[:, :3, :3] = [quat2mat(q) for q in random.normal(size=(count, 4))]
    poses[:, :3, 3] = random.normal(0, spread, (count, 3))
    return poses


def random_images(count, seed=0, height=24, width=32):
    return np.random.default_rng(seed).integers(0, 256, (count, height, width, 3), dtype=np.uint8)


def write_tum(folder, count=12):
    """A camera that turns 15 degrees and moves 0.2 m every 0.125 s."""
    (folder / "rgb").mkdir(parents=True)
    images = ["# timestamp filename"]
    poses = ["# timestamp tx ty tz qx qy qz qw"]
    for index, pixels in enumerate(random_images(count)):
        stamp = f"{1700000000 + index / 8:.6f}"
        pose = camera(x=0.2 * index, yaw=15 * index)
        Image.fromarray(pixels).save(folder / f"rgb/{index}.png")
        images.append(f"{stamp} rgb/{index}.png")
        poses.append(" ".join([stamp, *(f"{v:.6f}" for v in (*pose[:3, 3], *quaternion_of(pose)))]))
    (folder / "rgb.txt").write_text("\n".join(images) + "\n")
    (folder / "groundtruth.txt").write_text("\n".join(poses) + "\n")
    return folder


def features_along(poses, depth):
    """Features that change as much over `depth` metres as over a turn of one radian."""
    places = np.c_[poses[:, :3, :3].reshape(-1, 9) / 2**0.5, poses[:, :3, 3] / depth]
    random = np.random.default_rng(0)
    # Random Fourier features, whose cosines fall as exp(-2 x) with the distance x.
    waves = 2 * random.normal(size=(12, 512)) / np.abs(random.normal(size=512))
    return np.c_[np.cos(places @ waves), np.sin(places @ waves)]


def feed(memory, seed, count=7, **more):
    """Frames with something of everything, stamped 100 ns apart from 1000 times the seed."""
    random = np.random.default_rng(seed)
    frames = {
        "features": random.normal(size=(count, 6)) + 1,
        "stamps": 1000 * seed + 100 * np.arange(count),
        "origin": random.choice(["observed", "generated"], count).tolist(),
        "tensors": {"depth": random.uniform(1, 3, (count, 3, 4)).astype(np.float16)},
    }
    images = random_images(count, seed, 16, 16)
    return memory.update(random_poses(count, seed, spread=0.5), images, **frames | more)


def contents(memory):
    """Everything about the keyframes, as plain values that can be compared."""
    return [
        (
            (k.id, k.stamp_ns, k.generation, k.intrinsics, k.pose.tolist(), k.id in memory.pinned),
            k.image is None or k.image.tolist(),
            {name: (tensor.dtype, tensor.tolist()) for name, tensor in k.tensors.items()},
        )
        for k in memory
    ]


def resident_mb(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    kibibytes = int(status.partition("VmRSS:")[2].split()[0])
    return kibibytes * 1024 / 1e6
