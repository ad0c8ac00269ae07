"""Robustness weights: Cleveland's bisquare passes, from a start that no wild row has misled.

The passes start from least squares. A wild row can pull that so far, above all at an end of the
data, that they shed its neighbours and keep it. Such rows are found by leaving them out, and the
passes are run again without them. Cleveland's result stands unless that one is plainly better.

Arrays here have an entry for each row that has weight, or for each of the problem's groups. No
group affects another's weights.
"""

from collections.abc import Callable

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.lazy import lazy
from nearfit.core.stats.bisquare import CUTOFF, bisquare_weights, have_collapsed, residual_scales
from nearfit.core.stats.runs import Runs
from nearfit.smoothing.local.layout import ESTIMATE, INFLUENCE, ONES, VARIANCE, LocalModel
from nearfit.smoothing.problem import WeightedRows

MILD_RATIO = 25.0
"""Weights within this factor of each other are always treated as R treats them."""

_PASSES = 3
_MOST_PASSES = 10  # from a new start, they go on until the same rows are shed twice
_MOST_ROUNDS = 30  # of leaving rows out; each takes the residuals within a factor of two
_WILD = 15.0  # median residuals: ten standard deviations of normal noise
_LEAST_FREEDOM = 1e-12  # 1 − leverage is not known more closely than this


class Reweighted:
    """A fit in which each row's weight is multiplied by its robustness weight."""

    def __init__(self, problem: WeightedRows, model: LocalModel, robustness: Floats) -> None:
        self.robustness = robustness  # for all rows, or `ONES`
        self.smoother = problem.smoother(model, robustness)

    @lazy
    def fitted(self) -> Floats:
        """For all rows."""
        return self.smoother.at_rows(ESTIMATE)[0]


