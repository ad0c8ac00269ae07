"""A polynomial as plain data, with its derivative and antiderivative."""

from collections.abc import Callable
from decimal import Decimal
from functools import reduce
from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, read_only
from nearfit.core.errors import InputError
from nearfit.polynomial.basis.conversion import (
    collect,
    decimals,
    expansion,
    from_pairs,
    precision,
    to_pairs,
)
from nearfit.polynomial.basis.evaluation import evaluate
from nearfit.polynomial.basis.model import Model, Term, model_of, moved
from nearfit.polynomial.basis.recurrence import LEAST_EXPONENT, NODE, SCALE, Y
from nearfit.polynomial.basis.rows import ABSENT, RowChunk


def _horner(powers: Array, x: Decimal) -> Decimal:
    return reduce(lambda value, coefficient: value * x + coefficient, powers[::-1], Decimal(0))


class Polynomial(NamedTuple):
    """One group of a `Solution`, or a polynomial derived from it."""

    model: Model
    basis: Floats
    bounds: Floats  # of the data that it came from
    series: Floats  # (terms, 2)
    coef: Floats

    @property
    def centres(self) -> Floats:
        return self.basis[:Y, 0, NODE]

    def powers(self) -> Array:
        """The coefficients of the powers of x − centre, as Decimals."""
        matrix = expansion(self.model, decimals(self.basis), self.centres)
        return np.asarray(from_pairs(self.series).dot(matrix) / Decimal(self.basis[Y, 0, SCALE]))

    def at(self, x: Floats, subtracted_from: Floats = ABSENT) -> Floats:
        """The values at some x, or `subtracted_from` minus those values. For one predictor."""
        out = np.empty(len(x))
        x, y = read_only(x), read_only(subtracted_from)
        rows = RowChunk(x, y, ABSENT, np.array((0, len(x))), False)
        evaluate(self.model, self.basis[None], self.series[None, None], rows, out)
        return out

    def derivative(self, axis: int = 0) -> "Polynomial":
        with precision():
            return self._termwise(axis, -1, lambda value, power: value * power)

    def antiderivative(self, start: float) -> "Polynomial":
        """The antiderivative that is 0 at `start`. For one predictor."""
        with precision():
            return self._termwise(0, 1, lambda value, power: value / (power + 1), start)

    def _termwise(
        self,
        axis: int,
        by: int,
        rule: Callable[[Decimal, int], Decimal],
        start: float | None = None,
    ) -> "Polynomial":
        """Move each term's power of one variable, and change its coefficient by `rule`."""
        changed: dict[Term, tuple[Decimal, Decimal]] = {}
        terms = map(tuple, self.model.exponents.tolist())
        for term, centred, raw in zip(terms, self.powers(), decimals(self.coef), strict=True):
            if term[axis] + by >= 0:
                changed[moved(term, axis, by)] = rule(centred, term[axis]), rule(raw, term[axis])
        constant, nothing = (0,) * self.model.predictors, (Decimal(0), Decimal(0))
        model = model_of(tuple({constant, *changed}))
        pairs = [changed.get(tuple(term), nothing) for term in model.exponents.tolist()]
        powers, coef = np.array(pairs, object).T
        if start is not None:
            centre = Decimal(self.centres[0])
            powers[0] = -_horner(powers, Decimal(start) - centre)
            coef[0] = _horner(powers, -centre) if start else Decimal(0)
        basis = self.basis[:, np.minimum(np.arange(model.levels), self.model.levels - 1)].copy()
        series = collect(powers, expansion(model, decimals(basis), self.centres))
        size = float(sum(abs(series)))
        if size == np.inf:
            raise InputError("the result is beyond the range of float64; rescale x or y")
        basis[Y, 0, SCALE] = np.ldexp(1.0, -max(int(np.frexp(size)[1]), LEAST_EXPONENT))
        bounds = self.bounds.copy()
        bounds[Y] = -size, size
        scaled = to_pairs(series * Decimal(basis[Y, 0, SCALE]))
        return Polynomial(model, basis, bounds, scaled, coef.astype(np.float64))
