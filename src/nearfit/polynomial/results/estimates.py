"""A solution with its meaning: statistics for all of its groups at once, and its saved form."""

from dataclasses import dataclass, replace

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import Name
from nearfit.core.inputs.predictors import Predictors
from nearfit.core.storage import State
from nearfit.polynomial.basis.model import Model, model_of
from nearfit.polynomial.basis.recurrence import LEAST_EXPONENT
from nearfit.polynomial.basis.rows import FitSchema
from nearfit.polynomial.solver.normal_equations import (
    EXPLAINED,
    INFLATION,
    OUTLIERS,
    RESOLUTION,
    RMS,
    ROOT_WEIGHT,
    ROWS,
    Solution,
    blank_solutions,
    copy_shared_terms,
)
from nearfit.polynomial.spec import FitSpec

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


@dataclass
class Estimates:
    """Each statistic has a first axis over groups, and is NaN where it is undefined."""

    model: Model
    solution: Solution
    schema: FitSchema
    is_robust: bool = False
    has_own_terms: bool = False  # each group chose some of the model's terms, and the rest are 0

    def one(self, place: int) -> "Estimates":
        """One group, with only its own terms."""
        # A copy, since what series share is read-only, and kernels would compile anew for that.
        own = replace(
            self, solution=Solution(*(each[place : place + 1].copy() for each in self.solution))
        )
        if not self.has_own_terms:
            return own
        model = model_of(self.model.terms_at(own._is_fitted[0]))
        solution = blank_solutions(model, 1)
        copy_shared_terms(self.model, own.solution, model, solution, np.array([0]))
        return replace(self, model=model, solution=solution, has_own_terms=False)

    @property
    def _is_fitted(self) -> Array:
        """Which terms each group has: those with an orthonormal polynomial of their own."""
        return np.asarray(np.abs(self.solution.orthonormal[..., 0].diagonal(0, 1, 2)) > 0)

    @property
    def degrees(self) -> Ints:
        if not self.has_own_terms:
            return np.full(len(self.solution.stats), self.model.degree)
        degrees = self.model.exponents.sum(axis=1)
        lowest = degrees[self.model.chosen][0]
        return np.asarray((degrees * self._is_fitted).max(axis=1, initial=lowest))

    @property
    def n(self) -> Ints:
        return self.solution.stats[:, ROWS].astype(np.int64)

    @property
    def df(self) -> Ints:
        parameters = self._is_fitted.sum(axis=1) if self.has_own_terms else self.model.parameters
        return np.asarray(self.n - parameters)

    @property
    def rms(self) -> Floats:
        stats = self.solution.stats
        return np.where(stats[:, RESOLUTION] <= _RESOLVED * stats[:, RMS], stats[:, RMS], np.nan)

    @property
    def r2(self) -> Floats:
        stats = self.solution.stats
        total = np.hypot(stats[:, EXPLAINED], stats[:, RMS])
        total[(total == 0) | (stats[:, RESOLUTION] > _RESOLVED * total)] = np.nan
        return np.square(stats[:, EXPLAINED] / total)

    @property
    def residual_sd(self) -> Floats:
        with np.errstate(over="ignore"):
            return self._estimated_error * self.solution.stats[:, ROOT_WEIGHT]

    @property
    def _estimated_error(self) -> Floats:
        df = self.df
        df_if_known = np.where((df > 0) & ~self.has_collapsed, df, np.nan)
        return self.rms / np.sqrt(df_if_known) * self._root_inflation

    @property
    def _root_inflation(self) -> Floats:
        """Half of a robust fit's correction is for understating the noise, and half the curve's."""
        return np.sqrt(1 + self.solution.stats[:, INFLATION])

    @property
    def has_collapsed(self) -> Array:
        """Whether a robust fit passes through every row that it kept, and so sees no noise."""
        stats = self.solution.stats
        return np.asarray((stats[:, OUTLIERS] > 0) & (stats[:, RMS] == 0))

    @property
    def unit_error(self) -> Floats:
        """The standard error of the coefficient of each orthonormal polynomial."""
        if self.schema.known_errors:
            return self._root_inflation / self.solution.stats[:, ROOT_WEIGHT]
        return self._estimated_error * self._root_inflation

    @property
    def root_cov(self) -> Floats:
        """A matrix R for which Rᵀ·R is the covariance of the coefficients that are shown."""
        sizes = np.abs(self.solution.bounds[:, :-2]).max(axis=2)
        shifts = np.maximum(np.frexp(sizes)[1], LEAST_EXPONENT) @ self.model.exponents.T
        # Exponents are added apart, lest a product overflow on the way to a result that does not.
        fraction, exponent = np.frexp(self.unit_error[:, None, None])
        with np.errstate(over="ignore"):
            root = np.ldexp(self.solution.cov_factor * fraction, exponent - shifts[:, None])
        return np.where(self.model.chosen, root, 0.0)[:, :, self.model.shown]

    @property
    def stderr(self) -> Floats:
        return np.asarray(np.hypot.reduce(self.root_cov, axis=1, initial=0.0))

    def state(self) -> State:
        return {
            "terms": self.model.terms,
            "predictors": self.schema.predictors.state(),
            "y_name": self.schema.y_name,
            "known_errors": self.schema.known_errors,
            "robust": self.is_robust,
            "degrees": self.degrees if self.has_own_terms else None,
            **_saved_arrays(self.solution),
        }

    @classmethod
    def from_state(cls, state: State, groups: int) -> "Estimates":
        """Kernels trust the shapes of their arrays, so each is checked against the model."""
        predictors = Predictors.from_state(state["predictors"])
        model = FitSpec.of({"terms": state["terms"]}).model(len(predictors.origins))
        if len(predictors.labels) != model.predictors or len(state["coef"]) != groups:
            raise TypeError("the names do not match the arrays")
        solution = blank_solutions(model, groups)
        is_format_1 = "inflation" not in state
        state = {"inflation": np.zeros(groups)} | state
        for name, target in _saved_arrays(solution).items():
            if np.shape(state[name]) != target.shape:
                raise TypeError(f"{name} has the wrong shape")
            np.copyto(target, state[name])
        if is_format_1 and state["robust"] and not state["known_errors"]:
            # Format 1 mixed the robustness weights into these, and gave new rows the weight 1.
            solution.bounds[:, -1] = 1.0
        schema = FitSchema(predictors, state["y_name"], bool(state["known_errors"]))
        return cls(model, solution, schema, bool(state["robust"]), state["degrees"] is not None)


def _saved_arrays(solution: Solution) -> dict[str, Floats]:
    """Views of a solution's arrays, under their keys in a saved file."""
    arrays = {name: getattr(solution, field) for name, field in _SAVED_ARRAYS.items()}
    return arrays | {name: solution.stats[:, column] for name, column in _SAVED_STATS.items()}
