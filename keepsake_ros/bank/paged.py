"""An array that never changes, and whose next version shares most of its memory."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

Rows: TypeAlias = NDArray[np.intp]

ROWS_PER_PAGE = 128
# To read more than this share of the rows, joining the pages first is quicker.
_SHARE_WORTH_JOINING = 0.1


class Paged(Sequence[Any]):
    """Rows in pages. Adding or removing one copies only its page, so branches share the rest.

    Index it as an array, by a row, a slice or an integer array of rows.
    """

    def __init__(self, pages: list[NDArray[Any]]) -> None:
        """There is at least one page. Only a sole page may be empty."""
        self.pages = pages
        self._starts = np.array([0, *map(len, pages)]).cumsum()
        self._length = int(self._starts[-1])

    @classmethod
    def of(cls, array: NDArray[Any]) -> "Paged":
        """It may keep the array, which must not change afterwards."""
        return cls(_pages_of(array))

    @classmethod
    def of_objects(cls, values: Sequence[Any]) -> "Paged":
        """With one entry for each value, even where the values are arrays themselves."""
        return cls.of(np.fromiter(values, dtype=object, count=len(values)))

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self.pages)

    @overload
    def __getitem__(self, rows: int | np.integer[Any]) -> Any: ...

    @overload
    def __getitem__(self, rows: slice) -> Any: ...

    @overload
    def __getitem__(self, rows: Rows) -> NDArray[Any]: ...

    def __getitem__(self, rows: Any) -> Any:
        if len(self.pages) == 1:
            return self.pages[0][rows]
        if isinstance(rows, slice):
            return self._gathered(np.arange(*rows.indices(len(self))))
        if isinstance(rows, int | np.integer):
            row = range(len(self))[rows]
            page = int(self._page_of(row))
            return self.pages[page][row - self._starts[page]]
        return self._gathered(np.asarray(rows))

    @property
    def row_bytes(self) -> int:
        first = self.pages[0]
        return first[:1].nbytes

    def whole(self) -> NDArray[Any]:
        """As one array, which is only to be read."""
        return self.pages[0] if len(self.pages) == 1 else np.concatenate(self.pages)

    def joined(self, other: "Paged") -> "Paged":
        if not len(self) or not len(other):
            return self if len(self) else other
        seam = np.concatenate([self.pages[-1], other.pages[0]])
        return Paged([*self.pages[:-1], *_pages_of(seam), *other.pages[1:]])

    def without(self, rows: Rows) -> "Paged":
        """The rows are ascending."""
        if not len(rows):
            return self
        pages = self.pages.copy()
        page_of_row = self._page_of(rows)
        # From the last, so that merging leaves the earlier pages' numbers as they are.
        for page in sorted(set(page_of_row.tolist()), reverse=True):
            staying = np.ones(len(pages[page]), bool)
            staying[rows[page_of_row == page] - self._starts[page]] = False
            pages[page] = pages[page][staying]
            _merge_if_small(pages, page)
        return Paged(pages)

    def _page_of(self, rows: Rows | int) -> Any:
        return self._starts.searchsorted(rows, side="right") - 1

    def _gathered(self, rows: Rows) -> NDArray[Any]:
        if rows.size > _SHARE_WORTH_JOINING * len(self):
            return self.whole()[rows]
        pages = self.pages
        page_of_row = self._page_of(rows.ravel())
        places = rows.ravel() - self._starts[page_of_row]
        row_shape = pages[0].shape[1:]
        values = np.empty((rows.size, *row_shape), pages[0].dtype)
        for index, (page, place) in enumerate(
            zip(page_of_row.tolist(), places.tolist(), strict=True)
        ):
            values[index] = pages[page][place]
        return values.reshape(*rows.shape, *row_shape)


def _pages_of(array: NDArray[Any]) -> list[NDArray[Any]]:
    if len(array) <= ROWS_PER_PAGE:
        return [array]
    # A view would keep the whole array alive.
    starts = range(0, len(array), ROWS_PER_PAGE)
    return [array[start : start + ROWS_PER_PAGE].copy() for start in starts]


def _merge_if_small(pages: list[NDArray[Any]], page: int) -> None:
    """With a neighbour, so that years of evictions do not leave a page for every row."""
    for first in (page, page - 1):
        pair = pages[first : first + 2] if first >= 0 else []
        if len(pair) == 2 and len(pair[0]) + len(pair[1]) <= ROWS_PER_PAGE:
            pages[first : first + 2] = [np.concatenate(pair)]
