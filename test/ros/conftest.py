import importlib.util

import pytest

from keepsake_ros.ros.interfaces import provide_interfaces

if importlib.util.find_spec("rclpy") is None:
    collect_ignore_glob = ["*.py"]
else:
    provide_interfaces()


@pytest.fixture(scope="session")
def _ros():
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    yield
    rclpy.shutdown()


@pytest.fixture
def graph(_ros, tmp_path):
    from graph import Graph

    graph = Graph(tmp_path)
    yield graph
    graph.close()
