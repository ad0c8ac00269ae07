"""A table on disk, as the commands see it: columns by name or position, and rows of values."""

import gzip
import re
import sys
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from nearfit.cli.io.cells import AmbiguousCell, BadCell, LabelParser, tidy
from nearfit.cli.io.checks import DataChecks, LineCount, Parsers, parse, parse_plain
from nearfit.cli.io.dialect import Dialect
from nearfit.cli.io.formats.detect import open_source
from nearfit.cli.io.formats.header import fold
from nearfit.cli.io.kinds import ColumnKinds
from nearfit.cli.io.source import LINE, keys, stacked, without_comments
from nearfit.cli.io.text import flat
from nearfit.cli.io.totals import SummaryRows
from nearfit.cli.terminal import console, progress
from nearfit.core.errors import InputError, Message
from nearfit.core.inputs.checks import near_match

ROW = "row"
"""The column that counts data rows from 0, including those that were dropped."""

_SAMPLE_ROWS = 10_000
_MOST_UNSETTLED = 20_000_000  # rows held while waiting for one that settles a spelling
_UNPARSED = "unparsed"  # before a key: the cells of a column in use, as they were in the file


class NoSuchColumn(InputError):
    """A name or position that a table lacks."""


@contextmanager
def open_table(
    path: str, wanted: Sequence[str], dialect: Dialect, words: bool = False
) -> Iterator["InputTable"]:
    """Open a file, or standard input for "-". The columns `wanted` help to find the header."""
    if path == "-" and sys.stdin.isatty():
        raise InputError("'-' reads standard input, but nothing is piped in; name a file")
    with ExitStack() as stack:
        stream = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
        yield InputTable("standard input" if path == "-" else path, stream, wanted, dialect, words)