class RobustPasses:
    """The robust fit of a problem at one span."""

    def __init__(self, problem: WeightedRows, model: LocalModel, roots: Floats = ONES) -> None:
        self._problem, self._model, self._rows = problem, model, problem.weighted
        self._y, self._weights = problem.y[self._rows], problem.weights[self._rows]
        self._runs = problem.runs
        self._roots = roots  # what residuals are multiplied by before they are compared

    @lazy
    def have_unequal_weights(self) -> Array:
        runs, weights = self._runs, self._weights
        if not len(weights) or weights.max() <= MILD_RATIO * weights.min():
            return np.zeros(len(runs), bool)
        low, high = _outer_deciles(weights, runs)
        return np.asarray(high > MILD_RATIO * low)

    def run(self) -> Reweighted:
        """The robust fit. Call this only once."""
        runs, (residuals, leverages) = self._runs, self._diagnose(ONES)
        if self.have_unequal_weights.any():
            weights = self._weights
            follow = self.have_unequal_weights & _follow_weights(
                residuals, leverages, weights, runs
            )
            roots = np.sqrt(weights) / runs.spread(np.sqrt(runs.median(weights)))
            self._roots = np.where(runs.spread(follow), roots, 1.0)
            residuals *= self._roots
        standard, _ = self._passes(residuals)
        doubtful = self._problem.neighbours(self._model) >= 2 * self._problem.terms + 2
        doubtful = doubtful & ~_pull_is_small(residuals, leverages, runs)
        if len(runs) > 1 and doubtful.any():  # spare the groups without suspects the search
            kept = np.ones(len(residuals), bool)
            doubtful &= runs.count(self._suspects(residuals, leverages, kept)[0]) > 0
        return self._go_on(doubtful, RobustPasses._search, standard, residuals, leverages)

    def have_collapsed(self, fit: Reweighted) -> Array:
        """The groups that shed some rows and fit most exactly, or would after more passes."""
        y, runs = self._y, self._runs
        hide = have_collapsed(y - fit.fitted[self._rows], y, runs)
        if (sheds := runs.min(fit.robustness[self._rows]) < 0.5).any():
            hide |= sheds & have_collapsed(y - runs.spread(runs.median(y)), y, runs)
        return hide

    def _go_on(
        self, chosen: Array, step: Callable[..., Reweighted], fit: Reweighted, *columns: Array
    ) -> Reweighted:
        """Take the `chosen` groups through `step(fit, *columns)`. The others keep their `fit`."""
        if not chosen.any():
            return fit
        if chosen.all():
            return step(self, fit, *columns)
        rows, robustness = self._runs.repeat(chosen), fit.robustness[self._rows].copy()
        roots = self._roots[rows] if len(self._roots) else ONES
        some = RobustPasses(self._problem.some(chosen), self._model, roots)
        outcome = step(some, some._fit(robustness[rows]), *(column[rows] for column in columns))
        robustness[rows] = outcome.robustness[some._rows]
        return self._fit(robustness)

    def _search(self, standard: Reweighted, residuals: Floats, leverages: Floats) -> Reweighted:
        """Look for wild rows, and restart the groups that have any."""
        wild = self._find_wild(residuals, leverages)
        have_wild = self._runs.count(wild) > 0
        return self._go_on(have_wild, RobustPasses._restart, standard, wild)

    def _restart(self, standard: Reweighted, wild: Array) -> Reweighted:
        """Run the passes again, with the `wild` rows left out of their first fit."""
        restarted, before = self._passes(self._diagnose(1.0 - wild)[0])
        # As is usual with heavy tails, both starts may lead to the same fit.
        differ = self._misjudged(standard, restarted) > 0
        columns = restarted.robustness[self._rows], before
        return self._go_on(differ, RobustPasses._choose, standard, *columns)

    def _choose(self, standard: Reweighted, robustness: Floats, before: Floats) -> Reweighted:
        """Go on with the restarted passes until the same rows are shed twice, and compare."""
        runs, restarted = self._runs, self._fit(robustness)
        for _ in range(_MOST_PASSES - _PASSES):
            if not (are_moving := runs.count((robustness > 0) != (before > 0)) > 0).any():
                break
            weights = bisquare_weights(self._residuals(restarted.fitted), self._y, runs)
            before, robustness = robustness, np.where(runs.spread(are_moving), weights, robustness)
            restarted = self._fit(robustness)
        is_better = self._misjudged(restarted, standard) < self._misjudged(standard, restarted)
        if is_better.all() or not is_better.any():
            return restarted if is_better[0] else standard
        return self._fit(
            np.where(runs.spread(is_better), robustness, standard.robustness[self._rows])
        )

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
        fitted, influences = self._fit(robustness).smoother.at_rows(ESTIMATE, INFLUENCE)
        leverages = influences[self._rows]
        if len(robustness):
            leverages = np.where(robustness > 0, leverages, 0)
        return self._residuals(fitted), self._times_weights(leverages)

    def _times_weights(self, values: Floats) -> Floats:
        return values * self._weights if len(self._weights) else values

    def _fit(self, robustness: Floats) -> Reweighted:
        return Reweighted(self._problem, self._model, self._for_all_rows(robustness))

    def _passes(self, residuals: Floats) -> tuple[Reweighted, Floats]:
        """Cleveland's passes from a fit with these `residuals`, and the last weights but one."""
        robustness = bisquare_weights(residuals, self._y, self._runs)
        for _ in range(_PASSES - 1):
            before, residuals = robustness, self._residuals(self._fit(robustness).fitted)
            robustness = bisquare_weights(residuals, self._y, self._runs)
        return self._fit(robustness), before

    def _find_wild(self, residuals: Floats, leverages: Floats) -> Array:
        """The wild rows, given the least-squares fit.

        Each round leaves out the worst suspect, and any row that may be to blame for it. The round
        stands if that suspect is wild by the scale of the new fit, which it can no longer inflate.
        """
        runs, kept = self._runs, np.ones(len(residuals), bool)
        limits, go_on = np.full(len(runs), np.inf), np.ones(len(runs), bool)
        suspects, studentized, _ = self._suspects(residuals, leverages, kept)
        for _ in range(_MOST_ROUNDS):
            spare = runs.count(kept) - runs.sizes // 2 - 1  # most rows must stay
            go_on &= (runs.count(suspects) > 0) & (spare > 0)
            if not go_on.any():
                break
            worst = runs.argmax(np.where(suspects, studentized, 0))
            deleted = np.abs(residuals) / _freedom(leverages)
            leaving = kept & runs.spread(go_on) & (deleted >= runs.spread(deleted[worst] / 2))
            sizes, trial = studentized[worst], kept & ~_largest(studentized, leaving, spare, runs)
            residuals, leverages = self._diagnose(trial.astype(np.float64))
            suspects, studentized, scales = self._suspects(residuals, leverages, trial)
            go_on &= sizes > _WILD * scales
            kept = np.where(runs.spread(go_on), trial, kept)
            limits[go_on] = _WILD * scales[go_on]
        if kept.all():
            return ~kept
        return ~kept & (self._prediction_errors(kept) > runs.spread(limits))

    def _prediction_errors(self, kept: Array) -> Floats:
        """Each |residual| from the fit of the rows `kept`, scaled down for that fit's error."""
        fitted, variances = self._fit(1.0 * kept).smoother.at_rows(ESTIMATE, VARIANCE)
        inflation = 1 + self._times_weights(variances[self._rows])
        errors: Floats = np.abs(self._residuals(fitted)) / np.sqrt(inflation)
        return errors

    def _suspects(
        self, residuals: Floats, leverages: Floats, kept: Array
    ) -> tuple[Array, Floats, Floats]:
        """The rows `kept` that may be wild, |residual| / √(1 − leverage), and its robust scales."""
        runs, sizes, freedom = self._runs, np.abs(residuals), _freedom(leverages)
        studentized = sizes / np.sqrt(freedom)
        scales = residual_scales(studentized[kept], self._y[kept], Runs.of_sizes(runs.count(kept)))
        # One row can inflate the median residual only to about its own over √(n/2).
        suspicious = np.minimum(_WILD, np.sqrt(runs.sizes / 2)) * scales
        pulls = leverages * (sizes / freedom)  # how far a row moves its own fitted value
        suspects = kept & (studentized > runs.spread(suspicious)) & (pulls > runs.spread(scales))
        return suspects, studentized, scales

    def _misjudged(self, fit: Reweighted, other: Reweighted) -> Ints:
        """The rows that `fit` sheds or misses though `other` fits them, or misses but trusts."""
        own, others = (np.abs(self._residuals(each.fitted)) for each in (fit, other))
        scales = np.minimum(*(residual_scales(each, self._y, self._runs) for each in (own, others)))
        cutoff = self._runs.spread(CUTOFF * scales)
        robustness, missed = fit.robustness[self._rows], own > cutoff
        lost = (missed | (robustness == 0)) & (others < cutoff / 2)
        return self._runs.count(lost | (missed & (robustness > 0.5)))


