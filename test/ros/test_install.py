"""The two ways to install, each run from outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest
from graph import chunk_of
from support import ROOT, camera


@pytest.fixture
def source(tmp_path):
    hidden = shutil.ignore_patterns(".*", "build", "install", "log", "*.egg-info", "__pycache__")
    return shutil.copytree(ROOT, tmp_path / "src/keepsake_ros", ignore=hidden)


def without_the_checkout():
    """The environment, less what ./run adds for this checkout."""
    built = os.environ.get("KEEPSAKE_BUILD_DIR", str(ROOT / "install"))

    def keep(entry):
        return entry != str(ROOT) and not entry.startswith(built)

    return {name: ":".join(filter(keep, value.split(":"))) for name, value in os.environ.items()}


def assert_it_remembers(graph):
    graph.add(chunk_of([camera(), camera(yaw=90)]))
    assert list(graph.retrieve(camera(yaw=80)).ids) == [1]


def test_colcon_builds_a_working_node(graph, source, tmp_path):
    environment = without_the_checkout()
    subprocess.run(["colcon", "build"], cwd=tmp_path, env=environment, check=True)
    shutil.rmtree(source)
    prefix = tmp_path / "install/keepsake_ros"
    assert (prefix / "share/keepsake_ros/launch/camera.launch.py").exists()
    environment["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    sourced = ["bash", "-c", 'source install/local_setup.bash && exec "$@"', "-"]
    program = (
        "import keepsake_ros.msg as m, keepsake_ros.memory as c; print(m.__file__, c.__file__)"
    )
    files = subprocess.check_output(
        [*sourced, "python3", "-c", program], cwd=tmp_path, env=environment, text=True
    )
    assert files.count(str(prefix)) == 2
    graph.start(command=[*sourced, prefix / "lib/keepsake_ros/keepsake_node"], env=environment)
    assert_it_remembers(graph)


@pytest.mark.slow
def test_a_wheel_is_pure_python_and_builds_its_interfaces_on_first_use(graph, source, tmp_path):
    pip, target = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "installed"
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, source], check=True)
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    subprocess.run([*pip, "install", "--no-deps", "--target", target, wheel], check=True)
    shutil.rmtree(source)
    environment = without_the_checkout() | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    environment["PYTHONPATH"] = ":".join(filter(None, [str(target), environment.get("PYTHONPATH")]))
    program = "import keepsake_ros.msg as m; print(m.__file__)"
    file = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True
    )
    assert file.startswith(str(tmp_path / "cache"))
    graph.start(command=[target / "bin/keepsake_node"], env=environment)
    assert_it_remembers(graph)
