"""The fast path for a model with a ridge, or with points to pass through.

A ridge adds the squares of the terms' coefficients in powers of x to the Gram matrix. For a point,
the terms are rotated in pairs until only the first is not 0 there. A multiple of that one takes y
to the point, and it is then left out. Rotations keep the terms as well conditioned as they were,
and each of them no higher than it was. What remains is solved like any fit.
"""

import numpy as np

from nearfit.core import doubledouble as dd
from nearfit.core.arrays import Floats, Ints
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import Lanes, maximum, minimum, select, sqrt
from nearfit.core.simd.items import entry, item, set_entry, set_item
from nearfit.polynomial.basis.model import AXIS, CHOSEN, LOWER, POWER, Model
from nearfit.polynomial.basis.recurrence import BACK, NODE, SCALE, binary_exponent, power_of_two
from nearfit.polynomial.basis.rows import Fields
from nearfit.polynomial.solver.gram import Gram
from nearfit.polynomial.solver.normal_equations import (
    FACTORS,
    INVERSE,
    LAST_PLACE,
    MAGNIFICATION,
    MOST_AMPLIFICATION,
    RAW,
    TERMS,
    TOLERANCE,
    UNITS,
    eliminate,
    expand,
    noise_of,
    normalise,
    prepare,
    status_of,
    unscale,
    write_root_weight,
    write_series,
)
from nearfit.polynomial.solver.solution import (
    DF,
    NOISE,
    RANK,
    RESOLUTION,
    RMS,
    ROWS,
    STATUS,
    TOTAL,
    Solution,
)

# More matrices in `work`. Two keep the Gram matrix and the expansions as they were at first, and
# the rest use only their first row, for a note on each term.
_GRAM, _POWERS, _WEIGHT, _VALUES, _PENALTIES, _SIZES, _SENSITIVITIES, _USES = range(4, 12)

_ROUNDING = 2.0**-100  # of a few operations on pairs
LEAST_DIGITS = 2.0**-34
"""The relative error allowed in a statistic that is all but 0."""


def solve_in_pairs(
    model: Model, sums: Gram, out: Solution | None, are_many: bool, *, is_nested: bool
) -> tuple[Solution, Floats]:
    """The solution, and each polynomial's sum of leverages. `is_nested` is for `solve_nested`."""
    assert model.restraints
    shape = _USES + 1, model.size + 1, model.size + 1, 2
    out, lanes, work = prepare(model, sums, out, are_many, shape)
    chosen, shares = model.chosen.nonzero()[0], np.zeros(out.coef.shape)
    restraints = (
        model.ridge,
        model.restraints.binding,
        model.restraints.fixed,
        chosen,
        model.degrees,
    )
    mode = is_nested, int(model.restraints.pivots.max(initial=0) if is_nested else chosen[-1])
    _solve_groups(model.tables[:], restraints, mode, sums[:], out[:], shares, lanes, work)
    return out, shares


@inline
def _load(
    links: Ints, roles: Ints, grams: Floats, out: Solution, group: Lanes, work: Floats
) -> None:
    """Start from the chosen terms as they are, with both triangles of their Gram matrix."""
    for i in range(len(roles)):
        for j in range(len(roles)):
            set_entry(work, RAW, i, j, (0.0, 0.0))
    expand(links, roles, out, group, 0, work)
    set_entry(work, _WEIGHT, 0, 0, entry(grams, group, 0, 0))
    for i in range(len(roles)):
        for j in range(len(roles)):
            set_entry(work, _POWERS, i, j, entry(work, RAW, i, j))
            set_entry(work, INVERSE, i, j, (select(i == j, 1.0, 0.0), 0.0))
            set_entry(work, _GRAM, i, j, (0.0, 0.0))
            if item(roles, i, CHOSEN) & item(roles, j, CHOSEN):
                set_entry(work, _GRAM, i, j, entry(grams, group, maximum(i, j), minimum(i, j)))
            set_entry(work, FACTORS, i, j, entry(work, _GRAM, i, j))
        set_entry(work, _SIZES, 0, i, (1.0, 0.0))
        set_entry(work, _USES, 0, i, (0.0, 0.0))


