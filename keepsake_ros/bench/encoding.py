"""The encoder beside stock float32 transformers, and images in to bank updated."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cosine_similarity

from keepsake_ros.bench import reference
from keepsake_ros.bench.library import CHUNK, walk
from keepsake_ros.bench.timing import Bench, Figure
from keepsake_ros.encoder.checkpoint import model_files
from keepsake_ros.memory.memory import Memory

_SIZES = {"facebook/dinov2-small": (384, 6), "facebook/dinov2-base": (768, 12)}
BASE = "facebook/dinov2-base"
PAPERS_PATH = "stock float32 DINOv2-base on every frame, and per-pair scoring"


@functools.cache
def model_folder(name: str, scratch: Path) -> tuple[str, str]:
    """A folder with the model, and a note. Weights do not change the time, so none is fetched."""
    if files := model_files(name):
        return str(files[0].parent), ""
    if name not in _SIZES:
        return name, ""
    from transformers import Dinov2Config, Dinov2Model

    width, heads = _SIZES[name]
    sizes: dict[str, Any] = {"hidden_size": width, "num_attention_heads": heads, "image_size": 518}
    torch.manual_seed(0)
    Dinov2Model(Dinov2Config(**sizes)).save_pretrained(folder := scratch / Path(name).name)
    return str(folder), "seeded weights"


def _stock(folder: str, device: torch.device) -> Any:
    from transformers import AutoModel

    model = AutoModel.from_pretrained(folder).to(device).requires_grad_(False)
    return lambda pixels: model(pixels).pooler_output


def _images(count: int, width: int, height: int) -> list[torch.Tensor]:
    cells = np.random.default_rng(0).integers(
        0, 256, (count, height // 32, width // 32, 3), np.uint8
    )
    return list(torch.from_numpy(cells.repeat(32, 1).repeat(32, 2)))


def encoder(bench: Bench) -> Iterator[Figure]:
    if bench.settings.encoder == "none":
        return
    folder, note = model_folder(bench.settings.encoder, bench.scratch)
    ours = Memory(bench.settings, encoder=folder, pooling="class").load_encoder()
    assert ours is not None
    stock = _stock(folder, bench.device)
    for count in (1, 8 if bench.device.type == "cpu" else CHUNK):
        images = _images(count, 640, 480)
        # The baseline is spared the resizing that ours does.
        pixels = (
            ours.prepared([image.to(bench.device) for image in images])
            .permute(0, 3, 1, 2)
            .contiguous()
        )
        cosine = cosine_similarity(ours(images), stock(pixels)).min()
        figure = bench.timed(
            f"encoder_{count}",
            functools.partial(ours, images),
            "stock float32 transformers",
            functools.partial(stock, pixels),
        )
        yield figure._replace(note=f"{ours.dtype}, cosine {cosine:.4f} {note}".strip())
    if not bench.quick:
        yield _papers_chunk(bench)


def _papers_chunk(bench: Bench) -> Figure:
    folder, note = model_folder(BASE, bench.scratch)
    memory = Memory(
        bench.settings,
        policy="keepsake",
        budget=32,
        encoder=folder,
        preprocess="crop",
        encoder_size=224,
    )
    images, poses = _images(CHUNK, 640, 352), walk(CHUNK)[0]
    memory.load_encoder()
    update = functools.partial(memory.update, poses, images)
    # A GPU's first calls load its kernels. A CPU takes many seconds over each.
    times = [bench.once(update) for _ in range(1 if bench.device.type == "cpu" else 21)]
    baseline = CHUNK * papers_ms_per_frame(bench)
    return Figure(f"base_chunk_{CHUNK}", float(np.median(times)), PAPERS_PATH, baseline, note=note)


def papers_ms_per_frame(bench: Bench) -> float:
    """From one batch and one update, since each frame costs it the same. It is spared resizing."""
    stock = _stock(model_folder(BASE, bench.scratch)[0], bench.device)
    pixels = torch.zeros(
        (8 if bench.device.type == "cpu" else CHUNK, 3, 224, 224), device=bench.device
    )
    stock(pixels[:1] if bench.device.type == "cpu" else pixels)
    scoring = bench.once(functools.partial(reference.retained, *walk(32 + CHUNK), bench.settings))
    return bench.once(functools.partial(stock, pixels)) / len(pixels) + scoring / CHUNK
