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
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.ldl import factor
from nearfit.core.simd import LANES, maximum, minimum, sqrt
from nearfit.core.simd.items import entry, set_entry
from nearfit.polynomial.basis.blocks import BLOCK
from nearfit.polynomial.basis.model import CHOSEN, POWER, Model
from nearfit.polynomial.basis.recurrence import (
    HIGH,
    LOW,
    NODE,
    SCALE,
    add_product,
    binary_exponent,
    change_of_basis,
    choose_powers,
    magnitude,
)
from nearfit.polynomial.solver.gram import COUNT, MERGES, Fields, Gram, blank_basis_and_bounds

# The columns of `Solution.stats`. Means are weighted, and in the units of y.
ROWS, STATUS, RANK, NOISE = range(4)  # NOISE bounds the rounding in a mean of the Gram matrix
ROOT_WEIGHT = 4  # √Σw
RMS = 5  # the root mean square residual
RESOLUTION = 6  # its square bounds the error in the square of RMS
EXPLAINED = 7  # the root mean square of the fit, about the mean if there is an intercept
OUTLIERS = 8  # the rows that a robust fit gave no weight
INFLATION = 9  # the share by which the standard errors of a robust fit of few rows are raised

# Statuses, from best to worst.
SOLVED = 0
NEARLY_EXACT = 1  # only the residuals are too small for the sums to show
OSCILLATING = 2  # right, but far larger between the rows than at them, so that formulas lose digits
ILL_CONDITIONED = 3  # digits may have been lost
RANK_DEFICIENT = 4  # the term numbered RANK is, to rounding, a combination of earlier ones

# The error of a sum, for each of its rows, is this times the length of a block. Rows that repeat
# round alike, and come within a third of it; others stay hundreds of times below.
_ROUNDING = 2.0**-104
_LAST_PLACE = 2.0**-52
LEAST_PIVOT = 2.0**-96  # twice the error of a full block: a smaller share of a term may be noise
_MOST_AMPLIFICATION = 1e4  # of the fit's coefficients in the basis over y, before it is OSCILLATING
TOLERANCE = 2.0**-44
"""The relative error allowed in a statistic."""

_FACTORS, _INVERSE, _RAW = range(3)  # the matrices in `work`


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
    cov_factor: Floats  # (terms, terms): `orthonormal` in powers of x / 2^binary_exponent(max |x|)
    stats: Floats


def blank_solution(model: Model, basis: Floats, bounds: Floats) -> Solution:
    groups, size = len(basis), model.size
    return Solution(
        basis,
        bounds,
        np.zeros((groups, 1, size, 2)),
        np.zeros((groups, size, size, 2)),
        np.zeros((groups, 1, size, 2)),
        np.zeros((groups, size)),
        np.zeros((groups, size, size)),
        np.zeros((groups, INFLATION + 1)),
    )


def blank_solutions(model: Model, groups: int) -> Solution:
    return blank_solution(model, *blank_basis_and_bounds(model, groups))


def copy_shared_terms(old_model: Model, old: Solution, new_model: Model, new: Solution) -> None:
    """Copy between the solutions of two models, for the terms that both have."""
    places = {term: i for i, term in enumerate(new_model.terms_at(slice(None)))}
    old_terms = old_model.terms_at(slice(None))
    source, target = np.array([(i, places[t]) for i, t in enumerate(old_terms) if t in places]).T
    levels = min(old_model.levels, new_model.levels)
    new.basis[:, :, :levels] = old.basis[:, :, :levels]
    new.bounds[:], new.stats[:], new.coef[:, target] = old.bounds, old.stats, old.coef[:, source]
    new.series[:, :, target] = old.series[:, :, source]
    new.projections[:, :, target] = old.projections[:, :, source]
    new.orthonormal[:, target[:, None], target] = old.orthonormal[:, source[:, None], source]
    new.cov_factor[:, target[:, None], target] = old.cov_factor[:, source[:, None], source]


def part_of(solution: Solution, groups: slice | Ints) -> Solution:
    """Some groups; for a slice, as a view."""
    return Solution(*(array[groups] for array in solution))


def solve(model: Model, sums: Gram, out: Solution | None = None) -> tuple[Solution, int]:
    """Solve each group, into `out` if it is given. Also returns the worst status."""
    if out is None:
        out = blank_solution(model, sums.basis, sums.bounds)
    else:
        out.basis[:], out.bounds[:] = sums.basis, sums.bounds
    work = np.empty((3, model.size + 1, model.size + 1, 2))
    powers = np.zeros((model.predictors + 1, model.levels, 4))
    return out, _solve_groups(model.tables[:], sums.gram, sums.counts, out[:], work, powers)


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
    rank = factor(factors, size + 1, LEAST_PIVOT)
    for i in range(size + 1 if rank >= size else rank):
        for k in range(i):
            multiple = -factors[i, k, 0], -factors[i, k, 1]
            for j in range(k + 1):
                add_product(inverse, i, j, multiple, entry(inverse, k, j))
                add_product(raw, i, j, multiple, entry(raw, k, j))
    return rank if rank < size else size


