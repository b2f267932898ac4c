"""Lists every setting with its default and range."""

import argparse
import json
from typing import Any

from keepsake_ros.generation.settings import GeneratorNodeSettings
from keepsake_ros.schema import Schema
from keepsake_ros.settings.camera import CameraSettings
from keepsake_ros.settings.memory import MemorySettings
from keepsake_ros.settings.node import NodeSettings, ProcessSettings
from keepsake_ros.simulation.settings import SimulatorNodeSettings

# The other two nodes share some names with the memory's, so theirs get a prefix here.
_SECTIONS: dict[type[Schema], str] = {
    MemorySettings: "",
    CameraSettings: "",
    NodeSettings: "",
    ProcessSettings: "",
    SimulatorNodeSettings: "simulator.",
    GeneratorNodeSettings: "generator.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Each is a ROS parameter, a keyword in Python and an option of replay."


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        prefix + name: {
            "section": section.__doc__,
            "default": field.default,
            "range": field.range,
            "choices": field.choices,
            "description": field.description,
        }
        for section, prefix in _SECTIONS.items()
        for name, field in section.fields.items()
    }


def describe(result: dict[str, Any]) -> str:
    """Markdown, which docs/settings.md holds."""
    lines = []
    section = None
    for name, setting in result.items():
        if setting["section"] != section:
            section = setting["section"]
            lines += ["", f"## {section}", "", "| Name | Default | Allowed | Meaning |"]
            lines.append("|---|---|---|---|")
        allowed = ", ".join(setting["choices"])
        if setting["range"]:
            allowed = "{:g} to {:g}".format(*setting["range"])
        own_name = name.rpartition(".")[2]
        default = json.dumps(setting["default"])
        lines.append(f"| `{own_name}` | `{default}` | {allowed} | {setting['description']} |")
    return "\n".join(lines[1:])
