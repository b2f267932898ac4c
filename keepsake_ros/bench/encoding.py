"""The encoder beside the stock ways to run the same model."""

import functools
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cosine_similarity

from keepsake_ros.bench import reference
from keepsake_ros.bench.library import CHUNK, walk
from keepsake_ros.bench.timing import Bench, Figure
from keepsake_ros.encoder.checkpoint import model_files
from keepsake_ros.encoder.encoder import Encoder
from keepsake_ros.memory.memory import Memory

BASE = "facebook/dinov2-base"
PAPERS_PATH = "stock float32 DINOv2-base on every frame, and per-pair scoring"

_ARCHITECTURES: dict[str, dict[str, Any]] = {
    "facebook/dinov2-small": {"hidden_size": 384, "num_attention_heads": 6, "image_size": 518},
    BASE: {"hidden_size": 768, "num_attention_heads": 12, "image_size": 518},
}
_BATCH_SIZE = {"cpu": 8, "cuda": CHUNK}
# A GPU's first calls load its kernels. A CPU takes many seconds over each.
_CHUNK_REPEATS = {"cpu": 1, "cuda": 21}
_PAPERS_BUDGET = 32
_PAPERS_SIDE = 224
_CELL_PIXELS = 32


def encoder(bench: Bench) -> Iterator[Figure]:
    if bench.settings.encoder == "none":
        return
    folder, note = model_folder(bench.settings.encoder, bench.scratch)
    ours = Encoder(bench.settings.replace(encoder=folder, pooling="class"), bench.device)
    stock = _StockModel(folder, bench.device)
    for count in (1, _BATCH_SIZE[bench.device.type]):
        images = _images(count, 640, 480)
        pixels = _stock_input(ours, images)
        figure = bench.timed(
            f"encoder_{count}",
            functools.partial(ours, images),
            "stock float32 transformers",
            functools.partial(stock, pixels),
        )
        cosine = cosine_similarity(ours(images), stock(pixels)).min()
        yield figure._replace(note=f"{ours.dtype}, cosine {cosine:.4f} {note}".strip())
    if bench.quick:
        return
    if ours.dtype == torch.int8:
        yield _against_onnx_runtime(bench, ours, stock)
    yield _papers_chunk(bench)


@functools.cache
def model_folder(name: str, scratch: Path) -> tuple[str, str]:
    """A folder with the model, and a note. Weights do not change the time, so none is fetched."""
    if files := model_files(name):
        return str(files[0].parent), ""
    if name not in _ARCHITECTURES:
        return name, ""
    from transformers import Dinov2Config, Dinov2Model

    folder = scratch / Path(name).name
    torch.manual_seed(0)
    Dinov2Model(Dinov2Config(**_ARCHITECTURES[name])).save_pretrained(folder)
    return str(folder), "seeded weights"


def papers_ms_per_frame(bench: Bench) -> float:
    """From one batch and one update, since each frame costs it the same. It is spared resizing."""
    folder, _ = model_folder(BASE, bench.scratch)
    stock = _StockModel(folder, bench.device)
    batch_size = _BATCH_SIZE[bench.device.type]
    pixels = torch.zeros((batch_size, 3, _PAPERS_SIDE, _PAPERS_SIDE), device=bench.device)
    stock(pixels[:1] if bench.device.type == "cpu" else pixels)
    encoding_ms = bench.once(functools.partial(stock, pixels))
    poses, features = walk(_PAPERS_BUDGET + CHUNK)
    scoring_ms = bench.once(functools.partial(reference.retained, poses, features, bench.settings))
    return encoding_ms / batch_size + scoring_ms / CHUNK


def stock_cpu_ms_per_frame(bench: Bench) -> float:
    """The CPU time of the settings' model in transformers, in batches. It is spared resizing."""
    folder, _ = model_folder(bench.settings.encoder, bench.scratch)
    ours = Encoder(bench.settings.replace(encoder=folder), bench.device)
    stock = _StockModel(folder, bench.device)
    pixels = _stock_input(ours, _images(_BATCH_SIZE[bench.device.type], 640, 480))
    stock(pixels[:1])
    return cpu_ms(functools.partial(stock, pixels)) / len(pixels)


def cpu_ms(work: Callable[[], object]) -> float:
    """The CPU time of one call, over all threads."""
    started = time.process_time()
    work()
    return 1000 * (time.process_time() - started)


class _StockModel(torch.nn.Module):
    """transformers' own DINOv2, from (N,3,H,W) pixels to class tokens."""

    def __init__(self, folder: str, device: torch.device) -> None:
        from transformers import AutoModel

        super().__init__()
        self.model = AutoModel.from_pretrained(folder).to(device).requires_grad_(False)
        self.eval()

    def forward(self, pixels: torch.Tensor) -> Any:
        return self.model(pixels).pooler_output


def _stock_input(ours: Encoder, images: list[torch.Tensor]) -> torch.Tensor:
    """A baseline is spared the resizing that ours does."""
    pixels = ours.prepared([image.to(ours.device) for image in images])
    return pixels.permute(0, 3, 1, 2).contiguous()


def _against_onnx_runtime(bench: Bench, ours: Encoder, stock: _StockModel) -> Figure:
    images = _images(1, 640, 480)
    pixels = _stock_input(ours, images)
    quantised = _exported_in_int8(stock, pixels, bench.scratch)
    figure = bench.timed(
        "encoder_1_int8",
        functools.partial(ours, images),
        "the stock model in ONNX Runtime, through its dynamic int8 quantiser",
        quantised,
    )
    cosine = cosine_similarity(torch.from_numpy(quantised()[0]), stock(pixels)).min()
    return figure._replace(note=f"its cosine is {cosine:.4f}")


def _exported_in_int8(stock: _StockModel, pixels: torch.Tensor, scratch: Path) -> Callable[[], Any]:
    # Our int8 encoder has loaded it already, with its reports turned off.
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    exported, quantised = scratch / "stock.onnx", scratch / "stock_int8.onnx"
    # From 2.9 on, torch's default exporter needs a further package.
    choice: dict[str, Any] = {"dynamo": False} if torch.__version__ >= "2.9" else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(stock, (pixels,), str(exported), input_names=["pixels"], **choice)
    quantize_dynamic(
        exported, quantised, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(quantised, options, providers=["CPUExecutionProvider"])
    return functools.partial(session.run, None, {"pixels": pixels.numpy()})


def _papers_chunk(bench: Bench) -> Figure:
    folder, note = model_folder(BASE, bench.scratch)
    memory = Memory(
        bench.settings,
        policy="keepsake",
        budget=_PAPERS_BUDGET,
        encoder=folder,
        preprocess="crop",
        encoder_size=_PAPERS_SIDE,
    )
    memory.load_encoder()
    poses, _ = walk(CHUNK)
    update = functools.partial(memory.update, poses, _images(CHUNK, 640, 352))
    times = [bench.once(update) for _ in range(_CHUNK_REPEATS[bench.device.type])]
    baseline = CHUNK * papers_ms_per_frame(bench)
    return Figure(f"base_chunk_{CHUNK}", float(np.median(times)), PAPERS_PATH, baseline, note=note)


def _images(count: int, width: int, height: int) -> list[torch.Tensor]:
    """Seeded patterns of coloured squares."""
    shape = (count, height // _CELL_PIXELS, width // _CELL_PIXELS, 3)
    cells = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    return list(torch.from_numpy(cells.repeat(_CELL_PIXELS, 1).repeat(_CELL_PIXELS, 2)))
