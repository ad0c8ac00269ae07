"""From sums to coefficients, with an estimate of how far to trust them.

Factoring the Gram matrix as L·D·Lᵀ is Gram-Schmidt on the terms and y. The rows of D^(-1/2)·L⁻¹ are
the polynomials that are orthonormal on the data, and the last row of L⁻¹ is y minus its fit. The
same row operations on the terms' expansions in powers of x give the coefficients.
"""

import math
from typing import NamedTuple

import numpy as np

from nearfit.core import doubledouble as dd
from nearfit.core.arrays import Floats, Ints
from nearfit.core.compiling import inline, kernel
from nearfit.core.simd import maximum, sqrt
from nearfit.polynomial.basis import (
    HIGH,
    LOW,
    NODE,
    SCALE,
    add_product,
    binary_exponent,
    entry,
    express,
    magnitude,
    set_entry,
)
from nearfit.polynomial.cholesky import factor
from nearfit.polynomial.model import CHOSEN, POWER, Model, Plan
from nearfit.polynomial.sums import COUNT, MERGES, Sums

# The columns of `Solution.stats`. Means are weighted, and in the units of y.
ROWS, STATUS, RANK, NOISE = range(4)  # NOISE bounds the rounding in a mean of the Gram matrix
ROOT_WEIGHT = 4  # √Σw
RMS = 5  # the root mean square residual
RESOLUTION = 6  # its square bounds the error in the square of RMS
EXPLAINED = 7  # the root mean square of the fit, about the mean if there is an intercept

# Statuses, from best to worst.
SOLVED = 0
NEARLY_EXACT = 1  # only the residuals are too small for the sums to show
SWINGING = 2  # right, but far larger between the rows than at them, so that formulas lose digits
DOUBTFUL = 3  # digits may have been lost
DEPENDENT = 4  # the term numbered RANK is, to rounding, a combination of earlier ones
FAILED = 5

_ROUNDING = 2.0**-101  # in a sum, for each row
_LAST_PLACE = 2.0**-52
STATISTICS_TOLERANCE = 2.0**-44


class Solution(NamedTuple):
    """Fitted polynomials. The first axis of each array runs over groups.

    Polynomials are pairs of coefficients in `basis`, and y is times its scale in `basis`.
    """

    basis: Floats
    bounds: Floats
    series: Floats  # (1, terms, 2): the fit
    orthonormal: Floats  # (terms, terms, 2), under weights that sum to 1
    projections: Floats  # (1, terms, 2): y, less its node, on each orthonormal polynomial
    coef: Floats
    spread: Floats  # (terms, terms): `orthonormal` in powers of x / 2^binary_exponent(max |x|)
    stats: Floats


def blank_solution(model: Model, groups: int) -> Solution:
    size, variables = model.size, model.predictors + 2
    return Solution(
        np.zeros((groups, variables, model.levels, 3)),
        np.zeros((groups, variables, 2)),
        np.zeros((groups, 1, size, 2)),
        np.zeros((groups, size, size, 2)),
        np.zeros((groups, 1, size, 2)),
        np.zeros((groups, size)),
        np.zeros((groups, size, size)),
        np.zeros((groups, 8)),
    )


def part_of(solution: Solution, groups: slice | Ints) -> Solution:
    """Some groups; for a slice, as a view."""
    return Solution(*(array[groups] for array in solution))


def solve(model: Model, sums: Sums, solution: Solution | None = None) -> tuple[Solution, int]:
    """Solve each group, into `solution` if it is given. Also returns the worst status."""
    solution = solution or blank_solution(model, len(sums.gram))
    solution.basis[:], solution.bounds[:] = sums.basis, sums.bounds
    work = np.empty((3, model.size + 1, model.size + 1, 2))
    powers = np.zeros((2, model.predictors + 2, model.levels, 3))
    return solution, _solve_groups(model.plan, sums.gram, sums.tally, solution, work, powers)


@inline
def _orthogonalise(roles: Ints, gram: Floats, factors: Floats, inverse: Floats, raw: Floats) -> int:
    """Factor `gram`, set `inverse` to L⁻¹, multiply `raw` by it, and return the rank."""
    size = len(gram) - 1
    for i in range(size + 1):
        for j in range(i + 1):
            unit = 1.0 if i == j else 0.0, 0.0
            is_fitted = roles[i, CHOSEN] & roles[j, CHOSEN]
            set_entry(factors, i, j, entry(gram, i, j) if is_fitted else unit)
            set_entry(inverse, i, j, unit)
    rank = factor(factors, size + 1, 2.0**-96)
    for i in range(size + 1 if rank >= size else rank):
        for k in range(i):
            multiple = -factors[i, k, 0], -factors[i, k, 1]
            for j in range(k + 1):
                add_product(inverse, i, j, multiple, entry(inverse, k, j))
                add_product(raw, i, j, multiple, entry(raw, k, j))
    return rank


