"""A table on disk, as the commands see it: columns by name or position, and rows of values."""

import re
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from nearfit.cli.io.cells import LabelParser, tidy
from nearfit.cli.io.checks import (
    DataChecks,
    LineCount,
    Parser,
    Parsers,
    assumed,
    parse,
    parse_plain,
)
from nearfit.cli.io.dialect import Dialect
from nearfit.cli.io.ending import TableEnd
from nearfit.cli.io.faults import AmbiguousCell, BadCell
from nearfit.cli.io.formats.archives import DAMAGE
from nearfit.cli.io.formats.detect import open_source
from nearfit.cli.io.formats.header import fold
from nearfit.cli.io.kinds import ColumnKinds
from nearfit.cli.io.selection import RowSelection, Step, in_file
from nearfit.cli.io.source import LINE, NoSuchColumn, Types, keys, stacked, without_comments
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


@contextmanager
def open_table(
    path: str,
    wanted: Sequence[str],
    dialect: Dialect,
    words: bool = False,
    is_lenient: bool = False,
) -> Iterator["InputTable"]:
    """Open a file, or standard input for "-". The columns `wanted` help to find the header.

    If `is_lenient`, an option of `RowSelection` whose columns the file lacks is passed over, and
    the caller must `note_passed_over`.
    """
    if path == "-" and sys.stdin.isatty():
        raise InputError("'-' reads standard input, but nothing is piped in; name a file")
    with ExitStack() as stack:
        stream = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
        table = InputTable(
            "standard input" if path == "-" else path, stream, wanted, dialect, words
        )
        if not is_lenient:
            note_passed_over([table])
        yield table


def note_passed_over(tables: Sequence["InputTable"]) -> None:
    """Say which options some tables lack the columns for, and raise if none can use one."""
    for table in tables:
        for typed, error in table.selection.passed_over.items():
            given = (each.selection for each in tables if typed in each.selection.options)
            if all(typed in selection.passed_over for selection in given):
                raise error
            console.note(f"{table.label}: passed over {typed}, whose columns it lacks")


def _offer_types(types: Types, uses: list[tuple[str, Parser]]) -> None:
    """Let the format parse those columns on whose type all their parsers agree."""
    offered: dict[str, Any] = {}
    for key, parser in uses:
        dtype = getattr(parser, "plain_type", None)
        offered[key] = dtype if offered.get(key, dtype) == dtype else None
    types.update(offered)


