"""A solution with its meaning: statistics for all of its groups at once, and its saved form."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import Name
from nearfit.core.inputs.predictors import Predictors
from nearfit.core.stats.bisquare import bisquare_weights
from nearfit.core.stats.runs import Runs
from nearfit.core.storage import State
from nearfit.polynomial.basis.data import FitSchema
from nearfit.polynomial.basis.evaluation import residuals_of
from nearfit.polynomial.basis.model import Model, restrained_model
from nearfit.polynomial.basis.recurrence import LEAST_EXPONENT, WEIGHT, Y
from nearfit.polynomial.basis.rows import RowChunk, root_weights
from nearfit.polynomial.solver.influence import influence_of
from nearfit.polynomial.solver.solution import (
    DF,
    EXPLAINED,
    INFLATION,
    OUTLIERS,
    RESOLUTION,
    RMS,
    ROOT_WEIGHT,
    ROWS,
    TOTAL,
    Solution,
    blank_solutions,
    copy_shared_terms,
    part_of,
)
from nearfit.polynomial.spec import Errors, FitSpec

GIVE_AGAIN = Name("again", "give Accumulator.fit the chunks again, or use fit")
"""The way out wherever one pass over a stream was not enough."""

# A root mean square is reported if the resolution is below this share of it. Its relative error is
# then half the square of this, so it has eight digits.
_RESOLVED = 1e-4

# The keys, and the meaning of what they hold, belong to the file format.
_SAVED_ARRAYS = {
    "basis": "basis",
    "bounds": "bounds",
    "series": "series",
    "orthonormal": "orthonormal",
    "coef": "coef",
    "spread": "cov_factor",
}
_SAVED_STATS = {
    "rows": ROWS,
    "root_weight": ROOT_WEIGHT,
    "rms": RMS,
    "resolution": RESOLUTION,
    "explained": EXPLAINED,
    "outliers": OUTLIERS,
    "inflation": INFLATION,
}
_SAVED_IF_RESTRAINED = {"df": DF, "total": TOTAL}


class Sandwich(NamedTuple):
    """A covariance that was measured from the residuals. Each array has a first axis over groups.

    The first two stand in for a solution's `orthonormal` and `cov_factor`.
    """

    polynomials: Floats
    cov_factor: Floats
    unit: Floats  # the standard error of each polynomial's coefficient
    lags: Floats
    df: Floats  # of Student's t

    @classmethod
    def blank(cls, model: Model, groups: int) -> "Sandwich":
        square = groups, model.size, model.size
        unknown = np.full((2, groups), np.nan)
        return cls(
            np.zeros((*square, 2)), np.zeros(square), unknown[0], np.zeros(groups), unknown[1]
        )


@dataclass
class Estimates:
    """Each statistic has a first axis over groups, and is NaN where it is undefined."""

    model: Model
    solution: Solution
    schema: FitSchema
    is_robust: bool = False
    has_own_terms: bool = False  # each group chose some of the model's terms, and the rest are 0
    errors: Errors = "equal"
    sandwich: Sandwich | None = None  # unless errors are equal

    def some(self, places: Ints) -> "Estimates":
        """A copy of some groups."""
        sandwich = self.sandwich and Sandwich(*(each[places] for each in self.sandwich))
        return replace(self, solution=part_of(self.solution, places), sandwich=sandwich)

    def one(self, place: int) -> "Estimates":
        """One group, with only its own terms."""
        # A copy, since what series share is read-only, and kernels would compile anew for that.
        group = slice(place, place + 1)
        own = replace(self, solution=Solution(*(each[group].copy() for each in self.solution)))
        if self.sandwich:
            own.sandwich = Sandwich(*(each[group].copy() for each in self.sandwich))
        if not self.has_own_terms:
            return own
        model = self.model.with_terms(self.model.terms_at(own._is_fitted[0]))
        solution = blank_solutions(model, 1)
        copy_shared_terms(self.model, own.solution, model, solution, np.array([0]))
        if sandwich := own.sandwich:
            kept = np.flatnonzero([t in model.terms_at(...) for t in self.model.terms_at(...)])
            polynomials, factor = (each.take(kept, 1).take(kept, 2) for each in sandwich[:2])
            own.sandwich = sandwich._replace(polynomials=polynomials, cov_factor=factor)
        return replace(own, model=model, solution=solution, has_own_terms=False)

    @property
    def _is_fitted(self) -> Array:
        """Which terms each group has: those with an orthonormal polynomial of their own."""
        is_used = np.abs(self.solution.orthonormal[..., 0]) > 0
        if not (restraints := self.model.restraints):
            return np.asarray(is_used.diagonal(0, 1, 2))
        is_fitted = np.asarray(is_used.any(axis=1) & self.model.chosen)
        is_fitted[:, restraints.pivots] = True  # a point takes the place of a polynomial
        return is_fitted

    @property
    def ridge(self) -> float:
        return self.model.ridge

    @property
    def through(self) -> Floats:
        """A row for each point that the curve must meet: its x, in the fit's units, and its y."""
        return np.array(self.model.points, np.float64).reshape(-1, self.model.predictors + 1)

    @property
    def is_fixed(self) -> Array:
        """Which of the coefficients that are shown the points alone decide."""
        model = self.model
        fixed = model.restraints.fixed if model.restraints else np.full(model.size, np.nan)
        return np.asarray(~np.isnan(fixed[model.shown]))

    @property
    def lags(self) -> Ints | None:
        if self.sandwich and self.errors == "autocorrelated":
            return self.sandwich.lags.astype(np.int64)
        return None

    @property
    def degrees(self) -> Ints:
        if not self.has_own_terms:
            return np.full(len(self.solution.stats), self.model.degree)
        degrees = self.model.degrees
        lowest = degrees[self.model.chosen][0]
        return np.asarray((degrees * self._is_fitted).max(axis=1, initial=lowest))

    @property
    def n(self) -> Ints:
        return self.solution.stats[:, ROWS].astype(np.int64)

    @property
    def df(self) -> Array:
        """Whole numbers, unless there is a ridge."""
        model = self.model
        if model.ridge:
            return self.solution.stats[:, DF].copy()
        parameters = self._is_fitted.sum(axis=1) if self.has_own_terms else model.parameters
        return np.asarray(self.n - parameters + (model.parameters - model.free))

    @property
    def error_df(self) -> Floats:
        """The degrees of freedom of Student's t, in p-values and intervals."""
        if self.sandwich:
            return self.sandwich.df
        return np.where(self.schema.known_errors, np.inf, self.df)

    @property
    def rms(self) -> Floats:
        stats = self.solution.stats
        return np.where(stats[:, RESOLUTION] <= _RESOLVED * stats[:, RMS], stats[:, RMS], np.nan)

    @property
    def r2(self) -> Floats:
        stats = self.solution.stats
        is_plain = not self.model.restraints  # or else residuals are not orthogonal to the fit
        total = np.hypot(stats[:, EXPLAINED], stats[:, RMS]) if is_plain else stats[:, TOTAL].copy()
        total[(total == 0) | (stats[:, RESOLUTION] > _RESOLVED * total)] = np.nan
        with np.errstate(over="ignore"):
            share = np.square(stats[:, EXPLAINED if is_plain else RMS] / total)
        return share if is_plain else 1 - share

    @property
    def residual_sd(self) -> Floats:
        with np.errstate(over="ignore"):
            return self._estimated_error * self.solution.stats[:, ROOT_WEIGHT]

    @property
    def sigma_scale(self) -> Floats:
        """The noise of a row over its sigma: 1, unless `errors` measures it from the residuals."""
        is_relative = self.schema.known_errors and self.errors != "equal"
        return self.residual_sd if is_relative else np.ones(len(self.solution.stats))

    @property
    def _estimated_error(self) -> Floats:
        """`residual_sd` / √Σw: the standard error of a weighted mean of the rows."""
        df = self.df
        df_if_known = np.where((df > 0) & ~self.has_collapsed, df, np.nan)
        return self.rms / np.sqrt(df_if_known) * self._root_inflation

    @property
    def _root_inflation(self) -> Floats:
        """A robust fit's correction is split evenly between the noise and the curve's error."""
        return np.sqrt(1 + self.solution.stats[:, INFLATION])

    @property
    def has_collapsed(self) -> Array:
        """Whether a robust fit passes through every row that it kept, and so sees no noise."""
        stats = self.solution.stats
        return np.asarray((stats[:, OUTLIERS] > 0) & (stats[:, RMS] == 0))

    @property
    def error_polynomials(self) -> Floats:
        """The curve's error is a sum of these, with independent coefficients."""
        return self.sandwich.polynomials if self.sandwich else self.solution.orthonormal

    @property
    def unit_error(self) -> Floats:
        """The standard error of the coefficient of each of `error_polynomials`."""
        if self.sandwich:
            return self.sandwich.unit
        if self.schema.known_errors:
            return self._root_inflation / self.solution.stats[:, ROOT_WEIGHT]
        return self._estimated_error * self._root_inflation

    @property
    def root_cov(self) -> Floats:
        """A matrix R for which Rᵀ·R is the covariance of the coefficients that are shown."""
        sizes = np.abs(self.solution.bounds[:, :Y]).max(axis=2)
        shifts = np.maximum(np.frexp(sizes)[1], LEAST_EXPONENT) @ self.model.exponents.T
        factor = (self.sandwich or self.solution).cov_factor
        # Exponents are added apart, lest a product overflow on the way to a result that does not.
        fraction, exponent = np.frexp(self.unit_error[:, None, None])
        with np.errstate(over="ignore"):
            root = np.ldexp(factor * fraction, exponent - shifts[:, None])
        return np.where(self.model.chosen, root, 0.0)[:, :, self.model.shown]

    @property
    def stderr(self) -> Floats:
        return np.asarray(np.hypot.reduce(self.root_cov, axis=1, initial=0.0))

    def influence(self, rows: RowChunk) -> tuple[Floats, Floats]:
        """The robustness weight and the leverage of each of the usable rows that were fitted."""
        measured, runs = influence_of(self.model, self.solution, rows), Runs(rows.starts)
        if not self.is_robust:
            return np.ones(len(rows.y)), measured.leverages
        roots = root_weights(rows) if len(rows.weights) else np.ones(len(rows.y))
        residuals = residuals_of(self.model, self.solution.basis, self.solution.series, rows)
        with np.errstate(over="ignore", invalid="ignore"):  # a wild row may be beyond float64
            residuals *= roots / runs.spread(runs.median(roots))
            weights = bisquare_weights(residuals, rows.y, runs)
            leverages = measured.leverages * weights / runs.spread(runs.mean(weights))
        return weights, np.where(weights > 0, leverages, 0.0)

    def state(self) -> State:
        options: State = {"errors": self.errors} if self.sandwich else {}
        if self.model.restraints:
            options |= {"ridge": self.ridge, "through": self.through}
        return options | {
            "terms": self.model.terms,
            "predictors": self.schema.predictors.state(),
            "y_name": self.schema.y_name,
            "known_errors": self.schema.known_errors,
            "robust": self.is_robust,
            "degrees": self.degrees if self.has_own_terms else None,
            **self._saved_arrays(),
        }

    @classmethod
    def from_state(cls, state: State, groups: int) -> "Estimates":
        """Kernels trust the shapes of their arrays, so each is checked against the model."""
        predictors = Predictors.from_state(state["predictors"])
        model = FitSpec.of({"terms": state["terms"]}).model(len(predictors.origins))
        if "ridge" in state:
            points = tuple(map(tuple, state["through"].reshape(-1, model.predictors + 1).tolist()))
            model = restrained_model(model.terms, float(state["ridge"]), points)
        if len(predictors.labels) != model.predictors or len(state["coef"]) != groups:
            raise TypeError("the names do not match the arrays")
        schema = FitSchema(predictors, state["y_name"], bool(state["known_errors"]))
        solution = blank_solutions(model, groups)
        loaded = cls(model, solution, schema, bool(state["robust"]), state["degrees"] is not None)
        if "errors" in state:
            loaded.errors, loaded.sandwich = state["errors"], Sandwich.blank(model, groups)
        is_format_1 = "inflation" not in state
        state = {"inflation": np.zeros(groups)} | state
        for name, target in loaded._saved_arrays().items():
            if np.shape(state[name]) != target.shape:
                raise TypeError(f"{name} has the wrong shape")
            np.copyto(target, state[name])
        if is_format_1 and state["robust"] and not state["known_errors"]:
            # Format 1 mixed the robustness weights into these, and gave new rows the weight 1.
            solution.bounds[:, WEIGHT] = 1.0
        return loaded

    def _saved_arrays(self) -> dict[str, Floats]:
        """Views of the arrays, under their keys in a saved file."""
        arrays = {name: getattr(self.solution, field) for name, field in _SAVED_ARRAYS.items()}
        if self.sandwich:
            arrays |= {f"sandwich_{name}": each for name, each in self.sandwich._asdict().items()}
        columns = _SAVED_STATS | (_SAVED_IF_RESTRAINED if self.model.restraints else {})
        return arrays | {name: self.solution.stats[:, column] for name, column in columns.items()}
