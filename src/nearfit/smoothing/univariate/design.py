"""Rows along one predictor, and the choice of method for each target."""

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.jit.decorators import kernel
from nearfit.core.simd import LANES, minimum
from nearfit.core.threads import run_chunks
from nearfit.smoothing.local.hat import expand_recipes
from nearfit.smoothing.local.layout import (
    ESTIMATE,
    RADIUS,
    RATIO,
    VALUE,
    WEIGHT,
    LocalJob,
    LocalModel,
    X,
    put_results,
)
from nearfit.smoothing.local.targets import Targets, sort_with_rows, sorted_targets
from nearfit.smoothing.univariate.edges import find_edges
from nearfit.smoothing.univariate.seams import NO_SEAMS, find_seams
from nearfit.smoothing.univariate.sweep import sweep_kernel
from nearfit.smoothing.univariate.windows import PADDING, SweepLayout

_UNSCALED = np.ones(1)
_ONE_GROUP = np.empty((0, 3), np.int64)
_SWEEP_CHUNK = 8192  # targets
_PACK_CHUNK = 1 << 17  # rows
_LONGEST_FRINGE = 64  # rows
# The left fringe of a window of the past is always as long as it may be. With a radius, a batch's
# windows drop about as many rows as with neighbours, but not exactly.
_PAST_FRINGE, _PAST_FRINGE_BY_RADIUS = LANES - 1, LANES + 4


