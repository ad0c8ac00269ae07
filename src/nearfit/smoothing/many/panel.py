"""Complete series on one x, which share the rows of the hat matrix."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.inputs.predictors import to_floats
from nearfit.core.lazy import lazy
from nearfit.core.simd import LANES
from nearfit.core.threads import run_chunks
from nearfit.smoothing.inference.span_fit import SpanFit
from nearfit.smoothing.local.layout import ESTIMATE, VARIANCE
from nearfit.smoothing.many.rows import GroupedPoints, GroupedRows
from nearfit.smoothing.many.single import Unsuited
from nearfit.smoothing.shared.band import SERIES_AT_ONCE, Band, HatRows, hat_rows, tile_layout
from nearfit.smoothing.shared.even import shares_coefficients
from nearfit.smoothing.univariate.edges import find_edges

# Nanoseconds for each target: to sweep one series, to find its coefficients (and more for each row
# of its window), and for each row of its tile to multiply one series by them.
_SWEEP_COST, _HAT_COST, _HAT_ROW_COST, _TILE_ROW_COST = 120, 600, 15, 0.06
# On even x a series alone shares coefficients too, at a cost for each target and one for the call.
_EVEN_COST, _CALL_COST = 10, 400_000
_MOST_ENTRIES = 1 << 23
_CHUNK_VALUES = 1 << 16


class Panel:
    """The `SomeSmooths` of series with the same rows, and so the statistics of any one's `fit`."""

    def __init__(self, rows: GroupedRows, places: Ints, fit: SpanFit) -> None:
        self.places, self._fit, self._problem = places, fit, fit.problem
        targets, kept = fit.problem.design.targets, fit.problem.samples.kept
        has_all = isinstance(fit.problem.weighted, slice) and not fit.problem.may_overflow()
        if targets.ranks is not None or not has_all:
            raise Unsuited(places)
        self._x, self._count, self._first = targets.points, len(rows.labels), rows.x.starts[0]
        self._y = rows.y[self._first :].reshape(self._count, -1)
        columns = np.arange(self._y.shape[1]) if kept is None else np.flatnonzero(kept)
        self._columns = fit.problem.arrange(columns.astype(np.float64)).astype(np.int64)
        self._refuse_unless_faster(self._x)

    def put_estimates(self, at: GroupedPoints | None, order: int, out: Floats) -> None:
        if at is None:
            out, columns = out[self._first :], self._columns
            hat = self._hat_rows(self._x, order) if order else self._hat_at_rows
        else:
            targets, columns = self._targets(at)
            hat = self._hat_rows(targets, order)
        matrix, is_void = out.reshape(self._count, -1), np.isnan(hat.results[ESTIMATE])
        is_plain = np.array_equal(columns, np.arange(matrix.shape[1]))

        def put(series: slice | Ints, multiply: Callable[[Floats | None], Floats]) -> None:
            in_place = is_plain and isinstance(series, slice)
            values = multiply(matrix[series] if in_place else None)
            values[:, is_void] = np.nan
            if not in_place:
                matrix[
                    (series, columns) if isinstance(series, slice) else np.ix_(series, columns)
                ] = values

        self._in_chunks(hat, at is None, not order, put)

    def put_stderr(self, at: GroupedPoints | None, out: Floats) -> None:
        if at is None:
            out, columns, hat = out[self._first :], self._columns, self._hat_at_rows
        else:
            targets, columns = self._targets(at)
            hat = self._hat_rows(targets, 0)
        matrix = out.reshape(self._count, -1)
        factors = np.full(matrix.shape[1], np.nan)
        factors[columns] = np.sqrt(hat.results[VARIANCE])
        if len(self.places) == self._count:
            np.multiply(self._scales[:, None], factors, out=matrix)
        else:
            matrix[self.places] = self._scales[:, None] * factors

    def put_robustness(self, out: Floats) -> None:
        out[self._first :].reshape(self._count, -1)[np.ix_(self.places, self._columns)] = 1.0

    @property
    def residual_sd(self) -> Floats:
        return self._scales * math.sqrt(self._problem.weight_unit)

    @lazy
    def _scales(self) -> Floats:
        """The noise in a row of weight 1 in the problem's unit."""
        problem, norms = self._problem, np.empty(self._count)

        def put(series: slice | Ints, multiply: Callable[[Floats | None], Floats]) -> None:
            residuals = multiply(None)  # which are measured from y, and so lose no digits to it
            if len(problem.weights):
                residuals *= np.sqrt(problem.weights)
            peaks = np.maximum(residuals.max(axis=1), -residuals.min(axis=1))
            residuals /= np.where(peaks > 0, peaks, 1)[:, None]
            norms[series] = peaks * np.sqrt(np.einsum("ij,ij->i", residuals, residuals))

        self._in_chunks(self._hat_at_rows, True, False, put)
        return norms[self.places] / math.sqrt(self._fit.delta1 or math.nan)

    @property
    def df(self) -> Floats:
        return np.full(len(self.places), self._fit.df)

    @lazy
    def _hat_at_rows(self) -> HatRows:
        return self._hat_rows(self._x, 0)

    def _hat_rows(self, targets: Floats, term: int) -> HatRows:
        problem = self._problem
        return hat_rows(self._x, problem.weights, self._fit.model, targets, term, problem.threads)

    def _targets(self, at: GroupedPoints) -> tuple[Floats, Ints]:
        """The points that are not missing in order, and the place of each."""
        if not at.are_shared:
            raise Unsuited(self.places)
        z = to_floats(at.columns[0], self._problem.samples.predictors.origins[0])
        order = z.argsort()[: np.count_nonzero(~np.isnan(z))]
        self._refuse_unless_faster(z[order])
        return z[order], order

    def _refuse_unless_faster(self, targets: Floats) -> None:
        x, width = self._x, self._x[-1] - self._x[0]
        if len(targets) < LANES or not x[0] - width <= targets[0] <= targets[-1] <= x[-1] + width:
            raise Unsuited(self.places)
        low, high, _ = find_edges(x, self._fit.model, targets)[:, : len(targets)]
        starts = x.searchsorted(low)
        widest = int((x.searchsorted(high, "right") - starts).max())
        tile_width = tile_layout(starts, widest, len(x))[2]
        saving = len(self.places) * (_SWEEP_COST - _TILE_ROW_COST * tile_width)
        if targets is x and shares_coefficients(self._fit.smoother):
            saving = len(self.places) * (_EVEN_COST + _CALL_COST / len(x))
        if saving < _HAT_COST + _HAT_ROW_COST * widest or len(targets) * tile_width > _MOST_ENTRIES:
            raise Unsuited(self.places)

    def _in_chunks(
        self,
        hat: HatRows,
        is_at_rows: bool,
        is_value: bool,
        put: Callable[[slice | Ints, Callable[[Floats | None], Floats]], None],
    ) -> None:
        """Call `put` on a few series at a time, with what multiplies them into any given array."""
        band, steps = Band.of(hat.hat, hat.starts, len(self._x)), (len(self._x), len(hat.starts))
        heaviest = None if is_at_rows else hat.starts + np.abs(hat.hat).argmax(axis=1)
        is_sorted = np.array_equal(self._columns, np.arange(self._y.shape[1]))

        def work(start: int, stop: int) -> None:
            places = self.places[start:stop]
            series: Any = places
            if places[-1] - places[0] < len(places):
                series = slice(places[0], places[-1] + 1)
            y = self._y[series] if is_sorted else self._y[series].take(self._columns, axis=1)
            centres = y if heaviest is None else y.take(heaviest, axis=1)

            def multiply(out: Floats | None) -> Floats:
                out = np.empty(centres.shape) if out is None else out
                if not band.apply(y.ravel(), centres.ravel(), out.ravel(), steps, len(y), is_value):
                    raise Unsuited(self.places)
                return out

            put(series, multiply)

        chunk = (_CHUNK_VALUES // max(steps) // SERIES_AT_ONCE + 1) * SERIES_AT_ONCE
        run_chunks(work, len(self.places), chunk, self._problem.threads)
