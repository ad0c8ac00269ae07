"""Dates or durations as the only coordinate, held as whole ticks of their own unit."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from nearfit.core.arrays import Array
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.labelled import own_names, select_columns
from nearfit.core.inputs.times.read import DURATIONS, read_times
from nearfit.core.inputs.times.units import MOST_TICKS, finest_unit, in_unit, tick
from nearfit.core.lazy import lazy
from nearfit.core.storage import State
from nearfit.neighbours.points.base import PointSet, Schema
from nearfit.neighbours.points.dense import is_one_point
from nearfit.neighbours.points.rows import contiguous, take


class TimePoints(PointSet):
    """An (n, 1) array of int64, which counts the ticks of `dtype`."""

    kind = "times"

    def __init__(self, array: Array, dtype: str) -> None:
        super().__init__(array)
        self.dtype = dtype

    @classmethod
    def of(cls, times: Array) -> Self:
        return cls(times.view(np.int64).reshape(-1, 1), times.dtype.name)

    @classmethod
    def read_first(cls, values: Any) -> tuple[Self, Schema]:
        times, kind = read_times(values, "points")
        names = own_names(values) if times.ndim == 2 else None
        schema = Schema(1, names, times.ndim == 1, dtype=times.dtype.name, times=kind)
        return cls.of(times), schema

    @classmethod
    def read(cls, values: Any, argument: str, schema: Schema) -> tuple[Self, bool]:
        """The result has the unit of the points or that of `values`, whichever is finer."""
        times, kind = read_times(select_columns(values, schema.names, argument), argument)
        if kind is None:
            times = np.full(times.shape, "NaT", schema.dtype)
        elif kind != schema.times:
            advice = "give both the same kind of time"
            if DURATIONS not in (kind, schema.times):
                advice = "say which zone, as t.tz_localize(zone) does"
            others = Name("points", "the index")
            raise InputError(
                Name(argument), f" has {kind}, but ", others, f" has {schema.times}; {advice}"
            )
        is_single = is_one_point(times.shape, argument, schema)
        finer = finest_unit(times.dtype, schema.dtype)
        return cls.of(in_unit(times, finer, argument, with_row=True)), is_single

    def values(self) -> Array:
        return self.array.view(self.dtype)

    def as_given(self, schema: Schema, shape: tuple[int, ...]) -> Any:
        times = in_unit(self.values(), finest_unit(self.dtype, schema.dtype), "points")
        return times.reshape(shape if schema.are_scalars else (*shape, 1))[()]

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(self.array[rows], self.dtype)

    def take(self, rows: Array, threads: int = 1) -> Self:
        return type(self)(take(self.array, rows, threads), self.dtype)

    def owned(self, threads: int, borrow: bool) -> Self:
        return type(self)(contiguous(self.array, threads, borrow), self.dtype)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        finest = finest_unit(*(part.dtype for part in parts))
        return cls.of(np.concatenate([in_unit(part.values(), finest, "points") for part in parts]))

    def state(self) -> State:
        return {"array": self.array, "dtype": self.dtype}

    def scale_to(self, dtype: str) -> int:
        """How many ticks of a finer unit make one of these. They must all fit in that unit."""
        if dtype != self.dtype:
            in_unit(self._ends, np.dtype(dtype), "points")
        return min(tick(self.dtype) // tick(dtype), MOST_TICKS)

    @lazy
    def _ends(self) -> Array:
        return np.array([self.array.min(initial=0), self.array.max(initial=0)]).view(self.dtype)
