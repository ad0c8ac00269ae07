"""Giving types to the columns of a text file, for formats that tell numbers from text."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np
import polars as pl

from nearfit.cli.io.bundles import Bundle, bundles, names_where, replaced, text_columns

_PLAIN_INTEGER = r"^(0|-?[1-9]\d{0,17})$"
_PLAIN_NUMBER = r"^-?((0|[1-9]\d{0,14})(\.\d+)?|\.\d+)([eE][-+]\d\d?)?$"


def as_numbers(table: pl.DataFrame) -> dict[str, pl.Series]:
    """The columns of text that lose nothing as numbers, converted. One that holds 007 is not."""
    typed: dict[str, pl.Series] = {}
    text = [column for column in text_columns(table) if column.null_count() < len(column)]
    for pattern, dtype in (_PLAIN_INTEGER, pl.Int64), (_PLAIN_NUMBER, pl.Float64):
        numerals = _all_matching(text, pattern)
        for bundle in bundles(column for column in text if column.name in numerals):
            numbers = bundle.cells.cast(dtype)
            kept = _are_kept(bundle, numbers) if dtype == pl.Float64 else repeat(True)
            typed |= bundle.split(numbers, kept)
        text = [column for column in text if column.name not in numerals]
    return typed


def common_types(parts: Iterable[pl.DataFrame], is_typed: bool) -> list[pl.DataType]:
    """For each column, one type that holds it in all the parts of a table.

    Unless the table `is_typed`, each part is first judged by `as_numbers`.
    """
    found: dict[str, set[pl.DataType]] = {}
    long = set[str]()  # with integers that a float would round
    for part in parts:
        for column in part if is_typed else replaced(part, as_numbers(part)):
            found.setdefault(column.name, set()).update([column.dtype] * bool(column.count()))
            if column.dtype.is_integer() and (column.cast(pl.Float64).abs() >= 2**53).any():
                long.add(column.name)

    def common(name: str) -> pl.DataType:
        dtypes = found[name] or {part[name].dtype}
        if pl.Float64() in dtypes and name in long:
            return pl.String()
        nanoseconds = [each for each in dtypes if getattr(each, "time_unit", "") == "ns"]
        empty = [pl.Series(dtype=each).to_frame() for each in nanoseconds or dtypes]
        return pl.concat(empty, how="vertical_relaxed").dtypes[0]

    return list(map(common, found))


def _all_matching(columns: list[pl.Series], pattern: str) -> set[str]:
    def fails(cells: pl.Series) -> pl.Series:
        return ~cells.str.contains(pattern)

    if columns and len(columns[0]) > 100:  # most text fails at once
        likely = _all_matching([column[:100] for column in columns], pattern)
        columns = [column for column in columns if column.name in likely]
    return {column.name for column in columns} - names_where(columns, fails)


def _are_kept(bundle: Bundle, numbers: pl.Series) -> list[bool]:
    """For each column, whether floats keep its digits, and tell codes such as 1.1 from 1.10."""
    places = pl.Series(np.arange(len(numbers), dtype=np.uint32) // bundle.height)
    frame = pl.DataFrame({"place": places, "text": bundle.cells, "number": numbers})
    long = frame.filter(bundle.cells.str.len_bytes() > 15)  # a float keeps any 15 digits
    changed = set(long["place"].filter(_digits(long["text"]) != _digits(long["number"])).unique())
    if len(bundle.columns) == 1:  # which is quicker without groups
        return [not changed and numbers.n_unique() == bundle.cells.n_unique()]
    counts = frame.group_by("place", maintain_order=True).n_unique().rows()
    return [place not in changed and texts == floats for place, texts, floats in counts]


def _digits(numbers: pl.Series) -> pl.Series:
    return numbers.cast(pl.String).str.replace_all(r"[eE].*|[-.]", "").str.strip_chars("0")