@inline
def _penalise(
    ridge: float, degrees: Ints, gain: Lanes, rows: Lanes, will_mix: bool, work: Floats
) -> None:
    """Add the ridge, and note how much larger it makes each term, and so its rounding.

    Terms that points `will_mix` all take on the rounding of the largest.
    """
    size, largest = work.shape[1] - 1, item(work, _SIZES, 0, 0, 0)
    for j in range(1, size):
        shift = item(work, TERMS, j, UNITS, 1) + binary_exponent(gain) - 1.0
        unit = power_of_two(maximum(minimum(shift, 1000.0), -1000.0))
        penalty = ridge * unit * unit
        set_item(work, _PENALTIES, 0, j, 0, select(penalty < 1e200, penalty, np.inf))
    for i in range(1, size):
        for j in range(1, i + 1):
            if (j < i) & (item(degrees, j) == item(degrees, i)):
                continue  # term i holds no other power of its own degree
            weighted = dd.scale(entry(work, RAW, i, j), item(work, _PENALTIES, 0, j, 0))
            for k in range(j, i + 1):
                value = dd.add_product(entry(work, FACTORS, i, k), weighted, entry(work, RAW, k, j))
                set_entry(work, FACTORS, i, k, value)
                set_entry(work, FACTORS, k, i, value)
        own = sqrt(maximum(item(work, FACTORS, i, i, 0) / rows, 1.0))
        set_item(work, _SIZES, 0, i, 0, own)
        largest = maximum(largest, own)
    for i in range(size if will_mix else 0):
        set_item(work, _SIZES, 0, i, 0, largest)


@inline
def _evaluate(tables: Fields, basis: Floats, group: Lanes, point: Floats, work: Floats) -> Lanes:
    """Note the value of each term of the basis, and of y, at a point. Returns their 1-norm."""
    links, roles, _ = tables
    set_entry(work, _VALUES, 0, 0, (1.0, 0.0))
    length = item(work, _VALUES, 0, 0, 0) * item(roles, 0, CHOSEN)
    for term in range(1, len(links)):
        axis = item(roles, term, AXIS)
        parent, level = item(links, term, axis, LOWER), item(links, term, axis, POWER) - 1
        node, back = item(basis, group, axis, level, NODE), item(basis, group, axis, level, BACK)
        factor = dd.scale(dd.two_sum(-node, point[axis]), item(basis, group, axis, level, SCALE))
        high, low = entry(work, _VALUES, 0, maximum(item(links, parent, axis, LOWER), 0))
        value = dd.add_product((-back * high, -back * low), factor, entry(work, _VALUES, 0, parent))
        set_entry(work, _VALUES, 0, term, value)
        length += abs(value[0]) * (item(roles, term, CHOSEN) & (term < len(links) - 1))
    return length


@inline
def _value(work: Floats, k: int) -> dd.Pair:
    """The value of term k, as it is by now, at the point that was noted."""
    zero = item(work, _VALUES, 0, 0, 1)
    value = zero, zero
    for j in range(work.shape[1]):
        value = dd.add_product(value, entry(work, INVERSE, k, j), entry(work, _VALUES, 0, j))
    return value


@inline
def _mix(work: Floats, a: int, b: int, new_a: Fields, new_b: Fields) -> None:
    """Replace two terms by combinations of them, in each matrix's rows and then the columns."""
    for step in range(FACTORS, RAW + 2):
        is_row = step <= RAW
        matrix = select(is_row, step, FACTORS)
        for j in range(work.shape[1]):
            i_a, j_a = (a, j) if is_row else (j, a)
            i_b, j_b = (b, j) if is_row else (j, b)
            u, v = entry(work, matrix, i_a, j_a), entry(work, matrix, i_b, j_b)
            set_entry(work, matrix, i_a, j_a, dd.add_product(dd.multiply(u, new_a[0]), v, new_a[1]))
            set_entry(work, matrix, i_b, j_b, dd.add_product(dd.multiply(u, new_b[0]), v, new_b[1]))


