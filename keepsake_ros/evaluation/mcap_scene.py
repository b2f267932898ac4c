"""The topics of a replay's MCAP that Foxglove and Rerun show as a 3D scene."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.evaluation.mcap_writer import McapWriter
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.lens import camera_matrix
from keepsake_ros.intake.messages import SECOND
from keepsake_ros.intake.posed_frame import PosedFrame
from keepsake_ros.memory.memory import Memory
from keepsake_ros.pictures import frusta, sheets
from keepsake_ros.pictures.surfaces import POINT, SurfaceCloud

CAMERA_FRAME = "keepsake_camera"
# Each drawing replaces the whole of the last, so they are spaced out. Surfaces take megabytes.
_LINES_PERIOD_NS = 5 * SECOND
_SURFACES_PERIOD_NS = 60 * SECOND
_MOST_PATH_POSES = 1000
_LINE_WIDTH = 1 / 40
_DOTS_PER_LINE = 12
_PATH_COLOUR = (1.0, 0.85, 0.2)


class McapScene:
    def __init__(self, writer: McapWriter, memory: Memory) -> None:
        self._writer = writer
        self._memory = memory
        self._surfaces = SurfaceCloud()
        self._path: list[tuple[int, Floats]] = []
        # When each was last drawn.
        self._lines_ns = -math.inf
        self._surfaces_ns = -math.inf

    def add_frames(self, chunk: Sequence[PosedFrame]) -> None:
        writer = self._writer
        for frame in chunk:
            self._path.append((frame.stamp_ns, frame.pose))
            position = writer.make("geometry_msgs/Vector3", *frame.pose[:3, 3].tolist())
            orientation = writer.pose(frame.pose).orientation
            link = writer.make(
                "geometry_msgs/TransformStamped",
                self._in_world(frame.stamp_ns),
                CAMERA_FRAME,
                writer.make("geometry_msgs/Transform", position, orientation),
            )
            writer.write("/tf", frame.stamp_ns, writer.make("tf2_msgs/TFMessage", [link]))

    def add_image(self, keyframe: Keyframe, image: Any) -> None:
        """`image` is the keyframe's, as a message. It has no distortion left."""
        writer = self._writer
        header = writer.header(keyframe.stamp_ns, CAMERA_FRAME)
        matrix = camera_matrix(keyframe.intrinsics)
        info = writer.make(
            "sensor_msgs/CameraInfo",
            header=header,
            height=image.height,
            width=image.width,
            distortion_model="plumb_bob",
            d=np.zeros(5),
            k=matrix.ravel(),
            r=np.eye(3).ravel(),
            p=(matrix @ np.eye(3, 4)).ravel(),
            binning_x=0,
            binning_y=0,
            roi=writer.make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, do_rectify=False),
        )
        writer.write("/keepsake/camera_info", keyframe.stamp_ns, info)
        writer.write("/keepsake/admitted_image", keyframe.stamp_ns, replace(image, header=header))

    def draw(self, stamp_ns: int, *, is_final: bool = False) -> None:
        """Draws what is due."""
        keyframes = sheets.evenly(self._memory.bank.keyframes, self._memory.settings.budget)
        if is_final or abs(stamp_ns - self._lines_ns) >= _LINES_PERIOD_NS:
            self._lines_ns = stamp_ns
            self._draw_lines(stamp_ns, keyframes)
        if is_final or abs(stamp_ns - self._surfaces_ns) >= _SURFACES_PERIOD_NS:
            self._surfaces_ns = stamp_ns
            if len(points := self._surfaces.of(keyframes)):
                cloud = self._cloud(self._in_world(stamp_ns), points)
                self._writer.write("/keepsake/surfaces", stamp_ns, cloud)

    def _draw_lines(self, stamp_ns: int, keyframes: Sequence[Keyframe]) -> None:
        writer, memory = self._writer, self._memory
        header = self._in_world(stamp_ns)
        path = sheets.evenly(self._path, _MOST_PATH_POSES)
        length = frusta.frustum_length(memory.bank.host_poses, memory.settings.scene_depth)
        edges = np.reshape([_edges_in_world(each, length) for each in keyframes], (-1, 2, 3))

        poses = [
            writer.make("geometry_msgs/PoseStamped", self._in_world(passed_ns), writer.pose(pose))
            for passed_ns, pose in path
        ]
        writer.write("/keepsake/path", stamp_ns, writer.make("nav_msgs/Path", header, poses))
        writer.write("/keepsake/markers", stamp_ns, self._lines(header, edges, length))
        # Rerun draws neither paths nor markers.
        positions = np.array([pose[:3, 3] for _, pose in path])
        steps = np.stack([positions[:-1], positions[1:]], axis=1)
        outline = [_dotted(edges, frusta.COLOURS["observed"]), _dotted(steps, _PATH_COLOUR)]
        writer.write("/keepsake/outline", stamp_ns, self._cloud(header, np.concatenate(outline)))

    def _in_world(self, stamp_ns: int) -> Any:
        return self._writer.header(stamp_ns, self._memory.world_frame)

    def _lines(self, header: Any, edges: Floats, length: float) -> Any:
        make = self._writer.make
        marker = self._writer.type_of("visualization_msgs/Marker")
        no_bytes = np.empty(0, np.uint8)
        lines = marker(
            header=header,
            ns="frusta",
            id=0,
            type=marker.LINE_LIST,
            action=marker.ADD,
            pose=self._writer.pose(np.eye(4)),
            scale=make("geometry_msgs/Vector3", length * _LINE_WIDTH, 0, 0),
            color=make("std_msgs/ColorRGBA", *frusta.COLOURS["observed"], 1),
            lifetime=make("builtin_interfaces/Duration", 0, 0),
            frame_locked=False,
            points=[make("geometry_msgs/Point", *end) for end in edges.reshape(-1, 3).tolist()],
            colors=[],
            texture_resource="",
            texture=make("sensor_msgs/CompressedImage", header, "", no_bytes),
            uv_coordinates=[],
            text="",
            mesh_resource="",
            mesh_file=make("visualization_msgs/MeshFile", "", no_bytes),
            mesh_use_embedded_materials=False,
        )
        return make("visualization_msgs/MarkerArray", [lines])

    def _cloud(self, header: Any, points: NDArray[np.void]) -> Any:
        field = self._writer.type_of("sensor_msgs/PointField")
        assert POINT.fields is not None
        return self._writer.make(
            "sensor_msgs/PointCloud2",
            header=header,
            height=1,
            width=len(points),
            fields=[field(name, at[1], field.FLOAT32, 1) for name, at in POINT.fields.items()],
            is_bigendian=False,
            point_step=POINT.itemsize,
            row_step=points.nbytes,
            data=points.view(np.uint8),
            is_dense=True,
        )


def _edges_in_world(keyframe: Keyframe, length: float) -> Floats:
    ends = frusta.frustum_edges(keyframe.intrinsics, length)
    return np.asarray(ends @ keyframe.pose[:3, :3].T + keyframe.pose[:3, 3])


def _dotted(lines: Floats, colour: tuple[float, float, float]) -> NDArray[np.void]:
    """Points of type POINT along (N,2,3) lines."""
    dots = np.linspace(lines[:, 0], lines[:, 1], _DOTS_PER_LINE).reshape(-1, 3)
    points = np.empty(len(dots), POINT)
    points["x"], points["y"], points["z"] = dots.T
    points["rgb"].view(np.uint32)[:] = int.from_bytes([round(255 * part) for part in colour], "big")
    return points
