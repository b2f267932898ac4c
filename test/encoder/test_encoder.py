import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from support import random_images, random_poses
from torch.nn.functional import cosine_similarity

from keepsake_ros import EncoderError, InputError, Memory
from keepsake_ros.demo import room
from keepsake_ros.encoder.checkpoint import read_weights
from keepsake_ros.encoder.dinov2 import Dinov2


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


def seeded_model(kind, folder):
    import transformers

    torch.manual_seed(0)
    name = "Dinov2WithRegisters" if kind == "registers" else "Dinov2"
    config = getattr(transformers, f"{name}Config")(
        hidden_size=24,
        num_hidden_layers=2,
        num_attention_heads=2,
        image_size=84,
        patch_size=14,
        use_swiglu_ffn=kind == "swiglu",
    )
    head = "ForImageClassification" if kind == "classifier" else "Model"
    model = getattr(transformers, name + head)(config).eval().requires_grad_(False)
    for weight in model.parameters():
        weight += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize("kind", ["plain", "swiglu", "registers", "classifier"])
def test_our_forward_pass_is_transformers_for_each_kind_of_dinov2(tmp_path, device, kind):
    stock = seeded_model(kind, tmp_path)
    pixels = torch.randn(2, 42, 70, 3)
    expected = stock.base_model(pixels.permute(0, 3, 1, 2)).last_hidden_state
    ours = Dinov2(read_weights(str(tmp_path)), torch.device(device), torch.float32)
    classes, patches = ours(pixels.to(device))
    torch.testing.assert_close(classes.cpu(), expected[:, 0], atol=1e-3, rtol=0)
    torch.testing.assert_close(patches.cpu(), expected[:, -15:], atol=1e-3, rtol=0)


@pytest.mark.parametrize(("precision", "least_cosine"), [("int8", 0.97), ("bfloat16", 0.995)])
def test_features_tell_views_apart_at_any_precision(dinov2_small, views, precision, least_cosine):
    features = encode(views, precision=precision, device="cpu")
    assert features.shape == (3, 2 * 384)
    assert cosine_similarity(features, encode(views, precision="float32")).min() > least_cosine
    near, far = cosine_similarity(features[:1], features[1:])
    assert near > 0.9 > far


def test_each_device_has_its_own_default_precision(tiny_encoder, views, device):
    encoder = Memory(encoder=tiny_encoder, device=device).load_encoder()
    assert encoder.dtype == {"cpu": torch.int8, "cuda": torch.float16}[device]
    exact = encode(views, encoder=tiny_encoder, precision="float32")
    assert cosine_similarity(encoder(list(views)).cpu(), exact).min() > 0.999


def test_in_int8_one_huge_token_does_not_drown_the_others(tmp_path):
    """DINOv2-base has such tokens. With one scale for all, its cosine with float32 is 0.2."""
    model = seeded_model("plain", tmp_path)
    layer = model.encoder.layer[0]
    # Only the class token wakes this unit, which nothing reads.
    model.embeddings.cls_token[..., 0] = 100
    layer.norm2.weight[0] = 1
    layer.mlp.fc1.weight[0] = 2000 * (torch.arange(24) == 0)
    layer.mlp.fc1.bias[0] = -8000
    layer.mlp.fc2.weight[:, 0] = 0
    model.save_pretrained(tmp_path)
    pixels = torch.randn(1, 42, 70, 3)
    exact, quantised = (
        Dinov2(read_weights(str(tmp_path)), torch.device("cpu"), dtype)(pixels)[1][0]
        for dtype in (torch.float32, torch.int8)
    )
    assert cosine_similarity(quantised, exact).min() > 0.999


def test_int8_is_refused_where_it_does_not_apply(tmp_path, fake_gpu):
    seeded_model("swiglu", tmp_path)
    assert Memory(encoder=tmp_path, device="cpu").load_encoder().dtype == torch.float32
    with pytest.raises(EncoderError, match="int8 is only for DINOv2-small and -base"):
        Memory(encoder=tmp_path, device="cpu", precision="int8").load_encoder()
    with pytest.raises(InputError, match="is for a CPU"):
        Memory(encoder=tmp_path, device="cuda", precision="int8").load_encoder()


def test_a_map_made_in_float32_is_searched_and_extended_in_int8(dinov2_small, views, tmp_path):
    old = Memory(precision="float32", device="cpu")
    old.update(random_poses(2), views[1:])
    old.save(tmp_path / "old.keepsake")
    memory = Memory.load(tmp_path / "old.keepsake", precision="int8")
    assert memory.retrieve_by_image(views).ids[:, 0].tolist() == [0, 0, 1]
    assert torch.equal(memory.bank.features, old.bank.features)
    memory.update(random_poses(1, seed=1), views[:1])
    assert memory.ids == [0, 1, 2]


def test_onnx_runtime_is_told_not_to_report_before_it_loads():
    """The import is stopped at the moment when it would begin."""
    program = """
import os, sys
def show_and_stop(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        sys.exit(f"disabled: {os.environ.get('ORT_DISABLE_TELEMETRY')}")
sys.addaudithook(show_and_stop)
import keepsake_ros.encoder.onnx_blocks
"""
    environment = {name: value for name, value in os.environ.items() if "ORT_" not in name}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert done.stderr.endswith(b"disabled: 1\n")


def test_batching_and_mixed_sizes_do_not_change_features(tiny_encoder, device):
    sizes = [(24, 32)] * 11 + [(50, 20), (1, 1), (24, 32)]
    images = [torch.from_numpy(random_images(1, seed, *size)[0]) for seed, size in enumerate(sizes)]
    precision = "int8" if device == "cpu" else "float32"
    encoder = Memory(encoder=tiny_encoder, precision=precision, device=device).load_encoder()
    alone = torch.cat([encoder([image]) for image in images])
    torch.testing.assert_close(encoder(images), alone, atol=2e-3, rtol=0)
    assert not torch.allclose(alone[0], alone[1], atol=2e-3)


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