def _freedom(leverages: Floats) -> Floats:
    return np.maximum(1 - leverages, _LEAST_FREEDOM)


def _outer_deciles(values: Floats, runs: Runs) -> Floats:
    """Each run's first and ninth decile, interpolated as by `np.quantile`."""
    shares, ranks = np.modf(np.outer([0.1, 0.9], runs.sizes - 1))
    ranks = np.minimum([ranks, ranks + 1], runs.sizes - 1).astype(np.int64)
    below, above = runs.ranked(values, ranks)
    return np.asarray(below + shares * (above - below))


def _largest(values: Floats, chosen: Array, most: Ints, runs: Runs) -> Array:
    """Keep each run's `most` chosen rows with the largest values. No value may be negative."""
    if (runs.count(chosen) <= most).all():
        return chosen
    is_large = np.empty(len(values), bool)
    is_large[runs.order(np.where(chosen, -values, 1))] = runs.positions < runs.spread(most)
    return np.asarray(chosen & is_large)


def _follow_weights(residuals: Floats, leverages: Floats, weights: Floats, runs: Runs) -> Array:
    """The groups whose residuals are more alike in size once multiplied by √weight.

    They are if the weights are 1/variance, but not if they only favour, say, the recent rows.
    """
    seen = (residuals != 0) & (1 - leverages > _LEAST_FREEDOM)
    sizes = np.log(np.where(seen, np.abs(residuals), 1)) - np.log(_freedom(leverages)) / 2

    def spread_of(values: Floats) -> Floats:
        means = runs.sum(values * seen) / np.maximum(runs.count(seen), 1)
        return runs.sum(np.square(values - runs.spread(means)) * seen)

    return np.asarray(spread_of(sizes + np.log(weights) / 2) < spread_of(sizes))


def _pull_is_small(residuals: Floats, leverages: Floats, runs: Runs) -> Array:
    """A quick test that no row moves its own fitted value by more than the median residual."""
    sizes, leverage = np.abs(residuals), runs.max(leverages)
    pulls = runs.max(sizes) * leverage / _freedom(leverage)
    return np.asarray(2 * runs.count(sizes < runs.spread(pulls)) < runs.sizes)
