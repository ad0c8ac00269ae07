"""The values of a basis at a block of rows, in double-double and a vector at a time.

A block has a line for each term, and a spare one at the end. A line holds the high parts of BLOCK
values and then their low parts.
"""

import threading

import numpy as np

from nearfit.core import doubledouble as dd
from nearfit.core.arrays import Floats, Ints, aligned_zeros
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import (
    LANES,
    Lanes,
    lane_numbers,
    load,
    maximum,
    multiply_add,
    select,
    splat,
    store,
)
from nearfit.core.simd.items import item, load_where
from nearfit.polynomial.basis.model import AXIS, LOWER, POWER
from nearfit.polynomial.basis.recurrence import BACK, NODE, SCALE

BLOCK = 128

_own = threading.local()


def scratch_block(lines: int) -> Floats:
    """This thread's block, with at least so many lines, aligned to the processor's cache lines."""
    block: Floats | None = getattr(_own, "block", None)
    if block is None or len(block) < lines:
        block = _own.block = aligned_zeros((lines, 2 * BLOCK), np.float64)
    return block


@inline
def get(block: Floats, line: int, i: int) -> dd.Pair:
    return load(block, (line, i)), load(block, (line, i + BLOCK))


@inline
def put(block: Floats, line: int, i: int, value: dd.Pair) -> None:
    store(block, (line, i), value[0])
    store(block, (line, i + BLOCK), value[1])


@inline
def load_some(column: Floats, first: int, count: int, filler: float) -> Lanes:
    """A vector of up to `count` values, with `filler` after them."""
    if count >= LANES:
        return load(column, first)
    return load_where(column, first, lane_numbers() < count, filler)


@inline
def store_some(out: Floats, first: int, count: int, values: Lanes) -> Lanes:
    """Write up to `count` values. Returns zeros, with a NaN for each value that is not finite."""
    if count >= LANES:
        store(out, first, values)
        return values * 0.0
    for lane in range(count):
        out[first + lane] = values[lane]
    return select(lane_numbers() < count, values * 0.0, 0.0)


@inline
def fill_term(
    block: Floats,
    term: int,
    links: Ints,
    roles: Ints,
    basis: Floats,
    column: Floats,
    first: int,
    count: int,
) -> None:
    """Make a term's line from earlier lines and from `column[first:]`, which holds its variable.

    The spare line keeps (x − node) · scale, which the next term often needs again.
    """
    axis, spare = item(roles, term, AXIS), len(links)
    parent, level = item(links, term, axis, LOWER), item(links, term, axis, POWER) - 1
    node, scale = item(basis, axis, level, NODE), item(basis, axis, level, SCALE)
    steps_back = (level > 0) & (item(basis, axis, level, BACK) != 0)  # a failed group's is NaN
    is_kept = (
        steps_back & (parent == term - 1) & (item(basis, axis, maximum(level - 1, 0), BACK) != 0)
    )
    before = item(links, parent, axis, LOWER)
    for i in range(0, count, LANES):
        if is_kept:
            factor = get(block, spare, i)
        else:
            high, low = dd.two_sum(load_some(column, first + i, count - i, node), splat(-node))
            high, error = dd.two_product(high, scale)
            factor = high, multiply_add(low, scale, error)
            if steps_back:
                put(block, spare, i, factor)
        if steps_back:
            high, low = get(block, before, i)
            put(block, term, i, dd.add_product((-high, -low), factor, get(block, parent, i)))
        else:
            put(block, term, i, dd.multiply(factor, get(block, parent, i)))
