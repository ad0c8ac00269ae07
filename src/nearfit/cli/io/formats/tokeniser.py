"""Cutting blocks of delimited text into cells."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from nearfit.cli.io.dialect import SEPARATORS, WHITESPACE, Dialect
from nearfit.cli.io.formats.lines import LONGEST_ROW, QUOTED, TextLines
from nearfit.cli.io.parsers.appearance import (
    SPREADSHEET_ERROR,
    Cells,
    filled_width,
    is_data,
    is_value,
)
from nearfit.cli.io.source import LINE, Types, keys, numbered
from nearfit.cli.terminal.console import counted
from nearfit.core.errors import InputError

BLOCK = 1 << 23
_AHEAD = 8  # blocks
_WORD = r"[^ \t\r\n]+"

csv.field_size_limit(2 * LONGEST_ROW)


def words_of(line: str, dialect: Dialect) -> Cells:
    """The cells of a line that spaces separate."""
    return [word.strip('"') for word in re.findall(_word_pattern(dialect), line)]


def _word_pattern(dialect: Dialect) -> str:
    return _WORD if dialect.quotes is False else rf'"[^"]*"|{_WORD}'


def csv_rows(lines: Iterable[str], separator: str, dialect: Dialect, **options: Any) -> Any:
    """Python's reader of delimited lines."""
    quote = None if dialect.quotes is False else '"'
    return csv.reader(lines, delimiter=separator, quotechar=quote, **options)