@inline
def _normalise(k: int, gram: Floats, work: Floats, out: Solution, group: int) -> float:
    """Write orthonormal polynomial k and y's projection on it, and return its 1-norm.

    `out.coef` gathers how much each coefficient magnifies an error in the sums.
    """
    weight, orthonormal = entry(gram, 0, 0), out.orthonormal[group]
    gain = dd.square_root(dd.divide(weight, (work[_FACTORS, k, k, 0], work[_FACTORS, k, k, 1])))
    length, overlap = 0.0, (0.0, 0.0)
    for j in range(k + 1):
        value = dd.multiply((work[_INVERSE, k, j, 0], work[_INVERSE, k, j, 1]), gain)
        set_entry(orthonormal, k, j, value)
        overlap = dd.add_product(overlap, value, entry(gram, len(gram) - 1, j))
        length += abs(value[0])
    set_entry(out.projections[group], 0, k, dd.divide(overlap, weight))
    for j in range(k + 1):
        out.cov_factor[group, k, j] = work[_RAW, k, j, 0] * gain[0]
        out.coef[group, j] += abs(out.cov_factor[group, k, j]) * length
    return length


@inline
def _unscale(
    links: Ints, bounds: Floats, y_scale: float, raw: Floats, noise: float, coef: Floats
) -> bool:
    """Turn the magnifications in `coef` into the coefficients, and tell whether all are right.

    A coefficient is right if its error is in its last place, or if that of its term is in y's.
    """
    y, are_right = links.shape[1] - 1, True
    for j in range(len(coef)):
        error = noise * coef[j]
        value = -raw[-1, j, 0] if abs(raw[-1, j, 0]) > error else 0.0
        # The size at which this term would be as large as y, and the power of 2 that unscales it.
        negligible, shift = magnitude(bounds, y) * y_scale, 1 - math.frexp(y_scale)[1]
        for axis in range(y):
            exponent = binary_exponent(magnitude(bounds, axis))
            for _ in range(links[j, axis, POWER]):
                negligible /= math.ldexp(magnitude(bounds, axis), -exponent)
                shift -= exponent
        coef[j] = math.ldexp(value, shift)
        error += abs(math.ldexp(coef[j], -shift) - value)  # from overflow or underflow
        are_right &= error <= _LAST_PLACE * maximum(abs(value), negligible)
    return are_right


@kernel
def _solve_groups(
    tables: Fields, grams: Floats, counts: Floats, solution: Fields, work: Floats, powers: Floats
) -> int:
    out, (links, roles, uncentred) = Solution(*solution), tables
    size, y = len(links) - 1, len(uncentred) - 1
    factors, inverse, raw = work[_FACTORS], work[_INVERSE], work[_RAW]
    worst = SOLVED
    for group in range(len(grams)):
        gram, basis, bounds = grams[group], out.basis[group], out.bounds[group]
        # `raw` starts as each term in scaled powers of x, and ends as each orthogonal polynomial.
        for axis in range(y + 1):
            choose_powers(powers, axis, 0.0, magnitude(bounds, axis))
        change_of_basis(links, roles, basis, powers, raw)
        rank = _orthogonalise(roles, gram, factors, inverse, raw)
        rows, weight, stats = counts[group, COUNT], gram[0, 0, 0], out.stats[group]
        rounding = _ROUNDING * minimum(rows + LANES, float(BLOCK)) * sqrt(1 + counts[group, MERGES])
        noise = rounding * rows / weight
        stats[ROWS], stats[RANK], stats[NOISE] = rows, rank, noise
        stats[ROOT_WEIGHT] = sqrt(weight) / basis[-1, 0, SCALE]

        # `condition` is how much the variances magnify the noise.
        condition, explained, df = 0.0, 0.0, rows
        for k in range(rank):
            if roles[k, CHOSEN]:
                length = _normalise(k, gram, work, out, group)
                projection = out.projections[group, 0, k, 0] if k else 0.0
                condition += length * length
                explained += projection * projection
                df -= 1

        status = RANK_DEFICIENT
        if rank == size:
            y_node, y_scale = basis[y, 0, NODE], basis[y, 0, SCALE]
            # The 1-norm of y minus its fit, in the basis: how much the fit magnifies the noise.
            amplification = 0.0 if bounds[y, LOW] == y_node == bounds[y, HIGH] else 1.0
            for j in range(size):
                amplification += abs(inverse[size, j, 0])
                add_product(out.series[group], 0, j, entry(inverse, size, j), (-1.0, 0.0))
            add_product(out.series[group], 0, 0, (y_node, 0.0), (y_scale, 0.0))
            if df:
                stats[RMS] = sqrt(maximum(factors[size, size, 0] / weight, 0.0)) / y_scale
                stats[RESOLUTION] = sqrt(noise) * amplification / y_scale
            stats[EXPLAINED] = sqrt(explained) / y_scale
            error = noise * amplification
            are_right = _unscale(links, bounds, y_scale, raw, error, out.coef[group])
            if not (are_right and noise * condition <= TOLERANCE):
                status = ILL_CONDITIONED
            elif amplification > _MOST_AMPLIFICATION and y == 1:
                status = OSCILLATING
            elif stats[RESOLUTION] > sqrt(TOLERANCE) * stats[RMS]:
                status = NEARLY_EXACT
            else:
                status = SOLVED
        stats[STATUS], worst = status, maximum(worst, status)
    return worst
