import numpy as np
import pytest
import torch
from support import camera, random_images

from keepsake_ros import Conventions, InputError, KeepsakeError, Memory
from keepsake_ros.generation.protocol import Generated, Targets
from keepsake_ros.generation.rollout import Rollout
from keepsake_ros.generation.settings import GeneratorSettings
from keepsake_ros.geometry.intrinsics import Intrinsics

CAMERA = Intrinsics(16, 16, 15.5, 11.5, 32, 24)


def turning(*yaws):
    """Simulated views on the spot, each with its own noise for a picture."""
    poses = np.array([camera(x=1, yaw=yaw) for yaw in yaws])
    images = np.concatenate([random_images(1, seed=yaw) for yaw in yaws])
    return Targets(poses, CAMERA, 1 + np.array(yaws), images)


class Calling:
    """A generator made of a function. It keeps its last prompt."""

    def __init__(self, generate=lambda prompt: prompt.targets.true_images):
        self._generate = generate

    def generate(self, prompt):
        self.prompt = prompt
        return self._generate(prompt)


def rollout(generator, recent_frames=0, **settings):
    memory = Memory(encoder="none", recent_frames=recent_frames)
    return Rollout(memory, generator, GeneratorSettings(**settings))


@pytest.mark.parametrize(("joint", "rows"), [(True, [{0, 2}, {0, 2}]), (False, [{0}, {2}])])
def test_a_chunk_gets_one_context_set_or_one_for_each_frame(joint, rows):
    loop = rollout(Calling(), joint=joint, k=2)
    loop.observe(turning(0, 100, 200))
    hits = loop.generate(turning(0, 200)).hits
    assert [set(ids) - {-1} for ids in hits.ids.tolist()] == rows


def test_a_prompt_has_the_recent_window_which_the_context_set_can_skip():
    generator = Calling()
    loop = rollout(generator, recent_frames=2, skip_recent=2)
    loop.observe(turning(0, 10, 20))
    loop.generate(turning(20))
    assert [keyframe.id for keyframe in generator.prompt.recent] == [1, 2]
    assert list(generator.prompt.hits.keyframes) == [0]
    np.testing.assert_array_equal(generator.prompt.previous, turning(20).true_images[0])


def test_without_a_window_the_prompt_has_the_frame_before():
    generator = Calling()
    loop = rollout(generator)
    loop.remember(loop.generate(turning(0, 10)))
    assert (generator.prompt.recent, generator.prompt.previous) == ([], None)
    loop.generate(turning(20))
    (before,) = generator.prompt.recent
    np.testing.assert_allclose(before.pose, camera(x=1, yaw=10))
    np.testing.assert_array_equal(before.image, turning(10).true_images[0])


def test_a_generator_can_render_and_query_for_itself():
    def generate(prompt):
        behind = prompt.memory.retrieve([camera(x=1, yaw=180)], k=1)
        assert behind.ids.tolist() == [[1]]
        return prompt.render().images

    loop = rollout(Calling(generate))
    loop.observe(turning(0, 180))
    np.testing.assert_allclose(loop.generate(turning(0)).images, turning(0).true_images, atol=1)


class Latent:
    """One latent and one feature for every four frames. A latent counts the chunks before it."""

    def observe(self, targets):
        return Generated(targets.true_images, {"latent": np.zeros((1, 2))}, np.ones((1, 3)))

    def generate(self, prompt):
        blocks = len(prompt.targets.poses) // 4
        latents = prompt.recent[-1].tensors["latent"].repeat(blocks, 1) + 1
        return Generated(prompt.targets.true_images, {"latent": latents}, np.ones((blocks, 3)))


def test_latent_blocks_are_stored_whole_and_come_back_in_the_next_prompt():
    loop = rollout(Latent())
    loop.observe(turning(0))
    loop.remember(loop.generate(turning(*range(1, 9))))
    loop.remember(loop.generate(turning(*range(9, 13))))
    stored = [(len(k.block), k.tensors["latent"].tolist()) for k in loop.memory]
    assert stored == [(1, [0, 0]), (4, [1, 1]), (4, [1, 1]), (4, [2, 2])]


def test_a_generator_states_its_conventions_once():
    generator = Calling(lambda prompt: prompt.render().images)
    generator.conventions = Conventions(
        axes="opengl",
        world_to_camera=True,
        normalised_intrinsics=True,
        channels_first=True,
        image_range=(-1, 1),
    )
    loop, view = rollout(generator), turning(30)
    loop.observe(view)
    loop.remember(loop.generate(view))

    prompt = generator.prompt
    pose = np.linalg.inv(view.poses[0] @ np.diag([1, -1, -1, 1]))
    image = view.true_images[0].transpose(2, 0, 1) / 127.5 - 1
    for given in (prompt.targets.poses[0], prompt.hits.keyframe(0).pose, prompt.recent[0].pose):
        np.testing.assert_allclose(given, pose, atol=1e-9)
    for given in (prompt.previous, prompt.hits.keyframe(0).image, prompt.targets.true_images[0]):
        np.testing.assert_allclose(given, image, atol=1e-6)
    assert prompt.targets.intrinsics.fx == 0.5
    stored = loop.memory[1]
    np.testing.assert_allclose(stored.pose, view.poses[0])
    np.testing.assert_allclose(stored.image, view.true_images[0], atol=1)


def test_a_generator_cannot_change_the_truth_and_its_faults_are_its_own():
    loop = rollout(Calling(lambda prompt: prompt.targets.true_images.fill(0)))
    with pytest.raises(KeepsakeError, match=r"the generator failed with .*read-only"):
        loop.generate(turning(0))


def test_frames_of_the_wrong_form_are_refused():
    with pytest.raises(InputError, match="frames are unusable: image 0 should be uint8"):
        rollout(Calling(lambda prompt: torch.zeros(1, 3, 24, 32))).generate(turning(0))


def test_frames_keep_their_poses_when_a_generator_edits_its_own():
    def generate(prompt):
        poses = prompt.targets.poses
        poses[:] = np.linalg.inv(poses[0]) @ poses
        return prompt.targets.true_images

    loop = rollout(Calling(generate))
    loop.remember(loop.generate(turning(5, 6)))
    np.testing.assert_allclose([k.pose for k in loop.memory], turning(5, 6).poses)
