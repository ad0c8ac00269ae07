"""Least trimmed squares: the half of the rows that a linear model fits best.

This is the search of FAST-LTS (Rousseeuw and Van Driessen), in plain float64 and with a start in
each lane. It only proposes rows for a robust fit to start from, so it need not find the best half.
"""

from functools import lru_cache

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, aligned_zeros
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    LANES,
    Lanes,
    bits,
    lowest,
    maximum,
    minimum,
    multiply_add,
    select,
    splat,
    trailing_zeros,
)
from nearfit.core.simd.items import item, set_item
from nearfit.core.stats.runs import Runs
from nearfit.core.threads import run_chunks

# If a third of the rows are wild, all 54 random starts of a cubic hold one in 1 of 140,000 fits.
_VECTORS_OF_STARTS = 7
_FITS_OF_EACH = 2
_FITS_OF_THE_BEST = 3  # the best start of each lane goes on
_ROWS_A_CHUNK = 4096

# The lines of `marks`, which have a vector for each row.
_USED, _BEST, _SQUARES, _SORTED = range(4)


def best_halves(design: Floats, y: Floats, sizes: Ints, threads: int) -> Array:
    """A mask of (rows + terms + 1) // 2 rows in each group, given the number of rows in each.

    `design` has a line for each term, and within a group these are near to orthonormal.
    """
    runs, terms, longest = Runs.of_sizes(sizes), len(design), int(sizes.max())
    magnitudes = np.abs(y)
    usual = runs.median(magnitudes)
    usual = np.where(usual > 0, usual, np.maximum(runs.max(magnitudes), 5e-324))
    columns = np.vstack([design, np.clip(y / runs.spread(usual), -1e100, 1e100)])
    # How many rows each start has: all; none, which leads to the rows of ordinary y; and for the
    # rest, as many as there are terms.
    wanted = np.full((max(1, min(_VECTORS_OF_STARTS, (1 << 19) // terms**3)), LANES), float(terms))
    wanted[0, :2] = np.inf, 0.0
    chosen, (draws, pairs) = np.empty(len(y)), _tables(longest)

    def search(first: int, last: int) -> None:
        marks = aligned_zeros((4, longest, LANES), np.float64)
        gram = aligned_zeros((terms + 1, terms + 1, LANES), np.float64)
        _search(columns, runs.starts[first : last + 1], wanted, draws, pairs, marks, gram, chosen)

    run_chunks(search, len(sizes), 1 + _ROWS_A_CHUNK // longest, threads)
    return chosen > 0


@lru_cache(maxsize=8)
def _tables(rows: int) -> tuple[Floats, Ints]:
    """Random numbers for each row and start, and the pairs of Batcher's merge-exchange sort.

    Fewer rows use the first numbers and the pairs among them, so a group is treated as if alone.
    """
    places, pairs, top = np.arange(rows), [], 1 << (rows - 1).bit_length() >> 1
    bit = top
    while bit:
        gap, wanted, span = bit, 0, top
        while gap > 0:
            lower = places[(places & bit == wanted) & (places + gap < rows)]
            pairs.append(np.column_stack([lower, lower + gap]))
            gap, wanted, span = span - bit, bit, span >> 1
        bit >>= 1
    draws = np.random.default_rng(0).random((rows, _VECTORS_OF_STARTS, LANES))
    return draws, np.concatenate([np.zeros((0, 2), np.int64), *pairs])


@inline
def _fit(columns: Floats, first: int, rows: int, marks: Floats, gram: Floats) -> None:
    """Fit the rows in use, and write the square of every row's residual."""
    terms, ridge = len(columns) - 1, splat(1e-100)
    for i in range(terms):
        for j in range(i, terms + 1, 4):  # four sums at once, since each waits for itself
            k, m, n = minimum(j + 1, terms), minimum(j + 2, terms), minimum(j + 3, terms)
            a = b = c = d = splat(0.0)
            for row in range(first, first + rows):
                used = item(marks, _USED, row - first) * item(columns, i, row)
                a = multiply_add(used, item(columns, j, row), a)
                b = multiply_add(used, item(columns, k, row), b)
                c = multiply_add(used, item(columns, m, row), c)
                d = multiply_add(used, item(columns, n, row), d)
            set_item(gram, i, j, a)
            set_item(gram, i, k, b)
            set_item(gram, i, m, c)
            set_item(gram, i, n, d)
        ridge += 1e-14 * item(gram, i, i)  # some sets do not determine a fit
    for k in range(terms):  # Gaussian elimination in the upper triangle, beside y's column
        inverse = 1.0 / (item(gram, k, k) + ridge)
        set_item(gram, k, k, inverse)
        for i in range(k + 1, terms):
            multiple = item(gram, k, i) * inverse
            for j in range(i, terms + 1):
                set_item(gram, i, j, item(gram, i, j) - multiple * item(gram, k, j))
    for k in range(terms - 1, -1, -1):
        rest = item(gram, k, terms)
        for j in range(k + 1, terms):
            rest -= item(gram, k, j) * item(gram, j, terms)
        set_item(gram, k, terms, rest * item(gram, k, k))
    for row in range(rows):
        residual = splat(item(columns, terms, first + row))
        for k in range(terms):
            residual = multiply_add(item(gram, k, terms), -item(columns, k, first + row), residual)
        square = minimum(residual * residual, 1e300)  # which also replaces NaN
        set_item(marks, _SQUARES, row, square)
        set_item(marks, _SORTED, row, square)


@inline
def _use_least(rows: int, half: int, pairs: Ints, marks: Floats) -> Lanes:
    """Use the `half` rows whose squared residuals are least, and return the sum of those."""
    for pair in range(len(pairs)):
        i, j = item(pairs, pair, 0), item(pairs, pair, 1)
        if j < rows:
            a, b = item(marks, _SORTED, i), item(marks, _SORTED, j)
            set_item(marks, _SORTED, i, minimum(a, b))
            set_item(marks, _SORTED, j, maximum(a, b))
    limit, total, ties = item(marks, _SORTED, half - 1), splat(0.0), splat(0.0)
    for row in range(half):
        total += item(marks, _SORTED, row)
        ties += select(item(marks, _SORTED, row) == limit, 1.0, 0.0)
    for row in range(rows):
        square = item(marks, _SQUARES, row)
        ties -= select(square == limit, 1.0, 0.0)
        is_used = (square < limit) | (square == limit) & (ties >= 0.0)
        set_item(marks, _USED, row, select(is_used, 1.0, 0.0))
    return total


@kernel
def _search(
    columns: Floats,
    starts: Ints,
    wanted: Floats,
    draws: Floats,
    pairs: Ints,
    marks: Floats,
    gram: Floats,
    chosen: Floats,
) -> None:
    for group in range(len(starts) - 1):
        first, rows = item(starts, group), item(starts, group + 1) - item(starts, group)
        half, least, total = minimum((rows + len(columns)) >> 1, rows), splat(np.inf), splat(0.0)
        for vector in range(len(wanted) + 1):
            is_last = vector == len(wanted)
            left = item(wanted, minimum(vector, len(wanted) - 1))
            for row in range(rows):
                used = item(marks, _BEST, row)
                if not is_last:  # take the row with the chance that gives just so many in the end
                    used = select(item(draws, row, vector) * float(rows - row) < left, 1.0, 0.0)
                    left -= used
                set_item(marks, _USED, row, used)
            for _ in range(select(is_last, _FITS_OF_THE_BEST, _FITS_OF_EACH)):
                _fit(columns, first, rows, marks, gram)
                total = _use_least(rows, half, pairs, marks)
            for row in range(rows):
                best = select(total < least, item(marks, _USED, row), item(marks, _BEST, row))
                set_item(marks, _BEST, row, best)
            least = minimum(total, least)
        lane = trailing_zeros(bits(least == lowest(least)))
        for row in range(rows):
            set_item(chosen, first + row, item(marks, _BEST, row, lane))
