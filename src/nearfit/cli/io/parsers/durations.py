"""Times of day and durations that are written as text."""

import re

import polars as pl

from nearfit.cli.io.parsers.faults import refuse_cells, refuse_values

_CLOCK = (
    r"(?:(?P<days>-?\d+) days?,? \+?)?(?P<sign>-)?(?P<first>\d{1,6}):(?P<second>[0-5]\d)"
    r"(?::(?P<third>[0-5]\d))?(?:[.,](?P<fraction>\d{1,9}))?(?:\s?(?P<half>[ap])m)?"
)
_ISO = r"(-)?P(?:(\d+)D)?T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(?:[.,](\d{1,9}))?S)?|(-)?P(\d+)D"
DURATION = re.compile(rf"(?i)^(?:{_CLOCK}|(?-i:{_ISO}))$")
"""25:30:00, 2:30 PM, 1:05.3, `1 days 02:00:00` as pandas writes it, or ISO 8601's PT1H30M."""


def read_durations(text: pl.Series, clock: str | None) -> pl.Series:
    """Cells as durations, where a time of day counts from midnight.

    `clock` is "h:m" or "m:s", for cells such as 12:30 that do not show which they are.
    """
    refuse_values(~text.str.contains(DURATION.pattern), "is not a duration such as 1:30:00")
    # A cell has one of the two forms, and is 0 in the other.
    ticks = (_from_clock(text, clock) + _from_iso(text)).cast(pl.Int64, strict=False)
    refuse_values(ticks.is_null(), "is over 292 years")
    return ticks.set(text.is_null(), None).cast(pl.Duration("ns")).alias(text.name)


def _from_clock(text: pl.Series, clock: str | None) -> pl.Series:
    fields = text.str.extract_groups(f"(?i)^{_CLOCK}$").struct.unnest()
    days, sign, first, second, third, fraction, half = map(pl.col, fields.columns)
    has_hours = third.is_not_null() | half.is_not_null() | days.is_not_null()
    is_ambiguous = first.is_not_null() & ~has_hours & fraction.is_null()
    if clock is None:
        refuse_cells(
            fields.select(is_ambiguous).to_series(),
            "may be hours and minutes, or minutes and seconds; pass --clock h:m or --clock m:s",
        )
    hours = _whole(first)
    hours = pl.when(half.is_null()).then(hours).otherwise(hours % 12 + 12 * half.is_in(["p", "P"]))
    scale = pl.when(has_hours | (is_ambiguous & (clock == "h:m"))).then(60).otherwise(1)
    seconds = (hours * 60 + _whole(second)) * scale + _whole(third)
    ticks = _nanoseconds(sign, seconds, fraction) + _whole(days) * 86_400 * 10**9
    return fields.select(ticks).to_series()


def _from_iso(text: pl.Series) -> pl.Series:
    fields = text.str.extract_groups(f"^(?:{_ISO})$").struct.unnest()
    sign, days, hours, minutes, seconds, fraction, bare_sign, bare_days = map(
        pl.col, fields.columns
    )
    minutes = (_whole(days.fill_null(bare_days)) * 24 + _whole(hours)) * 60 + _whole(minutes)
    ticks = _nanoseconds(sign.fill_null(bare_sign), minutes * 60 + _whole(seconds), fraction)
    return fields.select(ticks).to_series()


def _whole(digits: pl.Expr) -> pl.Expr:
    return digits.fill_null("0").cast(pl.Int128, strict=False)


def _nanoseconds(sign: pl.Expr, seconds: pl.Expr, fraction: pl.Expr) -> pl.Expr:
    size = seconds * 10**9 + _whole(fraction.str.pad_end(9, "0"))
    return size * pl.when(sign.is_null()).then(1).otherwise(-1)
