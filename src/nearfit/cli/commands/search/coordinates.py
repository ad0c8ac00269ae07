"""The columns of `nearfit nearest` as arrays of coordinates, with times counted in days.

An hour is no exact float in days, so a pair that is just one hour apart could fall outside
--within. Where the metric allows it, times are therefore counted in whole ticks from the first,
the other columns are scaled to match, and distances are scaled back after the search.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearfit.cli.io.parsers.cells import in_days, ticks_a_day
from nearfit.core.arrays import Array
from nearfit.core.errors import InputError
from nearfit.core.inputs.convert import as_floats
from nearfit.core.inputs.frames import as_series, has_large_integers, series_to_array, side_by_side

_LEAST_GAP = 1000  # between two times, in units of their rounding


class _Ticks(NamedTuple):
    """Times from the first, in the longest unit that counts them and a day in whole numbers."""

    counts: Array
    per_day: int


class Scale(NamedTuple):
    """The factors from the user's units to those of the search, for coordinates and distances."""

    of_lengths: float = 1
    of_distances: float = 1

    def radius(self, within: float | None) -> float | None:
        """The largest distance of the search that is reported as at most `within`."""
        if within is None or self.of_distances == 1 or not 0 < within < 1e200:
            return within
        radius = within * self.of_distances * (1 + 2**-50)
        while radius / self.of_distances > within:
            radius = math.nextafter(radius, 0)
        return radius

    def undone(self, coordinates: Any) -> Any:
        """Coordinates in the user's units."""
        return coordinates if self.of_lengths == 1 else coordinates / self.of_lengths


def as_coordinates(
    sides: Sequence[Sequence[pl.Series]], names: Sequence[str], metric: Any
) -> tuple[list[Array], Scale]:
    """An array for each side's columns, all on one scale. `metric` is a name, function or None."""
    if not any(column.dtype.is_temporal() for columns in sides for column in columns):
        return [as_table(columns) for columns in sides], Scale()
    from nearfit.neighbours.metrics.lookup import resolve

    power = resolve(metric, {}).length_power
    columns = [_end_to_end(*each) for each in zip(zip(*sides, strict=True), names, strict=True)]
    ticks = [_in_ticks(each) if isinstance(each, pl.Series) else None for each in columns]
    per_day = 1 if power is None else math.lcm(*(each.per_day for each in ticks if each))
    blocks = []
    for column, own, name in zip(columns, ticks, names, strict=True):
        if own is None:
            block = _from_least(column) if power and has_large_integers(column) else column
            blocks.append(as_floats(block, name) * float(per_day))
        else:
            block, is_present = in_days(column).to_numpy().copy(), column.is_not_null().to_numpy()
            if power:
                block[is_present] = own.counts * (per_day / own.per_day)
            _refuse_rounding(own.counts, block[is_present], name)
            blocks.append(block)
    arrays = np.split(np.column_stack(blocks), [len(sides[0][0])])
    return arrays[: len(sides)], Scale(per_day, float(per_day) ** (power or 0))


def as_times(sides: Sequence[pl.Series], name: str) -> list[pl.Series]:
    """Each side's only column, of dates or durations, in one type."""
    if all(column.dtype == sides[0].dtype for column in sides):
        return list(sides)
    both = _end_to_end(sides, name)
    return [both[: len(sides[0])], both[len(sides[0]) :]]


def as_table(columns: Sequence[pl.Series]) -> Array:
    if all(column.dtype.is_float() for column in columns):
        frame = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
        return frame.to_numpy(order="c")
    flat = (each.list.to_array(len(each[0])) if each.dtype == pl.List else each for each in columns)
    return side_by_side(
        [series_to_array(as_series(c)) if c.has_nulls() else c.to_numpy() for c in flat]
    )


def _end_to_end(pair: Sequence[pl.Series], name: str) -> Any:
    """A column of the points followed by that of the queries, as numbers or as times.

    If only one side has times, the other's numbers count in days.
    """
    if not any(column.dtype.is_temporal() for column in pair):
        return np.concatenate([as_table([column]) for column in pair])
    if len({getattr(column.dtype, "time_zone", None) for column in pair}) > 1:
        raise InputError(
            f"{name!r} has a time zone in only one of the points and the queries; give both one, "
            "such as Z for UTC"
        )
    finest = max((column for column in pair if column.dtype.is_temporal()), key=ticks_a_day)
    ticks = (c if c.dtype.is_temporal() else (c * float(ticks_a_day(finest))).round() for c in pair)
    return pl.concat([column.cast(finest.dtype) for column in ticks])


def _in_ticks(times: pl.Series) -> _Ticks:
    elapsed = _from_least(times.drop_nulls().to_physical().to_numpy())
    tick = math.gcd(ticks_a_day(times), int(np.gcd.reduce(elapsed)))
    return _Ticks(elapsed // tick, ticks_a_day(times) // tick)


def _from_least(integers: Array) -> Array:
    """How far integers lie above the least. Unsigned, this cannot overflow."""
    return np.asarray(integers - integers.min(initial=np.iinfo(integers.dtype).max)).view(np.uint64)


def _refuse_rounding(exact: Array, values: Array, name: str) -> None:
    """Raise if floats are too coarse for the gaps between some of these times."""
    if values.max(initial=0) < 2**53 and not (values % 1).any():
        return
    order = np.argsort(exact)
    gaps = np.diff(values[order])[np.diff(exact[order]) != 0]
    if len(gaps) and gaps.min() < _LEAST_GAP * np.spacing(np.abs(values).max()):
        raise InputError(
            f"some times in {name!r} are too close together to be told apart at their size; "
            "round them, or search a shorter period under the default metric"
        )
