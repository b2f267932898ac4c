"""Lists every setting with its default and range."""

import argparse
import json
from typing import Any, get_args

from keepsake_ros.settings import SECTIONS, number_range


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Each is a ROS parameter, a keyword in Python and an option of replay."


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        name: {
            "section": section.__doc__,
            "default": field.default,
            "range": number_range(field),
            "choices": get_args(field.annotation),
            "description": field.description,
        }
        for section in SECTIONS
        for name, field in section.model_fields.items()
    }


def describe(result: dict[str, Any]) -> str:
    """Markdown, which docs/settings.md holds."""
    lines, section = [], None
    for name, setting in result.items():
        if setting["section"] != section:
            section = setting["section"]
            lines += ["", f"## {section}", "", "| Name | Default | Allowed | Meaning |"]
            lines.append("|---|---|---|---|")
        allowed = ", ".join(setting["choices"])
        if setting["range"]:
            allowed = "{:g} to {:g}".format(*setting["range"])
        default = json.dumps(setting["default"])
        lines.append(f"| `{name}` | `{default}` | {allowed} | {setting['description']} |")
    return "\n".join(lines[1:])
