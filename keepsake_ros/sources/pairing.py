"""Puts images from one place together with poses from another."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from keepsake_ros.sources.dataset import Dataset, Shot, Trajectory
from keepsake_ros.sources.recording import SourceOptions
from keepsake_ros.sources.stamping import stamps_by_listing, stamps_by_order, stamps_in_names


def paired(
    footage: Dataset, poses: Dataset, trajectory: Trajectory, options: SourceOptions
) -> Dataset:
    """The footage on the clock of `poses`, whose trajectory and calibration it takes."""
    paths = [image.path for image in footage.images]
    own_stamps = footage.frame_stamps or [image.stamp_ns for image in footage.images]
    # Images that share a file have no names.
    has_names = len(set(paths)) == len(paths) > 0 and poses.images
    if has_names and (listing := stamps_by_listing(paths, poses.images)):
        note = (
            f"{len(paths) - listing.count(None)} of the {len(paths)} images are named with a pose"
        )
        footage = _with_stamps(footage, listing, note)
    elif paths and not footage.has_stamps:
        named = None if options.rate else stamps_in_names(paths, trajectory)
        footage = _with_stamps(
            footage, *(named or stamps_by_order(len(paths), trajectory, options))
        )
    elif not trajectory.has_stamps and len(own_stamps) == len(trajectory.stamps):
        # Each pose takes its image's stamp, which is real.
        poses = _restamped(poses, dict(zip(trajectory.stamps.tolist(), own_stamps, strict=True)))
        trajectory = trajectory._replace(stamps=np.array(own_stamps), has_stamps=True)
    return replace(
        footage,
        trajectory=trajectory,
        frame_stamps=footage.frame_stamps or poses.frame_stamps,
        video_start_ns=poses.video_start_ns,
        cameras=poses.cameras or footage.cameras,
        depth=footage.depth or poses.depth,
        files=[*footage.files, *poses.files],
        notes=[*footage.notes, *poses.notes],
    )


def _with_stamps(footage: Dataset, stamps: Sequence[int | None], note: str) -> Dataset:
    pairs = zip(footage.images, stamps, strict=True)
    new = {image.stamp_ns: stamp for image, stamp in pairs if stamp is not None}
    return replace(_restamped(footage, new), notes=[*footage.notes, note])


def _restamped(dataset: Dataset, new: dict[int, int]) -> Dataset:
    """Images whose stamps are not among the keys are left out."""

    def moved(shots: Sequence[Shot]) -> list[Shot]:
        kept = (shot for shot in shots if shot.stamp_ns in new)
        return sorted(shot._replace(stamp_ns=new[shot.stamp_ns]) for shot in kept)

    since = [stamp for stamp, _ in dataset.cameras]
    cameras = [
        (stamp, dataset.cameras[max(bisect_right(since, old) - 1, 0)][1])
        for old, stamp in sorted(new.items(), key=lambda pair: pair[1])
        if since
    ]
    depth = dataset.depth and dataset.depth._replace(shots=moved(dataset.depth.shots))
    return replace(dataset, images=moved(dataset.images), cameras=cameras, depth=depth)
