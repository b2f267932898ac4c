import time

from keepsake_ros.ros.memory_node.outputs.pace import Pace


def test_the_wait_grows_with_the_keyframes_that_were_sent(monkeypatch):
    pace = Pace()
    assert pace.is_due
    monkeypatch.setattr(time, "monotonic", lambda: 100.0)
    pace.note_message(4000)
    monkeypatch.setattr(time, "monotonic", lambda: 107.9)
    assert not pace.is_due
    monkeypatch.setattr(time, "monotonic", lambda: 108.0)
    assert pace.is_due
