"""What every executable does around its work."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable

from keepsake_ros.errors import KeepsakeError
from keepsake_ros.ros.exit_status import note_exit_status
from keepsake_ros.text import printable

_QUIET_LIBRARIES = {
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "TRANSFORMERS_VERBOSITY": "error",
    "OPENCV_LOG_LEVEL": "ERROR",
    "OPENCV_FFMPEG_LOGLEVEL": "-8",
}
# What a shell reports after Ctrl-C.
_INTERRUPTED_STATUS = 128 + signal.SIGINT


def guarded(name: str, work: Callable[[], int]) -> int:
    """Turns a user's mistake into one message and an exit status."""
    for variable, value in _QUIET_LIBRARIES.items():
        os.environ.setdefault(variable, value)
    # Python's last search for cycles, among all of torch's objects, only delays the exit.
    atexit.register(gc.freeze)
    # A plain kill then also stops our child processes, and closes files.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = _status_of(name, work)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    note_exit_status(status)
    return status


def _status_of(name: str, work: Callable[[], int]) -> int:
    try:
        return work()
    except (KeepsakeError, OSError) as error:
        print(f"{name}: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"{name}: interrupted", file=sys.stderr)
        return _INTERRUPTED_STATUS
