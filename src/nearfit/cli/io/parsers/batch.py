"""Parsing the columns of a batch, each with its own parser."""

from collections.abc import Mapping

import polars as pl

from nearfit.cli.io.bundles import bundles
from nearfit.cli.io.parsers.dates import DateParser
from nearfit.cli.io.parsers.labels import LabelParser
from nearfit.cli.io.parsers.numbers import NumberParser, plain_numbers
from nearfit.cli.io.parsers.vectors import BitsParser, VectorParser
from nearfit.cli.io.source import TYPED

Parser = NumberParser | DateParser | LabelParser | VectorParser | BitsParser
Parsers = Mapping[str, Parser]
"""How to read each column in use, by its key."""

_MANY_COLUMNS = 16


def parse(parser: Parser, cells: Mapping[str, pl.Series], key: str) -> pl.Series:
    """The values of one column of a batch."""
    if isinstance(parser, NumberParser) and TYPED + key in cells:
        return parser(cells[key], cells[TYPED + key]).alias(key)
    return parser(cells[key]).alias(key)


def parse_plain(parsers: Parsers, cells: Mapping[str, pl.Series]) -> dict[str, pl.Series]:
    """Parse the plain numeric columns of a wide batch together. `parse` must do the others."""
    numeric = {
        key: parser
        for key, parser in parsers.items()
        if isinstance(parser, NumberParser)
        and not (parser.sign or parser.unit or parser.reads_durations or TYPED + key in cells)
    }
    values: dict[str, pl.Series] = {}
    if len(numeric) < _MANY_COLUMNS:
        return values
    for bundle in bundles(cells[key] for key in numeric):
        dtype = bundle.cells.dtype
        if len(bundle.columns) > 1 and (dtype.is_numeric() or dtype in (pl.String, pl.Boolean)):
            values |= plain_numbers(bundle, numeric)
    return values


def assumed(parsers: Parsers, names: Mapping[str, str]) -> list[str]:
    """Notes on what the parsers have assumed, such as the order in dates."""
    return [
        remark.format(repr(names[key]))
        for key, parser in parsers.items()
        if isinstance(parser, NumberParser | DateParser)
        for remark in parser.remarks()
    ]
