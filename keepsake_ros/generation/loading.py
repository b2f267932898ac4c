"""Makes a generator from its import path."""

import inspect
import json
import pkgutil
import shlex
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from keepsake_ros.errors import InputError, KeepsakeError
from keepsake_ros.generation.protocol import Generator
from keepsake_ros.generation.settings import GeneratorSettings


def load_generator(settings: GeneratorSettings) -> Generator:
    name, options = settings.generator, _keywords(settings.generator_options)
    # Last, so that a file here can be the generator but cannot stand in for a library.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        make = pkgutil.resolve_name(name)
        if "seed" in (signature := inspect.signature(make)).parameters:
            options = {"seed": settings.seed} | options
        signature.bind(**options)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        # The module was found and ran, so its name is not the fault.
        if any(frame.name == "<module>" for frame in traceback.extract_tb(error.__traceback__)):
            with users_code():
                raise
        raise InputError(
            f"cannot load the generator {name!r} ({error!r}). Name a class as module:Class, "
            "with the module installed, on PYTHONPATH or in this folder"
        ) from error
    with users_code():
        generator: Generator = make(**options)
    if not callable(getattr(generator, "generate", None)):
        raise InputError(f"the generator {name!r} has no method generate(prompt)")
    return generator


@contextmanager
def users_code() -> Iterator[None]:
    """A fault in it prints its traceback, which our commands would otherwise cut to one line."""
    try:
        yield
    except Exception as error:
        traceback.print_exc()
        raise KeepsakeError(f"the generator failed with {error!r}") from error


def _keywords(text: str) -> dict[str, object]:
    try:
        pairs = [word.split("=", 1) for word in shlex.split(text)]
        return {name: _value(value) for name, value in pairs}
    except ValueError:
        raise InputError(f"generator_options should be name=value pairs, not {text!r}") from None


def _value(text: str) -> object:
    """JSON, or else the text itself."""
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text