@inline
def _pass_through(free: Ints, last: int, work: Floats) -> Lanes:
    """Make y and the `free` terms but the first vanish at the point; return that one's value.

    What is taken off y has no term beyond the `last`.
    """
    first, y = free[0], work.shape[1] - 1
    held, zero = _value(work, first), item(work, _VALUES, 0, 0, 1)
    for k in free:
        if k > first:
            own = _value(work, k)
            square = dd.add_product(dd.multiply(held, held), own, own)
            is_zero = square[0] == 0
            length = dd.square_root((select(is_zero, 1.0, square[0]), square[1]))
            cos, sin = dd.divide(held, length), dd.divide(own, length)
            cos = select(is_zero, 1.0, cos[0]), cos[1]
            _mix(work, first, k, (cos, sin), ((-sin[0], -sin[1]), cos))
            held = select(is_zero, 0.0, length[0]), length[1]
        if k == last:
            (high, low), one = dd.divide(_value(work, y), held), (zero + 1.0, zero)
            _mix(work, first, y, (one, (zero, zero)), ((-high, -low), one))
    return abs(held[0])


@inline
def _sum_of_squares(work: Floats, k: int) -> dd.Pair:
    """The sum of the squares of term k, as it is by now, over the rows and without the ridge."""
    zero = item(work, _SIZES, 0, 0, 1)
    total = zero, zero
    for i in range(k + 1):
        inner = zero, zero
        for j in range(i):  # the matrix is symmetric, so these count twice
            inner = dd.add_product(inner, entry(work, _GRAM, i, j), entry(work, INVERSE, k, j))
        own = entry(work, INVERSE, k, i)
        inner = dd.add_product((2.0 * inner[0], 2.0 * inner[1]), entry(work, _GRAM, i, i), own)
        total = dd.add_product(total, inner, own)
    return total


@inline
def _length(work: Floats, k: int) -> Lanes:
    """The 1-norm of term k, as it is by now, by the sizes that the ridge gave the first terms."""
    length = item(work, _SIZES, 0, 0, 1)
    for j in range(minimum(k + 1, work.shape[1] - 1)):
        length += abs(item(work, INVERSE, k, j, 0)) * item(work, _SIZES, 0, j, 0)
    return length


@inline
def _factor(roles: Ints, free: Ints, work: Floats) -> Lanes:
    """Make the `free` terms and y orthogonal. Returns how many terms have a sound pivot."""
    size, rank = len(roles) - 1, item(work, _SIZES, 0, 0, 0) * 0.0
    lowest = item(free, 0) if len(free) else size
    for i in range(size + 1):
        if (i < lowest) | (item(roles, i, CHOSEN) == 0):
            for j in range(size + 1):
                set_entry(work, FACTORS, j, i, (0.0, 0.0))
                set_entry(work, FACTORS, i, j, (select(i == j, 1.0, 0.0), 0.0))
        rank += select(eliminate(work, i) & (rank == i), 1.0, 0.0)
    return minimum(rank, float(size))


