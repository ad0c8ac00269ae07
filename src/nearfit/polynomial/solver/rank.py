"""Which terms are combinations of earlier ones on the given rows, and the errors that say so."""

from functools import partial
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.doubledouble.ldl import factor_row
from nearfit.core.errors import Name, NoUniqueFit
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import sqrt
from nearfit.core.simd.items import entry, set_entry
from nearfit.core.text import counted
from nearfit.polynomial.basis.data import ChunkedData
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.basis.recurrence import WEIGHT
from nearfit.polynomial.basis.rows import ABSENT, RowChunk
from nearfit.polynomial.basis.terms import term_name
from nearfit.polynomial.solver.gram import COUNT, Gram, sum_rows
from nearfit.polynomial.solver.merge import add_up
from nearfit.polynomial.solver.normal_equations import LEAST_PIVOT

# A pivot errs by 2⁻⁹⁷ times the square of the amplification. So within this limit, a pivot that
# vanishes shows that the term is a combination of earlier ones to 32 bits. Beyond it, as beside a
# far outlier, it shows nothing, and the exact solver has to decide.
_MOST_AMPLIFICATION = 2.0**16

_LOWER_THE_DEGREE = "lower the degree or add rows"


def collinear_terms(model: Model, data: ChunkedData, newton: Floats) -> Array:
    """A mask of the terms that are surely, to within rounding, combinations of earlier ones.

    It is for several predictors, in their Newton basis. Weights cannot change which terms are
    dependent, but extreme ones could make a term look so, and they are ignored.
    """
    basis = newton.copy()
    basis[WEIGHT] = 1.0

    def work(rows: RowChunk) -> Gram | None:
        return sum_rows(model, rows._replace(weights=ABSENT, is_sigma=False), basis)

    sums = data.reduce(model, work, partial(add_up, model, basis))
    gram, dependent = sums.gram[0], np.zeros(model.size, bool)
    terms, rows = np.flatnonzero(model.chosen), int(sums.counts[0, COUNT])
    _mark_dependent(gram, rows, terms, np.empty(gram.shape), np.empty(model.size), dependent)
    return dependent


@inline
def _amplification(gram: Floats, terms: Ints, factors: Floats, i: int, coef: Floats) -> float:
    """The summed lengths of the multiples of earlier terms that make up term i."""
    total = 0.0
    for j in range(i - 1, -1, -1):  # back substitution
        coef[j] = factors[i, j, 0]
        for k in range(j + 1, i):
            coef[j] -= factors[k, j, 0] * coef[k]
        total += abs(coef[j]) * sqrt(gram[terms[j], terms[j], 0])
    return total


@kernel
def _mark_dependent(
    gram: Floats, rows: int, terms: Ints, factors: Floats, work: Floats, dependent: Array
) -> None:
    """Factor `gram` a term at a time, skipping those whose pivot vanishes.

    The terms that are kept move to the front of `terms`.
    """
    rank = 0
    for place in range(len(terms)):
        term = terms[rank] = terms[place]
        if rank == rows:
            dependent[term] = True
            continue
        for j in range(rank + 1):
            set_entry(factors, rank, j, entry(gram, term, terms[j]))
        if factor_row(factors, rank, LEAST_PIVOT):
            rank += 1
        else:
            most = _MOST_AMPLIFICATION * sqrt(gram[term, term, 0])
            dependent[term] = _amplification(gram, terms, factors, rank, work) <= most


def refuse_too_few_points(
    model: Model, data: ChunkedData, rows: int, newton: Floats, distinct: Ints
) -> None:
    """Refuse fewer rows than terms, or a predictor with too few values for its powers.

    `newton` and `distinct` are what `newton_basis` found.
    """
    highest_powers = model.exponents.max(axis=0)
    if rows >= model.parameters and (distinct > highest_powers).all():
        return
    dependent = model.chosen & (model.exponents >= distinct).any(axis=1)
    if model.predictors > 1:
        dependent |= collinear_terms(model, data, newton)
    else:
        dependent |= model.chosen & (model.chosen.cumsum() > rows)
    if rows < model.parameters:
        raise too_few_rows(model, rows, dependent)
    axis = int(np.argmax(distinct <= highest_powers))
    label, count, degree = data.schema.predictors.labels[axis], distinct[axis], highest_powers[axis]
    if model.tables.uncentred[axis]:
        reason = f"too few distinct values other than 0 for the terms up to degree {degree}"
    else:
        values = "value, which supports" if count == 1 else "values, which support"
        reason = f"only {count} distinct {values} degree {count - 1} at most, not {degree}"
    advice, terms = _LOWER_THE_DEGREE, model.terms_at(dependent)
    if count == 1 and model.predictors > 1 and model.chosen[0]:
        advice = "drop that column, since the fit has a constant term of its own"
    raise NoUniqueFit(f"{label} has {reason}; {advice}", terms=terms, argument="x")


def too_few_rows(model: Model, rows: int, dependent: Array) -> NoUniqueFit:
    """The error for fewer rows than terms. `dependent` is a mask of terms."""
    if not rows:
        return no_rows(model)
    if model.restraints:
        return undetermined(model, dependent)
    most = f"no fit of {model.parameters} terms"
    if model.predictors == 1 and model.chosen.all():
        most = f"degree {rows - 1} at most, not {model.degree}"
    support = "1 row supports" if rows == 1 else f"{rows} rows support"
    return NoUniqueFit(f"{support} {most}; {_LOWER_THE_DEGREE}", terms=model.terms_at(dependent))


def undetermined(model: Model, dependent: Any) -> NoUniqueFit:
    """The error for too few distinct rows beside the points. `dependent` is a mask or index."""
    return NoUniqueFit(
        "the rows and the points of ",
        Name("through"),
        f" have too few distinct x between them to determine {counted(model.parameters, 'term')}; "
        + _LOWER_THE_DEGREE,
        terms=model.terms_at(dependent),
    )


def no_rows(model: Model | None) -> NoUniqueFit:
    return NoUniqueFit(
        "there are no rows to fit (those with a missing value or a weight of zero are left out)",
        terms=model.terms if model else (),
    )


def dependent_terms_error(model: Model, dependent: Array, labels: tuple[str, ...]) -> NoUniqueFit:
    """The error for the terms, given as a mask or index, that add nothing to those before them."""
    terms = model.terms_at(dependent)
    return NoUniqueFit(
        f"the fit has no unique answer: on these rows the term {term_name(terms[0], labels)} is a "
        "combination of earlier terms, to within rounding; drop it or a predictor, "
        + _LOWER_THE_DEGREE,
        terms=terms,
    )
