"""One set of weighted rows, fitted at any targets by whichever method is accurate there."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import InputError, Name
from nearfit.core.lazy import lazy
from nearfit.smoothing.local.layout import (
    EMPTY,
    ESTIMATE,
    INFLUENCE,
    RECIPE,
    VARIANCE,
    LocalJob,
    LocalModel,
    put_results,
)
from nearfit.smoothing.local.targets import Targets


class DesignPoints(Protocol):
    """The rows' x, in the order that suits the fits: sorted, or in k-d order.

    Every array with an entry for each row is in that order. Fits return (results, targets).
    """

    targets: Targets
    """The rows themselves as targets. Its `order` is that of the rows."""

    def subset(self, kept: Array) -> "DesignPoints":
        """Some of the rows, with distances measured as before."""

    def arrange(self, points: Floats) -> Targets:
        """New points, of shape (m, predictors), as targets."""

    def pack(self, y: Floats, weights: Floats, ratios: Floats) -> Any:
        """The rows in the form that the fits take."""

    def fit_fast(self, rows: Any, job: LocalJob, targets: Floats) -> Floats:
        """Fit in float64. The estimate is NaN wherever that may not be accurate.

        There the influence is `EMPTY` if the window plainly holds no weight.
        """

    def fit_fallback(self, rows: Any, job: LocalJob, targets: Floats) -> Floats:
        """Fit any window. The influence is `EMPTY` where it holds no weight."""

    def hat_rows(self, rows: Any, job: LocalJob, targets: Floats, weights: Floats) -> Floats:
        """For each target, the coefficient l of each row's y in the estimate Σ l·y."""


def _refuse_overflow(out: Floats, targets: Floats, term: int) -> None:
    results = out[::VARIANCE]  # the estimate and any variance
    overflows = np.isinf(results) if term else ~np.isfinite(results)
    if len(lost := (overflows.any(axis=0) & (out[INFLUENCE] != EMPTY)).nonzero()[0]):
        raise InputError(
            f"the smooth overflows at {targets[lost[0]].tolist()}, "
            "which is too far from the rows that it depends on; use a lower ",
            Name("degree"),
            argument="x",
        )


class Smoother:
    """Local fits of y. The variance of an estimate Σ l·y is Σ l²·ratio/weight.

    A window in which no row has weight is found anew among the rows that have. That cannot help
    a window with a fixed radius, which is left to the smoother that `last_resort` makes, or is NaN.
    """

    def __init__(
        self,
        design: DesignPoints,
        y: Floats,
        weights: Floats,
        ratios: Floats,
        model: LocalModel,
        threads: int,
        last_resort: Callable[[], "Smoother"] | None = None,
    ) -> None:
        self._last_resort = last_resort
        self._design, self._columns = design, (y, weights, ratios)
        self._weights, self._model, self._threads = weights, model, threads

    @lazy
    def _rows(self) -> Any:
        return self._design.pack(*self._columns)

    def fit(self, targets: Floats, last: int, term: int = 0) -> Floats:
        """The estimate, influence and variance at arranged targets, as far as `last`."""
        job = LocalJob(self._model, term, last, self._threads)
        out = self._design.fit_fast(self._rows, job, targets)
        failed = np.isnan(out[ESTIMATE]).nonzero()[0]
        if len(failed):
            if len(hard := failed[out[INFLUENCE][failed] != EMPTY]):
                redone = self._design.fit_fallback(self._rows, job, targets[hard])[: len(out)]
                _refuse_overflow(redone, targets[hard], term)
                put_results(out, hard, redone)
            if len(empty := failed[out[INFLUENCE][failed] == EMPTY]):
                if self._stand_in is None:
                    out[::VARIANCE, empty] = np.nan
                else:
                    put_results(out, empty, self._stand_in.fit(targets[empty], last, term))
        return out

    def at_rows(self, *results: int, term: int = 0) -> list[Floats]:
        """The named results at each row."""
        targets = self._design.targets
        out = self.fit(targets.points, max(results), term)
        return [targets.expand(out[result]) for result in results]

    def at_some_rows(self, rows: slice | Ints, result: int) -> Floats:
        """One result at some rows, given in rising order."""
        targets = self._design.targets.subset(rows)
        return targets.expand(self.fit(targets.points, result)[result])

    def hat_rows(self, targets: Floats) -> Floats:
        """For each arranged target whose window has weight, the coefficient of each row's y."""
        job = LocalJob(self._model, 0, RECIPE, self._threads)
        return self._design.hat_rows(self._rows, job, targets, self._weights)

    @lazy
    def _stand_in(self) -> "Smoother | None":
        """The smoother for windows that hold no weight."""
        kept = self._weights > 0
        if self._model.radius or kept.all():
            return self._last_resort() if self._last_resort else None
        design = self._design.subset(kept)
        rows = np.flatnonzero(kept)
        rows = rows if design.targets.order is None else rows[design.targets.order]
        y, weights, ratios = (each[rows] if len(each) else each for each in self._columns)
        model = self._model._replace(neighbours=min(self._model.neighbours, len(y)))
        return Smoother(design, y, weights, ratios, model, self._threads, self._last_resort)
