"""Opening text with a row to a line: finding its separator and its header."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import polars as pl

from nearfit.cli.io.dialect import ROW_OPTIONS, SEPARATORS, TEXT_OPTIONS, WHITESPACE, Dialect
from nearfit.cli.io.formats.aligned import with_aligned_names
from nearfit.cli.io.formats.header import (
    TableLayout,
    find_layout,
    refuse_doubtful_top,
    with_names_from,
)
from nearfit.cli.io.formats.lines import QUOTED, TextLines
from nearfit.cli.io.formats.tokeniser import Tokeniser, csv_rows, words_of
from nearfit.cli.io.parsers.appearance import (
    HEAD_ROWS,
    Cells,
    filled_width,
    is_data,
    is_value,
    weight,
)
from nearfit.cli.io.source import TableSource, numbered
from nearfit.core.errors import InputError

MOST_COLUMNS = 20_000
_ONE_COLUMN = "\x1f"


def open_words(stream: BinaryIO, dialect: Dialect) -> TableSource:
    """A list with one word or phrase to a line, in which no character is special."""
    lines = pl.Series(re.split(r"\r\n|\r|\n", stream.read().decode("utf-8-sig")))
    start = dialect.skipped + bool(dialect.header)
    words = numbered(lines[start : dialect.last_line].to_frame(), start + 1).filter(
        pl.col("0") != ""
    )
    return TableSource(
        ["word"], words, line_word="line", assumptions=["one word a line"], options_used=ROW_OPTIONS
    )


def open_delimited(stream: BinaryIO, wanted: Sequence[str], dialect: Dialect) -> TableSource:
    """A table with any of the usual separators, perhaps below a title or comments."""
    lines = TextLines(stream, wanted, dialect)
    head = lines.head
    if "\0" in "".join(head[:1]):
        raise UnicodeError("its first line has NUL characters, as UTF-16 has")
    separator = dialect.sep or _declared_separator(head) or _find_separator(head, wanted, dialect)
    rows, ends = _head_rows(head, separator, dialect)
    if (widest := max(map(len, rows), default=0)) > MOST_COLUMNS:
        raise InputError(
            f"it has {widest:,} columns, and at most {MOST_COLUMNS:,} are read from text; give "
            "each row a line, or save it as .npy"
        )
    layout = find_layout(rows, wanted, dialect.header)
    if dialect.lines:
        above = _head_rows(list(lines.above), separator, dialect)[0]
        layout = with_names_from(above, layout, wanted, dialect.header)
    start = dialect.skipped + ends[layout.start]
    if not layout.width:
        raise InputError("it has no data")
    if dialect.header is None:
        refuse_doubtful_top(rows, layout)
    usual = next((row for row in range(layout.start, len(rows)) if is_data(rows[row])), 0)
    paddings = re.sub(QUOTED, "_", head[ends[usual]]).count(f"{separator} ")
    is_padded, fields = paddings >= max(layout.width - 1, 1), max(layout.width, len(rows[usual]))
    tokeniser = Tokeniser(dialect, separator, layout.width, fields, is_padded, start)
    sample = tokeniser.cut("".join(head[ends[layout.start] :]).encode())
    source = layout.source(sample, lambda row: dialect.skipped + ends[row] + 1, "line")
    if not dialect.sep and separator not in (",", "\t", _ONE_COLUMN):
        name = SEPARATORS.get(separator, "the declared mark")
        source.assumptions.insert(0, f"separated by {name}s")
    source.options_used = TEXT_OPTIONS
    rest = partial(tokeniser.batches, lines)
    return replace(source, rest=rest, separator=separator, misfits=tokeniser.misfits)


def _declared_separator(head: list[str]) -> str | None:
    """The separator that a first line such as sep=; gives to spreadsheets."""
    declared = re.fullmatch(r'"?sep=([\t!#-~])"?\s*', head[0]) if head else None
    return declared[1] if declared else None


def _head_rows(lines: list[str], separator: str, dialect: Dialect) -> tuple[list[Cells], list[int]]:
    """The cells of the first rows, and the line, from 0, on which each row and the next starts."""
    lines = [line.replace('"', "") if line.startswith("# ") else line for line in lines[:10_000]]
    reader = csv_rows(lines, separator, dialect, skipinitialspace=separator != WHITESPACE)
    rows: list[Cells] = []
    ends, counted = [0], 0.0
    with suppress(csv.Error):  # reported with its line when the rows are read in earnest
        for row in (
            (words_of(line, dialect) for line in lines) if separator == WHITESPACE else reader
        ):
            rows.append([cell.strip() for cell in row])
            ends.append(reader.line_num or len(rows))
            if (counted := counted + weight(row)) >= HEAD_ROWS or len(row) > MOST_COLUMNS:
                break
    if separator == WHITESPACE and rows:
        rows = with_aligned_names(rows, lines, dialect.header)
    if separator != "," and _has_row_names(lines, rows):
        rows[0].insert(0, "")
    return rows, ends


def _has_row_names(lines: list[str], rows: list[Cells]) -> bool:
    """Whether R's write.table has put a column of quoted row names, with no heading, in front."""
    is_quoted = len(rows) > 1 and lines[0][0] == lines[1][0] == '"'
    return is_quoted and len(rows[0]) + 1 == len(rows[1]) and any(map(is_value, rows[1][1:]))


def _find_separator(head: list[str], wanted: Sequence[str], dialect: Dialect) -> str:
    """The separator that gives the columns asked for, rows of one width, and the most values."""
    text = "".join(head[:10_000])

    def merit(separator: str) -> tuple[bool, float, bool]:
        rows, _ = _head_rows(head, separator, dialect)
        if rows and len(rows[-1]) > MOST_COLUMNS:  # refused, unless only a long cell was cut up
            return len(rows) == 1, 2, False
        layout = find_layout(rows, wanted, dialect.header)
        if layout.width < 2 and separator != _ONE_COLUMN:
            return False, -1, False
        regularity = _regularity(rows, layout)
        if separator == _ONE_COLUMN and re.search("[\t;|,]", "".join(layout.names or ())):
            regularity /= 100  # under the header x,y the row 1,5 is no decimal
        return layout.holds(wanted), regularity, layout.names is not None

    candidates = [separator for separator in SEPARATORS if separator in text]
    return max([*candidates, _ONE_COLUMN], key=merit)


def _regularity(rows: list[Cells], layout: TableLayout) -> float:
    """A score for a separator: mainly the share of values in rows of the table's width."""
    data = [row for row in rows[layout.start :] if is_data(row)]
    fitting = [row for row in data if filled_width(row) <= layout.width <= len(row)]
    shares = [sum(map(is_value, row)) / max(filled_width(row), 1) for row in fitting]
    return round((len(fitting) / 20 + sum(shares)) / max(len(data), 1), 6)
