"""What every file format gives: the columns' names, and their cells in batches.

A batch is a Polars frame. Its columns are known by keys, "0", "1" and so on, because a file's own
names may repeat or look like patterns to Polars.
"""

import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from nearfit.core.errors import InputError

LINE = "line"
"""The column of a batch that says where each row is in the file."""

ROW = "row"
"""The column that counts data rows from 0, including those that were dropped."""

TYPED = "typed"
"""A prefix to a key, for the typed numbers in a workbook's column that also holds text."""

Types = dict[str, pl.DataType | None]
"""For some columns by key, the numeric type in which to deliver them, or None for text."""


class NoSuchColumn(InputError):
    """A name or position that a table lacks."""


@dataclass
class TableSource:
    """An open file: its `first` batch, and the others from `rest(as_numbers)`.

    `as_numbers` names columns that may be delivered as numbers instead of text, which is quicker.
    The caller adds to it while iterating, as it learns which columns hold only plain numbers.
    """

    names: list[str] | None
    first: pl.DataFrame
    rest: Callable[[Types], Iterable[pl.DataFrame]] = lambda _: ()
    line_word: str = "row"  # what messages call the unit of `LINE`
    separator: str | None = None  # only delimited text has one
    assumptions: list[str] = field(default_factory=list)
    options_used: Collection[str] = ()  # as `Dialect.unused` takes them
    index_names: Collection[str] = ()  # the columns that were a pandas index
    late_names: list[str] = field(default_factory=list)  # fields met too late to be columns
    units: list[str] = field(default_factory=list)  # one for each column, or an empty list
    units_line: int = 0  # the line just below the header
    may_have_notes: bool = False  # or further tables, below the data
    empty_advice: str = ""  # on what the format shows as empty, though it may look filled
    misfits: dict[int, str] = field(default_factory=dict)  # an error for each line of wrong length


def plain_name(name: str) -> str:
    """A column's name with single spaces, and without 'single' quotes round it."""
    name = " ".join(name.split())
    return name[1:-1] if len(name) > 2 and name[0] == name[-1] == "'" else name


def fold(name: str) -> str:
    """A name without what typing varies: case, spacing and the form of its letters."""
    return plain_name(unicodedata.normalize("NFKC", name).casefold())


def keys(width: int) -> list[str]:
    """The keys of a table's columns."""
    return [str(place) for place in range(width)]


def numbered(frame: pl.DataFrame, first: int) -> pl.DataFrame:
    """`frame` as a batch: with keys for names, and line numbers that start at `first`."""
    batch = frame.clone()
    batch.columns = keys(frame.width)
    return batch.hstack([pl.Series(LINE, np.arange(first, first + frame.height))])


def stacked(batches: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Batches as one frame.

    If a column has nanoseconds or large integers in some batch, the other batches get that type
    too, unless it would change their values.
    """
    parts = list(batches)
    for key, *dtypes in zip(parts[0].columns, *(part.dtypes for part in parts), strict=True):
        exact = [t for t in dtypes if t.is_integer() or getattr(t, "time_unit", "") == "ns"]
        if 0 < len(exact) < len(dtypes):
            cast = [part[key].cast(exact[-1], strict=False) for part in parts]
            pairs = list(zip(parts, cast, strict=True))
            if all(new.cast(part[key].dtype).equals(part[key]) for part, new in pairs):
                parts = [part.with_columns(new) for part, new in pairs]
    return pl.concat(parts, how="vertical_relaxed")
