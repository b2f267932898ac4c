"""Writes what the node would have published as an MCAP, with a 3D scene for viewers."""

from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
import torch

from keepsake_ros.bank.change import Change
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.compute.arrays import bytes_of
from keepsake_ros.evaluation.mcap_scene import McapScene
from keepsake_ros.evaluation.mcap_writer import McapWriter
from keepsake_ros.intake.messages import NO_IMAGE
from keepsake_ros.intake.posed_frame import PosedFrame
from keepsake_ros.memory.memory import Memory


class McapLog:
    def __init__(self, file: BinaryIO, memory: Memory) -> None:
        self._memory = memory
        self._writer = McapWriter(file)
        self._scene = McapScene(self._writer, memory)
        # The stamp of the latest frame.
        self._now_ns: int | None = None

    def add(self, change: Change, chunk: Sequence[PosedFrame] = ()) -> None:
        """An update with its frames, or an edit such as a loop closure."""
        if chunk:
            self._now_ns = chunk[-1].stamp_ns
            self._scene.add_frames(chunk)
        if self._now_ns is None:
            return
        writer, memory, now_ns = self._writer, self._memory, self._now_ns
        header = writer.header(now_ns, memory.world_frame)
        shared = {"header": header, "instance": memory.instance, "version": change.version}
        admitted = [self._keyframe(memory[id], with_pixels=True) for id in change.admitted]
        retained = [self._keyframe(keyframe, with_pixels=False) for keyframe in memory]
        evicted = np.array(change.evicted, np.int64)
        event = writer.make(
            "keepsake_ros/MemoryEvent", **shared, admitted=admitted, evicted=evicted
        )
        keyframes = writer.make(
            "keepsake_ros/KeyframeSet",
            **shared,
            budget=memory.settings.budget,
            keyframes=retained,
            pinned=np.array(memory.pinned, np.int64),
        )
        poses = writer.make("geometry_msgs/PoseArray", header, [each.pose for each in retained])
        writer.write("/keepsake/events", now_ns, event)
        writer.write("/keepsake/keyframes", now_ns, keyframes)
        writer.write("/keepsake/keyframe_poses", now_ns, poses)
        for message in admitted:
            if message.image.width:
                self._scene.add_image(memory[message.id], message.image)
        self._scene.draw(now_ns)

    def finish(self) -> None:
        if self._now_ns is not None:
            self._scene.draw(self._now_ns, is_final=True)
        self._writer.finish()

    def _keyframe(self, keyframe: Keyframe, *, with_pixels: bool) -> Any:
        writer = self._writer
        header = writer.header(keyframe.stamp_ns, "")
        pixels = NO_IMAGE.decode()
        if with_pixels and keyframe.image is not None:
            pixels = keyframe.image.numpy(force=True)
        tensors = keyframe.tensors.items() if with_pixels else ()
        message = writer.type_of("keepsake_ros/Keyframe")
        return message(
            id=keyframe.id,
            stamp=header.stamp,
            origin=getattr(message, keyframe.origin.upper()),
            generation=keyframe.generation,
            pose=writer.pose(keyframe.pose),
            intrinsics=writer.make("keepsake_ros/Intrinsics", *keyframe.intrinsics),
            image=writer.image(header, pixels),
            tensors=[self._tensor(name, tensor) for name, tensor in tensors],
            earlier_frames=[],
        )

    def _tensor(self, name: str, tensor: torch.Tensor) -> Any:
        return self._writer.make(
            "keepsake_ros/Tensor",
            name=name,
            dtype=str(tensor.dtype).removeprefix("torch."),
            shape=np.array(tensor.shape, np.uint32),
            data=bytes_of(tensor),
        )
