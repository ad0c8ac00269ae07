"""Small groups along one predictor, smoothed together by the code that smooths one."""

from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import InputError
from nearfit.core.inputs.times.days import days_from, ticks_in_a_day
from nearfit.core.inputs.times.units import finest_unit, in_unit
from nearfit.core.lazy import lazy
from nearfit.core.stats.runs import Runs
from nearfit.smoothing.inference.span_fit import LocalFit
from nearfit.smoothing.local.layout import ESTIMATE, ONES, VARIANCE, LocalModel
from nearfit.smoothing.many.delta2 import deltas2
from nearfit.smoothing.many.design import GroupDesign, keyed
from nearfit.smoothing.many.rows import GroupedPoints, GroupedRows
from nearfit.smoothing.many.single import Unsuited
from nearfit.smoothing.problem import SAFE_RATIO, WeightedRows, exact_offset, local_model
from nearfit.smoothing.spec import SmoothSpec
from nearfit.smoothing.ticks import Clock

_MODERATE = 1e60  # numbers within this factor of 1 need no rescaling
_LARGEST_MATRIX = 192  # rows; a larger group finds its δ₂ as quickly on its own
_EPOCH = np.datetime64(0, "D")


class _GroupProblem(WeightedRows):
    """Groups whose rows are `runs`, each sorted by x."""

    def __init__(
        self, x: Floats, y: Floats, weights: Floats, runs: Runs, neighbours: Ints, spec: SmoothSpec
    ) -> None:
        self._x, self._all, self._neighbours = x, runs, neighbours
        self.design: Any = GroupDesign(x, runs, neighbours)
        self._spec, self.terms, self.robust = spec, int(spec.degree) + 1, bool(spec.robust)
        self.n, self.threads = len(x), 1
        self.y, self.weights, self.weighted, self.runs = y, weights, slice(None), runs
        if not weights.all():
            self.weighted = np.flatnonzero(weights)
            self.runs = Runs.of_sizes(runs.count(weights > 0))

    def neighbours(self, model: LocalModel) -> Ints:
        return self._neighbours

    def some(self, chosen: Array) -> "_GroupProblem":
        rows, runs = self._all.repeat(chosen), Runs.of_sizes(self._all.sizes[chosen])
        weights = self.weights[rows] if len(self.weights) else ONES
        neighbours = self._neighbours[chosen]
        return _GroupProblem(self._x[rows], self.y[rows], weights, runs, neighbours, self._spec)


class _GroupFit(LocalFit):
    problem: _GroupProblem

    def deltas2(self) -> Floats:
        """Each group's δ₂, from all of its L."""
        problem, runs = self.problem, self.problem.runs
        rows = problem.design.pack(problem.y, problem.weights, ONES)
        band = problem.design.hat_band(rows, self.model, problem.weighted)
        weights = problem.weights[problem.weighted] if len(problem.weights) else np.ones(problem.n)
        roots = np.where(runs.spread(self._hat.is_scaled), np.sqrt(weights), 1)
        return deltas2(band, runs, weights, roots)


