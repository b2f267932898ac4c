"""Makes a generator from its import path."""

import inspect
import json
import pkgutil
import shlex
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from keepsake_ros.errors import InputError, KeepsakeError
from keepsake_ros.generation.protocol import Generator
from keepsake_ros.generation.settings import GeneratorSettings
from keepsake_ros.settings.own_code import search_working_folder


def load_generator(settings: GeneratorSettings) -> Generator:
    """Calls the named class with the options, and with the seed if it takes one.

    Raises:
        InputError: The name or the options are wrong.
        KeepsakeError: The generator's own code failed. Its traceback has been printed.
    """
    name = settings.generator
    options = _keywords(settings.generator_options)
    search_working_folder()
    try:
        make = pkgutil.resolve_name(name)
        signature = inspect.signature(make)
        if "seed" in signature.parameters:
            options.setdefault("seed", settings.seed)
        signature.bind(**options)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        if _arose_in_a_module(error):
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
    """Prints the traceback of a fault inside it, which our commands would cut to one line."""
    try:
        yield
    except KeepsakeError:
        # Our own errors already say what to do.
        raise
    except Exception as error:
        traceback.print_exc()
        raise KeepsakeError(f"the generator failed with {error!r}") from error


def _arose_in_a_module(error: Exception) -> bool:
    """Whether the module was found and began to run, so that its name is not the fault."""
    return any(frame.name == "<module>" for frame in traceback.extract_tb(error.__traceback__))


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
