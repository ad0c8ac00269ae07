"""Text with a row to a line, read in blocks so that memory does not grow with the file."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import BinaryIO

import polars as pl

from nearfit.cli.reading.cells import first_row
from nearfit.cli.reading.dialect import SEPARATORS, WHITESPACE, Dialect
from nearfit.cli.reading.layout import (
    HEAD_ROWS,
    Layout,
    Row,
    filled_width,
    find_layout,
    holds,
    is_data,
    is_value,
    refuse_doubtful_top,
    weight,
)
from nearfit.cli.reading.source import (
    LINE,
    SPREADSHEET_ERROR,
    Source,
    describe_layout,
    keys,
    numbered,
)

FIRST_BLOCK = 1 << 18
BLOCK = 1 << 23
_LONGEST_CELL = 1 << 17  # also the limit of the csv module
_ONE_COLUMN = "\x1f"
_WORD = r'"[^"]*"|[^ \t\r]+'


def read_block(stream: BinaryIO, size: int) -> bytes:
    """About `size` bytes of whole lines, which do not end inside quotes."""
    parts = [stream.read(size), stream.readline()]
    quotes = sum(part.count(b'"') for part in parts if b'"' in part)
    room = _LONGEST_CELL
    while quotes % 2 and room > 0 and (line := stream.readline()):
        parts.append(line)
        quotes += line.count(b'"')
        room -= len(line)
    block = b"".join(parts)
    return re.sub(rb"\r+\n|\r", b"\n", block) if _has_lone_returns(block) else block


def _has_lone_returns(block: bytes) -> bool:
    return b"\r" in block and block.count(b"\r") != block.count(b"\r\n")


def open_words(stream: BinaryIO, dialect: Dialect) -> Source:
    """A list with one word or phrase to a line, in which no character is special."""
    lines = pl.Series(re.split(r"\r\n|\r|\n", stream.read().decode("utf-8-sig")))
    start = dialect.skip + bool(dialect.header)
    words = numbered(lines[start:].to_frame(), start + 1).filter(pl.col("0") != "")
    return Source(["word"], words, lambda _: iter([words]), "line", None, ["one word a line"])


def open_delimited(stream: BinaryIO, wanted: Sequence[str], dialect: Dialect) -> Source:
    """A table with any of the usual separators, perhaps below a title or comments."""
    lines = io.StringIO(read_block(stream, FIRST_BLOCK).decode("utf-8-sig")).readlines()
    while len(lines) < dialect.skip + HEAD_ROWS and (more := read_block(stream, FIRST_BLOCK)):
        lines += io.StringIO(more.decode()).readlines()
    head = lines[dialect.skip :]
    if "\0" in "".join(head[:1]):
        raise UnicodeError("its first line has NUL characters, as UTF-16 has")
    separator = dialect.sep or _declared_separator(head) or _find_separator(head, wanted, dialect)
    rows, ends = _head_rows(head, separator)
    layout = find_layout(rows, wanted, dialect.header)
    start = dialect.skip + ends[layout.start]
    if not layout.width:
        raise ValueError("it has no data")
    if dialect.header is None:
        refuse_doubtful_top(rows, layout)
    usual = next((row for row in range(layout.start, len(rows)) if is_data(rows[row])), 0)
    is_padded = head[ends[usual]].count(f"{separator} ") >= max(layout.width - 1, 1)
    parser = _Parser(separator, layout.width, max(layout.width, len(rows[usual])), is_padded, start)
    sample = parser.parse("".join(lines[start:]).encode(), ())

    def batches(plain: Collection[str]) -> Iterator[pl.DataFrame]:
        blocks = iter(partial(read_block, stream, BLOCK), b"")
        return chain([sample], (parser.parse(block, plain) for block in blocks))

    assumed = describe_layout(layout.names is not None, start, "line")
    if not dialect.sep and separator not in (",", "\t", _ONE_COLUMN):
        assumed.insert(0, f"separated by {SEPARATORS.get(separator, 'the declared mark')}s")
    return Source(layout.names, sample, batches, "line", separator, assumed, has_asides=True)


def _declared_separator(head: list[str]) -> str | None:
    """The separator that a first line such as sep=; gives to spreadsheets."""
    declared = re.fullmatch(r'"?sep=([\t!#-~])"?\s*', head[0]) if head else None
    return declared[1] if declared else None


def _head_rows(lines: list[str], separator: str) -> tuple[list[Row], list[int]]:
    """The first rows' cells, and the number of lines above each row and above the next."""
    lines = [line.replace('"', "") if line.startswith("# ") else line for line in lines[:10_000]]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != WHITESPACE)
    rows: list[Row] = []
    ends, counted = [0], 0.0
    with suppress(csv.Error):  # reported with its line when the rows are read in earnest
        for row in map(_words, lines) if separator == WHITESPACE else reader:
            rows.append([cell.strip() for cell in row])
            ends.append(reader.line_num or len(rows))
            if (counted := counted + weight(row)) >= HEAD_ROWS:
                break
    if separator != "," and _has_row_names(lines, rows):
        rows[0].insert(0, "")
    return rows, ends


def _has_row_names(lines: list[str], rows: list[Row]) -> bool:
    """Whether R's write.table has put a column of quoted row names, with no heading, in front."""
    is_quoted = len(rows) > 1 and lines[0][0] == lines[1][0] == '"'
    return is_quoted and len(rows[0]) + 1 == len(rows[1]) and any(map(is_value, rows[1][1:]))


