"""A problem smoothed at one span, with the statistics of that fit, in the problem's units."""

import math
import warnings
from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.errors import Message, Name
from nearfit.core.lazy import lazy
from nearfit.core.stats.bisquare import CUTOFF, residual_scales
from nearfit.core.stats.runs import Runs
from nearfit.smoothing.inference.delta2 import find_delta2
from nearfit.smoothing.inference.residual_matrix import ResidualMatrix
from nearfit.smoothing.inference.robust import MILD_RATIO, Reweighted, RobustPasses
from nearfit.smoothing.local.layout import ESTIMATE, INFLUENCE, ONES, VARIANCE, LocalModel
from nearfit.smoothing.local.smoother import Smoother
from nearfit.smoothing.problem import SmoothingProblem, WeightedRows

_NO_FREEDOM = 1e-9  # for each row: a smaller δ₁ is rounding, and the smooth interpolates
_RESOLUTION = 1e-12  # of y's range: smaller residuals are rounding
_MAX_BIAS = 0.1  # in δ₁; at this, a 95% band covers 93.8%


class HatSummary(NamedTuple):
    """The rows of the hat matrix L, or where it `is_scaled` of √W·L·√W⁻¹."""

    leverages: Floats
    squared_norms: Floats
    is_scaled: Array  # for each group

    def deltas1(self, runs: Runs) -> Floats:
        return runs.sizes - 2 * runs.sum(self.leverages) + runs.sum(self.squared_norms)


class LocalFit:
    """The fit of one or more groups and the noise in each, computed on first use.

    L is the matrix that takes y to the least-squares smooth. Like every statistic, it leaves out
    the rows that have no weight.
    """

    def __init__(
        self, problem: WeightedRows, model: LocalModel, robustness: Floats | None = None
    ) -> None:
        """`robustness` spares a robust problem its passes, if their result is known."""
        self.problem, self.model = problem, model
        self.known_robustness = robustness if problem.robust else ONES

    @lazy
    def _passes(self) -> RobustPasses:
        return RobustPasses(self.problem, self.model)

    @lazy
    def _last_fit(self) -> Reweighted:
        if self.known_robustness is not None:
            return Reweighted(self.problem, self.model, self.known_robustness)
        fit = RobustPasses(self.problem, self.model).run()
        self.known_robustness = fit.robustness
        return fit

    @property
    def robustness(self) -> Floats:
        """The share of each row's weight that the last fit leaves it; `ONES` unless robust."""
        return self._last_fit.robustness

    @property
    def smoother(self) -> Smoother:
        """The last fit. Its variances are those of the estimates, for a residual scale of 1."""
        return self._last_fit.smoother

    @property
    def fitted(self) -> Floats:
        return self._last_fit.fitted

    @lazy
    def at_rows(self) -> list[Floats]:
        """All results of `smoother` at the rows. The estimates are `fitted`, up to rounding."""
        return self.smoother.at_rows(ESTIMATE, INFLUENCE, VARIANCE)

    def _least_squares(self, y: Floats | None = None) -> Smoother:
        """The fit without robustness weights, of `y` if that is given."""
        if y is None and not self.problem.robust:
            return self.smoother
        return self.problem.smoother(self.model, y=y)

    @lazy
    def _influences_and_variances(self) -> list[Floats]:
        if self.problem.robust:
            return self._least_squares().at_rows(INFLUENCE, VARIANCE)
        return self.at_rows[INFLUENCE:]

    def _leverages(self, influences: Floats) -> Floats:
        rows, weights = self.problem.weighted, self.problem.weights
        return influences[rows] * weights[rows] if len(weights) else influences

    @lazy
    def _hat(self) -> HatSummary:
        """The matrix whose δ₁ and δ₂ are used.

        With weights, the noise has one variance only in √w·y, so an unbiased residual scale
        needs the matrix that smooths √w·y. R uses L itself, which is kept for mild weights and
        wherever it comes close.
        """
        problem, (influences, variances) = self.problem, self._influences_and_variances
        leverages, rows, weights = self._leverages(influences), problem.weighted, problem.weights
        runs = problem.runs
        if not len(weights):
            return HatSummary(leverages, variances, np.zeros(len(runs), bool))
        lightest, heaviest = runs.min(weights[rows]), runs.max(weights[rows])
        unbiased = HatSummary(leverages, variances[rows] * weights[rows], lightest < heaviest)
        if not unbiased.is_scaled.any():
            return unbiased
        # With each ratio equal to its weight, a variance is the squared norm of a row of L.
        smoother = Smoother(
            problem.design, problem.y, weights, weights, self.model, problem.threads
        )
        as_in_r = unbiased._replace(squared_norms=smoother.at_some_rows(rows, VARIANCE))
        deltas = unbiased.deltas1(runs)
        is_biased = np.abs(as_in_r.deltas1(runs) - deltas) > _MAX_BIAS * deltas
        is_scaled = is_biased & (heaviest > MILD_RATIO * lightest)
        norms = np.where(runs.spread(is_scaled), unbiased.squared_norms, as_in_r.squared_norms)
        return HatSummary(leverages, norms, is_scaled)

    @lazy
    def deltas1(self) -> Floats:
        runs = self.problem.runs
        deltas = self._hat.deltas1(runs)
        return np.where(deltas > _NO_FREEDOM * runs.sizes, deltas, 0.0)

    @lazy
    def have_collapsed(self) -> Array:
        """The groups in which a robust fit has shed every row that shows the noise."""
        if not self.problem.robust:
            return np.zeros(len(self.problem.runs), bool)
        return self._passes.have_collapsed(self._last_fit)

    def warn_if_collapsed(self, stacklevel: int) -> None:
        """Warn if that made a residual scale NaN. `stacklevel` counts from the caller."""
        if self.problem.robust and self.deltas1[self.have_collapsed].any():
            message = Message(
                "most rows are tied or fitted exactly and the others were shed, so no noise is "
                "left to measure and the uncertainty is NaN; smooth without ",
                Name("robust"),
                " to count all the rows",
            )
            warnings.warn(message, stacklevel=stacklevel + 1)

    def _standardized(self, residuals: Floats) -> Floats:
        """√w times the residual of each row that has weight."""
        rows, weights = self.problem.weighted, self.problem.weights
        return residuals[rows] * np.sqrt(weights[rows]) if len(weights) else residuals

    def _pseudo_values(self) -> Floats:
        """Values of y whose least-squares residuals stand for those of the robust fit."""
        problem, residuals = self.problem, self.problem.y - self.fitted
        rows, runs, weights = problem.weighted, problem.runs, problem.weights
        roots, standardized = np.sqrt(self.robustness[rows]), self._standardized(residuals)
        y = problem.y[rows]
        y = y * runs.spread(np.sqrt(runs.min(weights[rows]))) if len(weights) else y
        scales = runs.spread(residual_scales(np.abs(standardized), y, runs))
        with np.errstate(over="ignore"):  # R works u out anew, with the weights
            squares = np.square(np.where(roots > 0, standardized, 0) / scales / CUTOFF)
        if (are_unequal := self._passes.have_unequal_weights).any():
            squares = np.where(runs.spread(are_unequal), 1 - roots, squares)  # the last pass's u²
        slopes = runs.mean(roots * (1 - 5 * squares))  # the mean slope of the bisquare's ψ
        changes = self.robustness * residuals
        changes[rows] /= runs.spread(slopes)
        return np.asarray(self.fitted + changes)

    def _residual_norms(self, y: Floats, fitted: Floats) -> Floats:
        """Each group's √(Σ w r²), without overflow."""
        runs, sizes = self.problem.runs, np.abs(self._standardized(y - fitted))
        peaks = np.maximum(runs.max(sizes), 5e-324)
        sizes /= runs.spread(peaks)
        return np.asarray(peaks * np.sqrt(runs.sum(np.square(sizes, out=sizes))))

    @lazy
    def residual_sds(self) -> Floats:
        deltas = np.where((self.deltas1 > 0) & ~self.have_collapsed, self.deltas1, np.nan)
        if np.isnan(deltas).all():
            return deltas
        if self.problem.robust:
            y = self._pseudo_values()
            (fitted,) = self._least_squares(y).at_rows(ESTIMATE)
        else:
            y, fitted = self.problem.y, self.at_rows[ESTIMATE]
        return np.asarray(self._residual_norms(y, fitted) / np.sqrt(deltas))


