"""Hands over to the generated `srv` package. Under colcon, that package hides this file."""

from typing import TYPE_CHECKING, Any

from keepsake_ros.interfaces import hand_over

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...


hand_over(__name__)
