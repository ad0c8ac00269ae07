"""Groups of rows that are fitted again and again under new weights, until each is done."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.lazy import lazy
from nearfit.core.stats.runs import Runs
from nearfit.polynomial.basis.data import GroupedData
from nearfit.polynomial.basis.evaluation import evaluate_norm, residuals_of
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.basis.rows import ABSENT, floats_of, root_weights, subset
from nearfit.polynomial.solver.least_squares import least_squares_each
from nearfit.polynomial.solver.solution import ROOT_WEIGHT, Solution, part_of, put_part

_WORTH_DROPPING = 2000  # rows; fitting fewer once more costs less than taking them out


@dataclass
class RobustRows:
    """The usable rows of some groups. Robustness weights have an entry for each, or are a mask."""

    held: GroupedData
    roots: Floats | None  # of the prior weights, over their group's `usual_root`
    usual_root: Floats

    @classmethod
    def of(cls, held: GroupedData) -> "RobustRows":
        if not len(held.rows.weights):
            return cls(held, None, np.ones(held.groups))
        roots = root_weights(held.rows)
        usual = held.runs.median(roots)
        return cls(held, roots / held.runs.spread(usual), usual)

    @property
    def runs(self) -> Runs:
        return self.held.runs

    @lazy
    def x(self) -> Floats:
        """A row for each predictor."""
        return self.held.rows.x.reshape(len(self.held.schema.predictors.origins), len(self.y))

    @property
    def y(self) -> Floats:
        return self.held.rows.y

    def some(self, chosen: Array) -> tuple["RobustRows", Array | slice]:
        """The groups that a mask picks, and an index of their rows."""
        if chosen.all():
            return self, slice(None)
        index = self.runs.repeat(chosen)
        roots = None if self.roots is None else self.roots[index]
        return RobustRows(self.held.some(chosen), roots, self.usual_root[chosen]), index

    def subset(self, kept: Array) -> "RobustRows":
        """The rows that a mask picks, in the same groups."""
        roots = None if self.roots is None else self.roots[kept]
        return RobustRows(self.held.with_rows(subset(self.held.rows, kept)), roots, self.usual_root)

    def data(self, weights: Array) -> GroupedData:
        """The rows under their prior weights times `weights`."""
        rows = self.held.rows
        if weights.dtype != bool:
            if rows.is_sigma:
                with np.errstate(divide="ignore", over="ignore"):
                    joint = rows.weights / np.sqrt(weights)
            else:
                joint = rows.weights * weights if len(rows.weights) else weights
            rows = rows._replace(weights=floats_of(joint[:]))
            weights = joint < np.inf if rows.is_sigma else joint > 0
        return self.held.with_rows(rows if weights.all() else subset(rows, weights))

    def fit(self, model: Model, weights: Array) -> tuple[Solution, Array]:
        """The solution under these robustness weights, and which groups have one."""
        solution, errors = least_squares_each(model, self.data(weights))
        is_fitted = np.ones(self.held.groups, bool)
        is_fitted[list(errors)] = False
        return solution, is_fitted

    def with_y(self, y: Floats) -> "RobustRows":
        return replace(self, held=self.held.with_rows(self.held.rows._replace(y=floats_of(y))))

    def weighted(self, values: Floats) -> Floats:
        """Values of each row times the root of its prior weight."""
        if self.roots is None:
            return values
        with np.errstate(over="ignore"):  # a wild residual may become infinite
            return values * self.roots

    def residuals(self, model: Model, solution: Solution) -> Floats:
        """The weighted residuals; infinite where the curve overflows."""
        return self.weighted(residuals_of(model, solution.basis, solution.series, self.held.rows))

    def leverages(self, model: Model, solution: Solution) -> Floats:
        """The variance of the curve at each row, over that of the row's own noise."""
        norms, points = np.empty(len(self.y)), self.held.rows._replace(y=ABSENT)
        evaluate_norm(model, solution.basis, solution.orthonormal, points, norms)
        shares = self.usual_root / solution.stats[:, ROOT_WEIGHT]
        return np.square(self.weighted(norms) * self.runs.spread(shares))


Step = Callable[[RobustRows, Model, Solution, Array], tuple[Array, Array]]
"""From a fit and its weights to new weights, and a mask of the groups that are to take them."""


def iterate(
    rows: RobustRows,
    model: Model,
    solution: Solution,
    weights: Array,
    chosen: Array,
    step: Step,
    rounds: int,
) -> Array:
    """Refit the `chosen` groups under the weights that `step` gives, for as long as it asks.

    `solution` and `weights` are updated. A group whose new weights determine no fit keeps what it
    had and stops, and the mask of such groups is returned.
    """
    is_stuck = np.zeros(len(chosen), bool)
    if not chosen.any():
        return is_stuck
    rows, some = rows.some(chosen)
    places, index = np.flatnonzero(chosen), np.arange(len(weights))[some]
    own, held = part_of(solution, chosen), weights[some]
    is_fitted = places >= 0
    for done in range(rounds + 1):
        new, goes_on = step(rows, model, own, held) if done < rounds else (held, places < 0)
        goes_on &= is_fitted
        left = np.count_nonzero(goes_on)
        idle_rows = len(new) * (1 - left / len(places))
        if done and left and 0 < idle_rows < _WORTH_DROPPING + len(new) / 8 and is_fitted.all():
            # The groups that have stopped get the same fit again, from the same weights.
            new = np.where(rows.runs.repeat(goes_on), new, held)
        elif idle_rows:
            put_part(solution, places, own)
            weights[index] = held
            if not left:
                break
            rows, some = rows.some(goes_on)
            places, index, own = places[goes_on], index[some], part_of(own, goes_on)
            held, new = held[some], new[some]
        refitted, is_fitted = rows.fit(model, new)
        if not is_fitted.all():
            is_stuck[places[~is_fitted]] = True
            put_part(refitted, ~is_fitted, part_of(own, ~is_fitted))
            new = np.where(rows.runs.repeat(is_fitted), new, held)
        own, held = refitted, new
    return is_stuck