class InputTable:
    """Columns are known by their keys, "0", "1" and so on. The rows can be read once."""

    def __init__(
        self, label: str, stream: Any, wanted: Sequence[str], dialect: Dialect, words: bool
    ) -> None:
        self.label, self._stream, self._dialect = label, stream, dialect
        with self._naming_the_file():
            source = self._source = open_source(stream, wanted, dialect, words)
        if source.assumptions:
            console.note(f"{label}: {'; '.join(source.assumptions)}")
        self.is_typed, self.has_header = source.separator is None, source.names is not None
        names = source.names or [""] * sum(map(str.isdecimal, source.first.columns))
        self.names = {
            key: " ".join(name.split()) or f"column_{int(key) + 1}"
            for key, name in zip(keys(len(names)), names, strict=True)
        }
        sample = source.first[:_SAMPLE_ROWS] if self.is_typed else without_comments(source.first)[0]
        self.kinds = ColumnKinds(label, self.names, source, sample, dialect)
        self._by_folded_name: dict[str, list[str]] = {}
        for key, name in self.names.items():
            self._by_folded_name.setdefault(fold(name), []).append(key)

    def key(self, column: str) -> str:
        """The column with this name, in any case, or at this position from 1."""
        is_position = column.strip().isdecimal() and 1 <= int(column) <= len(self.names)
        alike = self.keys_named(column)
        matches = [key for key in alike if self.names[key] == column] or alike
        if len(matches) > 1:
            places = " and ".join(str(int(key) + 1) for key in matches)
            raise InputError(f"{self.label} has {column!r} as columns {places}; give a position")
        if matches and is_position and matches != [str(int(column) - 1)]:
            console.note(f"{self.label}: took {column} as a column's name, not as a position")
        if matches or is_position:
            return matches[0] if matches else str(int(column) - 1)
        names = list(self.names.values())
        if not self.has_header:
            way_out = f"it has no header, so give a position from 1 to {len(names)}"
        else:
            way_out = f"its columns are {console.listed([repr(name) for name in names], 20)}"
        hint = near_match(column, names) if self.has_header else ""
        raise NoSuchColumn(f"{self.label} has no column {column!r}{hint or f'; {way_out}'}")

    def keys(self, lists: Sequence[str]) -> list[str]:
        """The columns in lists such as "lat,lon" or "3-10". A name may itself hold a comma."""
        found = []
        for columns in lists:
            for column in [columns] if self.keys_named(columns) else columns.split(","):
                run = re.fullmatch(r"\s*(\d+)-(\d+)\s*", column)
                if run and not self.keys_named(column) and int(run[1]) <= int(run[2]):
                    found += [self.key(str(place)) for place in range(int(run[1]), int(run[2]) + 1)]
                else:
                    found.append(self.key(column))
        if repeated := [key for key, count in Counter(found).items() if count > 1]:
            raise InputError(f"column {self.names[repeated[0]]!r} is named twice; give it once")
        return found

    def keys_named(self, name: str) -> list[str]:
        """The columns that have this name, in any case."""
        return self._by_folded_name.get(fold(name), [])

    def located(self, error: InputError, lines: pl.Series) -> Message:
        """A library error's text, and where its rows are in the file, which are at `lines`."""
        where = LineCount(self._source.line_word)
        where.add(lines)
        return Message(error.args[0], f" ({self.label}, {where})" if where.count else "")

    def read(self, parsers: Parsers, carried: Collection[str] = ()) -> pl.DataFrame:
        """All of `batches` as one frame."""
        return stacked(self.batches(parsers, carried))

    def batches(
        self,
        parsers: Parsers,
        carried: Collection[str] = (),
        optional: Collection[str] = (),
        is_robust: bool = False,
        keeps_gaps: bool = False,
    ) -> Iterator[pl.DataFrame]:
        """The parsed columns, the `carried` ones as they are, `ROW` and `LINE`. None is empty.

        A row that lacks a value is dropped, unless that is in an `optional` column. Some faults
        show only in the whole table, and are raised after the last batch.
        """
        checks = DataChecks(self.names, parsers, self._source.line_word)
        summaries = SummaryRows(parsers, self._dialect.totals, self._source.line_word)
        carried, optional = set(carried), set(optional)
        both = [key for key in parsers if key in carried]
        fragile = self.kinds.fragile(both)
        unparsed = [key for key in both if isinstance(parsers[key], LabelParser) or key in fragile]
        columns = [key for key in self.names if key in parsers or key in carried]
        columns += [*(_UNPARSED + key for key in unparsed), ROW, LINE]
        with self._naming_the_file(), progress.reading(self.label, self._stream) as tick:
            for batch in self._parsed(parsers, unparsed, checks, summaries):
                summaries.add(batch)
                batch = batch.with_row_index(ROW, checks.rows)
                batch = checks.complete(batch, [key for key in parsers if key not in optional])
                tick()
                if batch.height:
                    yield batch[columns]
            if (late := self._source.late_names) and carried >= self.names.keys():
                raise InputError(
                    f"the field {late[0]!r} first occurs far down, and would be lost; add it to "
                    "the first record, as null"
                )
            checks.require_rows()
            summaries.refuse_remaining()
            checks.refuse_codes(self._dialect.not_na or (), is_robust)
        for remark in checks.remarks(keeps_gaps):
            console.note(f"{self.label}: {remark}")
        if summaries.dropped.count:
            console.note(f"{self.label}: left out {summaries.dropped}, for summing up other rows")

    @staticmethod
    def as_written(rows: Mapping[str, pl.Series], key: str, parsers: Parsers) -> pl.Series:
        """A carried column of rows that were read, as it is to be written out."""
        if _UNPARSED + key in rows:
            return rows[_UNPARSED + key]
        return tidy(rows[key]) if key in parsers else rows[key]

    def _data_rows(self, as_floats: set[str], checks: DataChecks) -> Iterator[pl.DataFrame]:
        for batch in chain([self._source.first], self._source.rest(as_floats)):
            if not self.is_typed:
                batch, comments = without_comments(batch)
                checks.comments.add(comments)
            yield batch

    def _parsed(
        self, parsers: Parsers, unparsed: list[str], checks: DataChecks, summaries: SummaryRows
    ) -> Iterator[pl.DataFrame]:
        """The batches, parsed. One with an ambiguous cell is held until later rows settle it."""
        as_floats: set[str] = set()
        held: list[pl.DataFrame] = []
        batches = summaries.removed_from(self._data_rows(as_floats, checks))
        while (batch := next(batches, None)) is not None or held:
            if batch is not None:
                held.append(batch)
                if len(held).bit_count() > 1:  # trying again at each doubling keeps this linear
                    continue
            cells = pl.concat(held, how="vertical_relaxed")
            columns = cells.to_dict()
            values = parse_plain(parsers, columns)
            try:
                for key, parser in parsers.items():
                    if key not in values:
                        values[key] = parse(parser, columns, key)
            except BadCell as fault:
                can_wait = batch is not None and cells.height < _MOST_UNSETTLED
                if isinstance(fault, AmbiguousCell) and can_wait:
                    continue
                raise self._bad_cell(cells, key, fault, checks.rows) from None
            held = []
            as_floats.update(
                key for key in parsers.keys() - unparsed if getattr(parsers[key], "mark", "") == "."
            )
            originals = {_UNPARSED + key: columns[key].alias(_UNPARSED + key) for key in unparsed}
            yield pl.DataFrame(list((columns | values | originals).values()))

    def _bad_cell(self, cells: pl.DataFrame, key: str, fault: BadCell, above: int) -> InputError:
        (cell,) = flat(cells[key].slice(fault.row, 1)).to_list()
        top = [" ".join(map(str, row)) for row in cells[:2].select(pl.col(pl.String)).rows()]
        has_digits = [bool(re.search(r"\d", text)) for text in top]
        is_units = fault.row == above == 0 and has_digits == [False, True]
        return InputError(
            f"{self._source.line_word} {cells[LINE][fault.row]}: {cell!r:.60} in column "
            f"{self.names[key]!r} {fault.problem}{' (is this a row of units?)' * is_units}"
        )

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            encoding = self._dialect.encoding or "UTF-8"
            raise InputError(
                f"{self.label} is not {encoding} text ({getattr(error, 'reason', error)}); name "
                "its encoding, as in --encoding cp1252 or --encoding utf-16"
            ) from None
        except InputError as error:
            raise InputError(f"{self.label}: ", error.args[0]) from None
        except (
            pl.exceptions.PolarsError,
            pl.exceptions.PanicException,
            gzip.BadGzipFile,
            zlib.error,
            EOFError,
        ) as error:
            raise InputError(f"{self.label} cannot be read: {error}") from None
