"""Topics for RViz and Foxglove, which are built only while someone watches."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.intake.frame_counts import Report
from keepsake_ros.intake.messages import Pixels
from keepsake_ros.memory.memory import Memory
from keepsake_ros.pictures import frusta, sheets
from keepsake_ros.pictures.answers import Answer, draw_answer
from keepsake_ros.pictures.surfaces import SurfaceCloud
from keepsake_ros.retrieval.rule import scene_depth_of
from keepsake_ros.ros import qos
from keepsake_ros.ros.clouds import cloud_message
from keepsake_ros.ros.convert import image_message, point_message, pose_message
from keepsake_ros.ros.memory_node.outputs.pace import Pace
from keepsake_ros.ros.memory_node.worker import Worker
from keepsake_ros.ros.resources import RosResources

_REFRESH_SECONDS = 0.25
_MOST_DRAWN = 4096
# 2^64 over the golden ratio. Its multiples, wrapped, spread consecutive ids evenly.
_SCATTER = np.uint64(0x9E3779B97F4A7C15)
_SHEET_WIDTH = 1280
_LEAST_SHEET_COLUMNS = 8
# As shares of a frustum's length.
_LINE_WIDTH = 1 / 40
_LABEL_HEIGHT = 1 / 4


class Visuals:
    """It draws on its own thread, so that a viewer holds up neither cameras nor queries."""

    def __init__(
        self, resources: RosResources, memory: Memory, header: Callable[[], Any], report: Report
    ) -> None:
        self._memory = memory
        self._header = header
        self._report = report
        self._bank_topics = {
            resources.publisher(MarkerArray, "~/markers", qos.LATCHED): self._markers,
            resources.publisher(Image, "~/contact_sheet", qos.LATCHED): self._contact_sheet,
            resources.publisher(PointCloud2, "~/surfaces", qos.LATCHED): self._surfaces,
        }
        self._answer_topic = resources.publisher(Image, "~/last_answer", qos.LATCHED)
        self._answer: Answer | None = None
        # What each topic last showed.
        self._shown: dict[Any, object] = {}
        self._paces: defaultdict[Any, Pace] = defaultdict(Pace)
        self._tiles: WeakKeyDictionary[Keyframe, Pixels] = WeakKeyDictionary()
        self._tile_width = 0
        self._frusta: WeakKeyDictionary[Keyframe, list[Any]] = WeakKeyDictionary()
        self._frustum_length = 0.0
        self._surface_cloud = SurfaceCloud()
        self._painter = Worker()
        resources.callback(self._painter.close)
        resources.every(_REFRESH_SECONDS, self._refresh)

    def note_answer(self, answer: Answer) -> None:
        """Any thread may call it. It draws nothing, so it adds no time to the query."""
        self._answer = answer

    def _refresh(self) -> None:
        if not self._painter.is_idle:
            return
        bank = self._memory.bank
        for publisher, build in self._bank_topics.items():
            pace = self._paces[publisher]
            if pace.is_due:
                self._show(
                    publisher,
                    (bank.instance, bank.version),
                    partial(self._paced, build, bank, pace),
                )
        if answer := self._answer:
            # Hits compare by identity, so every query is a new state.
            self._show(self._answer_topic, answer.hits, partial(self._last_answer, answer, bank))

    def _show(self, publisher: Any, state: object, build: Callable[[], Any]) -> None:
        def paint() -> None:
            try:
                publisher.publish(build())
            except Exception as error:
                self._report("publish", f"cannot draw {publisher.topic_name}: {error!r}")

        if self._shown.get(publisher) != state and publisher.get_subscription_count():
            self._shown[publisher] = state
            self._painter.submit(paint)

    def _paced(self, build: Callable[[Bank], Any], bank: Bank, pace: Pace) -> Any:
        try:
            return build(bank)
        finally:
            pace.note_message(min(len(bank.keyframes), self._most_drawn))

    @property
    def _most_drawn(self) -> int:
        # Only the unbounded policy holds more than the budget.
        return min(self._memory.settings.budget, _MOST_DRAWN)

    def _sample(self, bank: Bank) -> list[Keyframe]:
        """Chosen by id alone, so that an update leaves most of what was drawn in use."""
        rows = np.argsort(bank.ids.astype(np.uint64) * _SCATTER)[: self._most_drawn]
        return [bank.keyframes[row] for row in np.sort(rows)]

    def _markers(self, bank: Bank) -> Any:
        length = frusta.frustum_length(bank.host_poses, self._memory.settings.scene_depth)
        if length != self._frustum_length:
            self._frusta.clear()
            self._frustum_length = length
        # Only text markers draw their text, so this one carries the version unseen.
        markers = [Marker(header=self._header(), action=Marker.DELETEALL, text=_caption(bank))]
        for keyframe in self._sample(bank):
            if keyframe not in self._frusta:
                self._frusta[keyframe] = _frustum(keyframe, length, self._memory.world_frame)
            markers += self._frusta[keyframe]
        return MarkerArray(markers=markers)

    def _contact_sheet(self, bank: Bank) -> Any:
        columns = max(math.ceil(math.sqrt(self._most_drawn)), _LEAST_SHEET_COLUMNS)
        width = _SHEET_WIDTH // columns
        if width != self._tile_width:
            self._tiles.clear()
            self._tile_width = width
        tiles = []
        for keyframe in self._sample(bank):
            if keyframe not in self._tiles:
                self._tiles[keyframe] = sheets.keyframe_tile(keyframe, str(keyframe.id), width)
            tiles.append(self._tiles[keyframe])
        return self._image(sheets.sheet(tiles, _caption(bank), columns))

    def _surfaces(self, bank: Bank) -> Any:
        return cloud_message(self._header(), self._surface_cloud.of(self._sample(bank)))

    def _last_answer(self, answer: Answer, bank: Bank) -> Any:
        return self._image(draw_answer(answer, scene_depth_of(bank, self._memory.settings)))

    def _image(self, picture: Pixels) -> Any:
        header = self._header()
        return image_message(picture, header.stamp, header.frame_id)


def _caption(bank: Bank) -> str:
    return f"{len(bank.keyframes)} keyframes, version {bank.version} of {bank.instance}"


def _frustum(keyframe: Keyframe, length: float, world_frame: str) -> list[Any]:
    """Its lines and its label."""
    red, green, blue = frusta.COLOURS[keyframe.origin]
    shared = {
        "id": keyframe.id % 2**31,
        "pose": pose_message(keyframe.pose),
        "color": ColorRGBA(r=red, g=green, b=blue, a=1.0),
    }
    lines = Marker(ns="frusta", type=Marker.LINE_LIST, **shared)
    ends = frusta.frustum_edges(keyframe.intrinsics, length)
    lines.points = [point_message(end) for end in ends.tolist()]
    lines.scale.x = length * _LINE_WIDTH
    label = Marker(ns="ids", type=Marker.TEXT_VIEW_FACING, text=str(keyframe.id), **shared)
    label.scale.z = length * _LABEL_HEIGHT
    # A zero stamp lets RViz draw them under the latest transform, however old they are.
    lines.header.frame_id = label.header.frame_id = world_frame
    return [lines, label]
