"""rclpy's start and end, for our own executables and commands."""

import atexit
import ctypes
import os
import re
import signal
import sys
import time
import traceback
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions

from keepsake_ros.errors import InputError
from keepsake_ros.ros.exit_status import exit_status, note_exit_status
from keepsake_ros.ros.transport import our_profile

# How long the middleware gets to take leave of its peers. It normally needs under a second.
_LEAVING_SECONDS = 3
# Python runs a signal's handler only once the executor wakes.
_WAKE_SECONDS = 0.1
# From Linux's <signal.h>: a timer calls a function on a new thread.
_SIGEV_THREAD = 2
# Fast DDS holds a lock on such a file for each shared-memory segment that it has made.
_SEGMENT_LOCK = re.compile(r"(?P<segment>/dev/shm/fast(rtps|dds)_[0-9a-f]+)_el")

_last_steps = ExitStack()
atexit.register(_last_steps.close)


@contextmanager
def ros_context(arguments: list[str], *, receives_camera: bool) -> Iterator[None]:
    """Starts rclpy for the block, and makes sure that the process can exit afterwards.

    Fast DDS 2.14 can spin for ever when a process's last node is destroyed while its peers leave
    too. So a hidden node outlives all others, and goes only when the process has nothing left to
    do, under a time limit. A process that meets the limit ends with the status last given to
    `note_exit_status`, or else with 1.
    """
    with our_profile(receives_camera=receives_camera):
        try:
            # rclpy's own handler would end the context while other threads still publish.
            rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
        except RuntimeError as error:
            raise InputError(f"bad ROS arguments: {str(error).partition(', at ')[0]}") from None
        last_node = _hidden_node()
        try:
            yield
        finally:
            _last_steps.callback(_leave_the_graph, last_node)
            rclpy.shutdown()


def exit_now(status: int) -> NoReturn:
    """Ends the process after `ros_context`, without waiting for threads that are still busy."""
    note_exit_status(status)
    _last_steps.close()
    os._exit(status)


def exit_within(seconds: int, status: int) -> None:
    """Ends the process with this status after that time, whatever it is doing then.

    rclpy holds the GIL while it destroys a node, so no Python thread or signal handler could do
    this. A POSIX timer calls C's `_exit` instead.
    """
    libc = ctypes.CDLL(None)
    event = _TimerEvent(argument=status, notify=_SIGEV_THREAD)
    event.function = ctypes.cast(libc._exit, ctypes.c_void_p)
    timer = ctypes.c_void_p()
    if libc.timer_create(time.CLOCK_MONOTONIC, ctypes.byref(event), ctypes.byref(timer)):
        raise OSError("cannot make the timer that limits this process's exit")
    # A struct itimerspec: the period, and then the delay, each in seconds and nanoseconds.
    once = (ctypes.c_long * 4)(0, 0, seconds, 0)
    libc.timer_settime(timer, 0, once, None)


class _TimerEvent(ctypes.Structure):
    """Linux's struct sigevent."""

    _fields_ = (
        ("argument", ctypes.c_long),
        ("signal", ctypes.c_int),
        ("notify", ctypes.c_int),
        ("function", ctypes.c_void_p),
        ("unused", ctypes.c_byte * 40),
    )


def _hidden_node() -> Any:
    return rclpy.create_node(
        f"_keepsake_{uuid.uuid4().hex[:8]}",
        use_global_arguments=False,
        enable_rosout=False,
        start_parameter_services=False,
        parameter_overrides=[Parameter("start_type_description_service", value=False)],
    )


def _leave_the_graph(last_node: Any) -> None:
    for stream in (sys.stdout, sys.stderr):
        # After SIGHUP the terminal is gone.
        with suppress(OSError):
            stream.flush()
    exit_within(_LEAVING_SECONDS, exit_status())
    last_node.destroy_node()
    _remove_our_segments()
    # Fast DDS's threads may still run, and C++'s static destructors would pull their data away.
    # This runs first among C's exit handlers, and is given the true status.
    libc = ctypes.CDLL(None)
    libc.on_exit(libc._exit, None)


def _remove_our_segments() -> None:
    """Fast DDS leaves them in memory until a reboot if anything still refers to a node."""
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            lock = _SEGMENT_LOCK.fullmatch(str(descriptor.readlink()))
            # It also opens the files of its peers, to see whether they are alive.
            if lock and "FLOCK" in Path("/proc/self/fdinfo", descriptor.name).read_text():
                Path(lock["segment"]).unlink()
                Path(lock.string).unlink()


class Spinner:
    """Runs a node's callbacks on this thread. From now on a signal only sets `interrupted_at`."""

    def __init__(self, node: Any) -> None:
        self._log = node.get_logger()
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        # The monotonic time of the first SIGINT, SIGTERM or SIGHUP.
        self.interrupted_at = 0.0
        signal.signal(signal.SIGINT, self._on_signal)
        signal.signal(signal.SIGTERM, self._on_signal)
        # nohup asks for the process to outlive its terminal.
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            signal.signal(signal.SIGHUP, self._on_signal)

    def spin_until(self, condition: Callable[[], object]) -> None:
        while not condition():
            try:
                self._executor.spin_once(timeout_sec=_WAKE_SECONDS)
            except Exception:
                # rclpy raises on an invalid lifecycle request. That must not cost the memory.
                self._log.error(traceback.format_exc())

    def spin_until_interrupted(self) -> None:
        self.spin_until(lambda: self.interrupted_at)

    def close(self) -> None:
        # Humble would wait for ever for a reply that is waiting for the worker.
        self._executor.shutdown(timeout_sec=0)

    def _on_signal(self, number: int, frame: object) -> None:
        self.interrupted_at = self.interrupted_at or time.monotonic()


def spin_until_interrupted(node: Any) -> None:
    """Runs the node's callbacks until SIGINT, SIGTERM or SIGHUP."""
    spinner = Spinner(node)
    spinner.spin_until_interrupted()
    spinner.close()
