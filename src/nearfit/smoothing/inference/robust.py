"""Robustness weights: Cleveland's bisquare passes, from a start that no wild row has misled.

The passes start from least squares. A wild row can pull that so far, above all at an end of the
data, that they shed its neighbours and keep it. Such rows are found by leaving them out, and the
passes are run again without them. Cleveland's result stands unless that one is plainly better.

Arrays here have an entry for each row that has weight.
"""

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.lazy import lazy
from nearfit.core.stats.bisquare import CUTOFF, bisquare_weights, has_collapsed, residual_scale
from nearfit.core.stats.runs import median
from nearfit.smoothing.local.layout import ESTIMATE, INFLUENCE, ONES, VARIANCE, LocalModel
from nearfit.smoothing.problem import SmoothingProblem

MILD_RATIO = 25.0
"""Weights within this factor of each other are always treated as R treats them."""

_PASSES = 3
_MOST_PASSES = 10  # from a new start, they go on until the same rows are shed twice
_MOST_ROUNDS = 30  # of leaving rows out; each takes the residuals within a factor of two
_WILD = 15.0  # median residuals: ten standard deviations of normal noise
_LEAST_FREEDOM = 1e-12  # 1 − leverage is not known more closely than this


class Reweighted:
    """A fit in which each row's weight is multiplied by its robustness weight."""

    def __init__(self, problem: SmoothingProblem, model: LocalModel, robustness: Floats) -> None:
        self.robustness = robustness  # for all rows, or `ONES`
        self.smoother = problem.smoother(model, robustness)

    @lazy
    def fitted(self) -> Floats:
        """For all rows."""
        return self.smoother.at_rows(ESTIMATE)[0]


