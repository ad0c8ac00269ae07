"""A date whose parts are in several columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import polars as pl

from nearfit.cli.io.parsers.batch import Parser
from nearfit.cli.io.parsers.cells import ticks_a_day
from nearfit.cli.io.parsers.dates import DateParser
from nearfit.cli.io.parsers.faults import BadCell, refuse_cells
from nearfit.cli.io.parsers.kinds import ColumnKinds
from nearfit.cli.io.parsers.labels import LabelParser
from nearfit.cli.io.source import fold
from nearfit.core.errors import InputError

_ORDER = "year, month, day, hour, minute, second"
# The names that leave no doubt which part a column holds.
_NAMED = re.compile(
    r"(?P<year>year|yr)|(?P<quarter>quarter|qtr|q)|(?P<month>month|mon)|(?P<week>week|wk)"
    r"|(?P<day>day)|(?P<ordinal>doy|yday|day.?of.?year)|(?P<hour>hour|hr)"
    r"|(?P<minute>minute|min)|(?P<second>second|sec)"
)
_FIRST_MONTHS = {"1": "1", "2": "4", "3": "7", "4": "10"}
# How many microseconds each part of a time is, and its greatest value.
_CLOCK = (3_600_000_000, 24), (60_000_000, 59.999999), (1_000_000, 60.999999)


class DateParts:
    """A date, or a year, month and day; then a time of day, or an hour, minute and second.

    The later ones may be left out. A year and a quarter are that quarter's first day.
    """

    def __init__(self, keys: Sequence[str], names: Mapping[str, str], kinds: ColumnKinds) -> None:
        whole = kinds.dates(keys[0]) or kinds.short_dates(keys[0])
        self._day, self._time = (keys[:1], keys[1:]) if whole else (keys[:3], keys[3:])
        if len(self._time) > len(_CLOCK):
            raise InputError(f"--date takes at most {_ORDER}")
        parts = {key: _part_named(names[key]) for key in keys}
        self._has_quarters = not whole and list(parts.values())[1:] == ["quarter"]
        expected = (
            ["year", "quarter"] if self._has_quarters else _ORDER.split(", ")[3 * bool(whole) :]
        )
        for key, part in zip(self._time if whole else keys, expected, strict=False):
            if parts[key] not in (None, part):
                raise InputError(
                    f"--date would take {names[key]!r} for the {part}; the order is {_ORDER}. "
                    "Other parts can make a number, as in --let 't=year+(week-1)/52'"
                )
        labels = replace(kinds.labels(), as_text=True, are_numbers=True)
        self.parsers: dict[str, Parser] = {key: whole or replace(labels) for key in self._day}
        for key in self._time:
            self.parsers[key] = replace(kinds.numbers(key), keeps_durations=True, clock="h:m")

    def __call__(self, values: Mapping[str, pl.Series], height: int) -> pl.Series:
        moments = self._days([values[key] for key in self._day])
        if self._time:
            refuse_cells(
                moments.dt.truncate("1d") != moments, "has two times of day; leave one out"
            )
        for key, (size, most) in zip(self._time, _CLOCK, strict=False):
            part = values[key]
            if part.dtype.is_temporal():
                part = part.to_physical() / (ticks_a_day(part) // 86_400_000) * 1000 / size
            refuse_cells((part < 0) | (part > most), f"has no time of day; the order is {_ORDER}")
            moments += (part * size).round().cast(pl.Int64).cast(pl.Duration("us"))
        return moments

    def _days(self, parts: list[pl.Series]) -> pl.Series:
        if not isinstance(self.parsers[self._day[0]], LabelParser):
            return parts[0]
        year, *rest = (part.str.replace(r"\.0+$", "") for part in parts)
        refuse_cells(
            ~year.str.contains(r"^\d{4}$"), f"has no year of four digits; the order is {_ORDER}"
        )
        if self._has_quarters:
            quarters = rest[0].str.replace(r"(?i)^q?0?", "")
            refuse_cells(~quarters.is_in([*_FIRST_MONTHS]), "has no quarter from 1 to 4")
            rest = [quarters.replace(_FIRST_MONTHS)]
        text = reduce(lambda text, part: text + "-" + part, rest, year)
        try:
            return DateParser(order="ymd")(text + "-1" * (2 - len(rest)))
        except BadCell as fault:
            raise BadCell(fault.row, f"is not a date; the order is {_ORDER}") from None


def _part_named(name: str) -> str | None:
    named = _NAMED.fullmatch(fold(name).removesuffix("s"))
    return named.lastgroup if named else None