class MergedRows:
    """Sorted rows of positive weight, with those at one x merged: `size` of them, then padding."""

    def __init__(self, fields: Floats, size: int) -> None:
        self.fields, self.size = fields, size
        self._seams: dict[int, Ints] = {}

    def seams(self, model: LocalModel) -> Ints:
        if model.is_past:  # where seams lie depends on later rows
            return NO_SEAMS
        if (width := model.neighbours) not in self._seams:
            rows = int(self.widths(model, self.x[:: 1 + self.size // 64]).max())
            self._seams[width] = find_seams(self.fields, self.size, rows if model.radius else width)
        return self._seams[width]

    def widths(self, model: LocalModel, targets: Floats) -> Ints:
        """About how many rows are in each target's window."""
        reach = model.radius or np.inf
        with np.errstate(over="ignore"):
            low, high = targets - reach, targets if model.is_past else targets + reach
        counts: Ints = self.x.searchsorted(high) - self.x.searchsorted(low)
        return counts.clip(0, model.neighbours)

    @property
    def x(self) -> Floats:
        return self.fields[X, : self.size]


@kernel
def merge_rows(x: Floats, y: Floats, weights: Floats, ratios: Floats, out: Floats) -> int:
    """Write the fields of `MergedRows` to `out`, and return their size."""
    last, place = -1, np.nan
    for row in range(len(x)):
        weight, ratio = weights[row] if len(weights) else 1.0, ratios[row] if len(ratios) else 1.0
        if weight == 0:
            continue
        if x[row] != place:
            last, place = last + 1, x[row]
            out[X, last], out[WEIGHT, last] = place, weight
            out[VALUE, last], out[RATIO, last] = y[row], ratio
            continue
        before = out[WEIGHT, last]
        out[WEIGHT, last] = whole = before + weight
        # Stepping from the heavier side keeps the rounding small beside the mean.
        for field, value in ((VALUE, y[row]), (RATIO, ratio)):
            mean = out[field, last]
            step = (value - mean) * (minimum(weight, before) / whole)
            out[field, last] = mean + step if weight <= before else value - step
    for padding in range(last + 1, last + 1 + PADDING):
        out[X, padding] = np.inf
        out[WEIGHT, padding] = out[VALUE, padding] = out[RATIO, padding] = 0.0
    return last + 1


class UnivariatePoints:
    """The `DesignPoints` of one predictor, which are sorted."""

    def __init__(self, x: Floats, is_stable: bool, threads: int = 1, rises: bool = False) -> None:
        """A sort that `is_stable` keeps ties in order, so other rows cannot change their rounding.

        If x is known to be sorted and distinct, `rises` skips the sort.
        """
        self._x, order = (x[:, 0], None) if rises else sort_with_rows(x[:, 0], is_stable)
        self.targets = Targets(self._x, None) if rises else sorted_targets(self._x, order)
        self._threads = threads

    def subset(self, kept: Array) -> "UnivariatePoints":
        return UnivariatePoints(self._x[kept, None], is_stable=True)

    def arrange(self, points: Floats) -> Targets:
        return sorted_targets(*sort_with_rows(points[:, 0]))

    def pack(self, y: Floats, weights: Floats, ratios: Floats) -> MergedRows:
        fields = np.empty((X + 1, len(self.targets.points) + PADDING))
        if len(y) < 2 * _PACK_CHUNK or self.targets.ranks is not None or not weights.all():
            return MergedRows(fields, merge_rows(self._x, y, weights, ratios, fields))

        # No row is merged or dropped, so each keeps its place and threads can share the work.
        def copy(start: int, stop: int) -> None:
            for field, values in (X, self._x), (VALUE, y), (WEIGHT, weights), (RATIO, ratios):
                fields[field, start:stop] = values[start:stop] if len(values) else 1.0

        run_chunks(copy, len(y), _PACK_CHUNK, self._threads)
        fields[:X, len(y) :], fields[X, len(y) :] = 0.0, np.inf
        return MergedRows(fields, len(y))

    def fit_fast(self, rows: MergedRows, job: LocalJob, targets: Floats) -> Floats:
        return self._sweep(rows, job, targets)

    def fit_fallback(self, rows: MergedRows, job: LocalJob, targets: Floats) -> Floats:
        """Sweep again with care, and eliminate where that fails too."""
        out = self._sweep(rows, job, targets, is_careful=True)
        if len(failed := np.isnan(out[ESTIMATE]).nonzero()[0]):
            put_results(out, failed, self._eliminate(rows, job, targets[failed]))
        return out

    def hat_rows(self, rows: MergedRows, job: LocalJob, targets: Floats, weights: Floats) -> Floats:
        out = self._sweep(rows, job, targets)
        if len(failed := np.isnan(out[ESTIMATE]).nonzero()[0]):
            put_results(out, failed, self._sweep(rows, job, targets[failed], is_careful=True))
            failed = failed[np.isnan(out[ESTIMATE, failed])]
        places = targets[:, None], find_edges(self._x, job.model, targets)
        hat = expand_recipes(rows.fields, rows.size, _UNSCALED, job.model, *places, out)
        if len(failed):
            hat[failed] = self._exact_hat_rows(rows, job, targets[failed])
        if rows.size < len(self._x):
            # Each row gets its weight's part of the row that it was merged into.
            merged = np.minimum(rows.x.searchsorted(self._x), rows.size - 1)
            hat = hat.take(merged, axis=1)
            hat *= (weights if len(weights) else 1) / rows.fields[WEIGHT, merged]
        return hat

    def _sweep(
        self, rows: MergedRows, job: LocalJob, targets: Floats, is_careful: bool = False
    ) -> Floats:
        model = job.model
        out = np.empty((job.result_count(1), len(targets)))
        run = sweep_kernel(model.degree, model.kernel, job.with_variance)
        layout = sweep_layout(model, rows.size)
        bounds = _chunk_bounds(rows, model, targets)

        def work(chunk: int, _: int) -> None:
            some = targets[bounds[chunk] : bounds[chunk + 1]]
            edges = find_edges(self._x, model, some)

            def sweep(first: int, is_careful: bool) -> int:
                row, seams = 0, rows.seams(model) if is_careful else NO_SEAMS
                if rows.size > _SWEEP_CHUNK:
                    row = int(rows.x.searchsorted(min(some[first], *edges[:RADIUS, first])))
                    seams = seams[seams.searchsorted(row) :]
                settings, starts = (job.term, job.last, is_careful), (first, row, bounds[chunk])
                return run(
                    rows.fields, layout, seams, some, edges, settings, starts, _ONE_GROUP, out
                )

            if (reached := sweep(0, is_careful)) < len(some):
                sweep(reached, is_careful=True)

        run_chunks(work, len(bounds) - 1, 1, job.threads)
        return out

    def _eliminate(self, rows: MergedRows, job: LocalJob, targets: Floats) -> Floats:
        # Few data sets need the fallback, so it loads on use.
        from nearfit.smoothing.univariate.fallback import eliminate, windows_among

        return eliminate(rows.fields, job, windows_among(self._x, rows.x, job.model, targets))

    def _exact_hat_rows(self, rows: MergedRows, job: LocalJob, targets: Floats) -> Floats:
        from nearfit.smoothing.univariate.fallback import eliminate, windows_among

        windows = windows_among(self._x, rows.x, job.model, targets)
        hat = np.zeros((len(targets), rows.size))
        eliminate(rows.fields, job, windows, hat)
        for row, start, stop in zip(hat, windows.starts, windows.stops, strict=True):
            row[start:stop] = row[: max(stop - start, 0)]
            row[:start] = 0
        return hat


def sweep_layout(model: LocalModel, size: int) -> SweepLayout:
    """How to sweep so many merged rows."""
    fringe = _PAST_FRINGE_BY_RADIUS if model.radius else _PAST_FRINGE
    fringe = fringe if model.is_past else _LONGEST_FRINGE
    return SweepLayout(size, fringe, model.is_past, model.is_past or model.kernel.is_even)


def _chunk_bounds(rows: MergedRows, model: LocalModel, targets: Floats) -> list[int]:
    """Where each chunk of targets starts, and the last stops. No start depends on later targets.

    Each chunk sums its first window from scratch, so wide windows get longer chunks. Later chunks
    are also up to four times as long, so that threads wait less for the interpreter.
    """
    if len(targets) <= _SWEEP_CHUNK:
        return [0, len(targets)]
    widths = rows.widths(model, targets[::_SWEEP_CHUNK])
    places = np.arange(len(widths))
    steps = 2 ** np.frexp(np.maximum(widths // (8 * _SWEEP_CHUNK), np.minimum(places // 16, 3)))[1]
    starts = np.flatnonzero(places % steps == 0) * _SWEEP_CHUNK
    return [*starts.tolist(), len(targets)]
