"""Fifty more bits for a fit that leaves only tiny residuals, by one step of iterative refinement.

Far from 0, the coefficients of powers magnify the error of the sums, which is in proportion to y.
So a polynomial near the fit is taken off y, with 150 bits, and what is left is fitted in turn.
"""

from functools import partial
from typing import cast

import numpy as np

from nearfit.core import doubledouble as dd
from nearfit.core.arrays import Floats, Ints, aligned_zeros
from nearfit.core.jit.decorators import kernel
from nearfit.core.simd import LANES, Lanes, splat
from nearfit.core.simd.items import entry, item, set_entry, set_item
from nearfit.core.simd.tracing import for_lanes
from nearfit.polynomial.basis.blocks import load_some, store_some
from nearfit.polynomial.basis.data import ChunkedData
from nearfit.polynomial.basis.model import AXIS, LOWER, Model
from nearfit.polynomial.basis.recurrence import NODE, SCALE, WEIGHT, change_of_basis
from nearfit.polynomial.basis.rows import Fields, RowChunk, floats_of
from nearfit.polynomial.solver.fallbacks.exact import exact_centres
from nearfit.polynomial.solver.gram import Gram, sum_rows
from nearfit.polynomial.solver.merge import add_up
from nearfit.polynomial.solver.normal_equations import (
    LAST_PLACE,
    MOST_AMPLIFICATION,
    TOLERANCE,
    solve,
)
from nearfit.polynomial.solver.solution import (
    ILL_CONDITIONED,
    NEARLY_EXACT,
    NOISE,
    RESOLUTION,
    RMS,
    ROWS,
    STATUS,
    Solution,
    part_of,
)

_MOST_EXPONENT = 400  # of 2, in y and in any term, so that no small part underflows
_SMALL = 2.0**-12  # of y: with larger residuals, little is gained

Triple = tuple[Lanes, Lanes, Lanes]


def correct(model: Model, data: ChunkedData, solution: Solution) -> None:
    """Where only the coefficients are in doubt, make them right if one step can.

    Those groups become NEARLY_EXACT.
    """
    stats = solution.stats.T
    chosen = (stats[STATUS] == ILL_CONDITIONED) & (stats[ROWS] > model.size)
    if not (chosen.any() and model.chosen.all()):
        return
    with np.errstate(all="ignore"):
        sizes = np.abs(solution.bounds[:, :WEIGHT]).max(axis=2)
        exponents = np.frexp(sizes)[1]
        chosen &= stats[NOISE] * solution.condition <= TOLERANCE
        chosen &= np.abs(solution.series[:, 0, 1:, 0]).sum(axis=1) <= MOST_AMPLIFICATION
        chosen &= stats[RMS] <= _SMALL * sizes[:, -1]
        chosen &= np.abs(exponents).max(axis=1) * max(model.degree, 1) <= _MOST_EXPONENT
    if not chosen.any():
        return
    own, sizes, exponents = part_of(solution, chosen), sizes[chosen], exponents[chosen]
    coef, errors = _corrected(model, data.some(chosen), own, exponents[:, :-1])
    coef[np.abs(coef) <= errors] = 0.0
    y_scales = own.y_scale[:, None]
    reach = (sizes[:, None, :-1] ** model.exponents).prod(axis=2)
    negligible = sizes[:, -1:] * y_scales / reach
    are_right = (errors <= LAST_PLACE * np.maximum(np.abs(coef), negligible)).all(axis=1)
    places = np.flatnonzero(chosen)[are_right]
    solution.coef[places], stats[STATUS, places] = (coef / y_scales)[are_right], NEARLY_EXACT


def _corrected(
    model: Model, data: ChunkedData, solution: Solution, exponents: Ints
) -> tuple[Floats, Floats]:
    """The coefficients of y times its scale, and their errors. 2^`exponents` exceed each |x|."""
    # Two bases of powers: of x − centre, which is exact and scaled to at most 1, and of x itself.
    centres, bounds = exact_centres(model, solution.bounds), solution.bounds[:, :WEIGHT]
    powers = np.zeros((2, len(centres), model.predictors + 1, model.levels, 4))
    reach = np.abs(bounds - centres[..., None]).max(axis=2)
    powers[0, ..., NODE], powers[1, ..., SCALE] = centres[..., None], 1.0
    powers[0, ..., SCALE] = np.ldexp(1.0, -np.frexp(reach)[1])[..., None]
    near, raw = np.empty(solution.coef.shape), np.empty((*solution.coef.shape, 3))
    work = np.empty((2, model.size + 1, model.size + 1, 2))
    _round_in_powers(model.tables[:], solution.basis, solution.series, powers, near, raw, work)

    y_scales = solution.y_scale.copy()
    visit = partial(_sum_remainders, model, powers[0], near, y_scales)
    parts = data.reduce(model, visit, partial(_add_up_both, model))
    high, low = (solve(model, sums, are_many=data.are_many)[0] for sums in parts)
    error = 2 * np.sqrt(high.stats[:, NOISE]) * (high.stats + low.stats)[:, RESOLUTION]
    error += 2.0**-152 * (model.size + model.degree) * (1 + np.abs(near).sum(axis=1))
    magnification = (np.abs(solution.cov_factor) * solution.lengths[..., None]).sum(axis=1)
    errors = np.ldexp(error[:, None] * magnification, -exponents @ model.exponents.T)
    errors += LAST_PLACE * (np.abs(high.coef) + np.abs(low.coef)) + 2.0**-100 * raw[..., 2]
    return raw[..., 0] + (high.coef + (raw[..., 1] + low.coef)), errors


