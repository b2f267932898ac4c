"""Declares the settings schema as ROS parameters."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Any

import rclpy
import yaml
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor

from keepsake_ros.schema import Field, SchemaT
from keepsake_ros.settings.combined import ignoring, is_meant_for_us, ros_sections
from keepsake_ros.text import read_text

_ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides.")
# In a parameter file's node names, * stands for one part of the name and ** for any number.
_WILDCARDS = {"*": r"/\w+", "**": r"(/\w+)*"}


def node_with_settings(name: str, schema: type[SchemaT]) -> tuple[Any, SchemaT]:
    """A node whose parameters cannot change, since one of them may name code to load."""
    node = rclpy.create_node(name, automatically_declare_parameters_from_overrides=True)
    return node, declare_settings(node, schema, read_only=True)


def declare_settings(node: Any, schema: type[SchemaT], *, read_only: bool = False) -> SchemaT:
    """The node must have declared its overrides automatically, so that misspellings show."""
    given = {}
    for name, parameter in node.get_parameters_by_prefix("").items():
        if name.startswith(_ROS_OWN):
            continue
        if is_meant_for_us(name, schema):
            given[name] = parameter.value
        else:
            node.get_logger().warning(ignoring(name, schema))
        node.undeclare_parameter(name)
    settings = with_changes(schema(), given)
    for name, field in schema.fields.items():
        value = getattr(settings, name)
        node.declare_parameter(name, value, _descriptor(field, read_only), ignore_override=True)
    return settings


def warn_of_unused_files(node: Any, arguments: list[str]) -> None:
    """ROS ignores a parameter file without a word if it names no node, as in a wrong namespace."""
    name = node.get_fully_qualified_name()
    for flag, file in pairwise(arguments):
        if flag != "--params-file":
            continue
        # The base loader takes any tag, as ROS's own parser has just done.
        document = yaml.load(read_text(Path(file)), yaml.BaseLoader) or {}
        sections = [section for section, _ in ros_sections(document)]
        if not any(_matches(section, name) for section in sections):
            found = ", ".join(section.lstrip("/") for section in sections) or "no node"
            node.get_logger().warning(
                f"{file} sets nothing for {name}: it has sections for {found}. To use it, name "
                f"one '/**/{node.get_name()}'"
            )


def _matches(section: str, node_name: str) -> bool:
    parts = filter(None, section.split("/"))
    pattern = "".join(_WILDCARDS.get(part, f"/{re.escape(part)}") for part in parts)
    return bool(re.fullmatch(pattern, node_name))


def with_changes(settings: SchemaT, changes: dict[str, object]) -> SchemaT:
    """From the values of ROS parameters. Raises InputError for a bad one."""
    # ROS's YAML parser reads a bare y as true.
    if changes.get("up_axis") is True:
        changes = changes | {"up_axis": "y"}
    return settings.replace(**changes)


def _descriptor(field: Field, read_only: bool) -> Any:
    # rclpy would refuse 1 where it expects 1.0, so the schema checks the types of floats.
    is_float = field.type is float
    descriptor = ParameterDescriptor(
        description=field.description, dynamic_typing=is_float, read_only=read_only
    )
    if field.choices:
        descriptor.additional_constraints = f"One of: {', '.join(field.choices)}"
    if field.range:
        low, high = field.range
        if is_float:
            limits = FloatingPointRange(from_value=float(low), to_value=float(high))
            descriptor.floating_point_range = [limits]
        else:
            descriptor.integer_range = [IntegerRange(from_value=low, to_value=high, step=1)]
    return descriptor