class SpanFit(LocalFit):
    """The fit of a single smooth, with all its statistics."""

    problem: SmoothingProblem

    def __init__(
        self, problem: SmoothingProblem, span: float | None, robustness: Floats | None = None
    ) -> None:
        """There is no `span` if the problem has a window or a radius."""
        super().__init__(problem, problem.model(span), robustness)
        self.span = span

    @lazy
    def trace(self) -> float:
        return float(self._leverages(self._influences_and_variances[0]).sum())

    @lazy
    def enp(self) -> float:
        return float(self._hat.squared_norms.sum())

    @property
    def delta1(self) -> float:
        return float(self.deltas1[0])

    @lazy
    def delta2(self) -> float:
        if not self.delta1:
            return 0.0
        problem, hat = self.problem, self._hat
        roots = np.sqrt(problem.weights[problem.weighted]) if hat.is_scaled[0] else ONES
        matrix = ResidualMatrix(problem, self.model, roots)
        return find_delta2(matrix, self.delta1, hat.leverages, hat.squared_norms)

    @property
    def df(self) -> float:
        return self.delta1 and self.delta1 / self.delta2 * self.delta1

    @lazy
    def aicc(self) -> float:
        """The corrected AIC of Hurvich, Simonoff and Tsai."""
        problem = self.problem
        y = self._pseudo_values() if problem.robust else problem.y
        smoother = self._least_squares(y if problem.robust else None)
        fitted, influences = smoother.at_rows(ESTIMATE, INFLUENCE)
        leverages = self._leverages(influences)
        n, trace = len(leverages), float(leverages.sum())
        if trace + 2 >= n * (1 - _NO_FREEDOM):
            return math.inf
        floor = _RESOLUTION * problem.least_root_weight * problem.range_of(y)
        noise = max(self._residual_norms(y, fitted).item() / math.sqrt(n), floor, 5e-324)
        return 2 * math.log(noise) + 1 + 2 * (trace + 1) / (n - trace - 2)