def _sum_remainders(
    model: Model, powers: Floats, near: Floats, y_scales: Floats, rows: RowChunk
) -> list[Gram]:
    """The sums for the high parts of y minus the polynomial `near`, and those for the low parts."""
    out, values = np.empty((2, len(rows.y))), aligned_zeros((model.size, 3, LANES), np.float64)
    _subtract(rows[:], model.tables[:], powers, near, y_scales, out, values)
    return [cast(Gram, sum_rows(model, rows._replace(y=floats_of(part)))) for part in out]


def _add_up_both(model: Model, parts: list[list[Gram]]) -> list[Gram]:
    return [add_up(model, None, list(same)) for same in zip(*parts, strict=True)]


@kernel
def _round_in_powers(
    tables: Fields,
    bases: Floats,
    series: Floats,
    powers: Floats,
    near: Floats,
    raw: Floats,
    work: Floats,
) -> None:
    """Round each fit to float64 in centred powers, and expand that polynomial in powers of x.

    `raw` takes a pair for each coefficient, and the sum of the sizes of what went into it.
    """
    size = near.shape[1]
    for group in range(len(bases)):
        for step in range(2):
            new = powers[0, group] if step else bases[group]
            change_of_basis(tables[0], tables[1], new, powers[step, group], work[step])
        for step in range(2):
            for j in range(size):
                value, mass = (0.0, 0.0), 0.0
                for k in range(j, size):
                    factor = (item(near, group, k), 0.0) if step else entry(series, group, 0, k)
                    value = dd.add_product(value, factor, entry(work, step, k, j))
                    mass += abs(factor[0] * item(work, step, k, j, 0))
                set_entry(raw, group, j, value)
                set_item(raw, group, j, 2, mass)
                if not step:
                    set_item(near, group, j, value[0])


@for_lanes
def _add_product(total: Triple, factor: Lanes, value: Triple) -> Triple:
    """total + factor·value, where each part of a triple is about 2⁻⁵³ of the one before."""
    high, from_high = dd.two_product(value[0], factor)
    middle, low = dd.two_product(value[1], factor)
    high, lost = dd.two_sum(total[0], high)
    low = (low + total[2]).plus(value[2], factor)
    for part in (from_high, lost, total[1]):
        middle, rest = dd.two_sum(middle, part)
        low += rest
    return high, middle, low


@kernel
def _subtract(
    rows: Fields,
    tables: Fields,
    powers: Floats,
    near: Floats,
    y_scales: Floats,
    out: Floats,
    values: Floats,
) -> None:
    """Write scaled y minus each group's polynomial, as a line of high parts and one of low."""
    (x, y, _, starts, _), (links, roles, _), zero = rows, tables, splat(0.0)
    for group in range(len(near)):
        stop = item(starts, group + 1)
        for i in range(item(starts, group), stop, LANES):
            rest = load_some(y, i, stop - i, 0.0) * item(y_scales, group), zero, zero
            for term in range(len(values)):
                value = zero + 1.0, zero, zero
                if term:
                    axis = item(roles, term, AXIS)
                    node = item(powers, group, axis, 0, NODE)
                    factor = load_some(x, axis * len(y) + i, stop - i, node) - node
                    factor *= item(powers, group, axis, 0, SCALE)
                    parent = item(links, term, axis, LOWER)
                    (high, middle), low = entry(values, parent), item(values, parent, 2)
                    value = _add_product((zero, zero, zero), factor, (high, middle, low))
                set_entry(values, term, (value[0], value[1]))
                set_item(values, term, 2, value[2])
                rest = _add_product(rest, -item(near, group, term), value)
            high, low = dd.add(dd.two_sum(rest[0], rest[1]), (rest[2], 0.0))
            store_some(out[0], i, stop - i, high)
            store_some(out[1], i, stop - i, low)
