"""From sums to coefficients, with an estimate of how far to trust them.

Factoring the Gram matrix as L·D·Lᵀ is Gram-Schmidt on the terms and y. The rows of D^(-1/2)·L⁻¹ are
the polynomials that are orthonormal on the data, and the last row of L⁻¹ is y minus its fit. The
same row operations on the terms' expansions in powers of x give the coefficients.

The kernel has no branch that depends on the data, so it solves one group, or a group in each lane
of a vector, by the same operations and so to the same bits.
"""

import numpy as np

from nearfit.core import doubledouble as dd
from nearfit.core.arrays import Floats, Ints, aligned_zeros
from nearfit.core.doubledouble.ldl import factor_row, subtract_row
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import LANES, Lanes, maximum, minimum, rint, select, sqrt, widen
from nearfit.core.simd.items import entry, item, set_entry, set_item
from nearfit.polynomial.basis.blocks import BLOCK
from nearfit.polynomial.basis.model import AXIS, CHOSEN, LOWER, POWER, Model
from nearfit.polynomial.basis.recurrence import BACK, NODE, SCALE, binary_exponent, power_of_two
from nearfit.polynomial.basis.rows import Fields
from nearfit.polynomial.solver.gram import Gram
from nearfit.polynomial.solver.solution import (
    EXPLAINED,
    ILL_CONDITIONED,
    NEARLY_EXACT,
    NOISE,
    OSCILLATING,
    RANK,
    RANK_DEFICIENT,
    RESOLUTION,
    RMS,
    ROOT_WEIGHT,
    ROOT_WEIGHT_REST,
    ROWS,
    SOLVED,
    STATUS,
    Solution,
    blank_solution,
)

# The error of a sum, for each of its rows, is this times the length of a block. Rows that repeat
# round alike, and come within a third of it; others stay hundreds of times below.
_ROUNDING = 2.0**-104
LAST_PLACE = 2.0**-52
LEAST_PIVOT = 2.0**-96  # twice the error of a full block: a smaller share of a term may be noise
MOST_AMPLIFICATION = 1e4  # of the fit's coefficients in the basis over y, before it is OSCILLATING
TOLERANCE = 2.0**-44
"""The relative error allowed in a statistic."""

# The matrices in `work`: L and D; L⁻¹; the terms in powers of x; and two pairs for each term.
FACTORS, INVERSE, RAW, TERMS = range(4)
MAGNIFICATION = 0  # how much the coefficient magnifies an error in the sums
UNITS = 1  # the coefficient at which the term reaches 1, and the exponent that unscales it

_MOST_TERMS_IN_LANES = 64  # a matrix for each lane must fit in the cache
_ONE_LANE, _ALL_LANES = np.zeros(1, np.int64), np.arange(LANES)[None].copy()


def solve(
    model: Model,
    sums: Gram,
    out: Solution | None = None,
    *,
    are_many: bool = False,
    shares_x: bool = False,
) -> tuple[Solution, int]:
    """Solve each group, into `out` if it is given. Also returns the worst status.

    `are_many` picks the kernel that has a group in each lane. It is the same in every call of a
    job, so that only one kernel is compiled. With `shares_x`, the sums that do not involve y are
    read from the first group, and what follows from them is written only for the first vector.
    """
    out, lanes, work = prepare(model, sums, out, are_many, (4, model.size + 1, model.size + 1, 2))
    worst = _solve_groups(model.tables[:], sums.gram, sums.counts, out[:], shares_x, lanes, work)
    return out, worst


def prepare(
    model: Model, sums: Gram, out: Solution | None, are_many: bool, shape: tuple[int, ...]
) -> tuple[Solution, Ints, Floats]:
    """The solution that a kernel is to fill, its lanes, and room of this shape for each lane."""
    if out is None:
        out = blank_solution(model, sums.basis, sums.bounds)
    else:
        out.basis[:], out.bounds[:] = sums.basis, sums.bounds
    if are_many and model.size <= _MOST_TERMS_IN_LANES:
        return out, _ALL_LANES, aligned_zeros((*shape, LANES), np.float64)
    return out, _ONE_LANE, np.zeros(shape)


