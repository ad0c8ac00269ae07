"""What a table's columns hold, judged by their first rows, and so which parser each needs."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache, cached_property
from itertools import filterfalse
from typing import Any

import polars as pl

from nearfit.cli.io.bundles import names_where, text_columns
from nearfit.cli.io.dialect import Dialect
from nearfit.cli.io.parsers.appearance import HEAD_ROWS, value_columns, weight
from nearfit.cli.io.parsers.cells import MISSING, NUMBER, tidy
from nearfit.cli.io.parsers.dates import (
    COMPACT,
    COMPACT_SHORT,
    DATE,
    ORDERS,
    RESPELLINGS,
    SERIAL,
    SERIAL_ORIGINS,
    DateParser,
)
from nearfit.cli.io.parsers.durations import DURATION
from nearfit.cli.io.parsers.labels import LabelParser
from nearfit.cli.io.parsers.numbers import NumberParser, decimal_marks
from nearfit.cli.io.parsers.units import UNIT, usual_unit
from nearfit.cli.io.parsers.vectors import BitsParser, unsigned_type
from nearfit.cli.io.source import LINE, TYPED, TableSource, fold
from nearfit.cli.io.text import flat
from nearfit.cli.terminal import console
from nearfit.core.errors import InputError

_DATE_NAME = r"(?<!up)(?<!li)(?<!candi)date|datum|yy"  # not update, validated or candidate
_TIME_NAME = rf"{_DATE_NAME}|day|time|month|period"
_CLOCK_NAME = r"^(?!.*(elapsed|total|run|lap|wait|dur)).*(time|hour|clock|utc|zeit|heure|hora)"
_PART_OF_YEAR_NAME = rf"{_DATE_NAME}|week|quarter|period"
# A year and its quarter, week or day, as in 20241, 202405 or 2024031; or 2024.4 or 2024.12.
_PART_OF_YEAR = re.compile(
    r"(1[89]|20)\d\d(([1-4]|[0-5]\d|[0-3]\d\d)(\.0)?|\.([1-4]|0[1-9]|1[0-2]))$"
)
_RESPELLED = re.compile("|".join(RESPELLINGS), re.IGNORECASE)
_NOT_BARE = re.compile(f"{UNIT}|[:P]")
_ROW_NAME = r"id|index|unnamed: \d+|__index_level_\d+__"
# More digits than a float has, a time zone, a unit, or a duration.
_FRAGILE = (
    r"(?i)^\s*[-+]?\d{16,}\s*$|[1-9](\.?\d){17}|:\d\d([.,]\d+)?\s?([ap]m)? ?(z|utc|gmt|[-+]\d)"
    rf"|{UNIT}|^[^-/.]*:|days?,? |^-?P"
)


class ColumnKinds:
    """Tells what each column holds from `sample`, the first batch of data, and makes its parser."""

    def __init__(
        self,
        label: str,
        names: Mapping[str, str],
        source: TableSource,
        sample: pl.DataFrame,
        dialect: Dialect,
    ) -> None:
        self._label, self._names, self._source, self._dialect = label, names, source, dialect
        self._sample = sample.to_dict()
        self._head = sample[: int(HEAD_ROWS / weight([""] * len(names)))].to_dict()
        self._text, self._dates = cache(self._read_text), cache(self._find_dates)

    def add(self, key: str, dtype: pl.DataType) -> None:
        """Take in a column that will be computed."""
        for cells in self._sample, self._head:
            cells[key] = pl.Series(key, dtype=dtype).clear(len(cells[LINE]))
        vars(self).pop("_value_keys", None)

    def dtype(self, key: str) -> pl.DataType:
        return self._sample[key].dtype

    def numbers(self, key: str) -> NumberParser:
        """A parser for a column of numbers or durations."""
        dialect, text = self._dialect, self._text(key) if self.dtype(key) == pl.String else []
        # A workbook's numbers and durations are typed, unless every one is spelled as a duration.
        least = len(text) if TYPED + key in self._head else len(text) // 2 + 1
        is_marked = _NOT_BARE.search("".join(text))
        return NumberParser(
            dialect.missing_codes,
            dialect.decimal,
            self._file_mark,
            strip=dialect.strip or (),
            unit=usual_unit(text) if is_marked else "",
            reads_durations=bool(is_marked) and _count(DURATION, text) >= least,
            clock=dialect.clock,
        )

    def dates(self, key: str) -> DateParser | None:
        """A parser for a column, if it holds dates."""
        return replace(dates) if (dates := self._dates(key)) else None

    def short_dates(self, key: str) -> DateParser | None:
        """A parser, if a column that is known to hold dates has them as in 240131."""
        text, choice = self._text(key), self._dialect.dates
        order = choice if choice in ORDERS else None
        parser = DateParser(self._dialect.missing_codes, order, is_short=True)
        return parser if 2 * _count(COMPACT_SHORT, text) > len(text) else None

    def unit(self, key: str) -> str:
        """A column's unit, from a row under the header or from the cells, as in $5."""
        units = self._source.units[int(key) : int(key) + 1]
        return "" if self._dates(key) else "".join(units) or self.numbers(key).unit

    def labels(self) -> LabelParser:
        """A parser for a column of names."""
        return LabelParser(self._dialect.missing_codes)

    def bits(self, key: str) -> BitsParser:
        """A parser for packed bits, in words of the size of a column's."""
        return BitsParser(self._dialect.missing_codes, unsigned_type(self._sample[key].dtype))

    def values(self, key: str) -> NumberParser | DateParser:
        """A parser for a column of numbers or of dates, whichever it starts with."""
        if dates := self.dates(key):
            return dates
        if self._dialect.dates != "none":
            self._refuse_likely_dates(key)
        if self._dialect.dates in ORDERS and self.short_dates(key):
            name, place = self._names[key], int(key) + 1
            console.note(f"read {name!r} as numbers; --date {place} makes dates of them")
        return self.numbers(key)

    @property
    def numeric_keys(self) -> list[str]:
        """The columns that mostly hold bare numbers, as coordinates are."""
        parsers = {key: self.numbers(key) for key in self._value_keys}
        return [key for key, each in parsers.items() if not (each.unit or each.reads_durations)]

    @cached_property
    def _value_keys(self) -> dict[str, None]:
        """The columns that mostly hold numbers or durations, in order."""
        text = [key for key in self._names if self._head[key].dtype == pl.String]
        columns = ([(cell or "").strip() for cell in self._head[key].to_list()] for key in text)
        numeric = {text[place] for place in value_columns(list(zip(*columns, strict=True)))}
        numeric |= {
            key
            for key, cells in self._head.items()
            if cells.dtype.is_numeric() or cells.dtype == pl.Boolean
        }
        return {key: None for key in self._names if key in numeric and not self._dates(key)}

    def is_text(self, key: str) -> bool:
        """Whether a column holds neither numbers nor dates."""
        is_duration = self._sample[key].dtype.is_temporal()
        return key not in self._value_keys and not is_duration and not self._dates(key)

    def are_day_and_time(self, day: str, time: str) -> bool:
        """Whether one column has dates without times, and the other times of day."""
        if not self._dates(day):
            return False
        if self.dtype(day) == pl.Datetime:
            are_days = tidy(self._sample[day]).dtype == pl.Date
        else:
            are_days = ":" not in "".join(self._text(day))
        is_named = self._source.names is None or re.search(_CLOCK_NAME, fold(self._names[time]))
        is_clock = self.dtype(time) == pl.Duration or self.numbers(time).reads_durations
        return are_days and (self.dtype(time) == pl.Time or bool(is_named and is_clock))

    def is_vector(self, key: str) -> bool:
        """Whether each of a column's cells is a list of numbers, or of such lists."""
        dtype: Any = self._sample[key].dtype
        is_list = dtype.is_nested()
        while isinstance(dtype, pl.List | pl.Array):
            dtype = dtype.inner
        return bool(is_list and dtype.is_numeric())

    def starts_empty(self, key: str) -> bool:
        """Whether a column's first cells are all missing, so that its kind is not known."""
        cells = self._head[key]
        return not (self._text(key) if cells.dtype == pl.String else cells.count())

    def whole_numbers(self, key: str) -> list[int] | None:
        """A column's first values, if they are all written or typed as integers."""
        text = self._text(key)
        are_whole = text and all(cell.removeprefix("-").isdecimal() for cell in text)
        return list(map(int, text)) if are_whole else None

    def is_row_name(self, key: str) -> bool:
        """Whether a column certainly only names the rows: id, index, or pandas' index."""
        if int(key) >= len(self._source.names or ()):
            return False
        name = (self._source.names or [])[int(key)]
        is_index = name in self._source.index_names or (key, name) == ("0", "")
        return is_index or bool(re.fullmatch(_ROW_NAME, fold(name)))

    def fragile(self, keys: Collection[str]) -> set[str]:
        """The columns that would lose their type, unit, time zone or last digits if parsed.

        Their own cells are written out, and not their values.
        """
        text = text_columns(self._sample[key] for key in keys)
        typed = set(keys) - {column.name for column in text}
        return typed | names_where(text, lambda cells: cells.str.contains(_FRAGILE))

    @cached_property
    def _file_mark(self) -> str | None:
        """The decimal mark that the file suggests. Semicolons go with decimal commas."""
        text = [
            cells.filter(self._head[TYPED + key].is_null()) if TYPED + key in self._head else cells
            for key, cells in self._head.items()
            if cells.dtype == pl.String
        ]
        marks = decimal_marks(pl.concat(text, rechunk=True).str.strip_chars()) if text else set()
        if "," in marks or (not marks and self._source.separator == ";"):
            return ","
        return "." if marks else None

    def _read_text(self, key: str) -> list[str]:
        """The first cells that are not missing, if they are text or numbers."""
        cells, codes = self._head[key], self._dialect.missing_codes
        is_textual = isinstance(cells.dtype, pl.String | pl.Categorical | pl.Extension)
        if not is_textual and not cells.dtype.is_numeric():
            return []
        text = (str(cell).strip() for cell in flat(cells).to_list() if cell is not None)
        return [cell for cell in text if cell not in codes and not MISSING.match(cell)]

    def _refuse_likely_dates(self, key: str) -> None:
        """Raise if most of a column's first numbers may stand for dates."""
        text, name = self._text(key), fold(self._names[key])

        def refuse(form: re.Pattern[str], meaning: str, way_out: str) -> None:
            if 2 * _count(form, text) > len(text):
                raise InputError(
                    f"{self._label}: {next(filter(form.match, text))} in column "
                    f"{self._names[key]!r} may be {meaning}; if it is, {way_out}, and if it is a "
                    "plain number, pass --dates none"
                )

        # Within one year, its months or weeks are as evenly spaced as their numbers.
        is_all_seen = len(self._head[key]) == len(self._sample[key])
        is_one_year = is_all_seen and len({cell[:4] for cell in text}) == 1
        if not (is_one_year and len(text[0].removesuffix(".0")) == 6):
            refuse(COMPACT, "a date", "pass --dates ymd")
        if re.search(_DATE_NAME, name):
            systems = "pass --dates 1900 (or --dates 1904, if the workbook counts from then)"
            refuse(SERIAL, "a spreadsheet's serial number of a date", systems)
        if not is_one_year and re.search(_PART_OF_YEAR_NAME, name):
            refuse(_PART_OF_YEAR, "a year and a part of it", "write dates such as 2024-01-31")

    def _find_dates(self, key: str) -> DateParser | None:
        """A parser, if most of a column's first cells are dates."""
        choice, name = self._dialect.dates or "", fold(self._names[key])
        order = choice if choice in ORDERS else None
        parser = DateParser(self._dialect.missing_codes, order)
        if self._sample[key].dtype in (pl.Date, pl.Datetime):
            return parser
        text = self._text(key)
        words = list(filterfalse(NUMBER.fullmatch, text))
        if 2 * _count(_RESPELLED, words) > len(text):
            return replace(parser, is_respelled=True)
        dates = _count(DATE, words)
        is_called_date = bool(re.search(_DATE_NAME, name))
        if choice in SERIAL_ORIGINS and (dates or is_called_date) and _count(SERIAL, text):
            parser.serial_origin = SERIAL_ORIGINS[choice]
            dates += _count(SERIAL, text)
        elif choice != "none" and (order or re.search(_TIME_NAME, name)):
            compact, short = _count(COMPACT, text), _count(COMPACT_SHORT, text)
            is_likelier = short > compact or (order in ("dmy", "mdy") and short == compact)
            parser.is_short = bool(short and is_likelier and is_called_date)
            dates += short if parser.is_short else compact
        return parser if 2 * dates > len(text) else None


def _count(form: re.Pattern[str], cells: list[str]) -> int:
    return sum(map(bool, map(form.match, cells)))
