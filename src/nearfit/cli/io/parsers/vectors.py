"""Cells that hold several coordinates: lists of numbers, and packed bits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from nearfit.cli.io.parsers.cells import present
from nearfit.cli.io.parsers.faults import BadCell, refuse_cells, refuse_values


@dataclass
class VectorParser:
    """Reads lists of numbers that have one length, such as embeddings, or else any."""

    length: int | None = None
    is_ragged: bool = False

    def __call__(self, cells: pl.Series) -> pl.Series:
        lists = cells.arr.to_list() if cells.dtype == pl.Array else cells
        if self.is_ragged:
            return lists
        if isinstance(lists.dtype, pl.List) and lists.dtype.inner.is_nested():
            raise BadCell(0, "is a list of lists; choose a metric that takes such series")
        lengths = lists.list.len()
        self.length = self.length or next(iter(lengths.drop_nulls()), None)
        differs = lengths.ne(self.length or 0) | lengths.eq(0)
        refuse_cells(differs, "must be as long as the first list, and not empty")
        return lists


@dataclass
class BitsParser:
    """Reads packed bits: integers of the cells' own size, or in text of the size of `word`."""

    codes: Sequence[str] = ()
    word: Any = pl.UInt64

    def __call__(self, cells: pl.Series) -> pl.Series:
        if cells.dtype.is_integer():
            return cells.cast(unsigned_type(cells.dtype), wrap_numerical=True)
        text = present(cells, self.codes)
        words = text.cast(self.word, strict=False)
        if self.word == pl.UInt64:  # databases store such hashes with a sign
            words = words.fill_null(self(text.cast(pl.Int64, strict=False)))
        refuse_values(
            words.is_null() & text.is_not_null(), f"is no whole number that {self.word} holds"
        )
        return words


def unsigned_type(dtype: Any) -> Any:
    """The unsigned integers of the size of a type, or of its lists' items; by default 64 bits."""
    dtype = getattr(dtype, "inner", dtype)
    sizes = [(pl.UInt8, pl.Int8), (pl.UInt16, pl.Int16), (pl.UInt32, pl.Int32)]
    return next((pair[0] for pair in sizes if dtype in pair), pl.UInt64)
