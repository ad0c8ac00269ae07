"""The units of datetime64 and timedelta64, and exact conversion between them.

A time is an int64 count of *ticks* of its unit. NumPy wraps a count around that overflows in a
finer unit (since 2.5 it raises), so every such conversion goes through `in_unit`.
"""

from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Ints
from nearfit.core.errors import InputError, Name, in_row

NAT, MOST_TICKS = -(2**63), 2**63 - 1

NANOSECOND, SECOND = 10**9, 10**18  # in attoseconds, the finest unit
DAY = 86400 * SECOND

_ATTOSECONDS = {"D": DAY, "h": 3600 * SECOND, "m": 60 * SECOND} | {
    unit: SECOND // 1000**i for i, unit in enumerate(["s", "ms", "us", "ns", "ps", "fs", "as"])
}


def tick(dtype: Any) -> int:
    """The attoseconds in one tick. Weeks, months and years are counted in days."""
    unit, multiple = np.datetime_data(dtype)
    return _ATTOSECONDS[unit] * multiple if unit in _ATTOSECONDS else DAY


def as_ticks(times: Any) -> Ints:
    """Times as counts of their `tick`."""
    dtype = times.dtype
    is_long = np.datetime_data(dtype)[0] not in _ATTOSECONDS
    counted = np.asarray(times, f"{dtype.kind}8[D]" if is_long else dtype.newbyteorder("="))
    return counted.view(np.int64)


def duration_type(dtype: Any) -> np.dtype[Any]:
    """The type of the differences between times of this type."""
    return np.dtype(f"m8[{np.datetime_data(dtype)[0]}]")


def refuse_unfixed_length(durations: Any, argument: str, advice: str = "") -> None:
    """Refuse durations in months, years or no unit."""
    unit = np.datetime_data(durations.dtype)[0]
    if unit in ("Y", "M", "generic") and not np.isnat(durations).all():
        raise InputError(
            Name(argument),
            f" is {durations.dtype}, which has no fixed length; use days or a shorter unit{advice}",
        )


def _plain_unit(dtype: Any) -> np.dtype[Any]:
    unit = np.datetime_data(dtype)[0]
    return np.dtype(f"{np.dtype(dtype).kind}8[{unit if unit in _ATTOSECONDS else 'D'}]")


def finest_unit(*dtypes: Any) -> np.dtype[Any]:
    """The type whose ticks count all of these. NumPy's promotion overflows, as from days to ps."""
    if len(kinds := set(map(np.dtype, dtypes))) == 1:
        return kinds.pop()
    return min(map(_plain_unit, kinds), key=tick)


def in_plain_unit(times: Any, argument: str) -> Array:
    """`times` in days or a finer unit that is not a multiple, in this machine's byte order."""
    if times.dtype.kind == "m":
        refuse_unfixed_length(times, argument)
    return np.asarray(times, _plain_unit(times.dtype))


def in_unit(times: Array, finer: np.dtype[Any], argument: str, *, with_row: bool = False) -> Array:
    """`times` in a finer unit. One that it cannot count is refused, if asked `with_row` number."""
    if times.dtype == finer:
        return times
    ticks, factor = as_ticks(times), tick(times.dtype) // tick(finer)
    if (is_beyond := np.abs(ticks) > MOST_TICKS // factor).any():  # abs(NaT) stays negative
        place = tuple(np.argwhere(is_beyond)[0])
        raise InputError(
            Name(argument),
            f" has {times[place]}",
            in_row(place if with_row else ()),
            f", which is beyond the range of {finer}, the unit of other times here; "
            "give those a longer unit, such as microseconds",
        )
    return np.where(ticks == NAT, NAT, ticks * min(factor, MOST_TICKS)).view(finer)