def _words(line: str) -> Row:
    return [word.strip('"') for word in re.findall(_WORD, line.rstrip("\n"))]


def _find_separator(head: list[str], wanted: Sequence[str], dialect: Dialect) -> str:
    """The separator that gives the columns asked for, rows of one width, and the most values."""
    text = "".join(head[:10_000])

    def merit(separator: str) -> tuple[bool, float, bool]:
        rows, _ = _head_rows(head, separator)
        layout = find_layout(rows, wanted, dialect.header)
        if layout.width < 2 and separator != _ONE_COLUMN:
            return False, -1, False
        has_columns = holds(layout.names or [""] * layout.width, wanted)
        regularity = _regularity(rows, layout)
        if separator == _ONE_COLUMN and re.search("[\t;|,]", "".join(layout.names or ())):
            regularity /= 100  # under the header x,y the row 1,5 is no decimal
        return has_columns, regularity, layout.names is not None

    candidates = [separator for separator in SEPARATORS if separator in text]
    return max([*candidates, _ONE_COLUMN], key=merit)


def _regularity(rows: list[Row], layout: Layout) -> float:
    """The share of rows that have the table's width, with far more credit for their values."""
    data = [row for row in rows[layout.start :] if is_data(row)]
    fitting = [row for row in data if filled_width(row) <= layout.width <= len(row)]
    shares = [sum(map(is_value, row)) / max(filled_width(row), 1) for row in fitting]
    return round((len(fitting) / 20 + sum(shares)) / max(len(data), 1), 6)


@dataclass
class _Parser:
    """Cuts blocks into cells. `fields` is the usual length of a line, empty ends included."""

    separator: str
    width: int
    fields: int
    is_padded: bool
    lines_read: int

    def parse(self, block: bytes, plain: Collection[str]) -> pl.DataFrame:
        if self.separator == WHITESPACE:
            return self._split_at_spaces(block)
        # Floats fail on any NA, and Polars as a whole on irregular lines.
        for floats in ([plain] if plain else []) + [()]:
            with suppress(pl.exceptions.PolarsError, OSError):
                if (frame := self._read_regular(block, floats)) is not None:
                    batch = numbered(frame, self.lines_read + 1)
                    self.lines_read += frame.height
                    return batch
        return self._read_irregular(block)

    def _read_regular(self, block: bytes, floats: Collection[str]) -> pl.DataFrame | None:
        """The cells, if each line is one row of the table's width."""
        has_quotes = b'"' in block
        if has_quotes and self.is_padded:
            return None
        frame = pl.read_csv(
            block,
            has_header=False,
            separator=self.separator,
            quote_char='"' if has_quotes else None,
            schema={key: pl.Float64 if key in floats else pl.String for key in keys(self.fields)},
        )
        if has_quotes and frame.height != block.count(b"\n") + (not block.endswith(b"\n")):
            return None
        if any(column.count() for column in frame[:, self.width :]):
            return None
        frame = frame[:, : self.width]
        return frame.with_columns(pl.col(pl.String).str.strip_chars()) if self.is_padded else frame

    def _read_irregular(self, block: bytes) -> pl.DataFrame:
        """The cells of lines with line breaks in quotes, stray quotes or surplus separators."""
        text = re.sub(rf'(?<!")" +(?={re.escape(self.separator)}|\r?\n)', '"', block.decode())
        rows, start = [], self.lines_read + 1
        # A comment is cut short, since its quotes need not pair up.
        lines = (
            "#" if number == start and line.startswith("# ") else line
            for number, line in enumerate(io.StringIO(text), start)
        )
        reader = csv.reader(
            lines, delimiter=self.separator, skipinitialspace=self.is_padded, strict=True
        )
        try:
            for row in reader:
                if filled_width(row) > self.width:
                    if not row[0].startswith("#"):
                        raise self._wrong_width(start, filled_width(row))
                    row = ["#"]
                cells = (row + [""] * self.width)[: self.width]
                rows.append([*(cell or None for cell in cells), start])
                start = self.lines_read + reader.line_num + 1
        except csv.Error as error:
            raise ValueError(f"line {start} has a misplaced quote ({error}); correct it") from None
        self.lines_read = start - 1
        schema = {**dict.fromkeys(keys(self.width), pl.String), LINE: pl.Int64}
        return pl.DataFrame(rows, schema, orient="row")

    def _split_at_spaces(self, block: bytes) -> pl.DataFrame:
        lines = pl.Series(block.decode().removesuffix("\n").split("\n")).str.strip_chars()
        is_comment = lines.str.starts_with("#") & ~lines.str.contains(SPREADSHEET_ERROR)
        words = lines.set(is_comment, "#").str.extract_all(_WORD)
        # Which cell of a short line is the empty one cannot be told.
        if (is_ragged := ~words.list.len().is_in([0, self.width]) & ~is_comment).any():
            row = first_row(is_ragged)
            raise self._wrong_width(self.lines_read + 1 + row, len(words[row]))
        cells = {
            key: words.list.get(int(key), null_on_oob=True).str.strip_chars('"')
            for key in keys(self.width)
        }
        self.lines_read += len(lines)
        return numbered(pl.DataFrame(cells), self.lines_read + 1 - len(lines))

    def _wrong_width(self, line: int, cells: int) -> ValueError:
        mark = SEPARATORS.get(self.separator, "separator")
        return ValueError(
            f"line {line} has {cells} cells where the table has {self.width}; put quotes round "
            f"values that hold a {mark}, or see --sep and --skip"
        )
