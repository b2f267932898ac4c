import json
import os
from pathlib import Path

import pytest
import torch
from fake_cuda import FakeGpu, can_emulate
from hypothesis import HealthCheck, settings

from keepsake_ros.cli.main import main
from keepsake_ros.compute.device import limit_threads

pytest_plugins = ["skips"]

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"
# Humble always checks the types of message fields, and later distributions only on request.
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
# The commands set this too, but here another test may have imported transformers first.
os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
# The encoder sets this too, but another library may load ONNX Runtime first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Tests run side by side.
os.environ["OMP_NUM_THREADS"] = "1"
# Where a command takes every core, its idle threads must not spin on the other worker's.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
torch.set_num_threads(1)
os.environ["ROS_DOMAIN_ID"] = str(30 + os.getpid() % 60)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    # A test's examples share one device, and a busy machine is no fault of theirs.
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "fake_gpu" in item.fixturenames:
            item.add_marker("gpu")


@pytest.fixture(autouse=True)
def _one_thread_afterwards():
    """A command that takes every core would leave them to all the later tests of its process."""
    yield
    if torch.get_num_threads() > 1:
        limit_threads(1)


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("KEEPSAKE_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "conformance").is_dir():
        pytest.skip(f"the public data is not in {folder}: set KEEPSAKE_SHARED")
    return folder


@pytest.fixture
def fake_gpu():
    """Emulates CUDA during the test. `with fake_gpu.crossings() as found:` lists the transfers."""
    if not can_emulate():
        pytest.skip(f"CUDA cannot be emulated on torch {torch.__version__}")
    with FakeGpu().installed() as gpu:
        yield gpu


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Runs the test on the CPU and on CUDA, which is emulated where there is no GPU."""
    if request.param == "cuda" and not torch.cuda.is_available():
        request.getfixturevalue("fake_gpu")
    return request.param


@pytest.fixture(scope="session")
def dinov2_small():
    from huggingface_hub import snapshot_download

    name = "facebook/dinov2-small"
    try:
        snapshot_download(name, allow_patterns=["*.json", "*.safetensors"])
    except OSError as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")
    return name


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """A folder with the real architecture, small and with seeded weights."""
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("encoder")
    config = Dinov2Config(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, image_size=56)
    Dinov2Model(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def keepsake(capfd):
    """Runs a command with --json. Gives its object, or the message with which it failed."""

    def run(*arguments):
        capfd.readouterr()
        try:
            status = main([*map(str, arguments), "--json"])
        except SystemExit as exit:
            status = exit.code
        out, err = capfd.readouterr()
        if status == 0:
            return json.loads(out)
        assert out == ""
        assert err.count("\n") == 1
        return err

    return run
