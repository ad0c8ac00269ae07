"""The fast path: normal equations in float64, eight at a time, with a bound on their error.

Coordinates are measured in radii from an origin: the target, or the centroid of a window whose
weight lies far from that. y is measured from a row in the window. Everything here is unrolled, and
terms are in graded order: 1, a, b, a², ab, b², …
docs/internals/loess.md derives the bounds and their constants.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, reduce
from itertools import combinations_with_replacement, count, islice
from math import comb, nan
from typing import NamedTuple

from nearfit.core.simd import Lanes
from nearfit.core.simd.tracing import VectorTuple, dot

EPSILON = 2.0**-52

# The errors that are let through, as shares of y's range or of the quantity itself.
_VALUE_TOLERANCE = 1e-9
_SLOPE_TOLERANCE = 4e-7
_INFLUENCE_TOLERANCE = 4e-8
_VARIANCE_TOLERANCE = 2e-7
_PIVOT_TOLERANCE = 0.04  # beyond this, bounds of the first order no longer hold

_NOT_ZERO = 1e-300  # makes an influence of zero fail: no row has a bearing on that slope
UNDERFLOW = 1e-280
"""Added to the size of a sum, whose terms below this may have lost digits."""

Monomial = tuple[int, ...]
"""The predictors that are multiplied: (0, 0, 1) is a²b."""


class LocalSums(NamedTuple):
    """Sums over rows of each monomial times K·w, K·w·y and K²·w·ratio, with K the kernel."""

    weights: VectorTuple
    values: VectorTuple
    ratios: VectorTuple  # empty unless a variance is wanted
    magnitudes: VectorTuple  # whatever else a method needs to bound the rounding of these

    def flat(self) -> list[Lanes]:
        return [vector for part in self for vector in part]

    def refill(self, vectors: Iterable[Lanes]) -> "LocalSums":
        """Sums of the same shape that hold `vectors`."""
        source = iter(vectors)
        return LocalSums(*(tuple(islice(source, len(part))) for part in self))


class RoundingScales(NamedTuple):
    """Bounds on the rounding of `LocalSums`, for the terms i and j of the polynomial."""

    weights: Sequence[Lanes]  # the sum for i and j is off by at most ε·weights[i]·weights[j]
    values: Sequence[Lanes]  # ε·values[i]
    ratios: Sequence[Lanes]  # ε·ratios[i]·ratios[j]
    y_range: Lanes  # at most the range of y in the window


def _monomials(predictors: int) -> Iterator[Monomial]:
    for degree in count():
        yield from combinations_with_replacement(range(predictors), degree)


def terms_at(point: VectorTuple, size: int) -> dict[Monomial, Lanes]:
    """The values of the first `size` monomials."""
    values: dict[Monomial, Lanes] = {}
    for term in islice(_monomials(len(point)), size):
        values[term] = values[term[:-1]] * point[term[-1]] if term else point[0].constant(1.0)
    return values


def _wanted(target: VectorTuple, size: int, term: Lanes) -> list[Lanes]:
    """Each monomial's value at the target if `term` is 0, or else its slope along that term.

    With one predictor, it is its coefficient of that order in a Taylor series about the target.
    """
    values = terms_at(target, size)
    if len(target) == 1:
        powers, orders = list(values.values()), [term.equals(k) for k in range(size)]
        return [
            reduce(
                lambda other, k: orders[k].select(powers[j - k] * comb(j, k), other),
                range(j + 1),
                term.constant(0.0),
            )
            for j in range(size)
        ]
    slopes: dict[Monomial, Lanes] = {(): term.constant(0.0)}
    for monomial in list(values)[1:]:
        rest, axis = monomial[:-1], monomial[-1]
        slopes[monomial] = (
            term.equals(axis + 1).select(values[rest], 0).plus(slopes[rest], target[axis])
        )
    return list(map(term.equals(0).select, values.values(), slopes.values()))


def _gram_matrix(sums: VectorTuple, size: int, predictors: int) -> list[list[Lanes]]:
    """The sums for each product of two of the first `size` monomials."""
    by_monomial = dict(zip(_monomials(predictors), sums, strict=False))
    terms = list(by_monomial)[:size]
    return [[by_monomial[tuple(sorted(a + b))] for b in terms] for a in terms]


def diagonal(sums: VectorTuple, size: int, predictors: int) -> list[Lanes]:
    """The sums for the square of each of the first `size` monomials."""
    return [row[i] for i, row in enumerate(_gram_matrix(sums, size, predictors))]


def zero_sums(
    zero: Lanes, predictors: int, degree: int, with_variance: bool, magnitudes: int, extra: int = 0
) -> LocalSums:
    """Zeros for a fit of `degree`. Sums that leave K out need its degree in `extra` powers."""
    degrees = 2 * degree + extra, degree + extra, 2 * (degree + extra)
    weights, values, ratios = ((zero,) * comb(predictors + each, each) for each in degrees)
    return LocalSums(weights, values, ratios if with_variance else (), (zero,) * magnitudes)


def _add_monomials(sums: VectorTuple, weight: Lanes, point: VectorTuple) -> VectorTuple:
    """Each sum plus `weight` times its monomial. Factors go in pairs, which are shared."""

    def product(factors: Monomial) -> Lanes:
        return point[factors[0]] * point[factors[1]] if len(factors) > 1 else point[factors[0]]

    @cache
    def weighted(term: Monomial) -> Lanes:
        return weighted(term[:-2]) * product(term[-2:]) if term else weight

    def add(total: Lanes, term: Monomial) -> Lanes:
        split = (len(term) - 1) // 2 * 2
        return total.plus(weighted(term[:split]), product(term[split:])) if term else total + weight

    return tuple(map(add, sums, _monomials(len(point))))


def add_row(
    sums: LocalSums, point: VectorTuple, weight: Lanes, y: Lanes, ratio: Lanes
) -> LocalSums:
    """The sums with one more row in each lane. The caller sees to the magnitudes."""
    return sums._replace(
        weights=_add_monomials(sums.weights, weight, point),
        values=_add_monomials(sums.values, weight * y, point),
        ratios=_add_monomials(sums.ratios, weight * ratio, point),
    )


class _InverseGram:
    """The inverse of a Gram matrix, as the polynomials that Gram–Schmidt makes orthogonal."""

    def __init__(self, matrix: list[list[Lanes]], scales: Sequence[Lanes]) -> None:
        self.polynomials: list[list[Lanes]] = []
        self.reciprocals: list[Lanes] = []  # of their squared norms, the pivots
        for i, (row, scale) in enumerate(zip(matrix, scales, strict=True)):
            polynomial, pivot = [scale.constant(0.0)] * i + [scale.constant(1.0)], row[i]
            for earlier, reciprocal in zip(self.polynomials, self.reciprocals, strict=True):
                overlap = dot(earlier, row)
                multiple = -overlap * reciprocal
                pivot = pivot.plus(multiple, overlap)
                for j, coefficient in enumerate(earlier):
                    polynomial[j] = polynomial[j].plus(multiple, coefficient)
            self.polynomials.append(polynomial)
            # A term that is zero in every row, and at the target, has no bearing on the fit.
            self.reciprocals.append(scale.equals(0).select(0, 1 / pivot))

    def times(self, vector: Sequence[Lanes]) -> list[Lanes]:
        pairs = zip(self.polynomials, self.reciprocals, strict=True)
        parts = [dot(polynomial, vector) * reciprocal for polynomial, reciprocal in pairs]
        return [
            dot(parts[i:], (polynomial[i] for polynomial in self.polynomials[i:]))
            for i in range(len(parts))
        ]

    def condition(self, scales: Sequence[Lanes]) -> Lanes:
        """The sum of the pivots' relative errors, in units of ε."""
        norms = [_scaled_norm(polynomial, scales) for polynomial in self.polynomials]
        return dot((norm * norm for norm in norms), map(abs, self.reciprocals))


