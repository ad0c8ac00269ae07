"""Complete series on one x, which share the rows of the hat matrix."""

import math
from collections.abc import Callable

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.lazy import lazy
from nearfit.core.simd import LANES
from nearfit.core.threads import run_chunks
from nearfit.smoothing.inference.span_fit import SpanFit
from nearfit.smoothing.local.layout import ESTIMATE, RADIUS, VARIANCE
from nearfit.smoothing.many.rows import GroupedPoints, GroupedRows
from nearfit.smoothing.many.single import Unsuited
from nearfit.smoothing.shared.band import SERIES_AT_ONCE, Band, HatRows, hat_rows, tile_layout
from nearfit.smoothing.shared.even import shares_coefficients
from nearfit.smoothing.univariate.edges import find_edges

# Costs in nanoseconds for each target.
_SWEEP_COST = 120  # to sweep one series
_HAT_COST, _HAT_ROW_COST = 600, 15  # to find its coefficients, and more for each row of its window
_TILE_ROW_COST = 0.06  # to multiply one series by them, for each row of its tile
# On even x a single smooth shares coefficients too: its cost for each target, and for each call.
_EVEN_COST, _CALL_COST = 10, 400_000
_MOST_GAIN = 1e5  # Σ|l|, the factor by which the product magnifies its own rounding
_MOST_ENTRIES = 1 << 23
_CHUNK_VALUES = 1 << 16


class Panel:
    """The `SomeSmooths` of series with the same rows. They take L from the `fit` of any one."""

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
        hat, matrix, columns = self._prepare(at, order, out)

        def put(series: Ints, values: Floats) -> None:
            matrix[series[:, None], columns] = values

        is_plain = np.array_equal(columns, np.arange(matrix.shape[1]))
        self._multiply(hat, at is None, not order, matrix if is_plain else put)
        matrix[self.places[:, None], columns[np.isnan(hat.results[ESTIMATE])]] = np.nan

    def put_stderr(self, at: GroupedPoints | None, out: Floats) -> None:
        hat, matrix, columns = self._prepare(at, 0, out)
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

        def put(series: Ints, residuals: Floats) -> None:
            if len(problem.weights):
                residuals *= np.sqrt(problem.weights)
            peaks = np.maximum(residuals.max(axis=1), -residuals.min(axis=1))
            residuals /= np.where(peaks > 0, peaks, 1)[:, None]
            norms[series] = peaks * np.sqrt(np.einsum("ij,ij->i", residuals, residuals))

        # Without each row's y added back, the product is minus the residual, with all its digits.
        self._multiply(self._hat_at_rows, is_at_rows=True, is_value=False, out=put)
        return norms[self.places] / math.sqrt(self._fit.delta1 or math.nan)

    @property
    def df(self) -> Floats:
        return np.full(len(self.places), self._fit.df)

    @lazy
    def _hat_at_rows(self) -> HatRows:
        return self._hat_rows(self._x, 0)

    def _hat_rows(self, targets: Floats, term: int) -> HatRows:
        x, problem, model = self._x, self._problem, self._fit.model
        rows = hat_rows(x, problem.weights, model, targets, term, problem.threads)
        radii = find_edges(x, model, targets)[RADIUS, : len(targets)] if term else 1.0
        with np.errstate(over="ignore", invalid="ignore"):
            gains = np.abs(rows.hat).sum(axis=1) * radii**term / math.factorial(term)
        if not gains.max() <= _MOST_GAIN:
            raise Unsuited(self.places)
        problem.clock.per_days(rows.hat, term)
        return rows

    def _prepare(
        self, at: GroupedPoints | None, term: int, out: Floats
    ) -> tuple[HatRows, Floats, Ints]:
        """The rows of L for the points in order, `out` as a matrix, and their columns in it."""
        if at is None:
            hat = self._hat_rows(self._x, term) if term else self._hat_at_rows
            return hat, out[self._first :].reshape(self._count, -1), self._columns
        if not at.are_shared:
            raise Unsuited(self.places)
        z = self._problem.clock.count(at.columns[0])
        order = z.argsort()[: np.count_nonzero(~np.isnan(z))]
        self._refuse_unless_faster(z[order])
        return self._hat_rows(z[order], term), out.reshape(self._count, -1), order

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

    def _multiply(
        self,
        hat: HatRows,
        is_at_rows: bool,
        is_value: bool,
        out: Floats | Callable[[Ints, Floats], None],
    ) -> None:
        """Fit a few series at a time. `out` is a matrix to fill, or a function to pass them to."""
        band, steps = Band.of(hat.hat, hat.starts, len(self._x)), (len(self._x), len(hat.starts))
        heaviest = None if is_at_rows else hat.starts + np.abs(hat.hat).argmax(axis=1)
        is_sorted = np.array_equal(self._columns, np.arange(self._y.shape[1]))

        def work(start: int, stop: int) -> None:
            places = self.places[start:stop]
            is_run = places[-1] - places[0] < len(places)
            series = slice(places[0], places[-1] + 1) if is_run else places
            y = self._y[series] if is_sorted else self._y[series].take(self._columns, axis=1)
            centres = y if heaviest is None else y.take(heaviest, axis=1)
            values = out[series] if is_run and not callable(out) else np.empty(centres.shape)
            if not band.apply(y.ravel(), centres.ravel(), values.ravel(), steps, len(y), is_value):
                raise Unsuited(self.places)
            if callable(out):
                out(places, values)
            elif not is_run:
                out[places] = values

        chunk = (_CHUNK_VALUES // max(steps) // SERIES_AT_ONCE + 1) * SERIES_AT_ONCE
        run_chunks(work, len(self.places), chunk, self._problem.threads)
