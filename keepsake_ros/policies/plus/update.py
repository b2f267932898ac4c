"""One update of the default policy, in steps that each involve a bounded number of frames."""

import numpy as np
import torch

from keepsake_ros.geometry.poses import Floats
from keepsake_ros.geometry.scale import ROOM_DEPTH, fit_scene_depth, measured_scene_depth
from keepsake_ros.policies.plus.changes import note_changes
from keepsake_ros.policies.plus.choice import Problem, copy_costs
from keepsake_ros.policies.plus.contenders import Contenders
from keepsake_ros.policies.plus.costs import Metric
from keepsake_ros.policies.plus.demand import Demand, DemandStore
from keepsake_ros.policies.plus.neighbourhood import WHOLE_BANK, Neighbourhood
from keepsake_ros.policies.plus.past_views import PastViews
from keepsake_ros.policies.plus.records import Records
from keepsake_ros.policies.plus.state import State
from keepsake_ros.policies.plus.surfaces import SurfacePoints
from keepsake_ros.policies.plus.table import Rows
from keepsake_ros.policies.pool import Pool
from keepsake_ros.settings.memory import MemorySettings

# The most demand that one step leaves behind: in a small bank, and per keyframe in a large one.
MOST_VIEWS, VIEWS_PER_KEYFRAME = 512, 4
MOST_POINTS, POINTS_PER_KEYFRAME = 3072, 48
# Among observed frames, and among generated ones, whose look says little that their pose does not.
POSE_WEIGHTS = (0.07, 1.0)
# A frame also stands for those that the gate skipped before it, up to this many of 1/30 s.
_NOMINAL_PERIOD_NS = 1e9 / 30
_MOST_VISITS = 15


