"""Typed, described and range-checked settings.

It needs only the standard library, so that the memory runs wherever torch does.
"""

import difflib
import math
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar, get_args

from keepsake_ros.errors import InputError

SchemaT = TypeVar("SchemaT", bound="Schema")
_FLAGS = {"true": True, "false": False, "1": True, "0": False}


class Field(NamedTuple):
    default: Any
    description: str
    range: tuple[Any, Any] | None = None
    type: Any = None
    # Text with commas, which may also be given as a list.
    is_list: bool = False

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self.type)

    def checked(self, value: object) -> object:
        """Text is converted, as it comes from a command line. A ValueError says what is wanted."""
        if self.range:
            return self._number(value, *self.range)
        if self.type is bool:
            if str(value).lower() not in _FLAGS:
                raise ValueError("true or false")
            return _FLAGS[str(value).lower()]
        if self.choices and not (isinstance(value, str) and value in self.choices):
            raise ValueError(f"{', '.join(map(repr, self.choices[:-1]))} or {self.choices[-1]!r}")
        if self.is_list and isinstance(value, list):
            return ",".join(map(str, value))
        if isinstance(value, Real):
            raise ValueError("some text: put it in quotes, and in a shell in two kinds, as \"'7'\"")
        if not isinstance(value, str | Path) or (self.default and value == ""):
            raise ValueError("some text")
        return str(value)

    def _number(self, value: Any, low: float, high: float) -> object:
        try:
            usable = isinstance(value, str | Real) and not isinstance(value, bool)
            number = float(value) if usable else math.nan
        except (ValueError, OverflowError):
            number = math.nan
        if not low <= number <= high or self.type(number) != number:
            raise ValueError(
                f"{'an integer' if self.type is int else 'a number'} from {low:.10g} to {high:.10g}"
            )
        return self.type(number)


def number(default: float, low: float, high: float, description: str) -> Any:
    return Field(default, description, (low, high))


def option(default: object, description: str) -> Any:
    return Field(default, description)


def listing(description: str) -> Any:
    return Field("", description, is_list=True)


class Schema:
    """Immutable. Subclasses declare annotated attributes with `number`, `option` and `listing`."""

    fields: ClassVar[dict[str, Field]] = {}
    # The values that were set explicitly.
    given: dict[str, object]

    def __init_subclass__(cls) -> None:
        cls.fields = {
            n: f for base in reversed(cls.__bases__) for n, f in getattr(base, "fields", {}).items()
        }
        for name, field in list(vars(cls).items()):
            if isinstance(field, Field):
                cls.fields[name] = field._replace(type=cls.__annotations__[name])
                setattr(cls, name, field.default)

    def __init__(self, /, **values: object) -> None:
        """Raises one InputError that lists every fault."""
        given, faults = {}, []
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
        return cls(**{str(name): value for name, value in values.items()})

    def replace(self: SchemaT, /, **changes: object) -> SchemaT:
        return self.parse(self.given | changes)

    def values(self, names: Iterable[str] | None = None) -> dict[str, object]:
        wanted = self.fields if names is None else set(names)
        return {name: getattr(self, name) for name in self.fields if name in wanted}

    def __setattr__(self, name: str, value: object) -> None:
        raise InputError(f"settings cannot change: use replace({name}=...)")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and self.values() == other.values()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{n}={v!r}' for n, v in self.values().items())})"


def nearest_name(name: str, names: Iterable[str], cutoff: float) -> str | None:
    return next(iter(difflib.get_close_matches(name, list(names), n=1, cutoff=cutoff)), None)
