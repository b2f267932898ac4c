import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from support import random_images, random_poses
from torch.nn.functional import cosine_similarity

from keepsake_ros import EncoderError, Memory
from keepsake_ros.demo import room
from keepsake_ros.encoder.checkpoint import load_model


@pytest.fixture(scope="module")
def views():
    scene = room.Room()
    return torch.from_numpy(np.stack([scene.render(room.tour_pose(s)) for s in (0, 0.004, 0.4)]))


def encode(images, **settings):
    return Memory(**settings).load_encoder()(list(images)).cpu()


def test_the_papers_preprocessing_matches_stock_transformers(dinov2_small, views, device):
    from transformers import AutoModel

    # The model's published recipe, spelt out with Pillow.
    crops = [
        Image.fromarray(v.numpy()).resize((341, 256), Image.BICUBIC).crop((58, 16, 282, 240))
        for v in views
    ]
    pixels = (np.stack(crops) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    with torch.no_grad():
        stock = AutoModel.from_pretrained(dinov2_small)(
            torch.tensor(pixels).float().permute(0, 3, 1, 2)
        )
    ours = encode(views, policy="keepsake", preprocess="crop", precision="float32", device=device)
    assert cosine_similarity(ours, stock.pooler_output).min() > 0.999


@pytest.mark.parametrize("kind", ["plain", "swiglu", "registers", "classifier"])
def test_our_forward_pass_is_transformers_for_each_kind_of_dinov2(tmp_path, device, kind):
    import transformers

    torch.manual_seed(0)
    name = "Dinov2WithRegisters" if kind == "registers" else "Dinov2"
    sizes = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 84}
    sizes["patch_size"] = 14
    config = getattr(transformers, f"{name}Config")(**sizes, use_swiglu_ffn=kind == "swiglu")
    head = "ForImageClassification" if kind == "classifier" else "Model"
    stock = getattr(transformers, name + head)(config).eval().requires_grad_(False)
    for weight in stock.parameters():
        weight += 0.1 * torch.randn_like(weight)
    stock.save_pretrained(tmp_path)
    pixels = torch.randn(2, 42, 70, 3)
    expected = stock.base_model(pixels.permute(0, 3, 1, 2)).last_hidden_state
    classes, patches = load_model(str(tmp_path), torch.device(device), torch.float32)(
        pixels.to(device)
    )
    torch.testing.assert_close(classes.cpu(), expected[:, 0], atol=1e-3, rtol=0)
    torch.testing.assert_close(patches.cpu(), expected[:, -15:], atol=1e-3, rtol=0)


def test_default_features_tell_views_apart_at_any_precision(dinov2_small, views, device):
    features = encode(views, device=device)
    assert features.shape == (3, 2 * 384)
    for precision in ("float32", "bfloat16"):
        assert cosine_similarity(features, encode(views, precision=precision)).min() > 0.995
    near, far = cosine_similarity(features[:1], features[1:])
    assert near > 0.9 > far


def test_batching_and_mixed_sizes_do_not_change_features(tiny_encoder, device):
    sizes = [(24, 32)] * 11 + [(50, 20), (1, 1), (24, 32)]
    images = [torch.from_numpy(random_images(1, seed, *size)[0]) for seed, size in enumerate(sizes)]
    encoder = Memory(encoder=tiny_encoder, precision="float32", device=device).load_encoder()
    alone = torch.cat([encoder([image]) for image in images])
    torch.testing.assert_close(encoder(images), alone, atol=2e-3, rtol=0)
    assert not torch.allclose(alone[0], alone[1], atol=2e-3)


def test_the_callers_autocast_and_default_dtype_do_not_reach_the_encoder(tiny_encoder, views):
    expected = encode(views, encoder=tiny_encoder, device="cpu")
    memory = Memory(encoder=tiny_encoder, device="cpu")
    torch.set_default_dtype(torch.bfloat16)
    try:
        with torch.autocast("cpu", torch.bfloat16):
            encoder = memory.load_encoder()
        assert torch.equal(encoder(list(views)), expected)
    finally:
        torch.set_default_dtype(torch.float32)


def remove_weights(folder):
    (folder / "model.safetensors").unlink()


def truncate_weights(folder):
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:999])


def configured(**changes):
    def edit(folder):
        path = folder / "config.json"
        config = {
            k: v
            for k, v in json.loads(path.read_text()).items()
            if not k.startswith(("out_", "stage_"))
        }
        path.write_text(json.dumps(config | changes))

    return edit


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "no such folder"),
        (remove_weights, "no file named"),
        (truncate_weights, "cannot load the encoder"),
        (configured(num_hidden_layers=3), "it lacks 'encoder.layer.2"),
        (configured(model_type="vit"), "it is a vit model"),
    ],
)
def test_an_encoder_that_fails_to_load_is_an_error(tiny_encoder, tmp_path, damage, message):
    folder = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    damage(folder)
    memory = Memory(encoder=folder)
    with pytest.raises(EncoderError, match=message):
        memory.update(random_poses(2), random_images(2))
    assert memory.ids == []
