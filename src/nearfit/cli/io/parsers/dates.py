"""Turning a column's cells into dates and times."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import polars as pl

from nearfit.cli.io.parsers.cells import blanked, present
from nearfit.cli.io.parsers.faults import AmbiguousCell, BadCell, first_row, refuse_cells
from nearfit.cli.io.text import flat

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: str(number)
    for number, name in enumerate(_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_FIELD = r"\d{1,4}|" + "|".join(sorted(_MONTHS, key=len, reverse=True))
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?"
_GAP = r"(?:st|nd|rd|th)?[-/., ]+"
DATE = re.compile(
    rf"(?i)^{_WEEKDAY}(?P<first>{_FIELD}){_GAP}(?P<second>{_FIELD})(?:{_GAP}(?P<third>\d{{1,4}}))?"
    r"(?:[T, ]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<seconds>\d\d(?:[.,]\d+)?))?"
    r"\s?(?P<half>am|pm)? ?(?P<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)?)?$"
)

COMPACT = re.compile(
    r"^((?:1[89]|2[01])\d\d)(0[1-9]|1[0-2])"
    r"(?:([0-2]\d|3[01])(?:[T_ ]?([01]\d|2[0-3])([0-5]\d)?([0-5]\d)?)?)?(?:\.0)?$"
)
"""202401, 20240131, and so on down to the second. A column with gaps often has them as floats."""

COMPACT_SHORT = re.compile(r"^(\d\d)(\d\d)(\d\d|(?:19|20)\d\d)$")
"""310124 or 31012024, in any order."""

SERIAL = re.compile(r"^[1-7]\d{4}([.,]\d+)?$")
"""45322 or 45322.5, as a spreadsheet counts the days from 1927 to 2119."""

SERIAL_ORIGINS = {"1900": datetime(1899, 12, 30), "1904": datetime(1904, 1, 1)}
"""Day 0 of each of a spreadsheet's date systems."""

_YEAR = r"((?:1[89]|2[01])\d\d)"
_MONTH = "(" + "|".join(name[:3] for name in _NAMES.split()) + ")"
RESPELLINGS = {
    rf"^(\d\d?){_MONTH}(\d{{4}}|\d\d)(?:[: ]|$)": "$1-$2-$3 ",  # Stata's and SAS's 31jan2024
    rf"^(\d\d-{_MONTH}-\d+ \d\d)\.(\d\d)\.": "$1:$3:",  # Oracle's 31-JAN-24 02.30.00 PM
    rf"^{_YEAR}[年년.] ?(\d\d?)[月월.] ?(\d\d?)(?:[日일]|\.( |$))": "$1-$2-$3 ",
    rf"^{_YEAR}-?m(\d\d?)$": "$1-$2",
    **{rf"^{_YEAR}[- ]?q{n}$": f"$1-{3 * n - 2}" for n in range(1, 5)},
}
"""How other forms become a `DATE`. They are no part of it, since in a header 2024Q1 is a name."""

