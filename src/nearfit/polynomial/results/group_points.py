"""Many curves at new points: every curve at each point, or each row on its own group's curve."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.axes import series_along
from nearfit.core.inputs.convert import as_floats
from nearfit.core.inputs.frames import frame_names
from nearfit.core.inputs.labelled import refuse_misaligned, select_columns
from nearfit.core.lazy import lazy
from nearfit.core.threads import thread_count
from nearfit.polynomial.basis.evaluation import evaluate, evaluate_norm
from nearfit.polynomial.basis.rows import ABSENT, RowChunk, floats_of, join_columns
from nearfit.polynomial.basis.scattered import evaluate_scattered
from nearfit.polynomial.results.curve import refuse_other_length, refuse_overflow

if TYPE_CHECKING:
    from nearfit.polynomial.results.fits import Fits


class GroupPoints:
    """Points, with or without a label `by` for each.

    With labels, results have the `shape` of the points. Without, the groups' axes come before it.
    """

    def __init__(self, fits: "Fits", x: Any, by: Any) -> None:
        refuse_misaligned(x=x, by=by)
        self._fits, self._estimates = fits, fits._estimates
        columns, self.shape = fits._predictors.columns(x)
        self._x = join_columns(columns, fits._predictors, slice(None))
        self._count, self._threads = math.prod(self.shape), thread_count(None)
        self._own = None if by is None else fits._rows_by(by, self._count, self._threads)

    @lazy
    def _rows(self) -> RowChunk:
        own, groups = self._own, len(self._fits)
        starts = np.arange(groups + 1) * self._count if own is None else own.starts
        return RowChunk(self._arranged(self._x), ABSENT, ABSENT, starts, False)

    def _arranged(self, columns: Floats) -> Floats:
        """Columns that follow one another, each with its rows in the order of the groups."""
        if self._own is None or self._own.is_sorted:
            return floats_of(columns[:])
        parts = list(map(self._own.arrange, columns.reshape(-1, self._count)))
        return floats_of(parts[0] if len(parts) == 1 else np.concatenate(parts))

    def spread(self, values: Array) -> Array:
        """A value for each group, so that it broadcasts to the results."""
        if self._own is None:
            return self._fits._shaped(values.reshape(-1, *[1] * len(self.shape)))
        return np.append(values, np.nan).take(self._own.codes).reshape(self.shape)

    def values(self) -> Floats:
        return self._compute(ABSENT, is_norm=False)

    @np.errstate(over="ignore")
    def stderr(self) -> Floats:
        return np.asarray(self._compute(ABSENT, True) * self.spread(self._estimates.unit_error))

    def residuals(self, y: Any) -> Floats:
        """y less the curves, in the shape of y."""
        fits = self._fits
        if self._own is not None:
            refuse_other_length(given := as_floats(y, "y"), self._count)
            return self._compute(given.reshape(-1), is_norm=False)
        if fits._by is not None:
            raise InputError("give ", Name("by", "by="), " with a label for each row")
        names = fits._series_names
        given = as_floats(select_columns(y, names, "y"), "y")
        shape = list(fits._shaped(fits.groups).shape)
        shape.insert(fits._axis, self._count)
        if given.shape != tuple(shape):
            raise InputError(Name("y"), f" has shape {given.shape}, but needs {tuple(shape)}")
        matrix, axes = series_along(given, fits._axis)
        residuals = axes.restore(self._compute(matrix.T.ravel(), False).reshape(matrix.T.shape).T)
        if names and (own := frame_names(y)) and own != names:
            return residuals[:, [names.index(name) for name in own if name in names]]
        return residuals

    def _compute(self, y: Floats, is_norm: bool) -> Floats:
        model, solution, own = self._estimates.model, self._estimates.solution, self._own
        if own is None or own.is_sorted or is_norm or model.predictors > 1:
            out, is_finite = self._by_group(y, is_norm)
        else:
            rows = own.codes, self._x, floats_of(y[:])
            out, is_finite = evaluate_scattered(
                solution.basis, solution.series, *rows, self._threads
            )
        if own is None:
            out = self._fits._shaped(out.reshape(len(self._fits), *self.shape))
        else:
            out = out.reshape(self.shape)
        if not is_finite:
            has_fit = self.spread(solution.series[:, 0, 0, 0]) > -np.inf
            is_fine = np.isfinite(out) | ~has_fit | (len(y) > 0 and np.isnan(y).reshape(out.shape))
            are_fine = np.asarray(is_fine.reshape(-1, self._count).all(axis=0))
            refuse_overflow(self._x, model, ABSENT, are_fine, 0)
        return out

    def _by_group(self, y: Floats, is_norm: bool) -> tuple[Floats, bool]:
        """The results, worked out a group at a time, and whether all are finite."""
        model, solution, own = self._estimates.model, self._estimates.solution, self._own
        rows = self._rows._replace(y=self._arranged(y)) if len(y) else self._rows
        out = np.empty(rows.starts[-1])
        if is_norm:  # what series share is a read-only view, for which the kernel is not compiled
            polynomials = np.require(self._estimates.error_polynomials, requirements=["C", "W"])
            is_finite = evaluate_norm(model, solution.basis, polynomials, rows, out)
        else:
            is_finite = evaluate(model, solution.basis, solution.series, rows, out)
        out[: rows.starts[0]] = np.nan  # the rows without a label
        return out if own is None or own.is_sorted else own.restore(out), is_finite
