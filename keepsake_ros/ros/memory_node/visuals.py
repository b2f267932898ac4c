"""Markers and a contact sheet for RViz and Foxglove, built only while someone watches."""

import math
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from sensor_msgs.msg import Image
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.intake.messages import Pixels
from keepsake_ros.memory.memory import Memory
from keepsake_ros.pictures import sheets
from keepsake_ros.ros import qos
from keepsake_ros.ros.convert import image_message, point_message, pose_message
from keepsake_ros.ros.resources import RosResources

_COLOURS = {
    "observed": ColorRGBA(r=0.2, g=0.75, b=1.0, a=1.0),
    "generated": ColorRGBA(r=1.0, g=0.6, b=0.15, a=1.0),
}
# Pairs of vertices: 0 is the camera, and 1 to 4 are the image's corners.
_FRUSTUM_EDGES = [0, 1, 0, 2, 0, 3, 0, 4, 1, 2, 2, 3, 3, 4, 4, 1]
_SHEET_WIDTH = 1280


class Visuals:
    def __init__(self, resources: RosResources, memory: Memory, header: Callable[[], Any]) -> None:
        self._memory, self._header = memory, header
        self._builders = {
            resources.publisher(MarkerArray, "~/markers", qos.LATCHED): self._markers,
            resources.publisher(Image, "~/contact_sheet", qos.LATCHED): self._contact_sheet,
        }
        self._shown: dict[Any, tuple[str, int]] = {}
        self._tiles: WeakKeyDictionary[Keyframe, Pixels] = WeakKeyDictionary()
        self._frusta: WeakKeyDictionary[Keyframe, list[Any]] = WeakKeyDictionary()
        resources.every(0.25, self._refresh)

    def _refresh(self) -> None:
        bank = self._memory.bank
        state = bank.instance, bank.version
        for publisher, build in self._builders.items():
            if self._shown.get(publisher) != state and publisher.get_subscription_count():
                self._shown[publisher] = state
                publisher.publish(build(bank))

    def _sample(self, bank: Bank) -> list[Keyframe]:
        """All of them, except under the unbounded policy."""
        return sheets.evenly(bank.keyframes, self._memory.settings.budget)

    def _caption(self, bank: Bank) -> str:
        return f"{len(bank.keyframes)} keyframes, version {bank.version} of {bank.instance}"

    def _markers(self, bank: Bank) -> Any:
        # Only text markers draw their text, so this one carries the version unseen.
        clear = Marker(header=self._header(), action=Marker.DELETEALL, text=self._caption(bank))
        shown = self._sample(bank)
        for keyframe in shown:
            if keyframe not in self._frusta:
                self._frusta[keyframe] = self._frustum(keyframe)
        frusta = (marker for keyframe in shown for marker in self._frusta[keyframe])
        return MarkerArray(markers=[clear, *frusta])

    def _frustum(self, keyframe: Keyframe) -> list[Any]:
        size = self._memory.settings.scene_depth / 10
        shared = {"id": keyframe.id % 2**31, "color": _COLOURS[keyframe.origin]}
        shared["pose"] = pose_message(keyframe.pose)
        lines = Marker(ns="frusta", type=Marker.LINE_LIST, **shared)
        vertices = size * np.vstack([np.zeros(3), keyframe.intrinsics.corner_rays()])
        lines.points = [point_message(vertex) for vertex in vertices[_FRUSTUM_EDGES].tolist()]
        lines.scale.x = size / 40
        label = Marker(ns="ids", type=Marker.TEXT_VIEW_FACING, text=str(keyframe.id), **shared)
        label.scale.z = size / 4
        # A zero stamp lets RViz draw them under the latest transform, however old they are.
        lines.header.frame_id = label.header.frame_id = self._header().frame_id
        return [lines, label]

    def _contact_sheet(self, bank: Bank) -> Any:
        columns = max(math.ceil(math.sqrt(self._memory.settings.budget)), 8)
        shown = self._sample(bank)
        for keyframe in shown:
            if keyframe not in self._tiles:
                image = None if keyframe.image is None else keyframe.image.numpy(force=True)
                self._tiles[keyframe] = sheets.tile(
                    image, str(keyframe.id), _SHEET_WIDTH // columns
                )
        tiles = [self._tiles[keyframe] for keyframe in shown]
        header = self._header()
        sheet = sheets.sheet(tiles, self._caption(bank), columns)
        return image_message(sheet, header.stamp, header.frame_id)
