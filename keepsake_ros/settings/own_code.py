"""A user's own class, named by an import path such as `my_lab.policies:Newest`.

Importing runs code. So only the person who starts a program may name some: never a snapshot, and
never a request that arrives over ROS.
"""

import inspect
import pkgutil
import sys
from pathlib import Path
from typing import Any

from keepsake_ros.errors import InputError


def is_import_path(name: object) -> bool:
    return isinstance(name, str) and ":" in name


def refuse_import_path(name: object, what: str, allowed: str = "") -> None:
    """For names from outside the program. `allowed` is the one that it was started with."""
    if is_import_path(name) and name != allowed:
        raise InputError(
            f"the {what} {name!r} names code to load, which a request may not do: "
            f"give it as the setting {what!r} when starting"
        )


def search_working_folder() -> None:
    """Lets imports find a file here. It comes last, so that it cannot stand in for a library."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def load_class(path: str, base: type) -> Any:
    """Imports `module:Class`. Raises InputError unless it is a complete subclass of `base`."""
    what = base.__name__.lower()
    search_working_folder()
    try:
        found = pkgutil.resolve_name(path)
    except Exception as error:
        raise InputError(
            f"cannot load the {what} {path!r} ({error!r}). Name a class as module:Class, "
            "with the module installed, on PYTHONPATH or in this folder"
        ) from error
    if not (isinstance(found, type) and base in found.__mro__):
        raise InputError(
            f"the {what} {path!r} should be a subclass of keepsake_ros.{base.__name__}"
        )
    if inspect.isabstract(found):
        missing = ", ".join(sorted(vars(found)["__abstractmethods__"]))
        raise InputError(f"the {what} {path!r} should define: {missing}")
    return found
