"""What every executable does around its work."""

import os
import sys
from collections.abc import Callable

from keepsake_ros.errors import KeepsakeError


def guarded(name: str, work: Callable[[], int]) -> int:
    """Turns a user's mistake into one message and an exit status."""
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    try:
        return work()
    except (KeepsakeError, OSError) as error:
        print(f"{name}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
