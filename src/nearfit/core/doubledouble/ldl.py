"""Solving a small positive definite system in double-double arithmetic, from compiled code.

A matrix has shape (m, m, 2) and a vector (m, 2): the last axis holds a pair's high and low parts.
The factors of a leading block are the leading block of the factors, so one factorisation serves
every smaller `size`.
"""

from nearfit.core import doubledouble as dd
from nearfit.core.arrays import Floats
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import LANES, Lanes
from nearfit.core.simd.items import entries, entry, set_entries, set_entry


@inline
def subtract_row(matrix: Floats, i: int, k: int, times: dd.Pair, start: int, stop: int) -> None:
    """Take a multiple of row k from row i, in the columns from `start` to `stop`."""
    times, split = (-times[0], -times[1]), stop
    if matrix.ndim == 3:  # one matrix, which leaves the lanes free for its columns
        split = start + ((stop - start) & (LANES - 1))
        for step in range((stop - start) // LANES):
            j = split + step * LANES
            rest = dd.add_product(entries(matrix, i, j), times, entries(matrix, k, j))
            set_entries(matrix, i, j, rest)
    for j in range(start, split):
        set_entry(matrix, i, j, dd.add_product(entry(matrix, i, j), times, entry(matrix, k, j)))


@inline
def factor_row(matrix: Floats, i: int, tolerance: float) -> Lanes:
    """Factor row i, after those above it. False if its pivot vanishes; see `factor`.

    With a further axis of LANES, there is a matrix and an answer for each lane.
    """
    diagonal = entry(matrix, i, i)[0]
    for k in range(i):
        set_entry(matrix, k, i, entry(matrix, i, k))
        times = dd.divide(entry(matrix, i, k), entry(matrix, k, k))
        set_entry(matrix, i, k, times)
        subtract_row(matrix, i, k, times, k + 1, i + 1)
    return entry(matrix, i, i)[0] > tolerance * diagonal


@kernel
def factor(matrix: Floats, size: int, tolerance: float) -> int:
    """Overwrite the lower triangle with L of L·D·Lᵀ, and the diagonal with D.

    Only the lower triangle is read, and the upper takes D·Lᵀ. Stops at the first pivot that
    is not above `tolerance` times its diagonal entry, and returns the number of rows factored.
    """
    for i in range(size):
        if not factor_row(matrix, i, tolerance):
            return i
    return size


@kernel
def solve(factors: Floats, size: int, vector: Floats) -> None:
    """Overwrite the right-hand side `vector` with the solution."""
    for i in range(size):
        rest = entry(vector, i)
        for k in range(i):
            rest = dd.subtract(rest, dd.multiply(entry(factors, i, k), entry(vector, k)))
        set_entry(vector, i, rest)
    for i in range(size - 1, -1, -1):
        rest = dd.divide(entry(vector, i), entry(factors, i, i))
        for k in range(i + 1, size):
            rest = dd.subtract(rest, dd.multiply(entry(factors, k, i), entry(vector, k)))
        set_entry(vector, i, rest)
