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
from keepsake_ros.ros.generator_node.targets import SimulatorClient, planned
from keepsake_ros.ros.parameters import node_with_settings

# Takes targets, and the chunk that was generated for them unless they were observed.
Witness = Callable[[Targets, Chunk | None], None]


class GeneratorNode:
    def __init__(
        self, node: Any, settings: GeneratorNodeSettings, generator: Generator, client: MemoryClient
    ) -> None:
        self._node, self._settings, self._generator, self._client = (
            node,
            settings,
            generator,
            client,
        )
        self._frames = node.create_publisher(FrameChunk, "~/frames", qos.CHUNKS)
        self._images = node.create_publisher(Image, "~/image", qos.burst(settings.frames_per_chunk))

    def follow_simulator(self, witness: Witness, on_idle: Callable[[], None]) -> None:
        """Until its path ends. A frame is observed only for a memory that has none."""
        with closing(SimulatorClient(self._node, self._settings.simulator, on_idle)) as simulator:
            instance, is_empty = self._client.state()[0], not self._client.ids
            while not self._follow(simulator, instance, witness, observe=is_empty):
                self._node.get_logger().warning("the memory has restarted: observing a new frame")
                instance, is_empty = self._client.state()[0], True

    def _follow(
        self, simulator: SimulatorClient, instance: str, witness: Witness, *, observe: bool
    ) -> bool:
        """Whether the path ended before that instance of the memory did."""
        client = self._client

        def step(frames: int) -> Targets | None:
            if client.state()[0] != instance:
                return None
            targets = simulator.step(frames)
            client.frame_id = simulator.frame_id
            return targets

        try:
            if first := step(1) if observe else None:
                Rollout(client, self._generator, self._settings.k).observe(first)
                witness(first, None)
            self._generate(
                iter(lambda: step(self._settings.frames_per_chunk), None), witness, first
            )
        except KeepsakeError:
            # A branch ends with its memory.
            if client.state()[0] == instance:
                raise
        return simulator.finished

    def follow_planner(self) -> None:
        """A path that comes while another is generated waits, and only the newest waits."""
        self._node.create_subscription(Path, "~/targets", self._on_path, qos.LATEST)
        while True:
            rclpy.spin_once(self._node, timeout_sec=0.25)

    def _on_path(self, path: Any) -> None:
        self._client.frame_id = path.header.frame_id
        try:
            self._generate(planned(path, self._settings), lambda *_: None)
        except Exception as error:
            self._node.get_logger().error(for_the_log(error))

    def _generate(
        self, chunks: Iterable[Targets], witness: Witness, observed: Targets | None = None
    ) -> None:
        client = self._client
        with client.branch() if self._settings.branch else nullcontext(client) as memory:
            rollout = Rollout(memory, self._generator, self._settings.k)
            if observed and observed.true_images is not None:
                rollout.previous = observed.true_images[-1]
            for targets in chunks:
                chunk = rollout.generate(targets)
                self._publish(chunk)
                rollout.remember(chunk)
                witness(targets, chunk)

    def _publish(self, chunk: Chunk) -> None:
        if not (self._frames.get_subscription_count() or self._images.get_subscription_count()):
            return
        message = chunk_message(Frames.checked(**chunk.as_arguments()), chunk.generated.features)
        message.header.frame_id = self._client.frame_id
        self._frames.publish(message)
        for frame in message.frames:
            frame.image.header.frame_id = self._node.get_name()
            self._images.publish(frame.image)


def run(arguments: list[str]) -> int:
    # A model can take minutes over a chunk, so an interrupt does not wait for it.
    with ros_context(arguments, receives_camera=False), suppress(KeyboardInterrupt):
        node, settings = node_with_settings("generator", GeneratorNodeSettings)
        log, started = node.get_logger(), time.monotonic()

        def witness(targets: Targets, chunk: Chunk | None) -> None:
            if chunk:
                seen, count = chunk.prompt.hits.found[:, 0].sum(), len(targets.poses)
                log.info(f"generated {count} frames, of which the memory had seen {seen}")
            rclpy.spin_once(node, timeout_sec=0)

        generator = load_generator(settings)
        with MemoryClient(node, settings.memory, timeout=math.inf) as client:
            loop = GeneratorNode(node, settings, generator, client)
            source = settings.simulator or node.resolve_topic_name("~/targets")
            log.info(f"following {source}, with the memory {settings.memory}")
            if not settings.simulator:
                loop.follow_planner()
            loop.follow_simulator(witness, lambda: rclpy.spin_once(node, timeout_sec=0))
            log.info(f"the simulator's path has ended, after {time.monotonic() - started:.0f} s")
    return 0
