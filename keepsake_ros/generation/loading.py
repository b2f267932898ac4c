"""Makes a generator from its import path."""

import inspect
import pkgutil
import shlex
import sys
from pathlib import Path

import yaml

from keepsake_ros.errors import InputError
from keepsake_ros.generation.protocol import Generator
from keepsake_ros.generation.settings import GeneratorSettings


def load_generator(settings: GeneratorSettings) -> Generator:
    name, options = settings.generator, _keywords(settings.generator_options)
    # Last, so that a file here can be the generator but cannot stand in for a library.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        make = pkgutil.resolve_name(name)
        if "seed" in inspect.signature(make).parameters:
            options = {"seed": settings.seed} | options
        generator: Generator = make(**options)
    except Exception as error:
        raise InputError(
            f"cannot load the generator {name!r} ({error!r}). Name a class as module:Class, "
            "with the module installed, on PYTHONPATH or in this folder"
        ) from error
    if not callable(getattr(generator, "generate", None)):
        raise InputError(f"the generator {name!r} has no method generate(prompt)")
    return generator


def _keywords(text: str) -> dict[str, object]:
    try:
        pairs = [word.split("=", 1) for word in shlex.split(text)]
        return {name: yaml.safe_load(value) for name, value in pairs}
    except (ValueError, yaml.YAMLError):
        raise InputError(f"generator_options should be name=value pairs, not {text!r}") from None
