"""Short columns laid end to end, so that one call of Polars serves thousands of them.

A call takes tens of microseconds however short its column. In a wide table, that overhead would be
nearly all the time spent.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from itertools import compress

import numpy as np
import polars as pl

from nearfit.core.arrays import Array

_MOST_CELLS = 1 << 17


class Bundle:
    """Columns of one type and length. `cells` holds them end to end."""

    def __init__(self, columns: list[pl.Series]) -> None:
        self.columns, self.height = columns, len(columns[0])
        self.cells = pl.concat(columns, rechunk=True) if len(columns) > 1 else columns[0]

    def table(self, values: pl.Series) -> Array:
        """Reshape `values`, one for each cell, into an array with a row for each column."""
        return values.to_numpy().reshape(len(self.columns), self.height)

    def any(self, mask: pl.Series) -> list[bool]:
        """For each column, whether `mask` holds for one of its cells."""
        if len(self.columns) == 1:
            return [mask.any()]
        return list(map(bool, np.asarray(self.table(mask.fill_null(False)).any(axis=1))))

    def split(self, values: pl.Series, chosen: Iterable[bool]) -> dict[str, pl.Series]:
        """Cut `values`, one for each cell, into columns, and return the `chosen` ones by name."""
        names = compress(enumerate(column.name for column in self.columns), chosen)
        return {
            name: values.slice(place * self.height, self.height).alias(name)
            for place, name in names
        }


def bundles(columns: Iterable[pl.Series]) -> Iterator[Bundle]:
    """Bundle the columns of a table by type, keeping their order. A long one stays alone."""
    by_type = defaultdict(list)
    for column in columns:
        by_type[column.dtype].append(column)
    for alike in by_type.values():
        size = max(_MOST_CELLS // max(len(alike[0]), 1), 1)
        yield from (Bundle(alike[start : start + size]) for start in range(0, len(alike), size))


def text_columns(columns: Iterable[pl.Series]) -> list[pl.Series]:
    return [column for column in columns if isinstance(column.dtype, pl.String)]


def names_where(columns: Iterable[pl.Series], test: Callable[[pl.Series], pl.Series]) -> set[str]:
    """The names of the columns with a cell that passes `test`."""
    return {
        column.name
        for bundle in bundles(columns)
        for column in compress(bundle.columns, bundle.any(test(bundle.cells)))
    }


def rows_where(columns: Iterable[pl.Series], test: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Which rows have a cell that passes `test`. There is at least one column."""
    masks = (bundle.table(test(bundle.cells).fill_null(False)) for bundle in bundles(columns))
    return pl.Series(reduce(np.logical_or, (np.asarray(mask.any(axis=0)) for mask in masks)))


def replaced(columns: Iterable[pl.Series], others: Mapping[str, pl.Series]) -> pl.DataFrame:
    """The columns as a frame, with `others` in place of those that have their names."""
    return pl.DataFrame([others.get(column.name, column) for column in columns])
