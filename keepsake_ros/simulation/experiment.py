"""One comparison of policies, which can be run in the world of any seed."""

from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from keepsake_ros.compute.device import choose_device
from keepsake_ros.encoder.encoder import Encoder
from keepsake_ros.generation.loading import load_generator
from keepsake_ros.generation.protocol import Generator
from keepsake_ros.generation.settings import GeneratorSettings
from keepsake_ros.measures.lpips import Lpips
from keepsake_ros.memory.memory import Memory
from keepsake_ros.settings.combined import Settings
from keepsake_ros.settings.memory import MemorySettings
from keepsake_ros.simulation.exam import Exam
from keepsake_ros.simulation.films import FIGURE, VIDEO, Films
from keepsake_ros.simulation.loop import Results, for_policy, run_in_process
from keepsake_ros.simulation.paths import camera_path
from keepsake_ros.simulation.settings import SimulatorSettings
from keepsake_ros.simulation.simulator import Simulator

# Runs one policy outside this process, as `ros.tools.loop` does.
Runner = Callable[[Exam, SimulatorSettings, Settings, Generator, GeneratorSettings, Films], Results]
_CACHED_VIEWS_MB = 300
# Three of colour and two of depth.
_STORED_BYTES_PER_PIXEL = 5
_BYTES_PER_KEYFRAME = 128


class Experiment:
    def __init__(
        self,
        settings: Settings,
        loop: GeneratorSettings,
        policies: list[str],
        *,
        judge: str,
        lpips: bool,
        samples: int,
        video: bool,
        clips: bool,
        run_elsewhere: Runner | None = None,
    ) -> None:
        """`policies` includes the settings' own. `judge` is an encoder's name, or "none"."""
        self._settings, self._loop, self._policies = settings, loop, policies
        self._samples, self._video, self._clips = samples, video, clips
        self._run_elsewhere = run_elsewhere
        device = choose_device(settings.device)
        self._lpips = Lpips(device) if lpips else None
        self._judge = None
        if judge != "none":
            # Rounding would add to every distance that the judge gives.
            exact = MemorySettings(encoder=judge, pooling="class", precision="float32")
            self._judge = Encoder(exact, device)

    def run(self, world: SimulatorSettings, out: Path, stale: Iterable[Path]) -> dict[str, Any]:
        """Writes its films in `out`. The `stale` files go once the input has proved usable."""
        settings, loop = self._settings, self._loop.replace(seed=world.seed)
        with Simulator(world, _CACHED_VIEWS_MB) as simulator:
            generators = {policy: load_generator(loop) for policy in self._policies}
            memories = {policy: Memory(for_policy(settings, policy)) for policy in self._policies}
            exam = Exam(simulator, self._judge, self._lpips, self._samples)
            out.mkdir(parents=True, exist_ok=True)
            for file in (*stale, out / FIGURE, out / VIDEO):
                file.unlink(missing_ok=True)
            with closing(Films(exam, out, video=self._video, clips=self._clips)) as films:
                if self._run_elsewhere:
                    generator = generators[settings.policy]
                    results = self._run_elsewhere(exam, world, settings, generator, loop, films)
                else:
                    results = run_in_process(exam, memories, generators, loop, films)
                files = films.finish()
        return {
            "path": world.path,
            "seed": world.seed,
            "policy": settings.policy,
            "budget": settings.budget,
            "generator": loop.generator,
            "frames": len(simulator.poses),
            "revisits": len(exam.revisits),
            **results[settings.policy],
            "policies": results,
            "files": files,
        }


def megabytes_of_all_frames(world: SimulatorSettings) -> float:
    """What a memory needs in order to keep every frame of the path."""
    frames = len(camera_path(world)[:: world.every])
    pixels = world.width * world.height
    return frames * (_STORED_BYTES_PER_PIXEL * pixels + _BYTES_PER_KEYFRAME) / 1e6
