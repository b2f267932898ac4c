"""pip's entry point. The metadata is in pyproject.toml, and colcon uses CMakeLists.txt."""

import sys
from pathlib import Path

import setuptools
from setuptools.command.build_py import build_py

ROS_FILES = ("CMakeLists.txt", "package.xml")
ROS_FOLDERS = ("cmake", "config", "launch", "msg", "scripts", "srv")
# As in pyproject.toml's [build-system].
OLDEST_SETUPTOOLS = 77


class BundleRosPackage(build_py):
    """Ships the ROS package's sources, so that its interfaces can be built on first use."""

    def run(self) -> None:
        super().run()
        share = Path(self.build_lib, "keepsake_ros", "share")
        for folder in ROS_FOLDERS:
            self.copy_tree(folder, str(share / folder))
        for file in ROS_FILES:
            self.copy_file(file, str(share / file))


# Ubuntu 22.04's pip lets the system's setuptools in, which would install an empty UNKNOWN-0.0.0.
if int(setuptools.__version__.partition(".")[0]) < OLDEST_SETUPTOOLS:
    sys.exit(
        f"keepsake_ros cannot be built with setuptools {setuptools.__version__}. "
        "Run `python3 -m pip install --upgrade pip`, and install again."
    )

setuptools.setup(cmdclass={"build_py": BundleRosPackage})
