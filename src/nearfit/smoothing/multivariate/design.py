"""Rows among several predictors, and the sharing of their fits among threads."""

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.simd import LANES
from nearfit.core.threads import run_chunks
from nearfit.smoothing.local.hat import expand_recipes
from nearfit.smoothing.local.layout import ESTIMATE, RATIO, VALUE, VARIANCE, WEIGHT, LocalJob, X
from nearfit.smoothing.local.targets import Targets
from nearfit.smoothing.multivariate.scan import can_scan, scan_kernel
from nearfit.smoothing.multivariate.windows import kd_order, make_search

_CHUNK_PAIRS = 1 << 21  # pairs of a target and a neighbour
_NO_HAT = np.empty((0, 0))
_SAMPLE = 64  # rows
_OVERHEAD = 256  # what a target costs, in neighbours
_MAX_SCANNED_RADIUS = 1e20  # in wider windows, the powers of an offset in radii could underflow


def check_memory(rows: int, predictors: int, degree: int) -> None:
    """Raise if the fits are all left to the fallback, and that would not have room."""
    if not can_scan(predictors, degree):
        from nearfit.smoothing.local.elimination import refuse_large_fit

        refuse_large_fit(rows, predictors, degree)


class MultivariatePoints:
    """The `DesignPoints` of several predictors, in k-d order. Distances are measured in x·scales.

    A value smaller than its predictor's entry in `negligible` counts as zero.
    """

    def __init__(self, x: Floats, scales: Floats, negligible: Floats) -> None:
        self._scales, self._negligible = scales, negligible
        self._depth = len(x).bit_length()  # more cells than rows would spare the targets nothing
        self.targets = self.arrange(x)
        self._x = self.targets.points
        # Rows that repeat a few places, as those of a designed experiment do, are fitted once.
        sample = x[:: 1 + len(x) // 512]
        if len(x) > 512 and all(len(np.unique(each)) < len(sample) / 2 for each in sample.T):
            distinct, places = np.unique(self._x, axis=0, return_inverse=True)
            arranged = self.arrange(distinct)
            ranks = np.argsort(np.asarray(arranged.order))[places.ravel()]
            self.targets = Targets(arranged.points, self.targets.order, ranks)

    def subset(self, kept: Array) -> "MultivariatePoints":
        return MultivariatePoints(self._x[kept], self._scales, self._negligible)

    def arrange(self, points: Floats) -> Targets:
        points = np.where(np.abs(points) < self._negligible, 0.0, points)
        order = kd_order(points, self._scales, self._depth)
        return Targets(points.take(order, axis=0), order)

    def pack(self, y: Floats, weights: Floats, ratios: Floats) -> Floats:
        count = len(y)
        rows = np.zeros((X + len(self._scales), count + -count % LANES))
        rows[X:, :count], rows[X:, count:] = self._x.T, np.inf
        rows[VALUE, :count] = y
        rows[WEIGHT, :count] = weights if len(weights) else 1
        rows[RATIO, :count] = ratios if len(ratios) else 1
        return rows

    def _window_size(self, job: LocalJob) -> int:
        """About how many rows a window holds."""
        if not job.model.radius:
            return job.model.neighbours
        sample = self._x[:: 1 + len(self._x) // _SAMPLE]
        squares = np.square((sample[:, None] - sample) * self._scales).sum(axis=2)
        pairs = np.count_nonzero(squares <= job.model.radius**2) - len(sample)
        return int(len(self._x) * pairs / len(sample) ** 2)

    def _chunk(self, job: LocalJob, targets: Floats) -> int:
        """Targets in a chunk: a power of two, enough to be worth the pass over all rows."""
        pairs = max(_CHUNK_PAIRS, 8 * len(self._x))
        size = min(pairs // (self._window_size(job) + _OVERHEAD), max(len(targets) // 8, 256))
        return 1 << max(size, 2 * LANES).bit_length() - 1

    def fit_fast(self, rows: Floats, job: LocalJob, targets: Floats) -> Floats:
        return self._scan(rows, job, targets)[:, : len(targets)]

    def fit_fallback(self, rows: Floats, job: LocalJob, targets: Floats) -> Floats:
        return self._eliminate(rows, job, targets)

    def hat_rows(self, rows: Floats, job: LocalJob, targets: Floats, weights: Floats) -> Floats:
        out, size = self._scan(rows, job, targets), len(self._x)
        failed = np.isnan(out[ESTIMATE, : len(targets)]).nonzero()[0]
        redone = np.zeros((len(failed), size))
        if len(failed):
            self._eliminate(rows, job, targets[failed], redone)
        if len(failed) == len(targets):
            return redone
        hat = expand_recipes(rows, size, self._scales, job.model, targets, np.empty((0, 0)), out)
        hat[failed] = redone
        return hat

    def _scan(self, rows: Floats, job: LocalJob, targets: Floats) -> Floats:
        model, predictors = job.model, len(self._scales)
        out = np.full((job.result_count(predictors), len(targets) + LANES), np.nan)

        def work(start: int, stop: int) -> None:
            search = make_search(rows, self._scales, model, targets[start:stop])
            scan(search, model.widening, job.term, out, start)

        if can_scan(predictors, model.degree) and model.radius <= _MAX_SCANNED_RADIUS:
            scan = scan_kernel(predictors, model.degree, model.kernel, job.with_variance)
            run_chunks(work, len(targets), self._chunk(job, targets), job.threads)
        return out

    def _eliminate(
        self, rows: Floats, job: LocalJob, targets: Floats, hat: Floats = _NO_HAT
    ) -> Floats:
        # Few data sets need these, so they load on use.
        from nearfit.smoothing.local.elimination import make_workspace
        from nearfit.smoothing.multivariate.fallback import fit_each

        out = np.empty((len(targets), VARIANCE + 1))

        def work(start: int, stop: int) -> None:
            part = slice(start, stop)
            search = make_search(rows, self._scales, job.model, targets[part])
            # Ties can put any number of rows on a window's edge; room unused costs nothing.
            workspace = make_workspace(len(self._x), len(self._scales), job)
            fit_each(search, job.model.widening, workspace, out[part], hat[part])

        run_chunks(work, len(targets), self._chunk(job, targets), job.threads)
        return out.T
