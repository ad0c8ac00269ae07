"""Reading `valid` and `at` as integers that compare exactly as the times do.

The queries' times keep their own unit. Each start is rounded up to that unit and each stop down,
which changes no comparison.
"""

from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Ints, ordinals
from nearfit.core.errors import InputError, Name, in_row
from nearfit.core.inputs.convert import as_array, as_floats, is_missing
from nearfit.core.inputs.frames import EXACT_INTEGERS
from nearfit.core.inputs.times.read import NAIVE, ZONED, holds_times, read_times
from nearfit.core.inputs.times.units import MOST_TICKS, NAT, tick
from nearfit.neighbours.conditions.shapes import is_scalar

NEVER, EARLIEST, LATEST = NAT, -MOST_TICKS, MOST_TICKS


class Times(NamedTuple):
    """One argument's times: int64 ticks or float64, with 0 for those that are missing."""

    argument: str
    values: Array
    is_missing: Array
    kind: str | None  # such as "dates"; None if all are missing
    tick: int  # in attoseconds, or 1 for numbers

    @property
    def unit(self) -> tuple[Any, ...]:
        return self.kind, self.tick, self.values.dtype

    def keys(self) -> Ints:
        """Integers in the order of the times, with NEVER for those that are missing."""
        keys = ordinals(self.values)
        return np.where(self.is_missing, NEVER, keys) if self.is_missing.any() else keys


def read_instants(given: Any, argument: str, count: int, things: str) -> Times:
    """One time for all of `count` things, or one each."""
    kind: str | None = "numbers"
    if is_one := is_scalar(given):
        given = [given[()] if type(given) is np.ndarray else given]
    if holds_times(given):
        column, kind = read_times(given, argument)
    else:
        column = _as_numbers(as_array(given, argument), argument)
    if column.shape != (count,) and not is_one:
        raise InputError(
            Name(argument),
            f" must be one time or one for each of the {count} {things}, "
            f"not of shape {column.shape}",
        )
    missing, length = column != column, 1
    if column.dtype.kind in "mM":
        column, length = column.view(np.int64), tick(column.dtype)
    column = np.where(missing, 0, column) if missing.any() else column
    values = column.astype(np.float64 if column.dtype.kind == "f" else np.int64, copy=False)
    return Times(argument, values, missing, None if missing.all() else kind, length)


def spans_of(starts: Times, stops: Times, at: Times, count: int) -> Ints:
    """For each of `count` points, the first and last of `at.keys()` at which it is open."""
    typed = [times for times in (starts, stops, at) if times.kind]
    for times in typed[1:]:
        if times.kind != typed[0].kind:
            raise _unlike(typed[0], times)
    spans = np.empty((count, 2), np.int64)
    (first, is_late), (last, is_early) = _rounded(starts, at, 1), _rounded(stops, at, -1)
    spans[:, 0] = np.where(starts.is_missing, EARLIEST, np.maximum(ordinals(first), EARLIEST))
    spans[:, 1] = np.where(stops.is_missing, LATEST, ordinals(last))
    spans[np.broadcast_to(is_late | is_early, count)] = LATEST, EARLIEST
    return spans


def _as_numbers(column: Array, argument: str) -> Array:
    """Floats, or integers that int64 holds. Integers with gaps stay objects, and so exact."""
    kind = column.dtype.kind
    if kind in "if" or column.ndim > 1 or (kind == "u" and column.max(initial=0) <= LATEST):
        return column
    values = column.tolist()
    for row, value in enumerate(values):
        is_huge = isinstance(value, int | np.integer) and abs(int(value)) > LATEST
        if is_huge or isinstance(value, str | bytes | bool):
            hint = "; parse it first, as pd.to_datetime does" * isinstance(value, str)
            problem = f" must hold dates, durations or numbers of 64 bits, but has {value!r}"
            raise InputError(Name(argument), problem, in_row([row]), hint)
    if all(isinstance(value, int | np.integer) or is_missing(value) for value in values):
        return np.array([np.nan if is_missing(value) else int(value) for value in values], object)
    return as_floats(column, argument)


def _unlike(first: Times, second: Times) -> InputError:
    are_dates = {first.kind, second.kind} == {NAIVE, ZONED}
    return InputError(
        Name(second.argument),
        f" holds {second.kind}, but ",
        Name(first.argument),
        f" holds {first.kind}; ",
        "give both a zone, as t.tz_localize(zone) does" if are_dates else "give both the same kind",
    )


def _rounded(ends: Times, at: Times, way: int) -> tuple[Array, Array]:
    """`ends` in the unit of `at`, rounded up (1) or down (-1).

    The second array marks those that lie beyond the unit's range in that direction, so that their
    points are never open.
    """
    values, nowhere = ends.values, np.zeros(1, bool)
    if ends.unit == at.unit or not (ends.kind and at.kind):
        return values, nowhere
    if at.values.dtype.kind == "f":  # integers to floats
        near = values.astype(np.float64)
        large = np.flatnonzero(np.abs(near) >= EXACT_INTEGERS)
        short = large[way * near[large].astype(object) < way * values[large].astype(object)]
        near[short] = np.nextafter(near[short], way * np.inf)
        return near, nowhere
    if values.dtype.kind == "f":  # floats to integers
        values = np.ceil(values) if way > 0 else np.floor(values)
        is_above, is_below = values >= 2.0**63, values <= -(2.0**63)
        whole = np.where(is_above | is_below, 0, values).astype(np.int64)
    elif ends.tick < at.tick:  # to a coarser unit
        ratio = at.tick // ends.tick
        values = values.astype(object) if ratio > LATEST else values
        return (-way * (-way * values // ratio)).astype(np.int64), nowhere
    else:  # to a finer unit
        ratio = ends.tick // at.tick
        is_above, is_below = values > LATEST // ratio, values < -(LATEST // ratio)
        whole = values * min(ratio, LATEST)
    whole = np.where(is_above, LATEST, np.where(is_below, EARLIEST, whole)).astype(np.int64)
    return whole, is_above if way > 0 else is_below