def _scaled_norm(coefficients: Sequence[Lanes], scales: Sequence[Lanes]) -> Lanes:
    return dot(map(abs, coefficients), scales)


def solve(sums: LocalSums, scales: RoundingScales, target: VectorTuple, term: Lanes) -> VectorTuple:
    """The estimate at `target`, its influence and variance, and the polynomial in its row of L.

    `_wanted` says what is estimated for a `term`. It is NaN in lanes where rounding may have moved
    any result too far.
    """
    size, predictors = len(sums.values), len(target)
    inverse = _InverseGram(_gram_matrix(sums.weights, size, predictors), scales.weights)
    wanted = _wanted(target, size, term)
    row, coefficients = inverse.times(wanted), inverse.times(sums.values)
    estimate, influence = dot(wanted, coefficients), dot(wanted, row)

    def error_through_gram(solution: Sequence[Lanes]) -> Lanes:
        return EPSILON * _scaled_norm(row, scales.weights) * _scaled_norm(solution, scales.weights)

    # y is measured from one of its values, so an estimate beyond its range has magnified it.
    y_size = scales.y_range.maximum(abs(estimate))
    tolerance = term.equals(0).select(_VALUE_TOLERANCE, _SLOPE_TOLERANCE) * y_size
    is_absent = [scale.equals(0).select(1, 0) for scale in scales.weights]
    # Differences are compared with zero so that an overflow on both sides fails.
    excesses = [
        EPSILON * inverse.condition(scales.weights) - _PIVOT_TOLERANCE,
        error_through_gram(coefficients) + EPSILON * _scaled_norm(row, scales.values) - tolerance,
        error_through_gram(row) - _INFLUENCE_TOLERANCE * influence + _NOT_ZERO,
        UNDERFLOW - sums.weights[0],
        _scaled_norm(wanted, is_absent),
    ]
    variance = term.constant(nan)
    if sums.ratios:
        image = [dot(line, row) for line in _gram_matrix(sums.ratios, size, predictors)]
        variance, norm = dot(row, image), _scaled_norm(row, scales.ratios)
        error = EPSILON * norm * norm + 2 * error_through_gram(inverse.times(image))
        excesses.append(error - _VARIANCE_TOLERANCE * variance)
    for excess in excesses:
        estimate = (excess <= 0).select(estimate, nan)
    return estimate, influence.maximum(0), variance, tuple(row)  # not `EMPTY` by chance
