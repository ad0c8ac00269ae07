"""Typed cells as text that loses nothing: for CSV, for the terminal and for labels."""

import json
import re

import numpy as np
import polars as pl

from nearfit.core.errors import InputError

_DIGITS = {"ms": 3, "us": 6, "ns": 9}
# pandas counts these periods from 1970, as NumPy counts its units.
_PERIOD_UNITS = {"Y-DEC": "Y", "A-DEC": "Y", "M": "M", "D": "D", "h": "h", "min": "m", "s": "s"}


def is_foreign(column: pl.Series) -> bool:
    """Whether Polars can only carry this type: an Arrow extension, or a zone such as +05:30."""
    zone = getattr(column.dtype, "time_zone", None) or ""
    return isinstance(column.dtype, pl.Extension) or zone.startswith(("+", "-"))


def flat(column: pl.Series) -> pl.Series:
    """A column that CSV can hold: lists and records become JSON, and times ISO 8601."""
    if type(column.dtype) in (pl.String, pl.Float64, pl.Int64):  # the usual, told soonest
        return column
    if isinstance(column.dtype, pl.Extension):
        is_period = column.dtype.ext_name() == "pandas.period"
        return _periods(column, column.dtype) if is_period else flat(column.ext.storage())
    if column.dtype.is_nested():
        cells = [
            None if cell is None else json.dumps(cell, default=str) for cell in column.to_list()
        ]
        return pl.Series(column.name, cells, pl.String)
    if isinstance(column.dtype, pl.Datetime):
        return _times(column, column.dtype)
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    return column.dt.to_string() if column.dtype == pl.Duration else column


def _times(column: pl.Series, dtype: pl.Datetime) -> pl.Series:
    zone = "%:z" if dtype.time_zone else ""
    if offset := re.fullmatch(r"([-+])(\d\d):?(\d\d)", dtype.time_zone or ""):
        shift = f"{offset[1].strip('+')}{offset[2]}h{offset[3]}m"
        column, zone = column.dt.convert_time_zone("UTC").dt.offset_by(shift), offset[0]
    fraction = f"%.{_DIGITS[dtype.time_unit]}f" if column.dt.nanosecond().max() else ""
    return column.dt.to_string(f"%Y-%m-%dT%H:%M:%S{fraction}{zone}")


def _periods(column: pl.Series, dtype: pl.Extension) -> pl.Series:
    frequency, counts = json.loads(dtype.ext_metadata() or "{}").get("freq"), column.ext.storage()
    if frequency == "Q-DEC":
        return (counts // 4 + 1970).cast(pl.String) + "Q" + (counts % 4 + 1).cast(pl.String)
    if frequency not in _PERIOD_UNITS:
        raise InputError(
            f"a column holds pandas periods of {frequency!r}, which only Parquet can carry; save "
            "it after .dt.to_timestamp()"
        )
    starts = counts.fill_null(0).to_numpy().astype(f"datetime64[{_PERIOD_UNITS[frequency]}]")
    return pl.Series(column.name, np.datetime_as_string(starts)).set(counts.is_null(), None)
