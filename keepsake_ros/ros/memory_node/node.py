"""The lifecycle node."""

import gc
from typing import Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from keepsake_ros.errors import InputError, KeepsakeError, for_the_log
from keepsake_ros.ros.context import ros_context, spin_until_interrupted
from keepsake_ros.ros.memory_node.server import LIVE_SETTINGS, MemoryServer
from keepsake_ros.ros.parameters import declare_settings, with_changes
from keepsake_ros.ros.resources import RosResources
from keepsake_ros.settings.combined import Settings


class KeepsakeNode(LifecycleNode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("keepsake", automatically_declare_parameters_from_overrides=True)
        self._resources = RosResources(self)
        self._server: MemoryServer | None = None
        declare_settings(self, Settings)
        self.add_on_set_parameters_callback(self._check_parameters)

    @property
    def settings(self) -> Settings:
        return Settings.parse({n: self.get_parameter(n).value for n in Settings.fields})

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
        self._resources.close()
        self._server = None
        # Callbacks form cycles, which would hold the keyframes and the encoder on the device.
        gc.collect()
        return TransitionCallbackReturn.SUCCESS

    def on_shutdown(self, state: Any) -> Any:
        return self.on_cleanup(state)

    def on_error(self, state: Any) -> Any:
        return self.on_cleanup(state)

    def _check_parameters(self, parameters: list[Any]) -> Any:
        changes = {p.name: p.value for p in parameters if p.name in Settings.fields}
        try:
            before = self.settings
            settings = with_changes(before, changes)
            if self._server is not None and settings != before:
                if settings.replace(**before.values(LIVE_SETTINGS)) != before:
                    raise InputError(
                        f"settings other than {', '.join(LIVE_SETTINGS)} change only while "
                        "unconfigured: deactivate and clean up"
                    )
                self._server.change(settings)
        except KeepsakeError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)


def run(arguments: list[str]) -> int:
    with ros_context(arguments, receives_camera=True):
        node = KeepsakeNode()
        if node.settings.autostart:
            for transition in (node.trigger_configure, node.trigger_activate):
                if transition() != TransitionCallbackReturn.SUCCESS:
                    return 1
        spin_until_interrupted(node)
        node.on_cleanup(None)
        node.destroy_node()
        return 0
