"""Runs diffusers' real pipeline with tiny seeded weights. It shows the wiring, not the quality."""

import numpy as np
import pytest
import torch
from support import camera

from keepsake_ros import InputError, Memory
from keepsake_ros.generation.loading import load_generator
from keepsake_ros.generation.protocol import Targets
from keepsake_ros.generation.rollout import Rollout
from keepsake_ros.generation.settings import GeneratorSettings
from keepsake_ros.geometry.intrinsics import Intrinsics

diffusers = pytest.importorskip("diffusers", reason="the [wan] extra is not installed")

# Neither side is a multiple of the model's 16 pixels.
CAMERA = Intrinsics(20, 20, 19.5, 11.5, 40, 24)


def save_tiny_depth_model(folder, kind="metric"):
    from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation, Dinov2Config

    backbone = Dinov2Config(
        hidden_size=8,
        num_hidden_layers=4,
        num_attention_heads=1,
        image_size=28,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = DepthAnythingConfig(
        backbone_config=backbone,
        reassemble_hidden_size=8,
        neck_hidden_sizes=[4] * 4,
        fusion_hidden_size=4,
        depth_estimation_type=kind,
        max_depth=20,
    )
    DepthAnythingForDepthEstimation(config).save_pretrained(folder)


@pytest.fixture(scope="module")
def tiny_wan(tmp_path_factory):
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast, UMT5Config, UMT5EncoderModel

    torch.manual_seed(0)
    words = Tokenizer(models.WordLevel({"<pad>": 0, "<unk>": 1}, unk_token="<unk>"))
    text = UMT5Config(vocab_size=2, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=1)
    pipeline = diffusers.WanVACEPipeline(
        tokenizer=PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>"),
        text_encoder=UMT5EncoderModel(text),
        vae=diffusers.AutoencoderKLWan(base_dim=3, dim_mult=[1, 1, 1, 1], num_res_blocks=1),
        scheduler=diffusers.UniPCMultistepScheduler(
            prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=3.0
        ),
        transformer=diffusers.WanVACETransformer3DModel(
            num_attention_heads=2,
            attention_head_dim=12,
            text_dim=8,
            ffn_dim=16,
            num_layers=1,
            vace_layers=[0],
        ),
    )
    folder = tmp_path_factory.mktemp("wan")
    pipeline.save_pretrained(folder)
    save_tiny_depth_model(folder / "depth")
    return folder


def rollout(folder, seed=0, depth_model="none"):
    settings = GeneratorSettings(
        generator="keepsake_ros.generation.wan:WanVace",
        generator_options=f"model={folder} depth_model={depth_model} steps=2 device=cpu",
        seed=seed,
    )
    generator = load_generator(settings)
    return Rollout(Memory(encoder="none"), generator, settings), generator.pipeline


def views(*yaws, level=None):
    images = None if level is None else np.full((len(yaws), 24, 40, 3), level, np.uint8)
    return Targets(np.array([camera(yaw=yaw) for yaw in yaws]), CAMERA, np.array(yaws), images)


def inputs_of(module, method="forward"):
    """Records the arguments of each call."""
    calls, original = [], getattr(module, method)

    def recording(*arguments, **keywords):
        calls.append((arguments, keywords))
        return original(*arguments, **keywords)

    setattr(module, method, recording)
    return calls


def test_what_is_remembered_is_kept_and_the_holes_are_to_be_generated(tiny_wan):
    loop, pipeline = rollout(tiny_wan)
    loop.observe(views(0, level=255))
    encoded, denoised = inputs_of(pipeline.vae, "encode"), inputs_of(pipeline.transformer)
    # Turning left by 45 degrees leaves the right half remembered, and by 180 nothing.
    loop.generate(views(0, 45, 180, 180))

    # The pipeline splits the video into what it keeps and what it may change, from -1 to 1.
    kept, changeable, reference = (arguments[0][0, 0] for arguments, _ in encoded)
    assert kept.shape == (5, 32, 48)
    assert (kept[:2] == 1).all()
    assert (kept[2, 10:22, 28:] == 1).all()
    assert (kept[2, :, :22] == 0).all()
    assert (kept[3:] == 0).all()
    assert changeable.abs().max() < 0.01
    assert (reference == 1).all()
    # The mask follows 32 channels of video. In time come the reference and two latents.
    mask = denoised[0][1]["control_hidden_states"][0, 32:]
    assert mask.mean(dim=(0, 2, 3)).tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("count", "has_previous", "clip"), [(1, False, 1), (2, False, 5), (5, True, 9)]
)
def test_any_count_and_size_of_targets_get_their_own_frames(tiny_wan, count, has_previous, clip):
    loop, pipeline = rollout(tiny_wan)
    if has_previous:
        loop.observe(views(0, level=90))
    decoded = inputs_of(pipeline.video_processor, "postprocess_video")
    images = np.array(loop.generate(views(*range(count))).images)

    video = decoded[0][0][0][0]
    assert video.shape == (3, clip, 32, 48)
    assert images.shape == (count, 24, 40, 3)
    levels = (video.clamp(-1, 1).mean(dim=(2, 3)).T + 1) * 127.5
    np.testing.assert_allclose(images.mean(axis=(1, 2)), levels[has_previous:][:count], atol=0.5)


def test_estimated_depth_takes_the_scale_of_what_is_remembered(tiny_wan):
    loop, _ = rollout(tiny_wan, depth_model=tiny_wan / "depth")
    # Untrained, the model answers half of its range of 20 m everywhere.
    np.testing.assert_allclose(loop.generate(views(0)).generated.tensors["depth"], 10, rtol=0.01)
    loop.observe(views(0, level=90)._replace(true_depths=np.full((1, 24, 40), 3, np.float32)))
    loop.remember(loop.generate(views(0, 180)))
    np.testing.assert_allclose([keyframe.depth_grid for keyframe in loop.memory], 3, rtol=0.01)


def test_a_model_of_relative_depth_is_refused(tiny_wan, tmp_path):
    save_tiny_depth_model(tmp_path, "relative")
    with pytest.raises(InputError, match="the memory needs metres"):
        rollout(tiny_wan, depth_model=tmp_path)


def test_the_seed_decides_the_frames(tiny_wan):
    first, same, other = (
        rollout(tiny_wan, seed)[0].generate(views(0)).images for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, same)
    assert not np.array_equal(first, other)
