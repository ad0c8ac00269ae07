"""Reading a long series in one pass on all threads, which also finds whether its x is even.

Where windows share their coefficients, reading takes longer than fitting.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.core.inputs.samples import Columns, Samples
from nearfit.core.lazy import lazy
from nearfit.core.threads import run_chunks, thread_count
from nearfit.smoothing.local.normal_equations import EPSILON
from nearfit.smoothing.ticks import Clock, with_times

MOST_REACH = 700
"""Windows share coefficients up to so many rows to each side. Beyond, the sweep is faster."""

_STRETCH = 1 << 16  # rows that are measured against one straight line
_OVERLAP = 2 * MOST_REACH + 2  # so that each window lies within one stretch
_PLAINLY_UNEVEN = 1e-6  # steps


class Spacing(NamedTuple):
    """The step of rising x, and the most by which rows of one window stray from it, in steps."""

    step: float
    stray: float


class Survey(NamedTuple):
    """What was seen of rows while they were copied."""

    x_range: tuple[float, float]
    y_range: tuple[float, float]
    spacing: Spacing | None


class _Ruler:
    """Measures stretches of x against even steps between its two ends."""

    def __init__(self, first: float, last: float, rows: int) -> None:
        self._step, self._size = (last - first) / (rows - 1), min(_STRETCH + _OVERLAP, rows)
        self._limit = _PLAINLY_UNEVEN * self._step if math.isfinite(4 * (last - first)) else 0

    @lazy
    def _ramp(self) -> Floats:
        return np.arange(self._size, dtype=np.float64) * self._step

    def stray(self, x: Floats) -> float:
        """How far finite x strays from even steps; infinite if its first step is plainly off."""
        if len(x) > 1 and not abs(x.item(1) - x.item(0) - self._step) < self._limit:
            return math.inf
        with np.errstate(over="ignore"):
            offsets = x - x[0]
            offsets -= self._ramp[: len(x)]
        return float(offsets.max()) - float(offsets.min())

    def spacing(self, strays: Iterable[float]) -> Spacing | None:
        if not (stray := max(strays)) < self._limit:
            return None
        hidden = 2 * EPSILON * self._size  # by the rounding of the measurement itself
        return Spacing(self._step, stray / self._step + hidden)


def find_spacing(x: Floats) -> Spacing | None:
    """The spacing of sorted x, or None if it is plainly uneven."""
    ruler, starts = _Ruler(x.item(0), x.item(-1), len(x)), range(0, len(x), _STRETCH)
    return ruler.spacing(ruler.stray(x[start : start + _STRETCH + _OVERLAP]) for start in starts)


def survey_rows(table: Columns, threads: int | None) -> tuple[Samples, Survey] | None:
    """Copy and survey a long series of one predictor. None if it has weights or a bad value."""
    if len(table.y) <= _STRETCH or len(table.x) > 1 or table.weights is not None:
        return None
    (column,), count = table.x, Clock(table.predictors).count
    first, last = count(column[[0, -1]]).tolist()
    ruler = _Ruler(first, last, len(column))
    x, y = np.empty((2, len(column)))  # one block, which the allocator is likelier to reuse

    def read(start: int, stop: int) -> tuple[float, ...]:
        own, stretch = slice(start, stop), count(column[start : stop + _OVERLAP])
        x[own], y[own] = stretch[: stop - start], table.y[own]
        ends = stretch.min(), stretch.max(), y[own].min(), y[own].max()
        return *ends, ruler.stray(stretch) if np.isfinite(ends).all() else math.nan

    found = np.array(run_chunks(read, len(column), _STRETCH, thread_count(threads)))
    if np.isnan(found).any():
        return None
    lows, highs = found.min(axis=0).tolist(), found.max(axis=0).tolist()
    samples = with_times(Samples(x[:, None], y, None, None, table.predictors, table.y_name), table)
    return samples, Survey((lows[0], highs[1]), (lows[2], highs[3]), ruler.spacing(highs[4:]))
