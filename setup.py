"""pip's entry point. The metadata is in pyproject.toml, and colcon uses CMakeLists.txt."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

ROS_FILES = ("CMakeLists.txt", "package.xml")
ROS_FOLDERS = ("cmake", "config", "launch", "msg", "scripts", "srv")


class BundleRosPackage(build_py):
    """Ships the ROS package's sources, so that its interfaces can be built on first use."""

    def run(self) -> None:
        super().run()
        share = Path(self.build_lib, "keepsake_ros", "share")
        for folder in ROS_FOLDERS:
            self.copy_tree(folder, str(share / folder))
        for file in ROS_FILES:
            self.copy_file(file, str(share / file))


setup(cmdclass={"build_py": BundleRosPackage})
