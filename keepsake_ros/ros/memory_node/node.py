"""The lifecycle node."""

import gc
import sys
import time
from typing import Any, NoReturn

from rcl_interfaces.msg import SetParametersResult
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from keepsake_ros.errors import InputError, KeepsakeError, for_the_log
from keepsake_ros.ros.context import Spinner, exit_now, ros_context
from keepsake_ros.ros.memory_node.server import LIVE_SETTINGS, MemoryServer
from keepsake_ros.ros.parameters import declare_settings, warn_of_unused_files, with_changes
from keepsake_ros.ros.resources import RosResources
from keepsake_ros.settings.combined import Settings
from keepsake_ros.settings.own_code import refuse_import_path

# These may name a class to import, which only whoever starts the process may choose.
_MAY_NAME_CODE = ("policy", "rule")
# For the last replies and diagnostics to leave.
_FAREWELL_SECONDS = 0.1
# At Python's 5 ms, a long query on its own thread would cost a callback that long for each of its
# calls that releases the GIL.
_THREAD_SWITCH_SECONDS = 0.0005


class KeepsakeNode(LifecycleNode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("keepsake", automatically_declare_parameters_from_overrides=True)
        self._resources = RosResources(self)
        self._server: MemoryServer | None = None
        self._given_at_start = declare_settings(self, Settings).given
        self.add_on_set_parameters_callback(self._check_parameters)

    @property
    def settings(self) -> Settings:
        values = {name: self.get_parameter(name).value for name in Settings.fields}
        # A field of view that nobody chose gives way to the one that the images show.
        if "fov_deg" not in self._given_at_start and values["fov_deg"] == Settings().fov_deg:
            del values["fov_deg"]
        return Settings.parse(values)

    def on_configure(self, state: Any) -> Any:
        try:
            self._server = MemoryServer(self._resources, self.settings)
        except Exception as error:
            # rclpy would swallow it.
            self.get_logger().error(for_the_log(error))
            self.on_cleanup(state)
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: Any) -> Any:
        assert self._server is not None
        self._server.activate()
        memory = self._server.memory
        self.get_logger().info(
            f"keeping {memory.settings.budget} keyframes on {memory.device}, "
            f"with the encoder {memory.settings.encoder}"
        )
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: Any) -> Any:
        assert self._server is not None
        self._server.deactivate()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: Any) -> Any:
        if self._server is not None:
            self._server.finish_queue()
        self._resources.close()
        self._server = None
        # Callbacks form cycles, which would hold the keyframes and the encoder on the device.
        gc.collect()
        return TransitionCallbackReturn.SUCCESS

    def on_shutdown(self, state: Any) -> Any:
        return self.on_cleanup(state)

    def on_error(self, state: Any) -> Any:
        return self.on_cleanup(state)

    def stop(self, spinner: Spinner) -> None:
        """After a signal: finishes the queue as far as shutdown_timeout allows, and saves."""
        server = self._server
        if server is None:
            return
        server.begin_exit()
        # Callbacks go on, so that callers get their replies and late frames are counted.
        deadline = spinner.interrupted_at + self.settings.shutdown_timeout
        spinner.spin_until(lambda: server.is_idle or time.monotonic() > deadline)
        # A lifecycle manager may have cleaned up in the meantime.
        if server is self._server:
            server.end_exit()
            farewell = time.monotonic() + _FAREWELL_SECONDS
            spinner.spin_until(lambda: time.monotonic() > farewell)
        self._resources.close()

    def _check_parameters(self, parameters: list[Any]) -> Any:
        try:
            self._apply({p.name: p.value for p in parameters if p.name in Settings.fields})
        except KeepsakeError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _apply(self, changes: dict[str, object]) -> None:
        before = self.settings
        settings = with_changes(before, changes)
        for name in _MAY_NAME_CODE:
            refuse_import_path(getattr(settings, name), name, allowed=getattr(before, name))
        if self._server is None or settings == before:
            return
        if settings.replace(**before.values(LIVE_SETTINGS)) != before:
            raise InputError(
                f"settings other than {', '.join(LIVE_SETTINGS)} change only while "
                "unconfigured: deactivate and clean up"
            )
        self._server.change(settings)


def run(arguments: list[str]) -> NoReturn:
    """Runs the node until a signal, and ends the process."""
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    with ros_context(arguments, receives_camera=True):
        node = KeepsakeNode()
        warn_of_unused_files(node, arguments)
        has_failed = node.settings.autostart and not _started(node)
        if not has_failed:
            spinner = Spinner(node)
            spinner.spin_until_interrupted()
            node.stop(spinner)
            spinner.close()
            node.destroy_node()
    # An abandoned update or a long query may still be running, and Python would wait for it.
    exit_now(1 if has_failed else 0)


def _started(node: KeepsakeNode) -> bool:
    transitions = (node.trigger_configure, node.trigger_activate)
    return all(transition() == TransitionCallbackReturn.SUCCESS for transition in transitions)
