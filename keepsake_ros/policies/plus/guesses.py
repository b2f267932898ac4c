"""Which new frames need no encoding, because the views around them tell how they look."""

from dataclasses import dataclass

import numpy as np

from keepsake_ros.bank.columns import Columns
from keepsake_ros.policies.plus.changes import SAME_VIEWPOINT, UNLIKE, changed_share
from keepsake_ros.policies.plus.costs import Metric
from keepsake_ros.policies.plus.neighbourhood import Neighbourhood
from keepsake_ros.policies.plus.past_views import PastViews
from keepsake_ros.policies.plus.state import State
from keepsake_ros.policies.plus.table import Flags, Rows, Singles

# So that a change is noticed anywhere, even along a route whose every pose is known.
MOST_IN_A_ROW = 4
# A frame at a keyframe's viewpoint is encoded if this much of their thumbnails differs.
SUSPECT_SHARE = 0.1
# A guess is this long, where features have length 1. A blend resembles all its neighbours more
# than any real frame does, and would otherwise win their slots.
SURENESS = 0.9
# A guess blends this many of the nearest views.
_BLENDED = 2
# Keeps the weight of a view from the very same pose finite.
_LEAST_MOTION = 1e-3


@dataclass(frozen=True, eq=False)
class Guesses:
    """For the N new frames of one update, among M past views."""

    # (N,): the frames that have to be encoded.
    needed: Flags
    # (N,M+N): the motion to each past view, and then to each new frame.
    motion: Singles
    past_features: Singles
    # The motion within which a view tells how a frame looks: the usual one between keyframes.
    reach: float

    @classmethod
    def of(cls, stored: Columns, state: State, new: Columns) -> "Guesses | None":
        """None if there is nothing to go by."""
        metric = Metric(state.scene_depth, pose_weight=1)
        count = len(stored.ids)
        rows = Neighbourhood.of(
            np.arange(count), count + np.arange(len(new.ids)), stored.joined(new), None, metric
        ).rows
        views = _views_of(stored.ids[rows], state)
        if len(rows) < 2 or not len(views):
            return None
        poses, keyframe_poses = new.poses.whole(), stored.poses[rows]
        _, between_keyframes = metric.travel_and_motion(keyframe_poses, keyframe_poses)
        np.fill_diagonal(between_keyframes, np.inf)
        reach = float(np.median(between_keyframes.min(1)))

        _, to_keyframes = metric.travel_and_motion(poses, keyframe_poses)
        suspect = np.zeros(len(poses), bool)
        for frame, keyframe in np.argwhere(to_keyframes < SAME_VIEWPOINT).tolist():
            now, before = new.colour_grids[frame], stored.colour_grids[int(rows[keyframe])]
            if not suspect[frame]:
                suspect[frame] = before is None or changed_share(now, before) >= SUSPECT_SHARE

        _, motion = metric.travel_and_motion(poses, np.concatenate([views.poses, poses]))
        return cls(_needed(suspect, motion < reach), motion, views.features, reach)

    def completed(self, features: Singles) -> Singles | None:
        """(N,D) features, from these of the needed frames.

        None if one of those shows that its place has changed, so that the past views mislead.
        """
        if features.shape[1] != self.past_features.shape[1]:
            return None
        encoded, past = self.needed, len(self.past_features)
        to_past = self.motion[encoded, :past]
        expected = self.past_features[to_past.argmin(1)]
        if (belie(features, expected) & (to_past.min(1) < self.reach)).any():
            return None

        known = np.concatenate([self.past_features, features])
        motion = self.motion[~encoded][:, np.r_[np.ones(past, bool), encoded]]
        nearest = motion.argsort(1, kind="stable")[:, :_BLENDED]
        weights = 1 / (np.take_along_axis(motion, nearest, 1) + _LEAST_MOTION)
        blends = (weights[..., None] * _unit(known[nearest])).sum(1)
        whole = np.empty((len(encoded), features.shape[1]), np.float32)
        whole[encoded] = features
        whole[~encoded] = SURENESS * _unit(blends)
        return whole


def belie(features: Singles, expected: Singles) -> Flags:
    """Which of these rows of unit length are nothing like what was expected of them."""
    return np.asarray(1 - (features * _unit(expected)).sum(1) >= UNLIKE)


def _unit(features: Singles) -> Singles:
    lengths = np.linalg.norm(features, axis=-1, keepdims=True)
    return np.asarray(features / np.maximum(lengths, np.finfo(np.float32).tiny))


def _views_of(ids: Rows, state: State) -> PastViews:
    """Those that these keyframes stand in for, whether or not they are shelved."""
    active, shelved = state.demand.active.views, state.demand.shelved
    parts = [shelved[id].views for id in ids.tolist() if id in shelved]
    views = PastViews.joined([active.take(np.isin(active.owners, ids)), *parts])
    return views.take(np.lexsort((views.owners, views.stamps)))


def _needed(suspect: Flags, within_reach: Flags) -> Flags:
    """From the newest frame back, since that one usually stays and so needs features anyway."""
    count = len(suspect)
    near_past = np.asarray(within_reach[:, :-count].any(1))
    near_new = within_reach[:, -count:]
    needed = suspect.copy()
    in_a_row = MOST_IN_A_ROW
    for frame in reversed(range(count)):
        has_neighbour = near_past[frame] or (near_new[frame] & needed).any()
        needed[frame] |= in_a_row == MOST_IN_A_ROW or not has_neighbour
        in_a_row = 0 if needed[frame] else in_a_row + 1
    return needed
