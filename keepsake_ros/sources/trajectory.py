"""The poses alone, from a file or folder of any format."""

from pathlib import Path

from keepsake_ros.errors import InputError
from keepsake_ros.sources.dataset import Dataset, Trajectory
from keepsake_ros.sources.formats import read_dataset
from keepsake_ros.sources.recording import SourceOptions


def read_trajectory(path: Path, options: SourceOptions) -> Trajectory:
    """Raises InputError if it has no poses that can be read."""
    return trajectory_in(read_dataset(path, options), path)


def trajectory_in(dataset: Dataset, path: Path) -> Trajectory:
    if dataset.trajectory is None:
        raise InputError(f"{path} has images but no poses: pass a file of them as --trajectory")
    return dataset.trajectory
