"""What the parsers share: missing cells, days, and values as people write them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from nearfit.cli.io.text import flat

MISSING = re.compile(r"(?i)^(|na|n/a|#n/a|<na>|-?nan|nat|null|none|\\N|\*+)$")
NUMBER = re.compile(r"[-+−]?((\d{1,3}([\s'’,.]\d{3})+|\d+)([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")

_TICKS_A_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def blanked(cells: pl.Series, where: pl.Series) -> pl.Series:
    """The cells, with null wherever `where` holds."""
    return cells.set(where.fill_null(False), None)


def present(cells: pl.Series, codes: Sequence[str]) -> pl.Series:
    """The cells as text without padding, and null where they spell a missing value."""
    text = flat(cells).cast(pl.String).str.strip_chars()
    return blanked(text, text.str.contains(MISSING.pattern) | text.is_in(codes))


def tidy(values: pl.Series) -> pl.Series:
    """Parsed values as people write them: whole numbers without .0, and days without a time."""
    dtype = values.dtype
    if dtype.is_float():
        numbers = (values.drop_nulls() if values.has_nulls() else values).to_numpy()
        is_whole = _are_whole(numbers[:100]) and (len(numbers) <= 100 or _are_whole(numbers))
        return values.cast(pl.Int64) if is_whole else values
    if not isinstance(dtype, pl.Datetime) or dtype.time_zone:
        return values
    are_days = all(part.cast(pl.Date).cast(dtype).equals(part) for part in (values[:100], values))
    return values.cast(pl.Date) if are_days else values


def _are_whole(numbers: Any) -> bool:
    return bool((np.trunc(numbers) == numbers).all() and (np.abs(numbers) <= 2**53).all())


def ticks_a_day(times: pl.Series) -> int:
    """How many of a temporal column's units make a day."""
    return _TICKS_A_DAY[getattr(times.dtype, "time_unit", "ns")]


def in_days(durations: pl.Series) -> pl.Series:
    """Durations, times of day, or the times since 1970, as numbers of days."""
    days = durations.to_physical().to_numpy() / ticks_a_day(durations)
    return pl.Series(durations.name, days, nan_to_null=True)
