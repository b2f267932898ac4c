"""Typed, described and range-checked settings.

It needs only the standard library, so that the memory runs wherever torch does.
"""

import difflib
import math
import re
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar, get_args

from keepsake_ros.errors import InputError

SchemaT = TypeVar("SchemaT", bound="Schema")
_FLAGS = {"true": True, "false": False, "1": True, "0": False}
_IMPORT_PATH = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")


class Field(NamedTuple):
    """One setting. Its type comes from the annotation in the schema."""

    default: Any
    description: str
    range: tuple[Any, Any] | None = None
    type: Any = None
    # Text with commas, which may also be given as a list.
    is_list: bool = False
    # For a setting that takes one of these names, or the import path of a user's class.
    built_in: tuple[str, ...] = ()

    @property
    def choices(self) -> tuple[str, ...]:
        return self.built_in or get_args(self.type)

    def checked(self, value: object) -> object:
        """Text is converted, as it comes from a command line. A ValueError says what is wanted."""
        if self.range:
            return self._number(value, *self.range)
        if self.type is bool:
            return self._flag(value)
        if self.built_in:
            return self._name_or_import_path(value)
        if self.choices:
            return self._choice(value)
        if self.is_list and isinstance(value, list):
            return ",".join(map(str, value))
        return self._text(value)

    def _number(self, value: Any, low: float, high: float) -> object:
        try:
            usable = isinstance(value, str | Real) and not isinstance(value, bool)
            number = float(value) if usable else math.nan
        except (ValueError, OverflowError):
            number = math.nan
        if not low <= number <= high or self.type(number) != number:
            kind = "an integer" if self.type is int else "a number"
            raise ValueError(f"{kind} from {low:.10g} to {high:.10g}")
        return self.type(number)

    def _flag(self, value: object) -> bool:
        if str(value).lower() not in _FLAGS:
            raise ValueError("true or false")
        return _FLAGS[str(value).lower()]

    def _name_or_import_path(self, value: object) -> str:
        if isinstance(value, type):
            value = import_path_of(value)
        if isinstance(value, str) and (value in self.built_in or _IMPORT_PATH.fullmatch(value)):
            return value
        names = ", ".join(map(repr, self.built_in))
        raise ValueError(f"{names} or a class at the top level of a module, as module:Class")

    def _choice(self, value: object) -> str:
        if isinstance(value, str) and value in self.choices:
            return value
        *others, last = map(repr, self.choices)
        raise ValueError(f"{', '.join(others)} or {last}")

    def _text(self, value: object) -> str:
        if isinstance(value, Real):
            raise ValueError("some text: put it in quotes, and in a shell in two kinds, as \"'7'\"")
        if not isinstance(value, str | Path) or (self.default and value == ""):
            raise ValueError("some text")
        return str(value)


def number(default: float, low: float, high: float, description: str) -> Any:
    """Declares an integer or a float from low to high, both included."""
    return Field(default, description, (low, high))


def option(default: object, description: str) -> Any:
    """Declares a flag, some text, or one of the values of a Literal."""
    return Field(default, description)


def listing(description: str) -> Any:
    """Declares text with commas, empty by default."""
    return Field("", description, is_list=True)


def name_or_class(default: str, names: Any, description: str) -> Any:
    """Declares one of a Literal's names, or `module:Class`. Checking it imports nothing."""
    return Field(default, description, built_in=get_args(names))


class Schema:
    """Immutable settings. Subclasses declare annotated attributes with the functions above."""

    fields: ClassVar[dict[str, Field]] = {}
    # The values that were set explicitly.
    given: dict[str, object]

    def __init_subclass__(cls) -> None:
        cls.fields = {}
        for base in reversed(cls.__bases__):
            cls.fields.update(getattr(base, "fields", {}))
        for name, field in list(vars(cls).items()):
            if isinstance(field, Field):
                cls.fields[name] = field._replace(type=cls.__annotations__[name])
                setattr(cls, name, field.default)

    def __init__(self, /, **values: object) -> None:
        """Takes settings by name. Raises one InputError that lists every bad value."""
        given = {}
        faults = []
        for name, value in values.items():
            if name not in self.fields:
                nearest = nearest_name(name, self.fields, cutoff=0)
                raise InputError(f"unknown setting {name!r}: the nearest is {nearest!r}")
            try:
                given[name] = self.fields[name].checked(value)
            except ValueError as wanted:
                faults.append(f"setting {name!r} is {value!r}, but should be {wanted}")
        if faults:
            raise InputError("; ".join(faults))
        vars(self).update(given, given=given)

    @classmethod
    def parse(cls: type[SchemaT], values: Mapping[Any, object]) -> SchemaT:
        """Settings from a mapping that a file gave, whose keys may not be text."""
        return cls(**{str(name): value for name, value in values.items()})

    def replace(self: SchemaT, /, **changes: object) -> SchemaT:
        """A copy with these changes, checked as when it was made."""
        return self.parse(self.given | changes)

    def values(self, names: Iterable[str] | None = None) -> dict[str, object]:
        """The values of these settings, or of all, defaults included."""
        wanted = self.fields if names is None else set(names)
        return {name: getattr(self, name) for name in self.fields if name in wanted}

    def __setattr__(self, name: str, value: object) -> None:
        raise InputError(f"settings cannot change: use replace({name}=...)")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and self.values() == other.values()

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value!r}" for name, value in self.values().items())
        return f"{type(self).__name__}({values})"


def import_path_of(own_class: type) -> str:
    return f"{own_class.__module__}:{own_class.__qualname__}"


def nearest_name(name: str, names: Iterable[str], cutoff: float) -> str | None:
    """The most similar of the names, if its similarity, from 0 to 1, reaches the cutoff."""
    matches = difflib.get_close_matches(name, list(names), n=1, cutoff=cutoff)
    return matches[0] if matches else None
