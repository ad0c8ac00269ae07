"""A table on disk, as the commands see it: columns by name or position, and rows of values."""

import re
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from nearfit.cli.io.dialect import Dialect
from nearfit.cli.io.formats.archives import DAMAGE
from nearfit.cli.io.formats.detect import open_source
from nearfit.cli.io.parsers.appearance import without_comments
from nearfit.cli.io.parsers.batch import Parsers
from nearfit.cli.io.parsers.kinds import ColumnKinds
from nearfit.cli.io.rows.checks import LineCount
from nearfit.cli.io.rows.ending import TableEnd
from nearfit.cli.io.rows.reader import RowReader
from nearfit.cli.io.selecting.selection import RowSelection, in_file
from nearfit.cli.io.source import NoSuchColumn, fold, keys, plain_name
from nearfit.cli.terminal import console, progress
from nearfit.core.errors import InputError, Message
from nearfit.core.inputs.checks import near_match

_SAMPLE_ROWS = 10_000


@contextmanager
def open_table(
    path: str,
    wanted: Sequence[str],
    dialect: Dialect,
    words: bool = False,
    is_lenient: bool = False,
) -> Iterator["InputTable"]:
    """Open a file, or standard input for "-". The columns `wanted` help to find the header.

    With `words`, text is read as one word to a line. If `is_lenient`, a --where, --let or --date
    whose columns the file lacks is skipped, and the caller must call `note_passed_over`.
    """
    if path == "-" and sys.stdin.isatty():
        raise InputError("'-' reads standard input, but nothing is piped in; name a file")
    with ExitStack() as stack:
        stream = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
        label = "standard input" if path == "-" else path
        table = InputTable(label, stream, wanted, dialect, words)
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


class InputTable:
    """An open table, whose rows can be read once. Columns are known by keys: "0", "1" and so on."""

    def __init__(
        self, label: str, stream: Any, wanted: Sequence[str], dialect: Dialect, words: bool
    ) -> None:
        self.label, self._stream, self._dialect = label, stream, dialect
        with self._naming_the_file():
            source = self._source = open_source(stream, in_file(wanted, dialect), dialect, words)
        if source.assumptions:
            console.note(f"{label}: {'; '.join(source.assumptions)}")
        if unused := dialect.unused(source.options_used):
            console.note(
                f"{label}: passed over {', '.join(unused)}, which its format has no use for"
            )
        self.is_typed, self.has_header = source.separator is None, source.names is not None
        names = source.names or [""] * sum(map(str.isdecimal, source.first.columns))
        self.names = {
            key: plain_name(name) or f"column_{int(key) + 1}"
            for key, name in zip(keys(len(names)), names, strict=True)
        }
        sample = source.first[:_SAMPLE_ROWS] if self.is_typed else without_comments(source.first)[0]
        self._end = TableEnd(source, dialect)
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
        if self.has_header and not self.is_typed and len(names) == 1:
            way_out += "; if it has more, pass --sep, or --no-header if that line is a title"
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
        """The text of a library's error, followed by the `lines` of the file that it concerns."""
        where = LineCount(self._source.line_word)
        where.add(lines)
        return Message(error.args[0], f" ({self.label}, {where})" if where.count else "")

    def batches(
        self,
        parsers: Parsers,
        carried: Collection[str] = (),
        optional: Collection[str] = (),
        is_robust: bool = False,
        keeps_gaps: bool = False,
    ) -> Iterator[pl.DataFrame]:
        """Read the rows, in batches that are never empty.

        A batch has the columns of `parsers` as values, the `carried` ones as they are, `ROW` and
        `LINE`. A row that lacks a value is dropped, unless that is in an `optional` column. Some
        faults show only in the whole table, and are raised after the last batch.
        """
        reader = RowReader(
            self._source, self._end, self.names, self.selection, parsers, self._dialect
        )
        fragile = self.kinds.fragile((parsers.keys() & carried) - self.selection.derived)
        with self._naming_the_file(), progress.reading(self.label, self._stream) as tick:
            for batch in reader.batches(set(carried), fragile, set(optional)):
                tick()
                if batch.height:
                    yield batch
            reader.check_whole(is_robust)
        for remark in reader.remarks(keeps_gaps):
            console.note(f"{self.label}: {remark}")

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
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, *DAMAGE) as error:
            raise InputError(f"{self.label} cannot be read: {error}") from None