@dataclass
class Tokeniser:
    """Cuts blocks into `width` columns. `fields` also counts a line's usual empty cells at its end.

    Polars cuts regular blocks, and Python's slower reader the rest. A line of the wrong length may
    turn out to be a note below the table, so it is not refused here but listed in `misfits`.
    """

    dialect: Dialect
    separator: str
    width: int
    fields: int
    is_padded: bool  # a space follows each separator
    lines_read: int
    misfits: dict[int, str] = field(default_factory=dict)

    def cut(self, block: bytes) -> pl.DataFrame:
        """The next lines of the file as a batch of text."""
        return self._numbered(self._fast_path(block, {}))

    def batches(self, lines: TextLines, as_numbers: Types) -> Iterator[pl.DataFrame]:
        """The rest of the file. A thread reads ahead while the caller works on earlier batches."""

        def advance() -> pl.DataFrame | bytes | None:
            block = lines.read(BLOCK)
            return self._fast_path(block, as_numbers.copy()) if block else None

        pool = ThreadPoolExecutor(1)
        try:
            coming = deque(pool.submit(advance) for _ in range(_AHEAD))
            while (cells := coming.popleft().result()) is not None:
                coming.append(pool.submit(advance))
                yield self._numbered(cells)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _fast_path(self, block: bytes, as_numbers: Types) -> pl.DataFrame | bytes:
        """The cells if Polars can read them, and otherwise the block again."""
        if self.separator != WHITESPACE:
            # Try numbers first, which fail on a cell such as NA, and then all text.
            for types in [as_numbers] * any(as_numbers.values()) + [{}]:
                with suppress(pl.exceptions.PolarsError, OSError):
                    if (frame := self._read_regular(block, types)) is not None:
                        return frame
        return block

    def _numbered(self, cells: pl.DataFrame | bytes) -> pl.DataFrame:
        if isinstance(cells, bytes):
            is_spaced = self.separator == WHITESPACE
            return self._split_at_spaces(cells) if is_spaced else self._read_irregular(cells)
        self.lines_read += cells.height
        return numbered(cells, self.lines_read + 1 - cells.height)

    def _read_regular(self, block: bytes, types: Types) -> pl.DataFrame | None:
        """The cells, if each line is one row of the table's width."""
        has_quotes = self.dialect.quotes is not False and b'"' in block
        if has_quotes and self.is_padded:
            return None
        frame = pl.read_csv(
            block,
            has_header=False,
            separator=self.separator,
            quote_char='"' if has_quotes else None,
            schema={key: types.get(key) or pl.String for key in keys(self.fields)},
        )
        if has_quotes and frame.height != block.count(b"\n") + (not block.endswith(b"\n")):
            return None
        if any(column.count() for column in frame[:, self.width :]):
            return None
        frame = frame[:, : self.width]
        if frame[:, -1].has_nulls() and self._has_short_line(block):  # which Polars has padded
            return None
        return frame.with_columns(pl.col(pl.String).str.strip_chars()) if self.is_padded else frame

    def _has_short_line(self, block: bytes) -> bool:
        lines = pl.Series([block.decode()]).str.split("\n")[0].str.replace_all('"[^"]*"', "_")
        separators = lines.str.count_matches(self.separator, literal=True)
        short = lines.filter(separators < self.width - 1)
        return not self.dialect.ragged and not short.str.contains(r"^(\s*$|# )").all()

    def _read_irregular(self, block: bytes) -> pl.DataFrame:
        """The cells of lines with line breaks in quotes, stray quotes or the wrong length."""
        padding = rf"(?: +(?={re.escape(self.separator)}|\r?\n))?"
        text = re.sub(f"({QUOTED}){padding}", r"\1", block.decode())
        rows, start = [], self.lines_read + 1
        # A comment is cut short, since its quotes need not pair up.
        lines = (
            "#" if number == start and line.startswith("# ") else line
            for number, line in enumerate(io.StringIO(text), start)
        )
        reader = csv_rows(
            lines, self.separator, self.dialect, skipinitialspace=self.is_padded, strict=True
        )
        try:
            for row in reader:
                if filled_width(row) > self.width and not self.dialect.remarks:
                    filled = row[: filled_width(row)]
                    row = ["#"] if row[0].startswith("#") else self._misfit(start, filled)
                elif len(row) < self.width and self._may_be_shifted(row):
                    row = self._misfit(start, row)
                if self.lines_read + reader.line_num > start and self.dialect.quotes is None:
                    self._refuse_quoted_rows(row, start)
                cells = (row + [""] * self.width)[: self.width]
                rows.append([*(cell or None for cell in cells), start])
                start = self.lines_read + reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"line {start} has a misplaced quote ({error}); correct it, or pass --no-quotes if "
                "quotes are ordinary text in this file"
            ) from None
        self.lines_read = start - 1
        schema = {**dict.fromkeys(keys(self.width), pl.String), LINE: pl.Int64}
        return pl.DataFrame(rows, schema, orient="row")

    def _may_be_shifted(self, row: Cells) -> bool:
        """Whether a short line holds data, which may be in the wrong columns, and is no note."""
        cells = [cell.strip() for cell in row]
        return not self.dialect.ragged and is_data(cells) and (any(cells[1:]) or is_value(cells[0]))

    def _refuse_quoted_rows(self, row: Cells, line: int) -> None:
        """Raise if a quoted cell spans what look like rows, as between two ditto marks."""
        lines = [each.split(self.separator) for each in self.separator.join(row).split("\n")]
        kinds = {tuple(is_value(cell.strip()) for cell in cells) for cells in lines}
        if len(kinds) == 1 and any(*kinds):
            raise InputError(
                f"a quote on line {line} makes one row of {len(lines)} lines; if they are rows, "
                "pass --no-quotes, and if it is one cell, pass --quotes"
            )

    def _split_at_spaces(self, block: bytes) -> pl.DataFrame:
        lines = pl.Series(block.decode().removesuffix("\n").split("\n")).str.strip_chars()
        is_comment = lines.str.starts_with("#") & ~lines.str.contains(SPREADSHEET_ERROR)
        words = lines.set(is_comment, "#").str.extract_all(_word_pattern(self.dialect))
        counts = words.list.len()
        is_short = counts.is_between(1, self.width - 1) & (not self.dialect.ragged)
        is_long = (counts > self.width) & (not self.dialect.remarks)
        if len(rows := ((is_short | is_long) & ~is_comment).arg_true()):
            listed = words.to_list()
            for row in rows:
                listed[row] = self._misfit(self.lines_read + 1 + row, listed[row])
            words = pl.Series(listed, dtype=words.dtype)
        if b'"' in block:
            words = words.list.eval(pl.element().str.replace('^"(.*)"$', "$1"))
        cells = words.list.head(self.width).list.to_struct(fields=keys(self.width)).struct.unnest()
        self.lines_read += len(lines)
        return numbered(cells, self.lines_read + 1 - len(lines))

    def _misfit(self, line: int, row: Cells) -> Cells:
        """Record a line of the wrong length. Return its cells, joined into one if it is prose."""
        mark = SEPARATORS.get(self.separator, "separator")
        if len(row) < self.width:
            way_out = "fill it in, or pass --ragged if such lines only lack their last cells"
        else:
            way_out = f"put quotes round values that hold a {mark}, or pass --remarks if such "
            way_out += "lines only end in a remark"
        cells = counted(len(row), "cell")
        self.misfits[line] = f"line {line} has {cells} where the table has {self.width}; {way_out}"
        are_values = [is_value(cell.strip()) for cell in row]
        is_prose = not are_values[0] and 2 * sum(are_values) < len(row)
        return [self.separator.join(row)] if is_prose else row
