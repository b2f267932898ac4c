"""All the settings together, and the files that hold them."""

import difflib
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from keepsake_ros.errors import InputError
from keepsake_ros.schema import Schema, nearest_name
from keepsake_ros.settings.camera import CameraSettings
from keepsake_ros.settings.memory import MemorySettings
from keepsake_ros.settings.node import NodeSettings, ProcessSettings
from keepsake_ros.text import read_text

# One wrong letter makes another word of a name this short, as with rate and gate.
_SHORT_NAME = 4


class ReplaySettings(ProcessSettings, CameraSettings, MemorySettings):
    """Everything that decides which frames of a recording are kept."""


class Settings(NodeSettings, ReplaySettings):
    """Every setting, by name, as in `Settings(budget=64)`. A bad one raises InputError."""

    @classmethod
    def from_file(cls, path: str | Path) -> "Settings":
        """Reads a YAML file of settings, either flat or as a ROS parameter file.

        Raises InputError if it cannot be read, or has an unknown name or a bad value.
        """
        text = read_text(Path(path))
        try:
            values = yaml.safe_load(text)
        except (yaml.YAMLError, ValueError) as error:
            raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
        return cls.parse(_parameters_in(values))


def is_meant_for_us(name: str, schema: type[Schema] = Settings) -> bool:
    """Whether it is a setting or a misspelling of one, not a parameter of some other node."""
    name = name.lower().replace("-", "_")
    return any(_could_mean(name, ours) for ours in schema.fields)


def _could_mean(name: str, ours: str) -> bool:
    """Whether it is our name, or has one letter added, missing or wrong, or letters swapped."""
    if sorted(name) == sorted(ours):
        return True
    if len(name) == len(ours) <= _SHORT_NAME:
        return False
    matches = difflib.SequenceMatcher(None, name, ours).get_matching_blocks()
    shared_letters = sum(match.size for match in matches)
    return max(len(name), len(ours)) - shared_letters <= 1


def ignoring(name: str, schema: type[Schema] = Settings) -> str:
    nearest = nearest_name(name, schema.fields, cutoff=0)
    return f"ignoring the parameter {name!r}, which is not this node's. The nearest is {nearest!r}"


def _parameters_in(document: object) -> dict[str, object]:
    if not isinstance(document, dict):
        raise InputError("a settings file should hold 'name: value' lines")
    if not any(isinstance(value, dict) for value in document.values()):
        return document
    sections = dict(ros_sections(document))
    ours = [name for name in sections if name.rsplit("/", 1)[-1] in ("**", "*", "keepsake")]
    if not ours:
        raise InputError("the settings file has no ros__parameters for 'keepsake' or '/**'")
    values = {}
    for name in ours:
        for key, value in sections[name].items():
            if key == "use_sim_time":
                continue
            if name.endswith("keepsake") or is_meant_for_us(str(key)):
                values[key] = value
            else:
                logging.getLogger("keepsake").warning(ignoring(str(key)))
    return values


def ros_sections(tree: dict[Any, Any], name: str = "") -> Iterable[tuple[str, dict[str, object]]]:
    """The node names in a ROS parameter file, each with its parameters."""
    for key, branch in tree.items():
        if key == "ros__parameters" and isinstance(branch, dict):
            yield name, branch
        elif isinstance(branch, dict):
            yield from ros_sections(branch, f"{name}/{key}")