@inline
def expand(links: Ints, roles: Ints, out: Solution, group: Lanes, known: int, work: Floats) -> None:
    """Write each term but the first `known` in scaled powers of x, and note its UNITS."""
    set_entry(work, TERMS, 0, UNITS, (1.0, 0.0))
    set_entry(work, RAW, 0, 0, (1.0, 0.0))
    for term in range(maximum(known, 1), len(links)):
        axis = item(roles, term, AXIS)
        parent, level = item(links, term, axis, LOWER), item(links, term, axis, POWER) - 1
        before = maximum(item(links, parent, axis, LOWER), 0)
        low, high = entry(out.bounds, group, axis)
        exponent = binary_exponent(maximum(-low, high))
        unit = power_of_two(-exponent)
        size, shift = entry(work, TERMS, parent, UNITS)
        set_entry(work, TERMS, term, UNITS, (size / (maximum(-low, high) * unit), shift - exponent))
        node, scale = entry(out.basis, group, axis, level)
        back = item(out.basis, group, axis, level, BACK)
        constant, slope = dd.two_product(-node, scale), scale / unit
        for j in range(term + 1):
            high, low = entry(work, RAW, before, j)
            value = -back * high, -back * low
            value = dd.add_product(value, constant, entry(work, RAW, parent, j))
            lower = item(links, j, axis, LOWER)
            if lower >= 0:
                value = dd.add_product(value, (slope, 0.0), entry(work, RAW, parent, lower))
            set_entry(work, RAW, term, j, value)


@inline
def eliminate(work: Floats, i: int) -> Lanes:
    """Make term i orthogonal to those before it. False if its pivot vanishes."""
    is_sound = factor_row(work[FACTORS], i, LEAST_PIVOT)
    for k in range(i):
        for matrix in range(INVERSE, RAW + 1):
            subtract_row(work[matrix], i, k, entry(work, FACTORS, i, k), 0, k + 1)
    return is_sound


@inline
def _orthogonalise(
    roles: Ints, grams: Floats, leader: Lanes, group: Lanes, known: int, work: Floats
) -> Lanes:
    """Factor the Gram matrix, find L⁻¹, multiply the expansions by it, and return the rank.

    Rows from the rank on are meaningless, except y's entries in the columns before it. The first
    rows may be `known` from the last call, and then the rank is too.
    """
    rank = item(grams, leader, 0, 0, 0) * 0.0
    for i in range(known, len(roles)):
        for j in range(i + 1):
            unit = select(i == j, 1.0, 0.0), 0.0
            set_entry(work, INVERSE, i, j, unit)
            set_entry(work, FACTORS, i, j, unit)
            if item(roles, i, CHOSEN) & item(roles, j, CHOSEN):
                source = select(i < len(roles) - 1, leader, group)  # y's row is the group's own
                set_entry(work, FACTORS, i, j, entry(grams, source, i, j))
        rank += select(eliminate(work, i) & (rank == i), 1.0, 0.0)
    return minimum(rank, len(roles) - 1.0)


@inline
def normalise(
    k: int, weight: dd.Pair, is_sound: Lanes, work: Floats, out: Solution, group: Lanes
) -> Lanes:
    """Write orthonormal polynomial k, or 0 unless it `is_sound`, and return its 1-norm."""
    gain = dd.square_root(dd.divide(weight, entry(work, FACTORS, k, k)))
    set_entry(work, INVERSE, k, work.shape[1] - 1, gain)  # above the diagonal, where there is room
    length = weight[0] * 0.0
    for j in range(k + 1):
        high, low = dd.multiply(entry(work, INVERSE, k, j), gain)
        kept = select(is_sound, high, 0.0), select(is_sound, low, 0.0)
        set_entry(out.orthonormal, group, k, j, kept)
        length += abs(high)
    for j in range(k + 1):
        spread = select(is_sound, item(work, RAW, k, j, 0) * gain[0], 0.0)
        set_item(out.cov_factor, group, k, j, spread)
        grown = item(work, TERMS, j, MAGNIFICATION, 0) + abs(spread) * length
        set_item(work, TERMS, j, MAGNIFICATION, 0, grown)
    return length


@inline
def unscale(
    work: Floats, noise: Lanes, y_size: Lanes, y_scale: Lanes, coef: Floats, group: Lanes
) -> Lanes:
    """Write the coefficients, and tell whether all are right.

    A coefficient is right if its error is in its last place, or if that of its term is in y's.
    """
    size, are_right, y_exponent = coef.shape[1], noise == noise, binary_exponent(0.5 / y_scale)
    for j in range(size):
        error = noise * item(work, TERMS, j, MAGNIFICATION, 0)
        value = -item(work, RAW, size, j, 0)
        value = select(abs(value) > error, value, 0.0)
        unit, shift = entry(work, TERMS, j, UNITS)
        # 2^shift may be out of range though the result is not, so it is applied in three steps.
        shift = maximum(minimum(shift + y_exponent, 3000.0), -3000.0)
        third = rint(shift * (1 / 3))
        step, last = power_of_two(third), power_of_two(shift - 2.0 * third)
        unscaled = value * step * step * last
        set_item(coef, group, j, unscaled)
        step, last = power_of_two(-third), power_of_two(2.0 * third - shift)
        error += abs(unscaled * last * step * step - value)  # from overflow or underflow
        are_right &= error <= LAST_PLACE * maximum(abs(value), unit * (y_size * y_scale))
    return are_right


@inline
def noise_of(rows: Lanes, merges: Lanes, weight: dd.Pair) -> Lanes:
    """A bound on the rounding in a mean of the Gram matrix."""
    rounding = _ROUNDING * minimum(rows + float(LANES), float(BLOCK)) * sqrt(1.0 + merges)
    return rounding * rows / weight[0]


