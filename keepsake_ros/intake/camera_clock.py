"""Tells a camera's stray stamps from a clock that really went back."""

from keepsake_ros.errors import InputError
from keepsake_ros.intake.messages import SECOND

# An image up to this much older than the last is out of order. Any older, and the clock went back.
_OUT_OF_ORDER = SECOND // 4
_CONFIRMING_IMAGES = 3


class CameraClock:
    def __init__(self) -> None:
        self._newest_ns: int | None = None
        self._jumped_from_ns: int | None = None
        self._images_since_jump = 0

    @property
    def has_just_confirmed_jump(self) -> bool:
        """A stray stamp must not cost the memory, so the stream has to go on from the new time."""
        return self._jumped_from_ns is not None and self._images_since_jump == _CONFIRMING_IMAGES

    def advance(self, stamp_ns: int) -> int:
        """The nanoseconds by which the clock went back, or 0.

        Raises InputError for a stamp that repeats or is out of order.
        """
        jump_ns = -1 if self._newest_ns is None else self._newest_ns - stamp_ns
        if 0 <= jump_ns <= _OUT_OF_ORDER:
            raise InputError(
                f"the camera's clock does not advance: an image stamped {stamp_ns / SECOND:.3f} s "
                f"follows one at {(stamp_ns + jump_ns) / SECOND:.3f} s. Images need the clock of tf"
            )
        if jump_ns > 0:
            self._jumped_from_ns = self._newest_ns
            self._images_since_jump = 0
        elif self._jumped_from_ns is not None and stamp_ns >= self._jumped_from_ns:
            self._jumped_from_ns = None
        self._images_since_jump += 1
        self._newest_ns = stamp_ns
        return max(jump_ns, 0)