@inline
def _write_polynomials(
    free: Ints,
    ridge: float,
    doubt: Lanes,
    work: Floats,
    out: Solution,
    shares: Floats,
    group: Lanes,
) -> tuple[Lanes, Lanes, dd.Pair]:
    """Write the orthonormal polynomials, and y's projections on them.

    Returns how many terms have a variance that is right, the error of all the variances, and the
    trace of the hat matrix.

    Each term's _SENSITIVITIES are how much its coefficient moves with y and with the noise, and
    its _USES are its part in the polynomials.
    """
    size, weight, zero = work.shape[1] - 1, entry(work, _WEIGHT, 0, 0), item(work, _SIZES, 0, 0, 1)
    trusted, error, trace = zero + size, zero, (zero, zero)
    for j in range(size):
        set_entry(work, TERMS, j, MAGNIFICATION, (0.0, 0.0))
        set_entry(work, _SENSITIVITIES, 0, j, (0.0, 0.0))
    for k in free:
        plain_length = normalise(k, weight, zero == 0, work, out, group)
        gain, share = entry(work, INVERSE, k, size), (zero + 1.0, zero)
        set_entry(out.projections, group, 0, k, dd.divide(entry(work, FACTORS, size, k), gain))
        length = _length(work, k) * gain[0]
        error += doubt * length * length
        trusted = select(error <= TOLERANCE, trusted, minimum(trusted, float(k)))
        if ridge > 0:
            share = dd.divide(_sum_of_squares(work, k), entry(work, FACTORS, k, k))
        trace = dd.add(trace, share)
        set_item(shares, group, k, share[0])
        for j in range(k + 1):
            spread = abs(item(out.cov_factor, group, k, j))
            _grow(work, TERMS, j, MAGNIFICATION, spread * (length - plain_length), zero)
            _grow(work, _SENSITIVITIES, 0, j, spread * sqrt(abs(share[0])), spread)
            _grow(work, _USES, 0, j, abs(item(out.orthonormal, group, k, j, 0)), zero)
    return trusted, error, trace


@inline
def _grow(work: Floats, matrix: int, i: int, j: int, first: Lanes, second: Lanes) -> None:
    """Add to two numbers that are kept side by side."""
    a, b = entry(work, matrix, i, j)
    set_entry(work, matrix, i, j, (a + first, b + second))


@inline
def _write_coefficients(
    restraints: Fields,
    noise: Lanes,
    amplification: Lanes,
    work: Floats,
    out: Solution,
    group: Lanes,
) -> Lanes:
    """Write the coefficients, and tell whether they and their variances are right.

    A ridge can make a coefficient far less sensitive to y than usual, and so demands more of it.
    """
    (ridge, points, fixed, chosen, _), size = restraints, work.shape[1] - 1
    y, are_right = out.basis.shape[1] - 2, noise == noise
    for j in chosen:
        sensitivity, spread = entry(work, _SENSITIVITIES, 0, j)
        powers, used = noise * 0, noise * 0
        for k in chosen:
            powers += abs(item(work, _POWERS, k, j, 0))
            used += abs(item(work, _POWERS, k, j, 0)) * item(work, _USES, 0, k, 0)
        if len(points):  # their multiples of terms were not found from the sums
            _grow(work, TERMS, j, MAGNIFICATION, powers, noise * 0)
        if ridge > 0:
            unit = minimum(item(work, TERMS, j, UNITS, 0), sensitivity)
            set_item(work, TERMS, j, UNITS, 0, unit)
        if fixed[j] == fixed[j]:  # not NaN, so the points decide this coefficient
            set_entry(work, RAW, size, j, (0.0, 0.0))
            set_item(work, TERMS, j, MAGNIFICATION, 0, 0.0)
        else:
            are_right &= noise * used <= TOLERANCE * spread
    (least, most), y_scale = entry(out.bounds, group, y), item(out.basis, group, y, 0, SCALE)
    y_size = maximum(-least, most)
    are_right &= unscale(work, noise * amplification, y_size, y_scale, out.coef, group)
    for j in chosen:
        if fixed[j] == fixed[j]:
            set_item(out.coef, group, j, fixed[j])
            for k in range(size):
                set_item(out.cov_factor, group, k, j, 0.0)
    return are_right


@inline
def _meets(tables: Fields, point: Floats, work: Floats, out: Solution, group: Lanes) -> Lanes:
    """Whether the fit, when it is evaluated, is at the point to the last place of y."""
    _evaluate(tables, out.basis, group, point, work)
    size, y = work.shape[1] - 1, len(point) - 1
    miss = abs(_value(work, size)[0])
    for j in range(size):
        miss += _ROUNDING * abs(item(work, INVERSE, size, j, 0) * item(work, _VALUES, 0, j, 0))
    least, most = entry(out.bounds, group, y)
    y_size = maximum(maximum(-least, most), abs(point[y]))
    return miss <= LAST_PLACE * y_size * item(out.basis, group, y, 0, SCALE)


