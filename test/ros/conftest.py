import importlib.util
from pathlib import Path

import pytest

from keepsake_ros.interfaces import provide_interfaces
from keepsake_ros.ros.transport import PROFILE_VARIABLE

HAS_ROS = importlib.util.find_spec("rclpy") is not None
if HAS_ROS:
    provide_interfaces()


class ModuleThatNeedsRos(pytest.Module):
    def collect(self):
        pytest.skip("rclpy is not installed")


def pytest_pycollect_makemodule(module_path, parent):
    """Without ROS these modules cannot be imported, and each is reported as skipped."""
    return None if HAS_ROS else ModuleThatNeedsRos.from_parent(parent, path=module_path)


@pytest.fixture(scope="session")
def _ros():
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    # A process reads its profile once, with its first node. Child processes must not inherit it.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(PROFILE_VARIABLE, str(Path(__file__).with_name("quick_discovery.xml")))
        rclpy.create_node("first").destroy_node()
    yield
    rclpy.shutdown()


@pytest.fixture
def graph(_ros, tmp_path):
    from graph import Graph

    graph = Graph(tmp_path)
    yield graph
    graph.close()