_NANOSECONDS = r"[.,]\d{6}0{0,2}[1-9]"
_ISO_FORMATS = ("%Y-%m-%d", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f", "%+")
_MONTH_AND_TWO_DIGITS = r"^([a-z]+)[-/ ](\d\d)$"
ORDERS = ("ymd", "dmy", "mdy")
_CENTURY_TURNS_AT = 69  # as in POSIX: 68 is 2068 and 69 is 1969


def _day(order: str) -> pl.Expr:
    """The date as ISO text, if its fields come in `order`. A month alone starts on its first."""
    first, second, third = (pl.col(name) for name in ("first", "second", "third"))
    if order == "ymd":
        year, month, day = first, second, third.fill_null("1")
    else:
        year = third.fill_null(second)
        month = pl.when(third.is_null()).then(first).otherwise(second if order == "dmy" else first)
        day = pl.when(third.is_null()).then(pl.lit("1"))
        day = day.otherwise(first if order == "dmy" else second)
    is_late = year.cast(pl.Int32, strict=False) >= _CENTURY_TURNS_AT
    century = pl.when(is_late).then(pl.lit("19")).otherwise(pl.lit("20"))
    is_short = (year.str.len_bytes() == 2) & third.is_not_null()
    if order == "ymd":  # 15-Mar-24 is how spreadsheets write the 15th
        is_short &= second.str.contains(r"\d")
    year = pl.when(year.str.len_bytes() == 4).then(year).when(is_short).then(century + year)
    return pl.concat_str(year, month.replace(_MONTHS), day, separator="-")


def _moment(order: str, unit: Any) -> pl.Expr:
    """The date and time in UTC, taking a time without a zone as it stands."""
    hour, half = pl.col("hour").cast(pl.Int32, strict=False), pl.col("half")
    hour = (
        pl.when(half.is_null()).then(hour).otherwise(hour + 12 * (half == "pm") - 12 * (hour == 12))
    )
    seconds = pl.col("seconds").str.replace(",", ".").fill_null("00")
    zone = pl.col("zone").str.replace("[a-z]+", "+00").fill_null("+00")
    minute = pl.col("minute").fill_null("00")
    text = pl.format("{} {}:{}:{}{}", _day(order), hour.fill_null(0), minute, seconds, zone)
    return text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f%#z", time_unit=unit, strict=False)


def _from_iso(text: pl.Series, unit: Any) -> pl.Series | None:
    """The quick way, for a column that is all in one of the ISO 8601 forms."""
    if text.count() and text.str.contains(r"^\d{4}-").all():
        for form in _ISO_FORMATS:
            if text.drop_nulls()[:1].str.to_datetime(form, strict=False).null_count() == 0:
                moments = text.str.to_datetime(form, time_unit=unit, strict=False, cache=False)
                return moments if moments.null_count() == text.null_count() else None
    return None


def _expanded(text: pl.Series) -> pl.Series:
    """The cells, with those that are `COMPACT` in ISO 8601."""
    parts = text.str.extract_groups(COMPACT.pattern).struct.unnest()
    year, month, *rest = map(pl.col, parts.columns)
    filled = [part.fill_null(gap) for part, gap in zip(rest, ["01", "00", "00", "00"], strict=True)]
    iso = pl.format("{}-{}-{} {}:{}:{}", year, month, *filled)
    return parts.select(iso).to_series().fill_null(text)


def _from_serials(text: pl.Series, origin: datetime) -> pl.Series:
    """The cells, with those that are `SERIAL` in ISO 8601, to a spreadsheet's millisecond."""
    serials = blanked(text, ~text.str.contains(SERIAL.pattern))
    days = serials.str.replace(",", ".").cast(pl.Float64)
    elapsed = (days * 86_400_000).round().cast(pl.Int64).cast(pl.Duration("ms"))
    return (elapsed + origin).dt.to_string("%Y-%m-%d %H:%M:%S%.3f").fill_null(text)


@dataclass
class DateParser:
    """Reads dates and times. Those with a time zone become UTC."""

    codes: Sequence[str] = ()
    order: str | None = None
    is_zoned: bool | None = None
    is_short: bool = False  # whether digits alone are `COMPACT_SHORT`
    serial_origin: datetime | None = None  # if digits alone are `SERIAL`
    is_respelled: bool = False  # whether cells are in the forms of `RESPELLINGS`
    _has_short_years: bool = False

    def __call__(self, cells: pl.Series) -> pl.Series:
        if isinstance(cells.dtype, pl.Datetime):
            self.is_zoned = cells.dtype.time_zone is not None
            return cells.dt.convert_time_zone("UTC") if self.is_zoned else cells
        if cells.dtype == pl.Date:
            return cells.cast(pl.Datetime("us"))
        text = flat(cells).cast(pl.String)
        text = blanked(text, text.is_in(self.codes)) if self.codes else text
        moments = self._from_text(text, "us")
        if not (is_finer := text.str.contains(_NANOSECONDS)).any():
            return moments
        if not moments.dt.year().is_between(1678, 2261).all():
            problem = "has nanoseconds, which count only from 1678 to 2261; round it"
            raise BadCell(first_row(is_finer), problem)
        return self._from_text(text, "ns")

    def remarks(self) -> list[str]:
        """What was assumed, with {} for the column's name."""
        ways = {
            "with the day first": self.order == "dmy",
            "with the month first": self.order == "mdy",
            "with two-digit years as 1969 to 2068": self._has_short_years,
            "as instants in UTC": self.is_zoned,
        }
        taken = " and ".join(way for way, is_taken in ways.items() if is_taken)
        return ["read the dates in {} " + taken] if taken else []

    def _from_text(self, text: pl.Series, unit: Any) -> pl.Series:
        if (moments := _from_iso(text, unit)) is not None:
            self._check_zones(text.is_not_null() & (moments.dtype != pl.Datetime(unit)), text)
            return moments
        text = present(text, self.codes)
        if text.is_null().all():
            return text.cast(pl.Datetime(unit, "UTC" if self.is_zoned else None))
        return self._from_any_spelling(text, unit)

    def _from_any_spelling(self, text: pl.Series, unit: Any) -> pl.Series:
        spelled = self._with_separators(text).str.to_lowercase()
        if (is_month := spelled.str.contains(_MONTH_AND_TWO_DIGITS)).any():
            if self.order != "mdy":
                problem = "may be a day or a month; if it is a month and a year, pass --dates mdy"
                raise BadCell(first_row(is_month), problem)
            spelled = spelled.str.replace(_MONTH_AND_TWO_DIGITS, "$1-1-$2")
        fields = spelled.str.extract_groups(DATE.pattern).struct.unnest()
        orders = [self.order] if self.order else ORDERS
        readings = fields.select(**{order: _moment(order, unit) for order in orders})
        best, *others = sorted(readings, key=pl.Series.null_count)
        if self.order:  # a year of four digits in front leaves no doubt
            leads = fields["first"].str.len_bytes().eq(4).fill_null(False)
            year_first = fields.select(_moment("ymd", unit)).to_series()
            best = year_first.zip_with(leads, best).alias(best.name)
        if (unread := best.is_null() & text.is_not_null()).any():
            order = f"in the order {best.name}" if best.count() or self.order else "with a year"
            problem = f"is not a date {order}; correct it, or see --dates and --na"
            raise BadCell(first_row(unread), problem)
        rivals = [other for other in others if other.null_count() == best.null_count()]
        for rival in rivals:
            problem = f"is a date in two orders; pass --dates {best.name} or {rival.name}"
            refuse_cells(rival.ne_missing(best), problem, AmbiguousCell)
        self._check_zones(fields["zone"].is_not_null(), text)
        self._has_short_years |= not spelled.str.contains(r"\d{4}").all()
        if not rivals:
            self.order = best.name
        return best if self.is_zoned else best.dt.replace_time_zone(None)

    def _with_separators(self, text: pl.Series) -> pl.Series:
        """The cells, with those that are only digits or in a rarer form spelled as a `DATE`."""
        if self.is_respelled:
            for form, spelling in RESPELLINGS.items():
                text = text.str.replace(f"(?i){form}", spelling)
            return text.str.strip_chars()
        if self.serial_origin:
            return _from_serials(text, self.serial_origin)
        if self.is_short:
            return text.str.replace(COMPACT_SHORT.pattern, "$1-$2-$3")
        return _expanded(text)

    def _check_zones(self, has_zone: pl.Series, text: pl.Series) -> None:
        if self.is_zoned is None:
            self.is_zoned = bool(has_zone[first_row(text.is_not_null())])
        differs = (has_zone != self.is_zoned) & text.is_not_null()
        has = "has no time zone" if self.is_zoned else "has a time zone"
        refuse_cells(differs, f"{has}, unlike the first; give one to all or to none")
