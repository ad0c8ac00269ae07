"""Which terms a fit has, and the tables by which kernels get from one term to the next."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Ints
from nearfit.core.errors import InputError
from nearfit.core.lazy import lazy
from nearfit.polynomial.basis.restraints import Point, Restraints
from nearfit.polynomial.basis.terms import graded_exponents

MAX_DEGREE = 100
MAX_TERMS = 1000

Term = tuple[int, ...]
"""The power of each predictor."""

# The last axis of `links`: a term's power of a variable, and the terms with one less and one more.
POWER, LOWER, HIGHER = range(3)
# The last axis of `roles`: the variable by which a term grows from an earlier one, and whether
# the term is fitted or is only a step towards others.
AXIS, CHOSEN = range(2)


class TermTables(NamedTuple):
    """A model as kernels see it. y counts as the last variable and as the last term."""

    links: Ints  # (terms + 1, predictors + 1, 3)
    roles: Ints  # (terms + 1, 2)
    uncentred: Ints  # for each variable, how many factors must be the variable itself


@dataclass(frozen=True)
class Model:
    """The chosen terms and all that divide them, in graded lexicographic order.

    Options that change the equations are its `restraints`, and so reach every use of the solver.
    """

    exponents: Ints  # (terms, predictors)
    chosen: Array  # a mask over `exponents`
    tables: TermTables
    predictors: int
    size: int  # the number of terms, chosen or not
    parameters: int  # the number of chosen terms
    degree: int
    levels: int  # the highest power of any one variable, y included
    chunk: int  # enough rows to outweigh a call from Python, and few enough to stay in the cache
    shown: slice | Ints  # an index of the terms that have an entry in `coef`
    restraints: Restraints | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return restrained_model, (self.terms, self.ridge, self.points)

    @property
    def ridge(self) -> float:
        return self.restraints.ridge if self.restraints else 0.0

    @property
    def points(self) -> tuple[Point, ...]:
        return self.restraints.points if self.restraints else ()

    @property
    def free(self) -> int:
        """The number of coefficients that are left for the rows to decide."""
        return self.parameters - len(self.restraints.pivots) if self.restraints else self.parameters

    @property
    def least_rows(self) -> int:
        """Fewer rows cannot determine a fit."""
        return 1 if self.ridge else max(self.free, 1)

    @lazy
    def degrees(self) -> Ints:
        """The total degree of each term."""
        return np.asarray(self.exponents.sum(axis=1))

    @lazy
    def ends(self) -> Ints:
        """For each degree, how many terms have at most that degree, chosen or not."""
        return np.bincount(self.degrees).cumsum()

    @lazy
    def lowest_degree(self) -> int:
        """The lowest degree at which the terms can be cut off and still meet the points."""
        last = np.flatnonzero(self.chosen)[max(len(self.points), 1) - 1]
        last = self.restraints.pivots.max(initial=last) if self.restraints else last
        return int(self.degrees[last])

    def with_terms(self, terms: tuple[Term, ...]) -> "Model":
        """The model of other terms under the same restraints."""
        return restrained_model(terms, self.ridge, self.points)

    @lazy
    def terms(self) -> tuple[Term, ...]:
        """The chosen terms, from which `model_of` makes the model again."""
        return self.terms_at(self.chosen)

    def terms_at(self, index: Any) -> tuple[Term, ...]:
        """The terms that an index or mask picks from `exponents`."""
        return tuple(map(tuple, self.exponents[index].tolist()))


def moved(term: Term, axis: int, by: int) -> Term:
    """A term with a higher or lower power of one variable."""
    return (*term[:axis], term[axis] + by, *term[axis + 1 :])


def _divisors(terms: Iterable[Term]) -> list[Term]:
    """The terms and all that divide them, in graded lexicographic order."""
    found: set[Term] = set()
    fresh = set(terms)
    while fresh:
        found |= fresh
        check_size(terms=len(found))
        fresh = {moved(t, axis, -1) for t in fresh for axis, power in enumerate(t) if power} - found
    return sorted(found, key=lambda term: (sum(term), [-power for power in term]))


def check_size(terms: int = 0, degree: int = 0) -> None:
    """Refuse a model beyond the documented limits."""
    if degree > MAX_DEGREE:
        raise InputError(f"degree {degree} is above the limit of {MAX_DEGREE}", argument="degree")
    if terms > MAX_TERMS:
        raise InputError(
            f"the model needs {terms:,} terms, above the limit of {MAX_TERMS:,}; "
            "lower the degree or use fewer predictors"
        )


def _tables(terms: list[Term], chosen: list[bool]) -> TermTables:
    variables = len(terms[0]) + 1
    rows = [(*term, 0) for term in terms] + [(*terms[0], 1)]
    place = {row: i for i, row in enumerate(rows)}
    fitted = [*chosen, True]
    links = np.full((len(rows), variables, 3), -1, np.int64)
    links[:, :, POWER] = rows
    roles = np.zeros((len(rows), 2), np.int64)
    roles[:, CHOSEN] = fitted
    uncentred = np.zeros(variables, np.int64)
    for i, axis in np.argwhere(links[:, :, POWER]).tolist():
        lower = place[moved(rows[i], axis, -1)]
        links[i, axis, LOWER], links[lower, axis, HIGHER], roles[i, AXIS] = lower, i, axis
        if fitted[i] and not fitted[lower]:  # centring this factor would bring in a term left out
            uncentred[axis] = max(uncentred[axis], rows[i][axis])
    return TermTables(links, roles, uncentred)


@lru_cache(maxsize=64)
def model_of(terms: tuple[Term, ...]) -> Model:
    """The model that fits just these terms."""
    every, wanted = _divisors(terms), set(terms)
    chosen = [term in wanted for term in every]
    exponents = np.array(every, np.int64)
    return Model(
        exponents,
        np.array(chosen),
        _tables(every, chosen),
        predictors=len(every[0]),
        size=len(every),
        parameters=len(wanted),
        degree=sum(every[-1]),
        levels=max(1, int(exponents.max())),
        chunk=max(1 << 12, min(1 << 17, (1 << 19) // len(every) // 1024 * 1024)),
        shown=slice(None) if len(every[0]) == 1 else np.flatnonzero(chosen),
    )


@lru_cache(maxsize=64)
def restrained_model(terms: tuple[Term, ...], ridge: float, points: tuple[Point, ...]) -> Model:
    """The model of these terms with a ridge, which may be 0, and through any points."""
    model = model_of(terms)
    if not (ridge or points):
        return model
    return replace(model, restraints=Restraints.of(model.exponents, model.chosen, ridge, points))


@lru_cache(maxsize=64)
def full_model(predictors: int, degree: int, intercept: bool) -> Model:
    """The model with every term up to a total degree."""
    check_size(math.comb(predictors + degree, degree) if degree <= MAX_DEGREE else 0, degree)
    if not (degree or intercept):
        raise InputError("degree 0 without an intercept leaves no term to fit", argument="degree")
    terms = graded_exponents(predictors, degree)[0 if intercept else 1 :]
    return model_of(tuple(map(tuple, terms.tolist())))