@kernel
def _solve_groups(
    plan: Plan, grams: Floats, tally: Floats, out: Solution, work: Floats, powers: Floats
) -> int:
    links, roles, uncentred = plan
    size, y = len(links) - 1, len(uncentred) - 1
    factors, inverse, raw = work[0], work[1], work[2]
    worst = SOLVED
    for group in range(len(grams)):
        gram, basis, bounds = grams[group], out.basis[group], out.bounds[group]
        stats, spread = out.stats[group], out.spread[group]
        for axis in range(y + 1):
            unit = math.ldexp(1.0, -binary_exponent(magnitude(bounds, axis)))
            for level in range(powers.shape[2]):
                powers[0, axis, level, SCALE] = unit
        express(links, roles, basis, powers[0], powers[1, :, 0], raw)
        rank = _orthogonalise(roles, gram, factors, inverse, raw)

        weight, y_scale = entry(gram, 0, 0), basis[y, 0, SCALE]
        noise = _ROUNDING * tally[group, COUNT] * sqrt(1 + tally[group, MERGES]) / weight[0]
        condition = explained = 0.0
        parameters = 0
        for k in range(rank if rank < size else size):
            if not roles[k, CHOSEN]:
                continue
            parameters += 1
            gain = dd.square_root(dd.divide(weight, entry(factors, k, k)))
            length = 0.0
            for j in range(k + 1):
                set_entry(out.orthonormal[group], k, j, dd.multiply(entry(inverse, k, j), gain))
                spread[k, j] = raw[k, j, 0] * gain[0]
                length += abs(inverse[k, j, 0]) * gain[0]
            for j in range(k + 1):  # until the coefficients are known, this holds their sensitivity
                out.coef[group, j] += abs(spread[k, j]) * length
            condition += length * length
            overlap = 0.0, 0.0
            for j in range(k + 1):
                overlap = dd.add_product(
                    overlap, entry(out.orthonormal[group], k, j), entry(gram, size, j)
                )
            projection = dd.divide(overlap, weight)
            set_entry(out.projections[group], 0, k, projection)
            explained += projection[0] * projection[0] if k else 0.0
        stats[ROWS], stats[RANK], stats[NOISE] = tally[group, COUNT], rank, noise
        stats[ROOT_WEIGHT] = sqrt(weight[0]) / basis[-1, 0, SCALE]
        status = DEPENDENT
        if rank >= size:
            status = SOLVED if noise * condition <= STATISTICS_TOLERANCE else DOUBTFUL
            is_flat = bounds[y, LOW] == basis[y, 0, NODE] == bounds[y, HIGH]
            swing = 0.0 if is_flat else 1.0
            for j in range(size):
                swing += abs(inverse[size, j, 0])
                centre = basis[y, 0, NODE] * y_scale if j == 0 else 0.0, 0.0
                set_entry(
                    out.series[group],
                    0,
                    j,
                    dd.add_product(centre, entry(inverse, size, j), (-1.0, 0.0)),
                )
            for j in range(size):
                error = noise * swing * out.coef[group, j]
                value = -raw[size, j, 0] if abs(raw[size, j, 0]) > error else 0.0
                negligible, shift = magnitude(bounds, y) * y_scale, 1 - math.frexp(y_scale)[1]
                for axis in range(y):
                    unit = powers[0, axis, 0, SCALE]
                    shift += links[j, axis, POWER] * (math.frexp(unit)[1] - 1)
                    for _ in range(links[j, axis, POWER]):
                        negligible /= magnitude(bounds, axis) * unit
                out.coef[group, j] = math.ldexp(value, shift)
                error += abs(math.ldexp(out.coef[group, j], -shift) - value)
                if not error <= _LAST_PLACE * maximum(abs(value), negligible):
                    status = DOUBTFUL
            squares = maximum(factors[size, size, 0] / weight[0], 0.0)
            if is_flat or tally[group, COUNT] == parameters:
                squares = 0.0
            else:
                stats[RESOLUTION] = sqrt(noise) * swing / y_scale
            stats[RMS], stats[EXPLAINED] = sqrt(squares) / y_scale, sqrt(explained) / y_scale
            if status == SOLVED and swing > 1e4 and y == 1:
                status = SWINGING
            if status == SOLVED and stats[RESOLUTION] > sqrt(STATISTICS_TOLERANCE) * stats[RMS]:
                status = NEARLY_EXACT
        stats[STATUS] = status
        worst = maximum(worst, status)
    return worst
