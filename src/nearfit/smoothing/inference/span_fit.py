"""A problem smoothed at one span, with the statistics of that fit, in the problem's units."""

import math
from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.core.lazy import lazy
from nearfit.core.stats.bisquare import CUTOFF, residual_scale
from nearfit.smoothing.inference.delta2 import find_delta2
from nearfit.smoothing.inference.residual_matrix import ResidualMatrix
from nearfit.smoothing.inference.robust import MILD_RATIO, Reweighted, RobustPasses
from nearfit.smoothing.local.layout import ESTIMATE, INFLUENCE, ONES, VARIANCE
from nearfit.smoothing.local.smoother import Smoother
from nearfit.smoothing.problem import SmoothingProblem

_NO_FREEDOM = 1e-9  # for each row: a smaller δ₁ is rounding, and the smooth interpolates
_RESOLUTION = 1e-12  # of y's range: smaller residuals are rounding
_MAX_BIAS = 0.1  # in δ₁; at this, a 95% band covers 93.8%


class HatSummary(NamedTuple):
    """The rows of the hat matrix L, or if `roots` are given of diag(roots)·L·diag(1/roots)."""

    leverages: Floats
    squared_norms: Floats
    roots: Floats = ONES

    def delta1(self) -> float:
        return (
            len(self.leverages) - 2 * float(self.leverages.sum()) + float(self.squared_norms.sum())
        )


class SpanFit:
    """The fit and its statistics, each computed on first use.

    L is the matrix that takes y to the least-squares smooth. Like every statistic, it leaves out
    the rows that have no weight.
    """

    def __init__(
        self, problem: SmoothingProblem, span: float | None, robustness: Floats | None = None
    ) -> None:
        """There is no `span` if the problem has a window or a radius.

        `robustness` spares a robust problem its passes, if their result is known.
        """
        self.problem, self.span, self.model = problem, span, problem.model(span)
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
        if not len(weights):
            return HatSummary(leverages, variances)
        unbiased = HatSummary(leverages, variances[rows] * weights[rows], np.sqrt(weights[rows]))
        lightest, heaviest = weights[rows].min(), weights.max()
        if lightest == heaviest:
            return HatSummary(leverages, unbiased.squared_norms)
        # With each ratio equal to its weight, a variance is the squared norm of a row of L.
        smoother = Smoother(
            problem.design, problem.y, weights, weights, self.model, problem.threads
        )
        as_in_r = HatSummary(leverages, smoother.at_some_rows(rows, VARIANCE))
        bias = abs(as_in_r.delta1() - unbiased.delta1())
        is_mild = heaviest <= MILD_RATIO * lightest
        return as_in_r if is_mild or bias <= _MAX_BIAS * unbiased.delta1() else unbiased

    @lazy
    def trace(self) -> float:
        return float(self._leverages(self._influences_and_variances[0]).sum())

    @lazy
    def enp(self) -> float:
        return float(self._hat.squared_norms.sum())

    @lazy
    def delta1(self) -> float:
        delta = self._hat.delta1()
        return delta if delta > _NO_FREEDOM * len(self._hat.leverages) else 0.0

    @lazy
    def delta2(self) -> float:
        if not self.delta1:
            return 0.0
        matrix = ResidualMatrix(self.problem, self.model, self._hat.roots)
        return find_delta2(matrix, self.delta1, self._hat.leverages, self._hat.squared_norms)

    @lazy
    def has_collapsed(self) -> bool:
        """Whether a robust fit has shed all that shows the noise."""
        if not self.problem.robust:
            return False
        return self._passes.hides_the_noise(self._last_fit)

    def _standardized(self, residuals: Floats) -> Floats:
        """√w times the residual of each row that has weight."""
        rows, weights = self.problem.weighted, self.problem.weights
        return residuals[rows] * np.sqrt(weights[rows]) if len(weights) else residuals

    def _pseudo_values(self) -> Floats:
        """Values of y whose least-squares residuals stand for those of the robust fit."""
        problem, residuals = self.problem, self.problem.y - self.fitted
        roots = np.sqrt(self.robustness[problem.weighted])
        if self._passes.has_unequal_weights:
            squares = 1 - roots  # u², as the last pass had it
        else:  # R works u out anew, with the weights
            standardized, y = self._standardized(residuals), problem.y[problem.weighted]
            scale = residual_scale(standardized, y * problem.least_root_weight)
            with np.errstate(over="ignore"):
                squares = np.square(np.where(roots > 0, standardized, 0) / scale / CUTOFF)
        gain = 1 / (roots * (1 - 5 * squares)).mean()  # 1 over the mean slope of the bisquare's ψ
        values: Floats = self.fitted + gain * self.robustness * residuals
        return values

    def _residual_norm(self, y: Floats, fitted: Floats) -> float:
        """√(Σ w r²), without overflow."""
        values = self._standardized(y - fitted)
        peak = float(max(values.max(), -values.min()))
        values /= peak or 1
        return peak * math.sqrt(np.einsum("i,i->", values, values))

    @lazy
    def residual_sd(self) -> float:
        if not self.delta1 or self.has_collapsed:
            return math.nan
        if self.problem.robust:
            y = self._pseudo_values()
            (fitted,) = self._least_squares(y).at_rows(ESTIMATE)
        else:
            y, fitted = self.problem.y, self.at_rows[ESTIMATE]
        return self._residual_norm(y, fitted) / math.sqrt(self.delta1)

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
        noise = max(self._residual_norm(y, fitted) / math.sqrt(n), floor, 5e-324)
        return 2 * math.log(noise) + 1 + 2 * (trace + 1) / (n - trace - 2)
