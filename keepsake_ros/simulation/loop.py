"""Simulator, memory and generator in one process, for several policies on the same frames."""

from keepsake_ros.generation.protocol import Generator
from keepsake_ros.generation.rollout import Rollout
from keepsake_ros.generation.settings import GeneratorSettings
from keepsake_ros.memory.memory import Memory
from keepsake_ros.policies import IGNORE_FEATURES
from keepsake_ros.settings.combined import Settings
from keepsake_ros.simulation.report import Report
from keepsake_ros.simulation.simulator import Simulator


def run_in_process(
    simulator: Simulator,
    settings: Settings,
    loop: GeneratorSettings,
    generators: dict[str, Generator],
    report: Report,
) -> dict[str, list[int]]:
    """The ids that each policy retains."""
    memories = {policy: Memory(for_policy(settings, policy)) for policy in report.scores}
    rollouts = {
        policy: Rollout(memory, generators[policy], loop.k) for policy, memory in memories.items()
    }
    first = simulator.targets(0, 1)
    for rollout in rollouts.values():
        rollout.observe(first)
    report.add(first, {})
    for start in range(1, len(simulator.poses), loop.frames_per_chunk):
        targets = simulator.targets(start, loop.frames_per_chunk)
        chunks = {policy: rollout.generate(targets) for policy, rollout in rollouts.items()}
        for policy, rollout in rollouts.items():
            rollout.remember(chunks[policy])
        report.add(targets, chunks)
    return {policy: memory.ids for policy, memory in memories.items()}


def for_policy(settings: Settings, policy: str) -> Settings:
    # Encoding is most of a run's time. Retrieval has the keyframes' depth, and needs no features.
    encoder = "none" if policy in IGNORE_FEATURES else settings.encoder
    return settings.replace(policy=policy, encoder=encoder)
