"""Local fits along one predictor."""

from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.compiling import kernel
from nearfit.core.simd import LANES
from nearfit.core.threads import run_chunks
from nearfit.smoothing.layout import RATIO, VALUE, WEIGHT, Job, Targets, X
from nearfit.smoothing.sweep import PADDING, sweep_kernel

_SWEEP_CHUNK = 8192
_CAREFUL_CHUNK = 2048
_STANDIN_COST = 16  # making them takes as long as fitting this many times the rows


class Rows(NamedTuple):
    """Sorted rows of positive weight, with those at one x merged: `size` of them, then padding."""

    fields: Floats
    size: int


@kernel
def _merge(x: Floats, order: Ints, y: Floats, weights: Floats, ratios: Floats, out: Floats) -> int:
    """Write `Rows` to `out`, and return how many. Empty weights or ratios stand for ones."""
    last, place = -1, np.nan
    for i in range(len(x)):
        row = order[i]
        weight, ratio = weights[row] if len(weights) else 1.0, ratios[row] if len(ratios) else 1.0
        if weight == 0:
            continue
        if x[i] != place:
            last, place = last + 1, x[i]
            out[X, last], out[WEIGHT, last] = place, weight
            out[VALUE, last], out[RATIO, last] = y[row], ratio
            continue
        before = out[WEIGHT, last]
        out[WEIGHT, last] = whole = before + weight
        # Stepping from the heavier side keeps the rounding small beside the mean.
        for field, value in ((VALUE, y[row]), (RATIO, ratio)):
            mean = out[field, last]
            step = (value - mean) * (min(weight, before) / whole)
            out[field, last] = mean + step if weight <= before else value - step
    for padding in range(last + 1, last + 1 + PADDING):
        out[X, padding] = np.inf
        out[WEIGHT, padding] = out[VALUE, padding] = out[RATIO, padding] = 0.0
    return last + 1


@kernel
def _number(x: Floats, order: Ints, distinct: Floats, places: Ints) -> int:
    """Find the distinct values of sorted `x` and each row's place among them; return how many."""
    count = 0
    for i in range(len(x)):
        count += i == 0 or x[i] != x[i - 1]
        distinct[count - 1], places[order[i]] = x[i], count - 1
    return count


def _sort(values: Floats) -> tuple[Floats, Ints, Targets]:
    order = values.argsort()
    x, distinct, places = values.take(order), np.empty(len(values)), np.empty_like(order)
    return x, order, Targets(distinct[: _number(x, order, distinct, places)], places)


class Line:
    """The rows' places along one predictor."""

    def __init__(self, x: Floats) -> None:
        self._x, self._order, self.own = _sort(x[:, 0])

    def subset(self, kept: Array) -> "Line":
        return Line(self.own.points[self.own.places[kept], None])

    def arrange(self, points: Floats) -> Targets:
        return _sort(points[:, 0])[2]

    def load(self, y: Floats, weights: Floats, ratios: Floats) -> Rows:
        fields = np.empty((X + 1, len(self.own.points) + PADDING))
        return Rows(fields, _merge(self._x, self._order, y, weights, ratios, fields))

    def fit_quickly(self, rows: Rows, job: Job, targets: Floats) -> Floats:
        sweep, neighbours = sweep_kernel(job.model.degree, job.with_variance), job.model.neighbours
        out = np.empty((3, len(targets) + LANES))

        def work(start: int, stop: int) -> None:
            left = row = 0
            if start or len(self._x) > _SWEEP_CHUNK:
                left = max(int(self._x.searchsorted(targets[start])) - neighbours, 0)
                row = int(rows.fields[X, : rows.size].searchsorted(self._x[left]))
            bounds = start, stop, left, row
            sweep(self._x, rows.fields, job.model, job.axis + 1, targets, bounds, out)

        # Each chunk sums its first window from nothing, which should be a small part of its work.
        chunk = max(_SWEEP_CHUNK, min(neighbours, rows.size) // 4 // LANES * LANES)
        run_chunks(work, len(targets), chunk, job.threads)
        return out[:, : len(targets)]

    def fit_carefully(self, rows: Rows, job: Job, targets: Floats) -> Floats:
        return self._fit(rows, job, targets, np.empty((0, rows.size)))

    def shares(
        self, rows: Rows, job: Job, targets: Floats, weights: Floats
    ) -> tuple[Floats, Floats]:
        merged = np.zeros((len(targets), rows.size))
        out = self._fit(rows, job, targets, merged)
        places = rows.fields[X, : rows.size].searchsorted(self.own.points)[self.own.places]
        places = np.minimum(places, rows.size - 1)  # rows without weight have none of their own
        shares = merged.take(places, axis=1)
        shares *= (weights if len(weights) else 1) / rows.fields[WEIGHT, places]
        return out, shares

    def _fit(self, rows: Rows, job: Job, targets: Floats, shares: Floats) -> Floats:
        # Few data sets need these, so they load on use.
        from nearfit.smoothing.elimination import make_window
        from nearfit.smoothing.standins import fit_carefully, make_standins

        widest = min(job.model.neighbours + 2, rows.size)
        blocks, chunk = np.empty((0, X + 1, 0)), max(1, _CAREFUL_CHUNK**2 // 16 // widest)
        if not len(shares) and widest > 512 and len(targets) * widest > _STANDIN_COST * rows.size:
            blocks = make_standins(rows.fields, rows.size, widest, job.with_variance)
            chunk = _CAREFUL_CHUNK
        out = np.empty((len(targets), 3))

        def work(start: int, stop: int) -> None:
            window, part = make_window(widest, 1, job.model.degree), slice(start, stop)
            data = self._x, rows.fields, blocks, job.model, job.axis
            fit_carefully(*data, targets[part], window, out[part], shares[part])

        run_chunks(work, len(targets), chunk, job.threads)
        return out.T