class RobustPasses:
    """The robust fit of a problem at one span."""

    def __init__(self, problem: SmoothingProblem, model: LocalModel) -> None:
        self._problem, self._model, self._rows = problem, model, problem.weighted
        self._y, self._weights = problem.y[self._rows], problem.weights[self._rows]
        self._roots = ONES  # what residuals are multiplied by before they are compared
        self.has_unequal_weights = False
        if len(self._weights) and self._weights.max() > MILD_RATIO * self._weights.min():
            low, high = np.quantile(self._weights, [0.1, 0.9])
            self.has_unequal_weights = bool(high > MILD_RATIO * low)

    def run(self) -> Reweighted:
        """The robust fit. Call this only once."""
        residuals, leverages = self._diagnose(ONES)
        if self.has_unequal_weights and _follow_weights(residuals, leverages, self._weights):
            self._roots = np.sqrt(self._weights) / np.sqrt(median(self._weights.copy()))
            residuals *= self._roots
        standard, _ = self._passes(residuals)
        if (wild := self._find_wild(residuals, leverages)) is None:
            return standard
        restarted, before = self._passes(self._diagnose(1.0 - wild)[0])
        if not self._misjudged(standard, restarted):
            return standard  # as is usual with heavy tails, both starts lead to the same fit
        restarted = self._settled(restarted, before)
        is_better = self._misjudged(restarted, standard) < self._misjudged(standard, restarted)
        return restarted if is_better else standard

    def hides_the_noise(self, fit: Reweighted) -> bool:
        """Whether most rows are fitted exactly, or would be after more passes, and others shed."""
        y = self._y
        if has_collapsed(y - fit.fitted[self._rows], y):
            return True
        return fit.robustness.min() < 0.5 and has_collapsed(y - median(y.copy()), y)

    def _for_all_rows(self, robustness: Floats) -> Floats:
        if len(robustness) in (0, self._problem.n):
            return robustness
        expanded = np.ones(self._problem.n)
        expanded[self._rows] = robustness
        return expanded

    def _residuals(self, fitted: Floats) -> Floats:
        residuals = self._y - fitted[self._rows]
        return residuals * self._roots if len(self._roots) else residuals

    def _diagnose(self, robustness: Floats) -> tuple[Floats, Floats]:
        """The residuals and leverages of a fit with these robustness weights, each 0 or 1."""
        smoother = self._problem.smoother(self._model, self._for_all_rows(robustness))
        fitted, influences = smoother.at_rows(ESTIMATE, INFLUENCE)
        leverages = influences[self._rows]
        if len(robustness):
            leverages = np.where(robustness > 0, leverages, 0)
        return self._residuals(fitted), self._times_weights(leverages)

    def _times_weights(self, values: Floats) -> Floats:
        return values * self._weights if len(self._weights) else values

    def _reweighted(self, residuals: Floats) -> Reweighted:
        robustness = self._for_all_rows(bisquare_weights(residuals, self._y))
        return Reweighted(self._problem, self._model, robustness)

    def _passes(self, residuals: Floats) -> tuple[Reweighted, Floats]:
        """Cleveland's passes from a fit with these `residuals`, and the last weights but one."""
        fit = self._reweighted(residuals)
        for _ in range(_PASSES - 1):
            before, fit = fit.robustness, self._reweighted(self._residuals(fit.fitted))
        return fit, before

    def _settled(self, fit: Reweighted, before: Floats) -> Reweighted:
        """Go on with `_passes` until the same rows are shed twice."""
        for _ in range(_MOST_PASSES - _PASSES):
            if np.array_equal(fit.robustness > 0, before > 0):
                break
            before, fit = fit.robustness, self._reweighted(self._residuals(fit.fitted))
        return fit

    def _find_wild(self, residuals: Floats, leverages: Floats) -> Array | None:
        """The wild rows, if any, given the least-squares fit.

        Each round leaves out the worst suspect, and any row that may be to blame for it. The round
        stands if that suspect is wild by the scale of the new fit, which it can no longer inflate.
        """
        is_too_narrow = self._model.neighbours < 2 * self._problem.terms + 2
        if is_too_narrow or _pull_is_small(residuals, leverages):
            return None
        kept, limit = np.ones(len(residuals), bool), np.inf
        studentized, scale = self._studentize(residuals, leverages, kept)
        # One row can inflate the median residual only to about its own over √(n/2).
        suspicious = min(_WILD, np.sqrt(len(kept) / 2))
        for _ in range(_MOST_ROUNDS):
            deleted = np.abs(residuals) / _freedom(leverages)  # from the fit without the row
            suspects = kept & (studentized > suspicious * scale) & (leverages * deleted > scale)
            spare = kept.sum() - len(kept) // 2 - 1  # most rows must stay
            if not (suspects.any() and spare):
                break
            worst = np.where(suspects, studentized, 0).argmax()
            leaving = np.flatnonzero(kept & (deleted >= deleted[worst] / 2))
            size, trial = studentized[worst], kept.copy()
            trial[leaving[studentized[leaving].argsort()[-spare:]]] = False
            residuals, leverages = self._diagnose(1.0 * trial)
            studentized, scale = self._studentize(residuals, leverages, trial)
            if size <= _WILD * scale:
                break
            kept, limit = trial, _WILD * scale
        return None if kept.all() else ~kept & (self._prediction_errors(kept) > limit)

    def _prediction_errors(self, kept: Array) -> Floats:
        """Each |residual| from the fit of the rows `kept`, scaled down for that fit's error."""
        smoother = self._problem.smoother(self._model, self._for_all_rows(1.0 * kept))
        fitted, variances = smoother.at_rows(ESTIMATE, VARIANCE)
        inflation = 1 + self._times_weights(variances[self._rows])
        errors: Floats = np.abs(self._residuals(fitted)) / np.sqrt(inflation)
        return errors

    def _studentize(
        self, residuals: Floats, leverages: Floats, kept: Array
    ) -> tuple[Floats, float]:
        """|residual| / √(1 − leverage), and its robust scale over the rows `kept`."""
        studentized = np.abs(residuals) / np.sqrt(_freedom(leverages))
        return studentized, residual_scale(studentized[kept], self._y[kept])

    def _misjudged(self, fit: Reweighted, other: Reweighted) -> int:
        """The rows that `fit` sheds or misses though `other` fits them, or misses but trusts."""
        own, others = (np.abs(self._residuals(each.fitted)) for each in (fit, other))
        cutoff = CUTOFF * min(residual_scale(own, self._y), residual_scale(others, self._y))
        robustness, missed = fit.robustness[self._rows], own > cutoff
        lost = (missed | (robustness == 0)) & (others < cutoff / 2)
        return int(np.count_nonzero(lost | (missed & (robustness > 0.5))))


def _freedom(leverages: Floats) -> Floats:
    return np.maximum(1 - leverages, _LEAST_FREEDOM)


def _follow_weights(residuals: Floats, leverages: Floats, weights: Floats) -> bool:
    """Whether residuals are more alike in size once multiplied by √weight.

    They are if the weights are 1/variance, but not if they only favour, say, the recent rows.
    """
    seen = (residuals != 0) & (1 - leverages > _LEAST_FREEDOM)
    sizes = np.log(np.abs(residuals[seen])) - np.log(1 - leverages[seen]) / 2
    return bool(seen.any() and np.var(sizes + np.log(weights[seen]) / 2) < np.var(sizes))


def _pull_is_small(residuals: Floats, leverages: Floats) -> bool:
    """A quick test that no row moves its own fitted value by more than the median residual."""
    sizes, leverage = np.abs(residuals), leverages.item(leverages.argmax())
    pull = sizes.item(sizes.argmax()) * leverage / max(1 - leverage, _LEAST_FREEDOM)
    return bool(2 * np.count_nonzero(sizes < pull) < len(sizes))
