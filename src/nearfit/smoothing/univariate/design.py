"""Rows along one predictor, and the choice of method for each target."""

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.jit.decorators import kernel
from nearfit.core.simd import LANES, minimum
from nearfit.core.threads import run_chunks
from nearfit.smoothing.local.hat import expand_recipes
from nearfit.smoothing.local.layout import (
    ESTIMATE,
    RATIO,
    VALUE,
    VARIANCE,
    WEIGHT,
    LocalJob,
    X,
    put_results,
)
from nearfit.smoothing.local.targets import Targets, sort_with_rows, sorted_targets
from nearfit.smoothing.univariate.seams import NO_SEAMS, find_seams
from nearfit.smoothing.univariate.sweep import sweep_kernel
from nearfit.smoothing.univariate.windows import PADDING

_UNSCALED = np.ones(1)
_SWEEP_CHUNK = 8192  # targets
_FALLBACK_CHUNK = 2048  # targets, with quadrature nodes
_FALLBACK_PAIRS = 1 << 18  # pairs of a target and a row in a chunk, without them
_QUADRATURE_FROM = 512  # rows in a window
_QUADRATURE_COST = 6  # making the nodes takes as long as fitting this many times the rows


class MergedRows:
    """Sorted rows of positive weight, with those at one x merged: `size` of them, then padding."""

    def __init__(self, fields: Floats, size: int, total_weight: float) -> None:
        self.fields, self.size, self.total_weight = fields, size, total_weight
        self._seams: dict[int, Ints] = {}

    def seams(self, neighbours: int) -> Ints:
        if neighbours not in self._seams:
            self._seams[neighbours] = find_seams(self.fields, self.size, neighbours)
        return self._seams[neighbours]

    @property
    def x(self) -> Floats:
        return self.fields[X, : self.size]


@kernel
def _merge(x: Floats, y: Floats, weights: Floats, ratios: Floats, out: Floats) -> tuple[int, float]:
    """Write the fields of `MergedRows` to `out`, and return their size and total weight."""
    last, place, total = -1, np.nan, 0.0
    for row in range(len(x)):
        weight, ratio = weights[row] if len(weights) else 1.0, ratios[row] if len(ratios) else 1.0
        total += weight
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
    return last + 1, total


