"""Turns tf and a SLAM system's messages into edits of the memory, live and in a replay alike."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from keepsake_ros.bank.change import Change
from keepsake_ros.errors import InputError, KeepsakeError
from keepsake_ros.geometry.poses import inverse
from keepsake_ros.intake.camera import CameraIntake
from keepsake_ros.intake.frame_counts import Report
from keepsake_ros.intake.messages import SECOND, Transform
from keepsake_ros.intake.posed_frame import PosedFrame
from keepsake_ros.intake.poses import PoseSource
from keepsake_ros.intake.slam.corrections import Correction
from keepsake_ros.intake.slam.graphs import Graph, graph_in
from keepsake_ros.intake.slam.jumps import Jump, Jumps
from keepsake_ros.intake.slam.nodes import Nodes
from keepsake_ros.intake.slam.sampler import Sampler
from keepsake_ros.intake.slam.trail import Trail
from keepsake_ros.memory.corrections import is_real_move
from keepsake_ros.memory.memory import Memory
from keepsake_ros.rotations import interpolated

Edit = Callable[[], Change]

# Between calls of `poll`. Cartographer sends its whole graph 33 times a second.
POLL_SECONDS = 0.5
# A graph shows a closure within this long of tf. slam_toolbox sends one every 5 or 10 s.
_GRAPH_LAG_NS = 15 * SECOND
# A graph that is no further ahead of tf has at most one node that tf has not reached.
_HARMLESS_LEAD_NS = SECOND // 4
# The frames from before a jump have come by this long after it.
_FRAME_LAG_NS = SECOND
# A graph explains a jump if it moves a node by this share of it.
_EXPLAINED_SHARE = 0.5
# So many stamps in a row this far before the trail's end mean that the clock went back.
_CLOCK_JUMP_NS = 5 * SECOND
_STAMPS_FOR_CLOCK_JUMP = 3
_MOST_MISSED_NODES = 10
_MOST_REMEMBERED = 256


class Follower:
    """Not thread-safe. It changes the memory only through `submit`, which must keep the order."""

    def __init__(
        self,
        poses: PoseSource,
        cameras: Sequence[CameraIntake],
        memory: Memory,
        submit: Callable[[Edit], object],
        report: Report,
    ) -> None:
        self._poses = poses
        self._cameras = cameras
        self._memory = memory
        self._submit = submit
        self._report = report
        self._jumps = Jumps(poses, self._camera_frame)
        self._message: Any = None
        self._has_source = False
        self._has_followed = False
        self._start_anew()

    def _start_anew(self) -> None:
        self._trail = Trail()
        self._sampler = Sampler(self._poses, self._camera_frame)
        self._nodes = Nodes(self._trail)
        self._waiting: Graph | None = None
        self._early_stamps = 0
        # The stamp of the latest transform.
        self._now_ns = 0
        self._polled_ns = 0
        # The trail has been corrected up to here.
        self._corrected_ns = -1
        self._open_jumps: deque[Jump] = deque(maxlen=_MOST_REMEMBERED)
        # When the graph moved, and how far.
        self._graph_moves: deque[tuple[int, float]] = deque(maxlen=_MOST_REMEMBERED)

    def add_transform(self, transform: Transform) -> None:
        """Takes each transform, once the poses' history has it."""
        if transform.static:
            return
        if self._poses.settings.path_frame and self._sampler.is_odometry(transform):
            self._note_odometry(transform.stamp_ns)
        self._now_ns = transform.stamp_ns
        if jump := self._jumps.jump_in(transform):
            self._open_jumps.append(jump)
            if not self._has_source:
                cure = "Only a SLAM system's graph on corrected_path can put them right"
                self._report("jump", f"{jump.description}, so earlier poses are in doubt. {cure}")

    @property
    def is_due(self) -> bool:
        """Whether it is time to poll by tf's stamps, for a replay. Some links are dated ahead."""
        return not -_CLOCK_JUMP_NS < self._now_ns - self._polled_ns < POLL_SECONDS * SECOND

    def add_message(self, message: Any) -> None:
        """A Path, MarkerArray or PoseArray. `poll` reads the latest, since each is whole."""
        self._message = message

    def keep_up(self) -> None:
        """Reads tf before its history forgets, and edits nothing."""
        self._sampler.extend(self._trail)
        self._trail.thin(self._memory.bank.stamps)

    def poll(self) -> None:
        """Follows the latest message, and judges the jumps that have waited long enough."""
        self.keep_up()
        self._polled_ns = self._now_ns
        stamps = self._trail.stamps
        if len(stamps) and self._memory.bank.clock.latest_ns > stamps[-1] + _CLOCK_JUMP_NS:
            # The memory has yet to see that the clock went back, and would move the old keyframes.
            return
        try:
            graph = self._next_graph()
            if graph is not None:
                self._follow(graph)
        except KeepsakeError as error:
            self._report("path", f"ignoring a corrected path: {error}")
        if (last_ns := self._nodes.last_ns) is not None:
            self._correct(self._trail.settle_after(last_ns))
        self._judge_jumps(is_final=False)

    def finish(self) -> None:
        """At the end of a recording."""
        self.poll()
        self._judge_jumps(is_final=True)
        if self._has_source and not self._has_followed:
            self._report_lost_nodes()

    def place(self, chunk: Sequence[PosedFrame]) -> None:
        """Corrects frames that were posed before a correction, but reach the memory after it."""
        trail = self._trail
        for frame in chunk:
            if frame.mount is None or frame.stamp_ns > self._corrected_ns:
                continue
            if frame.stamp_ns >= trail.stamps[0]:
                pose = trail.at(trail.placed, np.array([frame.stamp_ns])) @ frame.mount
                if is_real_move(pose @ inverse(frame.pose), frame.pose[None])[0]:
                    frame.pose = pose[0]

    def _camera_frame(self) -> str:
        views = (camera.view for camera in self._cameras)
        return next((view.frame for view in views if view), "")

    def _note_odometry(self, stamp_ns: int) -> None:
        is_early = len(self._trail) and stamp_ns < self._trail.stamps[-1] - _CLOCK_JUMP_NS
        self._early_stamps = self._early_stamps + 1 if is_early else 0
        if self._early_stamps >= _STAMPS_FOR_CLOCK_JUMP:
            self._start_anew()
        self._sampler.note(stamp_ns)

    def _next_graph(self) -> Graph | None:
        """A graph that has overtaken tf waits for it, since its new nodes could not be found."""
        if self._waiting is None and self._message is not None:
            message, self._message = self._message, None
            # A wrong guess would silently turn every keyframe.
            if not self._poses.settings.path_frame:
                raise InputError("set path_frame to the frame that it tracks, such as base_link")
            self._waiting = graph_in(message)
        graph = self._waiting
        if graph is not None and len(self._trail):
            lead_ns = graph.stamp_ns - self._trail.stamps[-1]
            if _HARMLESS_LEAD_NS < lead_ns < _GRAPH_LAG_NS:
                return None
        self._waiting = None
        return graph

    def _follow(self, graph: Graph) -> None:
        self._has_source = True
        to_world = self._poses.to_world(graph.frame_id, 0)
        if to_world is not None:
            graph = graph._replace(poses=to_world @ graph.poses)
        covered = self._along_trail(graph) if graph.is_stamped else graph
        if covered is None or len(self._trail) < 2:
            return
        self._correct(self._nodes.follow(covered))
        self._has_followed |= self._nodes.last_ns is not None
        if self._nodes.largest_move:
            self._graph_moves.append((self._now_ns, self._nodes.largest_move))
        if self._nodes.missed >= _MOST_MISSED_NODES:
            self._report_lost_nodes()

    def _along_trail(self, path: Graph) -> Graph | None:
        """The part of a stamped path that the trail covers.

        Keyframes from before the trail, as from a snapshot, go straight onto the path.
        """
        stamps, trail = path.ids, self._trail
        assert stamps is not None
        if len(trail) < 2 or stamps[-1] <= trail.stamps[0]:
            self._has_followed |= bool((self._memory.bank.stamps <= stamps[-1]).any())
            self._submit(partial(Correction(stamps, path.poses).apply, self._memory))
            return None
        if stamps[0] >= trail.stamps[-1]:
            raise InputError("its stamps are all later than tf's: check use_sim_time")
        start, end = max(stamps[0], trail.stamps[0]), min(stamps[-1], trail.stamps[-1])
        first, last = (interpolated(stamps, path.poses, int(each))[None] for each in (start, end))
        earlier = stamps < start
        if earlier.any() and (self._memory.bank.stamps < start).any():
            poses = np.concatenate([path.poses[earlier], first])
            self._submit(
                partial(Correction(np.append(stamps[earlier], start), poses).apply, self._memory)
            )
        inside = (start < stamps) & (stamps < end)
        return path._replace(
            poses=np.concatenate([first, path.poses[inside], last]),
            ids=np.concatenate([[start], stamps[inside], [end]]),
        )

    def _correct(self, correction: Correction | None) -> None:
        if correction is not None:
            self._corrected_ns = max(self._corrected_ns, int(correction.stamps[-1]))
            self._submit(partial(correction.apply, self._memory))

    def _judge_jumps(self, *, is_final: bool) -> None:
        patience_ns = _GRAPH_LAG_NS if self._has_source else _FRAME_LAG_NS
        while self._open_jumps:
            jump = self._open_jumps[0]
            is_explained = any(
                abs(stamp_ns - jump.stamp_ns) <= _GRAPH_LAG_NS
                and metres >= _EXPLAINED_SHARE * jump.size
                for stamp_ns, metres in self._graph_moves
            )
            if not (is_explained or is_final or abs(self._now_ns - jump.stamp_ns) > patience_ns):
                return
            self._open_jumps.popleft()
            if not is_explained:
                self._doubt(jump)

    def _doubt(self, jump: Jump) -> None:
        for camera in self._cameras:
            camera.flush(await_poses=True)
        if self._has_source:
            self._report(
                "jump",
                f"{jump.description}, but no node on corrected_path moved with it, so earlier "
                "poses are in doubt. Either the robot was re-localised, or that topic is never "
                "corrected, like cuVSLAM's slam_path",
            )
        elif self._poses.settings.on_map_jump == "spread":
            self._spread(jump)
        self._submit(partial(self._memory.doubt, jump.since_ns, jump.stamp_ns - 1))

    def _spread(self, jump: Jump) -> None:
        """Takes the jump for drift, which grew evenly over the travel since the jump before."""
        trail = self._trail
        if not self._poses.settings.path_frame:
            self._report("path", "to spread a jump, set path_frame to the robot's base")
        elif len(trail) and trail.stamps[0] < jump.stamp_ns <= trail.stamps[-1]:
            end = int(trail.stamps.searchsorted(jump.stamp_ns))
            stamps = np.array([max(jump.since_ns, trail.stamps[0]), trail.stamps[end]])
            trail.trust_tf(int(stamps[0]), jump.before_ns)
            moves = np.array([np.eye(4), trail.reported[end] @ inverse(trail.smooth[end])])
            self._correct(trail.bend(stamps, moves, np.array([False, True])))

    def _report_lost_nodes(self) -> None:
        frame = self._poses.settings.path_frame
        cause = f"its nodes do not lie where tf puts {frame!r}: is that the frame that it tracks?"
        if not len(self._trail):
            cause = f"tf does not move {frame!r}. {self._sampler.fault}"
        self._report("path", f"corrected_path cannot correct anything: {cause}")
