"""`keepsake simulate --ros`: this process is the generator's node, and starts the other two."""

import math
from contextlib import closing

from keepsake_ros.generation.protocol import Generator, Targets
from keepsake_ros.generation.rollout import Chunk
from keepsake_ros.generation.settings import GeneratorNodeSettings, GeneratorSettings
from keepsake_ros.ros.client import MemoryClient
from keepsake_ros.ros.generator_node.node import GeneratorNode
from keepsake_ros.ros.tools.private_graph import NODE, SIMULATOR, PrivateGraph
from keepsake_ros.settings.combined import Settings
from keepsake_ros.simulation.exam import Exam
from keepsake_ros.simulation.films import Films
from keepsake_ros.simulation.loop import Results, for_policy
from keepsake_ros.simulation.report import Report
from keepsake_ros.simulation.settings import SimulatorSettings


def run_over_ros(
    exam: Exam,
    world: SimulatorSettings,
    settings: Settings,
    generator: Generator,
    loop: GeneratorSettings,
    films: Films,
) -> Results:
    """Runs the settings' policy in a memory node, fed from a simulator node."""
    policy = settings.policy
    memory_settings = for_policy(settings, policy).replace(use_camera=False, autostart=True)
    node_settings = GeneratorNodeSettings.parse(loop.values() | {"simulator": "simulator"})

    with PrivateGraph("generator") as graph, closing(Report(exam, [policy], films)) as report:

        def on_frames(targets: Targets, chunk: Chunk | None) -> None:
            report.add(targets, {policy: chunk} if chunk else {})

        graph.start(NODE, memory_settings.given)
        graph.start(
            SIMULATOR, world.given | {"lockstep": True, "world_frame": settings.world_frame}
        )
        with MemoryClient(graph.node, timeout=math.inf, while_waiting=graph.check) as client:
            node = GeneratorNode(graph.node, node_settings, generator, client)
            node.follow_simulator(on_frames, graph.check)
            return {policy: report.scores[policy].result() | {"retained": client.ids}}
