"""The status for a process whose exit the middleware holds up. It needs no rclpy."""

# Until the work is known to have succeeded.
_status = 1


def note_exit_status(status: int) -> None:
    global _status
    _status = status


def exit_status() -> int:
    return _status