class Update:
    """It changes neither the pool nor the state that came with it."""

    def __init__(self, pool: Pool, settings: MemorySettings) -> None:
        self._pool = pool
        self._settings = settings
        self._ids = pool.ids
        state: State = pool.state or _first_state(pool)
        # Rows of the pool.
        self.kept = np.arange(pool.stored)
        self.records = Records.joined(
            [state.records.for_ids(self._ids[: pool.stored]), Records.of_new_frames(pool)]
        )
        self.metric = Metric(state.scene_depth, POSE_WEIGHTS[0])
        self._demand = _with_stored_owners(state, pool)

        stamps = np.r_[state.stamp_ns, pool.stamps[pool.stored :]]
        self._stamp_ns = int(stamps[-1])
        self._visits = np.zeros(len(self._ids))
        self._visits[pool.stored :] = (np.diff(stamps) / _NOMINAL_PERIOD_NS).clip(1, _MOST_VISITS)
        last_moment = state.records.moments.max(initial=0)
        self.records.moments[pool.stored :] = last_moment + self._visits[pool.stored :].cumsum()
        self._visits[self.records.blank] = 0

        self.doubted, self._pinned, self._passing = np.zeros((3, len(self._ids)), bool)
        self.doubted[list(pool.doubted)] = True
        self._pinned[list(pool.pinned)] = True
        self._passing[list(pool.recent)] = True
        if settings.protect_newest and len(pool.pinned) < pool.budget and not self._pinned[-1]:
            self._passing[-1] = True
        self._pinned &= ~self._passing

    def step(self, new: Rows) -> None:
        """Lets these new rows compete with the keyframes around them, and evicts what it can."""
        neighbourhood = self._neighbourhood(new)
        rows = np.concatenate([neighbourhood.rows, new])
        contenders = Contenders.of(self._pool, neighbourhood.rows, new, self.records)
        self.metric = metric = self._metric_for(contenders)
        store = self._demand.turned_to(self._ids[neighbourhood.rows])
        demand = _with_new_frames(store.active, contenders, self._visits[new])

        apart = metric.between(contenders.looks, demand.views.looks)
        if note_changes(contenders, demand.views, apart):
            apart = metric.between(contenders.looks, demand.views.looks)
        seen = demand.points.seen_by(contenders)
        distrust = contenders.records.distrust(contenders.generations, self.doubted[rows])

        pinned = np.flatnonzero(self._pinned[rows]).tolist()
        passing = np.flatnonzero(self._passing[rows]).tolist()
        budget = max(self._budget_of(neighbourhood), len(pinned) + len(passing))
        problem = Problem.of(
            demand, apart.cost + copy_costs(contenders, demand.views), seen, distrust
        )
        chosen, worth = problem.solved(contenders.stored, budget, pinned, passing)

        self.records.put(rows, contenders.records)
        self._note_worth(rows[chosen], worth, np.r_[neighbourhood.inner, new])
        self.kept = np.r_[self.kept, new]
        self.kept = np.delete(self.kept, self.kept.searchsorted(np.delete(rows, chosen)))
        ids, positions = self._ids[rows[chosen]], contenders.poses[chosen, :3, 3]
        views, points = demand.handed_to(ids, positions, apart.cost[chosen], seen[chosen])
        most_views, most_points = self._limits(len(chosen))
        thinned = Demand(
            views.thinned(most_views, metric),
            points.thinned(most_points, seen[chosen], seed=int(ids[-1])),
        )
        self._demand = store._replace(active=thinned)

    def state(self) -> State:
        records = self.records.take(self.kept)
        return State(self._demand, records, self._stamp_ns, self.metric.scene_depth)

    def _neighbourhood(self, new: Rows) -> Neighbourhood:
        worth = None
        if len(self.kept) + len(new) > self._pool.budget:
            worth = np.where(self._pinned | self._passing, np.inf, self.records.worth)
        return Neighbourhood.of(self.kept, new, self._pool.columns, worth, self.metric)

    def _budget_of(self, neighbourhood: Neighbourhood) -> int:
        here = len(neighbourhood.rows)
        outside, cut = len(self.kept) - here, len(self.kept) - self._pool.budget
        if not outside or cut <= 0:
            return self._pool.budget - outside
        # The budget was lowered, and one place must not bear it all. Keyframes that stand in for
        # each other all look cheap, so only some of the cheap ones go before the next look.
        worth = self.records.worth
        dearest_to_go = np.partition(worth[self.kept], cut - 1)[cut - 1]
        cheap = int((worth[neighbourhood.rows] <= dearest_to_go).sum())
        return here - min(max(cheap // 4, 1), cut)

    def _note_worth(self, rows: Rows, worth: Floats, inner: Rows) -> None:
        # At the edge it is too high. Too low is harmless, since nothing goes without a new look.
        at_edge = ~np.isin(rows, inner)
        worth[at_edge] = np.minimum(worth[at_edge], self.records.worth[rows[at_edge]])
        self.records.worth[rows] = worth

    def _limits(self, keyframes: int) -> tuple[int, int]:
        if len(self.kept) <= WHOLE_BANK:
            return MOST_VIEWS, MOST_POINTS
        return VIEWS_PER_KEYFRAME * keyframes, POINTS_PER_KEYFRAME * keyframes

    def _metric_for(self, contenders: Contenders) -> Metric:
        generated = np.count_nonzero(contenders.generations) / len(contenders)
        pose_weight = float(np.interp(generated, (0, 1), POSE_WEIGHTS))
        return Metric(self._settings.scene_depth or _scene_depth(contenders), pose_weight)


def _scene_depth(contenders: Contenders) -> float:
    if 2 * len(contenders.with_depth) > len(contenders):
        return measured_scene_depth(list(contenders.depths)) or ROOM_DEPTH
    some = slice(contenders.stored or None)
    features = torch.from_numpy(contenders.features[some]) if contenders.features.size else None
    poses = torch.from_numpy(contenders.poses[some])
    return fit_scene_depth(poses, features, contenders.records.ids[some])


def _first_state(pool: Pool) -> State:
    features = pool.columns.features
    views = PastViews.none(0 if features is None else len(features[0]))
    demand = DemandStore(Demand(views, SurfacePoints.none()), {})
    return State(
        demand, Records.unblemished(np.empty(0, np.int64)), int(pool.stamps[0]), ROOM_DEPTH
    )


def _with_stored_owners(state: State, pool: Pool) -> DemandStore:
    """An edit may have removed an owner since the last update."""
    ids = pool.ids[: pool.stored]
    if np.array_equal(ids, state.records.ids) or not len(ids):
        return state.demand
    positions = pool.host_poses[: len(ids), :3, 3]
    return DemandStore(state.demand.whole().adopted_by(ids, positions), {})


def _with_new_frames(demand: Demand, contenders: Contenders, visits: Floats) -> Demand:
    views = PastViews.joined([demand.views, PastViews.of_new_frames(contenders, visits)])
    points = SurfacePoints.joined([demand.points, SurfacePoints.of_new_frames(contenders, visits)])
    return Demand(views, points.still_there(contenders))
