"""Builds the message and service types on first use, where colcon has not.

Run as a module, it prints the shell variables that let other ROS tools find the result.
"""

import ctypes
import fcntl
import functools
import hashlib
import importlib
import importlib.metadata
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import keepsake_ros
from keepsake_ros.errors import KeepsakeError
from keepsake_ros.files import cache_folder

PACKAGE = Path(keepsake_ros.__file__).parent
_PYTHON_DIR = "python"
_BUILD_INPUTS = ("CMakeLists.txt", "package.xml", "cmake/**/*", "msg/*", "srv/*", "scripts/*")
_INSTALLED_AS_IS = ("config/*", "launch/*.py")


class RosUnavailableError(KeepsakeError, ImportError):
    """ROS is missing, or the interfaces could not be built."""


def share_folder() -> Path:
    """Where config/ and launch/ are: in a wheel, a checkout or a colcon install."""
    for folder in (PACKAGE / "share", PACKAGE.parent):
        if (folder / "package.xml").exists():
            return folder
    from ament_index_python.packages import get_package_share_directory

    return Path(get_package_share_directory("keepsake_ros"))


def hand_over(module: str) -> None:
    """Replaces a placeholder module with the generated package of the same name."""
    provide_interfaces()
    del sys.modules[module]
    importlib.import_module(module)


@functools.cache
def provide_interfaces() -> None:
    """Makes `keepsake_ros.msg`, `keepsake_ros.srv` and `tf2_msgs` importable.

    Raises RosUnavailableError without ROS, or if they cannot be built.
    """
    if importlib.util.find_spec("rclpy") is None:
        raise RosUnavailableError(
            "this needs ROS 2: source a distribution, or install keepsake_ros with its [ros] extra"
        )
    generated = _installed_interfaces()
    if generated is None or importlib.util.find_spec("tf2_msgs") is None:
        prefix = built_prefix()
        sys.path.append(str(prefix / _PYTHON_DIR))
        generated = generated or prefix / _PYTHON_DIR / "keepsake_ros"
        # ROS opens type support by bare name, which finds a library that is already loaded.
        for library in sorted(prefix.glob("lib/*__rosidl_typesupport_*.so")):
            ctypes.CDLL(str(library))
    keepsake_ros.__path__.insert(0, str(generated))


def _installed_interfaces() -> Path | None:
    """The package folder with the generated types, if colcon or ./run has put one on the path."""
    candidates = [PACKAGE, *(Path(entry, "keepsake_ros") for entry in sys.path)]
    return next((path for path in candidates if (path / "msg/__init__.py").exists()), None)


def built_prefix() -> Path:
    """An install prefix for these sources, this Python and this ROS, built if there is none."""
    source = share_folder()
    builds = Path(os.environ.get("KEEPSAKE_BUILD_DIR") or cache_folder()).absolute()
    prefix = builds / _fingerprint(source)
    finished = prefix / "finished"
    if finished.exists():
        return prefix
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / "lock").open("w") as lock:
        # Nodes that are launched together wait here for the first one's build.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            print("keepsake: building the ROS interfaces, once", file=sys.stderr)
            if _uses_wheels():
                _build(source / "cmake" / "tf2_msgs", prefix)
            # A colcon install has its own interfaces, and lacks only tf2_msgs.
            if (source / "CMakeLists.txt").exists():
                _build(source, prefix)
            finished.touch()
    return prefix


def _uses_wheels() -> bool:
    return importlib.util.find_spec("ros_wheels_bootstrapper") is not None


def _fingerprint(source: Path) -> str:
    """It changes whenever a build would."""
    numpy_major = importlib.metadata.version("numpy").split(".")[0]
    platform = (sys.prefix, sys.version, numpy_major, os.environ.get("ROS_DISTRO"))
    digest = hashlib.sha256(repr(platform).encode())
    for pattern in _BUILD_INPUTS + _INSTALLED_AS_IS:
        for file in sorted(filter(Path.is_file, source.glob(pattern))):
            digest.update(file.name.encode() + file.read_bytes())
    return digest.hexdigest()[:16]


def _prepended(paths: dict[str, list[Path]]) -> dict[str, str]:
    """Environment variables such as PATH, with these folders before their present values."""
    return {
        name: os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(name)]))
        for name, folders in paths.items()
    }


def _wheel_prefix() -> list[Path]:
    """Nothing sources the wheels, so we name their prefix to CMake and ament ourselves."""
    return [Path(sys.prefix)] if _uses_wheels() else []


def _build(source: Path, prefix: Path) -> None:
    environment = os.environ | _prepended(
        {
            "PATH": [Path(sys.executable).parent],
            "AMENT_PREFIX_PATH": _wheel_prefix(),
            "CMAKE_PREFIX_PATH": _wheel_prefix(),
        }
    )
    cmake = shutil.which("cmake", path=environment["PATH"])
    if cmake is None:
        raise RosUnavailableError("building the ROS interfaces needs cmake")
    with tempfile.TemporaryDirectory() as build:
        configure = [
            *("-S", str(source), "-B", build),
            *(["-GNinja"] if _uses_wheels() else []),
            f"-DCMAKE_INSTALL_PREFIX={prefix}",
            f"-DCMAKE_INSTALL_RPATH={prefix / 'lib'}",
            f"-DPYTHON_INSTALL_DIR={_PYTHON_DIR}",
            f"-DPython3_EXECUTABLE={sys.executable}",
            # Unoptimised, the converters copy images a hundred times more slowly.
            "-DCMAKE_BUILD_TYPE=Release",
            "-DBUILD_TESTING=OFF",
            "-DKEEPSAKE_INSTALL_PYTHON=OFF",
        ]
        install = ["--build", build, "--parallel", str(os.cpu_count()), "--target", "install"]
        log = prefix / "build.log"
        with log.open("w") as output:
            for arguments in (configure, install):
                command = [cmake, *arguments]
                if subprocess.call(command, env=environment, stdout=output, stderr=output):
                    raise RosUnavailableError(
                        "could not build the ROS interfaces, which needs a C++ compiler and "
                        f"Python's headers (build-essential and python3-dev). The log is {log}"
                    )


def _print_shell_environment() -> None:
    prefix = built_prefix()
    paths = {
        "AMENT_PREFIX_PATH": [prefix, *_wheel_prefix()],
        "CMAKE_PREFIX_PATH": [prefix, *_wheel_prefix()],
        "LD_LIBRARY_PATH": [prefix / "lib"],
        "PYTHONPATH": [PACKAGE.parent, prefix / _PYTHON_DIR],
    }
    for name, value in _prepended(paths).items():
        print(f"export {name}={shlex.quote(value)}")


if __name__ == "__main__":
    try:
        _print_shell_environment()
    except KeepsakeError as error:
        sys.exit(f"keepsake: {error}")