class InputTable:
    """Columns are known by their keys, "0", "1" and so on. The rows can be read once."""

    def __init__(
        self, label: str, stream: Any, wanted: Sequence[str], dialect: Dialect, words: bool
    ) -> None:
        self.label, self._stream, self._dialect = label, stream, dialect
        with self._naming_the_file():
            source = self._source = open_source(stream, in_file(wanted, dialect), dialect, words)
        if source.assumptions:
            console.note(f"{label}: {'; '.join(source.assumptions)}")
        self.is_typed, self.has_header = source.separator is None, source.names is not None
        names = source.names or [""] * sum(map(str.isdecimal, source.first.columns))
        self.names = {
            key: " ".join(name.split()) or f"column_{int(key) + 1}"
            for key, name in zip(keys(len(names)), names, strict=True)
        }
        sample = source.first[:_SAMPLE_ROWS] if self.is_typed else without_comments(source.first)[0]
        self._end, self._rows_read = TableEnd(source, dialect), 0
        self.kinds = ColumnKinds(
            label, self.names, source, self._end.uninterrupted(sample), dialect
        )
        self._by_folded_name: dict[str, list[str]] = {}
        for key, name in self.names.items():
            self._by_folded_name.setdefault(fold(name), []).append(key)
        self.selection = RowSelection(self, dialect)

    def add_column(self, name: str, dtype: pl.DataType) -> str:
        """Make room for a derived column, and return its key."""
        key = str(len(self.names))
        self.names[key], self._by_folded_name[fold(name)] = name, [key]
        self.kinds.add(key, dtype)
        return key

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

    def coordinates(self, lists: Sequence[str]) -> list[str]:
        """As `keys`, but a time of day joins the date before it."""
        found: list[str] = []
        for key in self.keys(lists):
            if found and self.kinds.are_day_and_time(found[-1], key):
                parts = [found.pop(), key]
                name = " ".join(self.names[part] for part in parts)
                key = self.selection.join_date(name, parts)
                console.note(f"{self.label}: joined the date and its time, as {name!r}")
            found.append(key)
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
        steps, derived = self.selection.steps, self.selection.derived
        uses = [
            each for group in (*(step.parsers for step in steps), parsers) for each in group.items()
        ]
        watched = {key: parser for key, parser in uses if key not in derived}
        summaries = SummaryRows(watched, self._dialect.totals, self._source.line_word)
        carried, optional = set(carried), set(optional)
        both = [key for key in parsers if key in carried]
        fragile = self.kinds.fragile(both)
        unparsed = [key for key in both if isinstance(parsers[key], LabelParser) or key in fragile]
        columns = [key for key in self.names if key in parsers or key in carried]
        columns += [*(_UNPARSED + key for key in unparsed), ROW, LINE]
        as_numbers, as_text = Types(), {*unparsed, *(carried - parsers.keys())}
        with self._naming_the_file(), progress.reading(self.label, self._stream) as tick:
            rows = summaries.removed_from(self._end.data_of(self._data_rows(as_numbers, checks)))
            rows = self._with_row_numbers(summaries.watching(rows) if steps else rows)
            for step in steps:
                rows = self._after(rows, step, checks)
            for cells, values in self._parsed(rows, parsers):
                _offer_types(as_numbers, [use for use in uses if use[0] not in as_text])
                own = cells.to_dict()
                originals = {_UNPARSED + key: own[key].alias(_UNPARSED + key) for key in unparsed}
                batch = pl.DataFrame(list((own | values | originals).values()))
                if not steps:
                    summaries.add(batch)
                batch = checks.complete(batch, [key for key in parsers if key not in optional])
                tick()
                if batch.height:
                    yield batch[columns]
            if (late := self._source.late_names) and carried >= self.names.keys():
                raise InputError(
                    f"the field {late[0]!r} first occurs far down, and would be lost; add it to "
                    "the first record, as null"
                )
            checks.require_rows(self._rows_read, self._dialect.where_flag)
            summaries.refuse_remaining()
            checks.refuse_codes(self._dialect.not_na or (), is_robust)
        remarks = [remark for step in steps for remark in assumed(step.parsers, self.names)]
        if self._end.notes.count:
            remarks.append(f"left out the text below the table ({self._end.notes})")
        if checks.rows < self._rows_read:
            remarks.append(
                f"{self._dialect.where_flag} kept {checks.rows:,} of {self._rows_read:,} rows"
            )
        remarks += checks.remarks(keeps_gaps)
        if summaries.dropped.count:
            remarks.append(f"left out {summaries.dropped}, for summing up other rows")
        for remark in remarks:
            console.note(f"{self.label}: {remark}")

    @staticmethod
    def as_written(rows: Mapping[str, pl.Series], key: str, parsers: Parsers) -> pl.Series:
        """A carried column of rows that were read, as it is to be written out."""
        if _UNPARSED + key in rows:
            return rows[_UNPARSED + key]
        return tidy(rows[key]) if key in parsers else rows[key]

    def _data_rows(self, as_numbers: Types, checks: DataChecks) -> Iterator[pl.DataFrame]:
        for batch in chain([self._source.first], self._source.rest(as_numbers)):
            if not self.is_typed:
                batch, comments = without_comments(batch)
                checks.comments.add(comments)
            yield batch

    def _with_row_numbers(self, batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for batch in batches:
            yield batch.with_row_index(ROW, self._rows_read)
            self._rows_read += batch.height

    def _after(
        self, batches: Iterator[pl.DataFrame], step: Step, checks: DataChecks
    ) -> Iterator[pl.DataFrame]:
        """The batches with a derived column, or without the rows that fail a test."""
        for cells, values in self._parsed(batches, step.parsers):
            try:
                result = step.compute(values, cells.height)
            except BadCell as fault:
                raise self._bad_cell(cells, list(step.parsers), fault) from None
            if step.key:
                checks.look_for_codes({key: values[key] for key in step.inputs})
            yield cells.with_columns(result.alias(step.key)) if step.key else cells.filter(result)

    def _parsed(
        self, batches: Iterator[pl.DataFrame], parsers: Parsers
    ) -> Iterator[tuple[pl.DataFrame, dict[str, pl.Series]]]:
        """Batches and their values. One with an ambiguous cell waits for rows that settle it."""
        held: list[pl.DataFrame] = []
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
                raise self._bad_cell(cells, [key], fault) from None
            held = []
            yield cells, values

    def _bad_cell(self, cells: pl.DataFrame, keys: list[str], fault: BadCell) -> InputError:
        cell = ",".join(str(flat(cells[key].slice(fault.row, 1))[0]) for key in keys)
        line, names = cells[LINE][fault.row], ",".join(self.names[key] for key in keys)
        if keys[0] in self.selection.derived:
            advice = ", or leave out its row with --where"
        elif re.match(r"(%|//|!|;|\*)", str(cells["0"][fault.row])) and not self.is_typed:
            advice = f"; if it is a comment, pass --comment '{cells['0'][fault.row][0]}'"
        else:  # words where a value should be may be no part of the table
            advice = self._end.way_out(line) if re.search(r"^[^\W\d]{2}", cell.strip()) else ""
        place = f"{self._source.line_word} {line}: {cell!r:.60} in column {names!r}"
        return InputError(f"{place} {fault.problem}{advice}")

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
            *DAMAGE,
        ) as error:
            raise InputError(f"{self.label} cannot be read: {error}") from None