class GroupBatch:
    """The `SomeSmooths` of groups of similar size, whose numbers need no rescaling."""

    def __init__(self, rows: GroupedRows, places: Ints, spec: SmoothSpec) -> None:
        self.places, self._rows, self._spec = places, rows, spec
        self._runs, self._origins = Runs.of_sizes(rows.counts[places]), None
        self._known: tuple[_GroupFit, slice | Ints] | None = None
        runs, (_, column, y, weights) = self._runs, self._gather()
        predictors = rows.predictors
        if column.dtype.kind == "M":
            self._origins = predictors.as_origin(runs.min(column))
            predictors = predictors._replace(origins=(self._origins.min(),))
        self._clock = Clock(predictors, spec.is_past)
        x, low, high = self._as_numbers(column, runs), runs.min(y), runs.max(y)
        if (unusual := _are_unusual(x, np.maximum(-low, high), weights, runs, spec)).any():
            raise Unsuited(places[unusual])
        self._offsets = np.zeros(len(runs)) if spec.is_past else exact_offset(low, high)

    def _gather(self) -> tuple[slice | Ints, Array, Floats, Floats]:
        """Where the rows that are kept lie in a flat array, and their x, y and weights."""
        rows, places, runs = self._rows, self.places, self._runs
        flat: Any = slice(rows.x.starts[places[0]], rows.x.starts[places[-1] + 1])
        own = flat
        if rows.x.are_shared or flat.stop - flat.start > runs.starts[-1]:
            _, flat, own = rows.x.of(places)
            if rows.kept is not None:
                kept = rows.kept[flat]
                flat, own = flat[kept], own[kept]
        y, weights = rows.y[flat], ONES if rows.weights is None else rows.weights[own]
        if not weights.all():  # nothing may depend on the y of a row without weight
            y = np.where(weights > 0, y, runs.spread(y[runs.argmax(weights)]))
        return flat, rows.x.columns[0][own], y, weights

    def _fit(self, is_kept: bool = True) -> tuple[_GroupFit, slice | Ints]:
        """The fit, and where its rows lie in a flat array.

        A fit that is not kept frees its memory for the next batch, which is then faster.
        """
        if self._known:
            return self._known
        spec, runs, (flat, column, y, weights) = self._spec, self._runs, self._gather()
        x = self._as_numbers(column, runs)
        falls = x[1:] < x[:-1]
        if np.count_nonzero(falls) > np.count_nonzero(falls[runs.firsts[1:] - 1]):
            # For the past the sort is stable, or later rows could change the rounding of ties.
            order = runs.order(x, np.arange(len(x), dtype=float)) if spec.is_past else runs.order(x)
            x, y, weights = (each.take(order) if len(each) else each for each in (x, y, weights))
            flat = order + flat.start if isinstance(flat, slice) else flat.take(order)
        sizes, size_of = np.unique(runs.sizes, return_inverse=True)
        models = [local_model(spec, spec.share, size, self._clock) for size in sizes.tolist()]
        neighbours = np.array([model.neighbours for model in models])[size_of]
        y = y - self._spread_offsets(runs)
        known = _GroupFit(_GroupProblem(x, y, weights, runs, neighbours, spec), models[-1]), flat
        self._known = known if is_kept or spec.robust else None
        return known

    def put_estimates(self, at: GroupedPoints | None, order: int, out: Floats) -> None:
        runs, (fit, flat) = self._runs, self._fit(is_kept=at is not None)
        if at is not None:
            runs, flat, values = self._at_points(at, ESTIMATE, order)
        else:
            values = fit.smoother.at_rows(ESTIMATE, term=order)[0] if order else fit.fitted
        values = self._clock.per_days(values, order)
        out[flat] = values if order else values + self._spread_offsets(runs)

    def put_stderr(self, at: GroupedPoints | None, out: Floats) -> None:
        runs, (fit, flat) = self._runs, self._fit()
        if at is not None:
            runs, flat, variances = self._at_points(at, VARIANCE, 0)
        else:
            variances = fit.at_rows[VARIANCE]
        out[flat] = runs.repeat(self.residual_sd) * np.sqrt(variances)

    def put_robustness(self, out: Floats) -> None:
        fit, flat = self._fit(is_kept=False)
        out[flat] = fit.robustness if self._spec.robust else 1.0

    @lazy
    def residual_sd(self) -> Floats:
        fit, _ = self._fit()
        fit.warn_if_collapsed(stacklevel=1)
        return fit.residual_sds

    @property
    def df(self) -> Floats:
        if self._runs.sizes.max() > _LARGEST_MATRIX:
            raise Unsuited(self.places)
        fit, _ = self._fit()
        return fit.deltas1 / np.where(fit.deltas1 > 0, fit.deltas2(), 1) * fit.deltas1

    def _spread_offsets(self, runs: Runs) -> Any:
        return runs.repeat(self._offsets) if self._offsets.any() else 0.0

    def _at_points(self, at: GroupedPoints, result: int, term: int) -> tuple[Runs, Ints, Floats]:
        """The points' runs, their indices in a flat array, and one result at each."""
        runs, flat, own = at.of(self.places)
        z = self._as_numbers(at.columns[0][own], runs)
        values, known = np.full(len(z), np.nan), np.flatnonzero(~np.isnan(z))
        if len(known):
            if np.abs(z[known]).max() > _MODERATE:
                raise Unsuited(self.places)
            keys = keyed(runs.repeat(np.arange(len(runs))), z)[known]
            order = keys.argsort(kind="stable")
            fit, _ = self._fit()
            try:
                values[known[order]] = fit.smoother.fit(keys[order], result, term)[result]
            except InputError:  # a single smooth will raise it again, and name the point
                raise Unsuited(self.places) from None
        return runs, flat, values

    def _as_numbers(self, column: Array, runs: Runs) -> Floats:
        """Dates count from the first of their own group, as in `loess`."""
        if self._origins is not None and column.dtype.kind == "M":
            column = self._from_one_origin(column, runs, self._origins)
        x = self._clock.count(column)
        if (errors := self._clock.rounding(column, x)) is not None:
            raise Unsuited(self.places[runs.count(errors != 0) > 0])
        return x

    def _from_one_origin(self, column: Array, runs: Runs, origins: Array) -> Array:
        """The dates, with each group moved back to start when the first does."""
        kind = finest_unit(column.dtype, origins.dtype, _EPOCH.dtype)
        most_days = 2.0**62 / ticks_in_a_day(np.empty(0, kind))
        for dates in column, origins:  # whose differences must not overflow
            if len(dates) and np.any(np.abs(days_from(_EPOCH, _extremes(dates))) > most_days):
                raise Unsuited(self.places)
        column, origins = in_unit(column, kind, "x"), in_unit(origins, kind, "x")
        return np.asarray(column - runs.repeat(origins - origins.min()))


def _extremes(dates: Array) -> Array:
    return np.array([np.fmin.reduce(dates), np.fmax.reduce(dates)])


def _are_unusual(
    x: Floats, y_sizes: Floats, weights: Floats, runs: Runs, spec: SmoothSpec
) -> Array:
    """The groups that `loess` may refuse or has to rescale."""
    widths, sizes = runs.max(x) / 2 - runs.min(x) / 2, [y_sizes + (y_sizes == 0)]
    if len(weights):
        sizes += [runs.max(weights), runs.min(np.where(weights > 0, weights, 1))]
    table = np.array([widths + (widths == 0) * spec.is_past, *sizes])
    unusual = ((table < 1 / _MODERATE) | (table > _MODERATE)).any(axis=0)
    if len(weights) or spec.robust:
        unusual |= runs.min(np.where(x == 0, np.inf, np.abs(x))) < widths / SAFE_RATIO * 2
    return np.asarray(unusual)
