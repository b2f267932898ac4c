import numpy as np
import pytest

from keepsake_ros import InputError, KeepsakeError, Memory
from keepsake_ros.generation.loading import load_generator
from keepsake_ros.generation.protocol import Generated
from keepsake_ros.generation.reprojector import Reprojector
from keepsake_ros.generation.rollout import Rollout
from keepsake_ros.generation.settings import GeneratorSettings
from keepsake_ros.simulation.quality import psnr
from keepsake_ros.simulation.settings import SimulatorSettings
from keepsake_ros.simulation.simulator import Simulator


@pytest.fixture(scope="module")
def simulator():
    with Simulator(SimulatorSettings(path="wander", seed=7, width=160, height=88)) as simulator:
        yield simulator


def rollout(generator=None):
    return Rollout(Memory(encoder="none"), generator or Reprojector(), k=4)


def test_two_inventions_of_one_view_are_about_15_db_apart(simulator):
    loop = rollout()
    views = [simulator.targets(frame, 1) for frame in range(0, 1700, 50)]
    apart = [psnr(loop.generate(view).images[0], loop.generate(view).images[0]) for view in views]
    assert np.mean(apart) == pytest.approx(15, abs=0.6)


def test_what_a_keyframe_covers_comes_from_it_and_not_from_the_simulator(simulator):
    loop, first, later = rollout(), simulator.targets(100, 1), simulator.targets(103, 1)
    loop.observe(first._replace(true_images=255 - first.true_images))
    image = loop.generate(later).images[0]
    assert np.median(np.abs(image - (255.0 - later.true_images[0]))) < 4


def test_without_a_simulator_the_keyframes_depth_gives_the_parallax(simulator):
    first, later = simulator.targets(100, 1), simulator.targets(110, 1)
    errors = []
    for depths in (first.true_depths, None):
        loop = rollout()
        loop.observe(first._replace(true_depths=depths))
        image = loop.generate(later._replace(true_images=None, true_depths=None)).images[0]
        errors.append(np.median(np.abs(image - later.true_images[0].astype(float))))
    assert errors[0] < min(errors[1], 6)


def test_errors_compound_through_the_memory(simulator):
    loop, view = Rollout(Memory(encoder="none"), Reprojector(), k=1), simulator.targets(0, 1)
    loop.observe(view)
    scores = []
    for _ in range(5):
        chunk = loop.generate(view)
        loop.memory = Memory(encoder="none")
        loop.remember(chunk)
        scores.append(psnr(chunk.images[0], view.true_images[0]))
    assert scores == sorted(scores, reverse=True)
    assert [(k.origin, k.generation) for k in loop.memory] == [("generated", 5)]


class WithLatents:
    def __init__(self, seed, level=0):
        self.seed, self.level = seed, level

    def observe(self, targets):
        return Generated(targets.true_images, {"latent": np.zeros((1, 2))}, np.ones((1, 3)))

    def generate(self, prompt):
        assert prompt.hits.keyframe(0).tensors["latent"].shape == (2,)
        images = np.stack([prompt.previous] * len(prompt.targets.poses))
        return Generated(images, {"latent": np.ones((len(images), 2))}, np.ones((len(images), 3)))


def test_a_generator_can_store_its_own_latents_and_features(simulator):
    loop = rollout(WithLatents(0))
    loop.observe(simulator.targets(0, 1))
    loop.remember(loop.generate(simulator.targets(1, 2)))
    assert [k.tensors["latent"].sum() for k in loop.memory] == [0, 2, 2]


class Vandal:
    def generate(self, prompt):
        prompt.targets.true_images[:] = 0


def test_a_generator_cannot_change_the_truth_and_its_faults_are_its_own(simulator):
    with pytest.raises(KeepsakeError, match=r"the generator failed with .*read-only"):
        rollout(Vandal()).generate(simulator.targets(0, 1))


class Relative:
    def generate(self, prompt):
        poses = prompt.targets.poses
        poses[:] = np.linalg.inv(poses[0]) @ poses
        return prompt.targets.true_images


def test_frames_keep_their_poses_when_a_generator_edits_its_own(simulator):
    loop = rollout(Relative())
    loop.remember(loop.generate(simulator.targets(5, 2)))
    np.testing.assert_allclose(loop.memory.bank.host_poses, simulator.poses[5:7])


def test_a_fault_in_importing_a_generator_shows_its_line(tmp_path, monkeypatch, capsys):
    (tmp_path / "faulty_model.py").write_text("import math\nmath.nothing")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(KeepsakeError, match="the generator failed with AttributeError"):
        load_generator(GeneratorSettings(generator="faulty_model:Model"))
    assert 'faulty_model.py", line 2' in capsys.readouterr().err


def test_a_generator_loads_by_its_import_path_with_options_and_the_seed():
    name = f"{__name__}:WithLatents"
    made = load_generator(GeneratorSettings(generator=name, generator_options="level=1e-4", seed=4))
    assert (made.seed, made.level) == (4, 1e-4)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"generator": "nowhere:Model"}, "No module named 'nowhere'"),
        ({"generator": "fractions:Fraction"}, "no method generate"),
        ({"generator_options": "steps=3"}, "unexpected keyword argument 'steps'"),
        ({"generator_options": "steps"}, "name=value pairs"),
    ],
)
def test_a_generator_that_does_not_load_says_why(values, message):
    with pytest.raises(InputError, match=message):
        load_generator(GeneratorSettings(**values))
