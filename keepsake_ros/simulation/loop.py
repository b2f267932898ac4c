"""Simulator, memory and generator in one process, for several policies on the same frames."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any, TypeVar

from keepsake_ros.generation.protocol import Generator
from keepsake_ros.generation.rollout import Rollout
from keepsake_ros.generation.settings import GeneratorSettings
from keepsake_ros.memory.memory import Memory
from keepsake_ros.policies import IGNORE_FEATURES
from keepsake_ros.settings.memory import MemorySettings
from keepsake_ros.simulation.exam import Exam
from keepsake_ros.simulation.films import Films
from keepsake_ros.simulation.report import Report

SettingsT = TypeVar("SettingsT", bound=MemorySettings)
# By policy: its scores, and the ids that it `retained`.
Results = dict[str, dict[str, Any]]


def run_in_process(
    exam: Exam,
    memories: Mapping[str, Memory],
    generators: Mapping[str, Generator],
    loop: GeneratorSettings,
    films: Films | None = None,
) -> Results:
    """Runs each empty memory with the generator of the same name, along the exam's path."""
    simulator = exam.simulator
    rollouts = {name: Rollout(memory, generators[name], loop) for name, memory in memories.items()}
    with closing(Report(exam, memories, films)) as report:
        first = simulator.targets(0, 1)
        for rollout in rollouts.values():
            rollout.observe(first)
        report.add(first, {})
        for start in range(1, len(simulator.poses), loop.frames_per_chunk):
            targets = simulator.targets(start, loop.frames_per_chunk)
            chunks = {}
            for name, rollout in rollouts.items():
                chunks[name] = rollout.generate(targets)
                rollout.remember(chunks[name])
            report.add(targets, chunks)
    return {
        name: report.scores[name].result() | {"retained": memory.ids}
        for name, memory in memories.items()
    }


def for_policy(settings: SettingsT, policy: str) -> SettingsT:
    """These settings with that policy, and with no encoder if the policy ignores features."""
    encoder = "none" if policy in IGNORE_FEATURES else settings.encoder
    return settings.replace(policy=policy, encoder=encoder)
