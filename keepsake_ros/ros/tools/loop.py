"""`keepsake simulate --ros`: this process is the generator's node, and starts the other two."""

import math

from keepsake_ros.generation.protocol import Generator, Targets
from keepsake_ros.generation.rollout import Chunk
from keepsake_ros.generation.settings import GeneratorNodeSettings, GeneratorSettings
from keepsake_ros.ros.client import MemoryClient
from keepsake_ros.ros.generator_node.node import GeneratorNode
from keepsake_ros.ros.tools.private_graph import NODE, SIMULATOR, PrivateGraph
from keepsake_ros.settings.combined import Settings
from keepsake_ros.simulation.loop import for_policy
from keepsake_ros.simulation.report import Report
from keepsake_ros.simulation.settings import SimulatorSettings


def run_over_ros(
    world: SimulatorSettings,
    settings: Settings,
    loop: GeneratorSettings,
    generators: dict[str, Generator],
    report: Report,
) -> dict[str, list[int]]:
    ((policy, generator),) = generators.items()
    memory = for_policy(settings, policy).replace(use_camera=False, autostart=True)
    own = GeneratorNodeSettings.parse(loop.values() | {"simulator": "simulator"})

    def witness(targets: Targets, chunk: Chunk | None) -> None:
        report.add(targets, {policy: chunk} if chunk else {})

    with PrivateGraph("generator") as graph:
        graph.start(NODE, memory.given)
        shared = {"lockstep": True, "world_frame": settings.world_frame}
        graph.start(SIMULATOR, world.given | shared)
        with MemoryClient(graph.node, timeout=math.inf, while_waiting=graph.check) as client:
            GeneratorNode(graph.node, own, generator, client).follow_simulator(witness, graph.check)
            return {policy: client.ids}
