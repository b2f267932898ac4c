"""Runs any generator against the memory node: retrieve, generate, publish, add."""

import math
import time
from collections.abc import Callable, Iterable
from contextlib import closing, nullcontext, suppress
from typing import Any

import rclpy
from nav_msgs.msg import Path
from sensor_msgs.msg import Image

from keepsake_ros.bank.frames import Frames
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.errors import KeepsakeError, for_the_log
from keepsake_ros.generation.loading import load_generator
from keepsake_ros.generation.protocol import Generator, Targets
from keepsake_ros.generation.rollout import Chunk, Rollout
from keepsake_ros.generation.settings import GeneratorNodeSettings
from keepsake_ros.msg import FrameChunk
from keepsake_ros.ros import qos
from keepsake_ros.ros.client import MemoryClient
from keepsake_ros.ros.context import ros_context
from keepsake_ros.ros.convert import chunk_message
from keepsake_ros.ros.generator_node.remote_memory import RemoteMemory
from keepsake_ros.ros.generator_node.targets import SimulatorClient, planned
from keepsake_ros.ros.parameters import node_with_settings

# Takes targets, and the chunk that was generated for them unless they were observed.
OnFrames = Callable[[Targets, Chunk | None], None]
_SPIN_SECONDS = 0.25


class GeneratorNode:
    def __init__(
        self, node: Any, settings: GeneratorNodeSettings, generator: Generator, client: MemoryClient
    ) -> None:
        self._node = node
        self._settings = settings
        self._generator = generator
        self._client = client
        self._frames = node.create_publisher(FrameChunk, "~/frames", qos.CHUNKS)
        self._images = node.create_publisher(Image, "~/image", qos.burst(settings.frames_per_chunk))

    def follow_simulator(self, on_frames: OnFrames, on_idle: Callable[[], None]) -> None:
        """Generates until the simulator's path ends, and outlasts restarts of the memory."""
        with closing(SimulatorClient(self._node, self._settings.simulator, on_idle)) as simulator:
            is_empty = not self._client.ids
            while not simulator.finished:
                instance = self._instance()
                try:
                    self._follow(simulator, instance, on_frames, observe=is_empty)
                except KeepsakeError:
                    # A restart ends the memory's branches, so calls to them fail.
                    if self._instance() == instance:
                        raise
                if not simulator.finished:
                    self._node.get_logger().warning("the memory has restarted: observing a frame")
                    is_empty = True

    def follow_planner(self) -> None:
        """Generates each path on ~/targets. While it is busy, only the newest other one waits."""
        self._node.create_subscription(Path, "~/targets", self._on_path, qos.LATEST)
        while True:
            rclpy.spin_once(self._node, timeout_sec=_SPIN_SECONDS)

    def _instance(self) -> str:
        """It changes when the memory restarts."""
        instance, _ = self._client.state()
        return instance

    def _follow(
        self, simulator: SimulatorClient, instance: str, on_frames: OnFrames, *, observe: bool
    ) -> None:
        """Returns when the path ends, or that instance of the memory does."""

        def step(frames: int) -> Targets | None:
            if self._instance() != instance:
                return None
            return simulator.step(frames, self._client)

        rollout = Rollout(RemoteMemory(self._client), self._generator, self._settings)
        if observe and (first := step(1)):
            rollout.observe(first)
            on_frames(first, None)
        chunks = iter(lambda: step(self._settings.frames_per_chunk), None)
        self._generate(chunks, on_frames, rollout.previous)

    def _on_path(self, path: Any) -> None:
        try:
            chunks = planned(path, self._settings, self._client)
            self._generate(chunks, lambda targets, chunk: None)
        except Exception as error:
            self._node.get_logger().error(for_the_log(error))

    def _generate(
        self, chunks: Iterable[Targets], on_frames: OnFrames, previous: Keyframe | None = None
    ) -> None:
        client = self._client
        with client.branch() if self._settings.branch else nullcontext(client) as memory:
            rollout = Rollout(RemoteMemory(memory), self._generator, self._settings)
            rollout.previous = previous
            for targets in chunks:
                chunk = rollout.generate(targets)
                self._publish(chunk)
                rollout.remember(chunk)
                on_frames(targets, chunk)

    def _publish(self, chunk: Chunk) -> None:
        if not (self._frames.get_subscription_count() or self._images.get_subscription_count()):
            return
        message = chunk_message(Frames.checked(**chunk.as_arguments()), chunk.generated.features)
        message.header.frame_id = self._client.world_frame
        self._frames.publish(message)
        for frame in message.frames:
            frame.image.header.frame_id = self._node.get_name()
            self._images.publish(frame.image)


def run(arguments: list[str]) -> int:
    # A model can take minutes over a chunk, so an interrupt does not wait for it.
    with ros_context(arguments, receives_camera=False), suppress(KeyboardInterrupt):
        node, settings = node_with_settings("generator", GeneratorNodeSettings)
        log = node.get_logger()
        started = time.monotonic()

        def log_chunk(targets: Targets, chunk: Chunk | None) -> None:
            if chunk and chunk.hits:
                count, known = len(targets.poses), chunk.hits.coverage.mean()
                log.info(f"generated {count} frames, of which the context showed {known:.0%}")
            rclpy.spin_once(node, timeout_sec=0)

        generator = load_generator(settings)
        with MemoryClient(node, settings.memory, timeout=math.inf) as client:
            loop = GeneratorNode(node, settings, generator, client)
            source = settings.simulator or node.resolve_topic_name("~/targets")
            log.info(f"following {source}, with the memory {settings.memory}")
            if not settings.simulator:
                loop.follow_planner()
            loop.follow_simulator(log_chunk, lambda: rclpy.spin_once(node, timeout_sec=0))
            log.info(f"the simulator's path has ended, after {time.monotonic() - started:.0f} s")
    return 0
