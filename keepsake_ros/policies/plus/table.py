"""Arrays that share their rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Rows: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
Singles: TypeAlias = NDArray[np.float32]
TableT = TypeVar("TableT", bound="Table")


@dataclass(frozen=True, eq=False)
class Table:
    """Each field of a subclass is a NumPy array with one row for each item."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in vars(self).values())

    def take(self: TableT, rows: NDArray[Any] | slice) -> TableT:
        """The items at these indices or flags. Unless `rows` is a slice, they are copies."""
        return type(self)(*(column[rows] for column in vars(self).values()))

    @classmethod
    def joined(cls: type[TableT], tables: Sequence[TableT]) -> TableT:
        columns = zip(*(vars(table).values() for table in tables), strict=True)
        return cls(*map(np.concatenate, columns))