@inline
def write_root_weight(weight: dd.Pair, out: Solution, group: Lanes) -> None:
    gain = item(out.basis, group, out.basis.shape[1] - 1, 0, SCALE)
    root, (high, low) = sqrt(weight[0]), dd.square_root(weight)
    set_item(out.stats, group, ROOT_WEIGHT, root / gain)
    set_item(out.stats, group, ROOT_WEIGHT_REST, (high - root + low) / gain)


@inline
def write_series(work: Floats, out: Solution, group: Lanes) -> Lanes:
    """Write the fit, and return the 1-norm of y minus it: how much it magnifies the noise."""
    size, y = out.coef.shape[1], out.basis.shape[1] - 2
    y_node, y_scale = item(out.basis, group, y, 0, NODE), item(out.basis, group, y, 0, SCALE)
    least, most = entry(out.bounds, group, y)
    amplification = select((least == y_node) & (most == y_node), 0.0, 1.0)
    for j in range(size):
        high, low = entry(work, INVERSE, size, j)
        amplification += abs(high)
        node = select(j == 0, y_node, 0.0), 0.0
        set_entry(out.series, group, 0, j, dd.add_product((-high, -low), node, (y_scale, 0.0)))
    return amplification


@inline
def status_of(
    rms: Lanes, resolution: Lanes, oscillates: Lanes, is_right: Lanes, has_rank: Lanes
) -> Lanes:
    status = select(resolution > sqrt(TOLERANCE) * rms, float(NEARLY_EXACT), float(SOLVED))
    status = select(oscillates, float(OSCILLATING), status)
    return select(has_rank, select(is_right, status, float(ILL_CONDITIONED)), float(RANK_DEFICIENT))


@kernel
def _solve_groups(
    tables: Fields,
    grams: Floats,
    counts: Floats,
    solution: Fields,
    shares_x: bool,
    lanes: Ints,
    work: Floats,
) -> int:
    out, (links, roles, uncentred) = Solution(*solution), tables
    size, y, stats = len(links) - 1, len(uncentred) - 1, out.stats
    rank = condition = widen(item(lanes, 0))  # `condition`: how much the variances magnify noise
    for first in range(0, len(grams), lanes.size):
        group = minimum(item(lanes, 0) + first, len(grams) - 1)  # spare lanes repeat the last
        leader = select(shares_x, 0, group)
        known = select(shares_x & (first > 0), size, 0)  # the terms whose rows in `work` still hold
        expand(links, roles, out, group, known, work)
        found = _orthogonalise(roles, grams, leader, group, known, work)
        (rows, merges), weight = entry(counts, group), entry(grams, leader, 0, 0)
        noise = noise_of(rows, merges, weight)

        if not known:
            rank, condition = found, rows * 0.0
            for k in range(size):
                set_item(work, TERMS, k, MAGNIFICATION, 0, 0.0)
                if item(roles, k, CHOSEN):
                    length = normalise(k, weight, rank > k, work, out, group)
                    condition += length * length
        explained, df = rows * 0.0, rows
        for k in range(size):
            if item(roles, k, CHOSEN):
                high, low = dd.divide(entry(work, FACTORS, size, k), entry(work, INVERSE, k, size))
                high, low = select(rank > k, high, 0.0), select(rank > k, low, 0.0)
                set_entry(out.projections, group, 0, k, (high, low))
                explained += select(k > 0, high * high, 0.0)
                df -= 1.0

        y_scale, (least, most) = item(out.basis, group, y, 0, SCALE), entry(out.bounds, group, y)
        amplification = write_series(work, out, group)
        mean_square = maximum(item(work, FACTORS, size, size, 0) / weight[0], 0.0)
        rms = select(df != 0, sqrt(mean_square) / y_scale, 0.0)
        resolution = select(df != 0, sqrt(noise) * amplification / y_scale, 0.0)
        y_size = maximum(-least, most)
        are_right = unscale(work, noise * amplification, y_size, y_scale, out.coef, group)

        oscillates = amplification > select(y == 1, MOST_AMPLIFICATION, np.inf)
        are_right &= noise * condition <= TOLERANCE
        status = status_of(rms, resolution, oscillates, are_right, rank == size)
        set_item(stats, group, STATUS, status)
        set_item(stats, group, ROWS, rows)
        set_item(stats, group, RANK, rank)
        set_item(stats, group, NOISE, noise)
        write_root_weight(weight, out, group)
        set_item(stats, group, RMS, rms)
        set_item(stats, group, RESOLUTION, resolution)
        set_item(stats, group, EXPLAINED, sqrt(explained) / y_scale)
    worst = 0.0
    for place in range(len(grams)):
        worst = maximum(worst, item(stats, place, STATUS))
    return int(worst)
