"""Values that are typed in options: points, numbers, and lengths of time such as 7d."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl

from nearfit.cli.io.parsers.dates import DateParser
from nearfit.cli.io.parsers.faults import BadCell, refuse_cells
from nearfit.cli.io.parsers.labels import LabelParser
from nearfit.cli.io.parsers.numbers import NumberParser
from nearfit.cli.io.parsers.vectors import BitsParser
from nearfit.core.errors import InputError

_SECOND = 10**9
_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "ms": 10**6,
    "s": _SECOND,
    "min": 60 * _SECOND,
    "h": 3600 * _SECOND,
    "d": 86400 * _SECOND,
    "w": 7 * 86400 * _SECOND,
}
_PART = rf"(\d+\.?\d*|\.\d+) ?({'|'.join(_NANOSECONDS)}) ?"


def typed_points(
    texts: Sequence[str],
    flag: str,
    parsers: Sequence[Any] = (NumberParser(),),
    takes_gaps: bool = False,
) -> list[pl.Series]:
    """Points that were typed as "1,2,3", as a column for each of the file's `parsers`."""
    cells = [cell for text in texts for cell in text.split(",")]
    if any(len(text.split(",")) % len(parsers) for text in texts):
        raise InputError(f"{flag} needs {len(parsers)} values for a point, not {' '.join(texts)}")
    columns = []
    for place, like in enumerate(parsers):
        column = pl.Series(cells[place :: len(parsers)])
        parser, example = _parser_for_typed(column, like)
        try:
            columns.append(parser(column))
            refuse_cells(columns[-1].is_null() & (not takes_gaps), "is missing")
        except BadCell as fault:
            raise InputError(f"{flag}: {column[fault.row]!r} is not {example}") from None
    return columns


def _parser_for_typed(cells: pl.Series, like: Any) -> tuple[Any, str]:
    """A parser for values of the kind that `like` reads in a file, and words for that kind."""
    if isinstance(like, LabelParser):
        return replace(like), "a label"
    if isinstance(like, BitsParser):
        return like, f"a whole number that {like.word} holds"
    if isinstance(like, DateParser):
        if like.is_zoned:
            return replace(like, codes=()), "a time with a time zone, such as 2024-01-31T00:00Z"
        return replace(like, codes=()), "a date such as 2024-01-31, with no time zone"
    if getattr(like, "reads_durations", False) and cells.str.contains(":").any():
        return replace(like, codes=()), "a duration such as 1:30:00"
    return NumberParser(mark=".", strip=[getattr(like, "unit", "")]), "a number such as -1.5"


def typed_numbers(text: str, flag: str) -> Any:
    """One number, or an array of several, that were typed after `flag`."""
    numbers = typed_points([text], flag)[0].to_numpy()
    return numbers[0] if len(numbers) == 1 else numbers


def number_or_auto(text: str, flag: str, kind: type) -> Any:
    """The value of an option that takes a number of some `kind`, or "auto"."""
    try:
        return text if text == "auto" else kind(text)
    except ValueError:
        number = "whole number" if kind is int else "number"
        raise InputError(f"{flag} must be a {number} or auto, not {text!r}") from None


def number_or_duration(text: str, flag: str) -> float | np.timedelta64:
    """The value of an option such as 2.5, 7d or 1h30min. A duration is exact to the nanosecond."""
    try:
        return float(text)
    except ValueError:
        pass
    # "m" is left out, since it could mean minutes, months or metres.
    if not re.fullmatch(f"({_PART})+", text, re.IGNORECASE) or re.search("M[Ss]", text):
        raise InputError(
            f"{flag} must be a number, or a duration such as 7d or 1h30min, not {text!r}; "
            f"the units are {', '.join(_NANOSECONDS)}"
        )
    parts = re.findall(_PART, text.lower())
    ticks = round(sum(Fraction(number) * _NANOSECONDS[unit] for number, unit in parts))
    for unit in "s", "ms", "us", "ns":
        count, rest = divmod(ticks, _NANOSECONDS[unit])
        if not rest and count < 2**63:
            return np.timedelta64(count, unit)
    raise InputError(f"{flag} is {text}, which is too long for a duration")


def spelled(durations: pl.Series) -> pl.Series:
    """Durations as they may be typed, such as 1h 30min or 2s 500ms."""
    text = durations.dt.to_string("polars").str.replace(r"m( |$)", "min$1")
    return text.str.replace(r"^0.*", "0s").str.replace("µ", "u", literal=True)