class UnivariatePoints:
    """The `DesignPoints` of one predictor, which are sorted."""

    def __init__(self, x: Floats) -> None:
        self._x, order = sort_with_rows(x[:, 0])
        self.targets = sorted_targets(self._x, order)

    def subset(self, kept: Array) -> "UnivariatePoints":
        return UnivariatePoints(self._x[kept, None])

    def arrange(self, points: Floats) -> Targets:
        return sorted_targets(*sort_with_rows(points[:, 0]))

    def pack(self, y: Floats, weights: Floats, ratios: Floats) -> MergedRows:
        fields = np.empty((X + 1, len(self.targets.points) + PADDING))
        return MergedRows(fields, *_merge(self._x, y, weights, ratios, fields))

    def fit_fast(self, rows: MergedRows, job: LocalJob, targets: Floats) -> Floats:
        return self._sweep(rows, job, targets)[:, : len(targets)]

    def fit_fallback(self, rows: MergedRows, job: LocalJob, targets: Floats) -> Floats:
        """Sweep again with care, and eliminate where that fails too."""
        out = self._sweep_again(rows, job, targets)
        if len(failed := np.isnan(out[ESTIMATE]).nonzero()[0]):
            redone = self._eliminate(rows, job, targets[failed], np.empty((0, rows.size)))
            put_results(out, failed, redone)
        return out

    def hat_rows(self, rows: MergedRows, job: LocalJob, targets: Floats, weights: Floats) -> Floats:
        out = self._sweep(rows, job, targets)
        if len(failed := np.isnan(out[ESTIMATE, : len(targets)]).nonzero()[0]):
            put_results(out, failed, self._sweep_again(rows, job, targets[failed]))
            failed = failed[np.isnan(out[ESTIMATE, failed])]
        hat = expand_recipes(rows.fields, rows.size, _UNSCALED, job.model, targets[:, None], out)
        if len(failed):
            self._eliminate(
                rows, job, targets[failed], redone := np.zeros((len(failed), rows.size))
            )
            hat[failed] = redone
        if rows.size < len(self._x):
            # Each row gets its weight's part of the row that it was merged into.
            merged = np.minimum(rows.x.searchsorted(self._x), rows.size - 1)
            hat = hat.take(merged, axis=1)
            hat *= (weights if len(weights) else 1) / rows.fields[WEIGHT, merged]
        return hat

    def _sweep_again(self, rows: MergedRows, job: LocalJob, targets: Floats) -> Floats:
        # Scattered targets get a batch each, since cores are more accurate than long fringes.
        copies = LANES if len(targets) * LANES < rows.size // LANES else 1
        out = self._sweep(rows, job, targets.repeat(copies), is_careful=True)
        return out[:, : len(targets) * copies : copies]

    def _sweep(
        self, rows: MergedRows, job: LocalJob, targets: Floats, is_careful: bool = False
    ) -> Floats:
        """The results, followed by a vector of padding."""
        neighbours, widening, degree, weighting = job.model
        out = np.empty((job.result_count(1), len(targets) + LANES))
        run = sweep_kernel(degree, weighting, job.with_variance)

        def sweep(start: int, stop: int, is_careful: bool) -> int:
            left, row, seams = 0, 0, rows.seams(neighbours) if is_careful else NO_SEAMS
            if len(self._x) > _SWEEP_CHUNK:
                left = max(int(self._x.searchsorted(targets[start])) - neighbours, 0)
                row = int(rows.x.searchsorted(self._x[left]))
                seams = seams[seams.searchsorted(row) :]
            settings = rows.total_weight, neighbours, widening, job.axis + 1, job.last, is_careful
            bounds = start, stop, left, row
            return run(self._x, rows.fields, seams, targets, settings, bounds, out)

        def work(start: int, stop: int) -> None:
            if (reached := sweep(start, stop, is_careful)) < stop:
                sweep(reached, stop, is_careful=True)

        # Each chunk sums its first window from nothing, which should be a small part of its work.
        chunk = max(_SWEEP_CHUNK, min(neighbours, rows.size) // 4 // LANES * LANES)
        run_chunks(work, len(targets), chunk, job.threads)
        return out

    def _eliminate(self, rows: MergedRows, job: LocalJob, targets: Floats, hat: Floats) -> Floats:
        """The fallback. `hat` has a column for each merged row, and rows only if it is wanted."""
        # Few data sets need these, so they load on use.
        from nearfit.smoothing.local.elimination import make_workspace
        from nearfit.smoothing.univariate.fallback import fit_each
        from nearfit.smoothing.univariate.quadrature import make_nodes

        widest = min(job.model.neighbours + 2, rows.size)
        first, last = rows.x.searchsorted(targets[[0, -1]]).tolist()
        used = max(first - widest, 0), min(last + widest, rows.size)
        blocks, chunk = np.empty((0, X + 1, 0)), max(_QUADRATURE_COST, _FALLBACK_PAIRS // widest)
        is_costly = len(targets) * widest > _QUADRATURE_COST * (used[1] - used[0])
        if is_costly and widest > _QUADRATURE_FROM and not len(hat):
            blocks, chunk = make_nodes(rows.fields, used, widest, job), _FALLBACK_CHUNK
        out = np.empty((len(targets), VARIANCE + 1))

        def work(start: int, stop: int) -> None:
            workspace, part = make_workspace(widest, 1, job), slice(start, stop)
            data = self._x, rows.fields, blocks, job.model.neighbours, job.model.widening
            fit_each(*data, targets[part], workspace, out[part], hat[part])

        run_chunks(work, len(targets), chunk, job.threads)
        return out.T
