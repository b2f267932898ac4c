"""What the policy knows about each frame's quality, and the distrust that follows from it."""

from dataclasses import dataclass

import numpy as np

from keepsake_ros.bank.generations import inherited_error
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.policies.plus.table import Flags, Rows, Singles, Table
from keepsake_ros.policies.pool import Pool

# This many contradictions in a row show that a keyframe's place has changed.
STRIKES = 3
# A picture is dark if nine tenths of it are below this level, of 255.
DARK_LEVEL = 32

# Distrust is a cost that a frame adds to everything that it stands in for.
GENERATED_PENALTY = 0.02
BLUR_PENALTY = 0.04
REPLACED_PENALTY = 0.1
DARK_PENALTY = 0.7
USELESS_PENALTY = 4.0

# Trust multiplies a keyframe's score in a query.
SUSPECT_TRUST = 0.9
REPLACED_TRUST = 0.3
USELESS_TRUST = 0.1

# A smooth image has this sharpness, and anything above twice as much is noise.
_SMOOTH = 0.25
# A frame is blurred if it has less than this share of the detail of its sharper peers.
_BLURRED_SHARE = 0.4
# Among frames that are sharp enough, this only breaks ties.
_DETAIL_BONUS = 0.005


@dataclass(frozen=True, eq=False)
class Records(Table):
    ids: Rows
    # When it came, in frames of 1/30 s. Unlike stamps, these always exist and never go back.
    moments: Floats
    # Zero for a blank frame.
    sharpness: Floats
    dark: Flags
    # Whether the camera has since seen another picture from the very same spot.
    replaced: Flags
    # Contradictions since a frame last agreed, and when and from how far the last one came.
    strikes: Rows
    struck_ns: Rows
    struck_motion: Floats
    # What evicting it would cost, when that was last worked out.
    worth: Floats

    @classmethod
    def unblemished(cls, ids: Rows) -> "Records":
        count = len(ids)
        return cls(
            ids,
            moments=np.zeros(count),
            sharpness=np.ones(count),
            dark=np.zeros(count, bool),
            replaced=np.zeros(count, bool),
            strikes=np.zeros(count, np.int64),
            struck_ns=np.zeros(count, np.int64),
            struck_motion=np.zeros(count),
            worth=np.zeros(count),
        )

    @classmethod
    def of_new_frames(cls, pool: Pool) -> "Records":
        records = cls.unblemished(np.asarray(pool.ids[pool.stored :], np.int64))
        records.sharpness[:] = pool.sharpness()
        for index in range(len(records)):
            colours = pool.colour_grids[pool.stored + index]
            if colours is not None:
                records.dark[index] = (colours.max(2) < DARK_LEVEL).mean() >= 0.9
        return records

    def for_ids(self, ids: Rows) -> "Records":
        """With a row for each id. Edits remove keyframes without telling the policy."""
        if np.array_equal(ids, self.ids):
            return self
        unknown = Records.unblemished(np.setdiff1d(ids, self.ids))
        both = Records.joined([self.take(np.isin(self.ids, ids)), unknown])
        return both.take(both.ids.argsort())

    def put(self, rows: Rows, records: "Records") -> None:
        for name, column in vars(self).items():
            column[rows] = getattr(records, name)

    @property
    def blank(self) -> Flags:
        return np.asarray(self.sharpness == 0)

    @property
    def outdated(self) -> Flags:
        return self.strikes >= STRIKES

    def distrust(self, generations: Rows, doubted: Flags) -> Singles:
        """Relative to the best of these frames, so that a robot that works by night has none."""
        penalty = (
            _blur_penalty(self.sharpness)
            + GENERATED_PENALTY * inherited_error(generations)
            + REPLACED_PENALTY * (self.replaced | doubted)
            + DARK_PENALTY * self.dark
            + USELESS_PENALTY * (self.blank | self.outdated)
        )
        return np.asarray(penalty - penalty.min(), np.float32)

    def trust(self, doubted: Flags) -> Floats:
        """`doubted` flags the frames whose poses may be wrong."""
        trust = np.ones(len(self))
        trust[(self.strikes > 0) | (doubted & ~doubted.all())] = SUSPECT_TRUST
        trust[self.replaced] = REPLACED_TRUST
        trust[self.blank | self.outdated | (self.dark & ~self.dark.all())] = USELESS_TRUST
        return trust


def _blur_penalty(sharpness: Floats) -> Floats:
    detail = sharpness.clip(_SMOOTH, 2 * _SMOOTH) - _SMOOTH
    upper_quartile = np.sort(detail)[3 * len(detail) // 4] + 1e-6
    blur = np.maximum(1 - detail / (_BLURRED_SHARE * upper_quartile), 0)
    return np.asarray(BLUR_PENALTY * blur - _DETAIL_BONUS * detail)