@inline
def _write_statistics(
    df: Lanes, doubt: Lanes, amplification: Lanes, work: Floats, out: Solution, group: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """Also returns the scaled RMS and resolution, and whether the sums resolve y's variation."""
    size, weight, stats = work.shape[1] - 1, entry(work, _WEIGHT, 0, 0), out.stats
    y_scale = item(out.basis, group, out.basis.shape[1] - 2, 0, SCALE)
    rms = select(df != 0, sqrt(maximum(_sum_of_squares(work, size)[0] / weight[0], 0.0)), 0.0)
    resolution = select(df != 0, sqrt(doubt) * amplification, 0.0)
    mean, squares = dd.divide(entry(work, _GRAM, size, 0), weight), entry(work, _GRAM, size, size)
    total = dd.subtract(dd.divide(squares, weight), dd.multiply(mean, mean))[0]
    set_item(stats, group, RMS, rms / y_scale)
    set_item(stats, group, RESOLUTION, resolution / y_scale)
    set_item(stats, group, DF, df)
    set_item(stats, group, TOTAL, sqrt(maximum(total, 0.0)) / y_scale)
    is_resolved = (item(stats, group, NOISE) <= LEAST_DIGITS * total) | (squares[0] == 0)
    return rms, resolution, is_resolved


@kernel
def _solve_groups(
    tables: Fields,
    restraints: Fields,
    mode: tuple[bool, int],
    sums: Fields,
    solution: Fields,
    shares: Floats,
    lanes: Ints,
    work: Floats,
) -> None:
    (links, roles, uncentred), (grams, _, _, counts), out = tables, sums, Solution(*solution)
    (ridge, points, _, chosen, degrees), (is_nested, last) = restraints, mode
    size, y, stats, free = len(links) - 1, len(uncentred) - 1, out.stats, chosen[len(points) :]
    for first in range(0, len(grams), lanes.size):
        group = minimum(item(lanes, 0) + first, len(grams) - 1)  # spare lanes repeat the last
        (rows, merges), weight = entry(counts, group), entry(grams, group, 0, 0)
        doubt = noise_of(rows, merges, weight)  # it grows where the points are all but dependent
        set_item(stats, group, NOISE, doubt)
        set_item(stats, group, ROWS, rows)
        write_root_weight(weight, out, group)
        _load(links, roles, grams, out, group, work)
        if ridge > 0:
            gain = item(out.basis, group, y + 1, 0, SCALE)
            _penalise(ridge, degrees, gain, rows, len(points) > 0, work)
        for i in range(len(points)):
            length = _evaluate(tables, out.basis, group, points[i], work)
            doubt *= length / _pass_through(chosen[i:], last, work)
        first_size = write_series(work, out, group)
        rank = _factor(roles, free, work)
        trusted, error, trace = _write_polynomials(free, ridge, doubt, work, out, shares, group)
        if is_nested:
            is_tame = (first_size <= MOST_AMPLIFICATION) & (doubt <= TOLERANCE)
            set_item(stats, group, RANK, select(is_tame, minimum(rank, trusted), 0.0))
            continue

        # The constant is not penalised, so it passes through a lone row.
        is_lone = rows == select((len(points) == 0) & (chosen[0] == 0), 1.0, -1.0)
        df = select(is_lone, 0.0, dd.subtract((rows, rows * 0.0), trace)[0])
        amplification = write_series(work, out, group)
        rms, resolution, is_right = _write_statistics(df, doubt, amplification, work, out, group)
        is_right &= trusted == size
        if ridge > 0:
            is_right &= is_lone | (error <= LEAST_DIGITS * df)
        for i in range(len(points)):
            is_right &= _meets(tables, points[i], work, out, group)
        enlarged = amplification + _length(work, size)
        is_right &= _write_coefficients(restraints, doubt, enlarged, work, out, group)
        oscillates = amplification > select(y == 1, MOST_AMPLIFICATION, np.inf) * (1.0 + rms)
        status = status_of(rms, resolution, oscillates, is_right, rank == size)
        set_item(stats, group, STATUS, status)
        set_item(stats, group, RANK, rank)
