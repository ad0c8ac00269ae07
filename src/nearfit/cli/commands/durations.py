"""Distances that are typed in options: a number, or a length of time such as 7d."""

import re
from fractions import Fraction

import numpy as np
import polars as pl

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
