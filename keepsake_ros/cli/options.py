"""The settings schema as command-line options."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from keepsake_ros.schema import Schema
from keepsake_ros.settings.combined import Settings


def add_settings(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    group = parser.add_argument_group("settings")
    group.add_argument("--config", type=Path, metavar="FILE", help="A YAML file of settings.")
    add_options(group, Settings, names)


def add_options(group: Any, schema: type[Schema], names: Iterable[str] | None = None) -> None:
    for name in schema.fields if names is None else names:
        field = schema.fields[name]
        flag = "--" + name.replace("_", "-")
        text = f"{field.description} Default: {field.default!r}."
        if field.type is bool:
            group.add_argument(flag, action=argparse.BooleanOptionalAction, help=text)
        else:
            group.add_argument(flag, metavar="|".join(field.choices) or "X", help=text)


def given_options(arguments: argparse.Namespace, schema: type[Schema]) -> dict[str, object]:
    given = {name: getattr(arguments, name, None) for name in schema.fields}
    return {name: value for name, value in given.items() if value is not None}


def settings_from(arguments: argparse.Namespace) -> Settings:
    """Options win over the file, and the file over the defaults."""
    base = Settings.from_file(arguments.config) if arguments.config else Settings()
    return base.replace(**given_options(arguments, Settings))
