"""Sums of the products of powers, with no rounding at all.

A column of floats is a column of integers times one power of two. Each integer is cut into limbs
of 24 bits, held as floats, so that long multiplication is exact and runs on vectors of rows.
"""

from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    LANES,
    fma,
    lane_numbers,
    load,
    maximum,
    minimum,
    multiply_add,
    rint,
    select,
    splat,
    store,
    total,
    trailing_zeros,
)
from nearfit.polynomial.basis.model import POWER, Model, Term, model_of
from nearfit.polynomial.basis.rows import RowChunk

_BITS = 24  # so that the products of the longest float's limbs add up to less than 2⁵³
_BASE = 2.0**_BITS
_WIDTH = 4 * LANES  # several vectors at once, since each waits for its carry
_RECIPROCAL_BITS = 312  # 1/σ never ends, and this much of it is ample


class _Products(NamedTuple):
    """Each weighted product of two terms, in depth-first order. The weight is the last variable."""

    exponents: Ints
    steps: Ints  # for each product, its degree and the variable by which it grows from its parent
    places: Ints  # for each pair of terms, which product is theirs


@lru_cache(maxsize=8)
def _products(terms: tuple[Term, ...], weight_power: int) -> _Products:
    powers = model_of(terms).tables.links[:, :, POWER].tolist()
    weight = len(powers[0])
    factors = [[axis for axis, power in enumerate(term) for _ in range(power)] for term in powers]
    stem = (weight,) * weight_power
    products = [[(*stem, *sorted(a + b)) for b in factors] for a in factors]
    words = sorted({(), stem[:1], *(word for row in products for word in row)})
    place = {word: i for i, word in enumerate(words)}
    return _Products(
        np.array([[word.count(axis) for axis in range(weight + 1)] for word in words]),
        np.array([(len(word), word[-1] if word else 0) for word in words]),
        np.array([[place[word] for word in row] for row in products]),
    )


def product_places(model: Model) -> Ints:
    """For each pair of terms, y included, where `exact_moments` has the sum of their product."""
    return _products(model.terms, 0).places


def exact_moments(model: Model, centres: Floats, rows: RowChunk) -> Array:
    """The weighted sums, as Fractions, with each variable less its centre, which must not round."""
    count, weight_power = len(rows.y), 2 if rows.is_sigma else min(len(rows.weights), 1)
    products = _products(model.terms, weight_power)
    if not count:
        return np.full(len(products.steps) - weight_power, Fraction(0), object)
    columns = np.ones((model.predictors + 2, -(-count // _WIDTH) * _WIDTH))
    columns[:-2, :count] = rows.x.reshape(-1, count) - centres[:-1, None]
    columns[-2, :count] = rows.y - centres[-1]
    columns[-1, : len(rows.weights)] = rows.weights
    columns[:, count:] = columns[:, :1]
    tops, sizes, lowest, bits = _cuts(columns, rows.is_sigma)
    lengths = (products.exponents @ bits + 1) // _BITS + 1
    totals = np.zeros((len(lengths), lengths.max()))
    depths = products.steps[:, 0].max() + 1
    work = (
        np.empty((len(columns), sizes.max(), _WIDTH)),
        np.empty((depths, lengths.max(), _WIDTH)),
        np.ones(depths, np.int64),
    )
    _sum_products(columns, count, rows.is_sigma, tops, sizes, products.steps, lengths, totals, work)
    moments = map(_joined, totals.astype(np.int64).tolist(), (products.exponents @ lowest).tolist())
    return np.array(list(moments)[weight_power:], object)


def _cuts(columns: Floats, is_sigma: bool) -> tuple[Floats, Ints, Ints, Ints]:
    """For each column: the unit of its top limb, its limbs, its lowest bit, and its bits.

    Sigmas are rescaled, and the figures are those of their reciprocals.
    """
    lowest, highest = np.array([_bit_range(column.view(np.int64)) for column in columns]).T
    sizes = -((lowest - highest) // _BITS)
    lowest = np.minimum(lowest, 1024 - _BITS * sizes)  # so that no remainder overflows
    tops = np.ldexp(1.0, lowest + _BITS * (sizes - 1))
    if is_sigma:
        least, most = np.frexp([columns[-1].min(), columns[-1].max()])[1].tolist()
        middle, sizes[-1] = (least + most) // 2, (most - least + _RECIPROCAL_BITS) // _BITS + 2
        columns[-1], tops[-1] = np.ldexp(columns[-1], -middle), 2.0 ** (least - middle)
        lowest[-1], highest[-1] = -least - _BITS * (sizes[-1] - 1), 2 - least
    return tops, sizes, lowest, highest - lowest


def _joined(limbs: list[int], exponent: int) -> Fraction:
    value = 0
    for limb in reversed(limbs):
        value = (value << _BITS) + limb
    return Fraction(value << max(exponent, 0), 1 << max(-exponent, 0))


@kernel
def _bit_range(words: Ints) -> tuple[int, int]:
    """For the bits of floats: each is a multiple of 2^lowest and smaller than 2^highest."""
    lowest, highest = 1024, -1074
    for word in words:
        exponent = maximum(word >> 52 & 0x7FF, 1) - 1075
        if word << 1:
            lowest = minimum(lowest, exponent + trailing_zeros(word | 1 << 52))
            highest = maximum(highest, exponent + 53)
    return (lowest, highest) if lowest < highest else (0, 1)


@inline
def _cut(column: Floats, first: int, top: float, inverts: bool, size: int, limbs: Floats) -> None:
    """Long division of some values by `top`, or with `inverts` of `top` by them."""
    rest, divisor = load(column, first, _WIDTH), splat(top, _WIDTH)
    if inverts:
        rest, divisor = divisor, rest
    for k in range(size - 1, -1, -1):
        # The largest floats would round up to 2¹⁰²⁴, which Dekker's product cannot hold.
        limb = maximum(minimum(rint(rest / divisor), _BASE - 1), 1 - _BASE)
        store(limbs, (k, 0), limb)
        rest = fma(-limb, divisor, rest) * _BASE


@inline
def _multiply(a: Floats, b: Floats, product: Floats, totals: Floats) -> None:
    """Long multiplication, which also adds up each limb of the product over the rows."""
    carry = splat(0.0, _WIDTH)
    for j in range(len(product)):
        value = splat(0.0, _WIDTH)
        for k in range(maximum(0, j + 1 - len(a)), minimum(j + 1, len(b))):
            value = multiply_add(load(a, (j - k, 0), _WIDTH), load(b, (k, 0), _WIDTH), value)
        value += carry
        carry = rint(value * (1 / _BASE))
        limb = multiply_add(carry, -_BASE, value)
        store(product, (j, 0), limb)
        totals[j] += total(limb)


@kernel
def _sum_products(
    columns: Floats,
    count: int,
    is_sigma: bool,
    tops: Floats,
    sizes: Ints,
    steps: Ints,
    lengths: Ints,
    totals: Floats,
    work: tuple[Floats, Floats, Ints],
) -> None:
    limbs, products, held = work  # the latest product of each degree, and its length
    totals[0, 0] = count
    for first in range(0, count, _WIDTH):
        for axis in range(len(columns)):
            inverts = is_sigma and axis == len(columns) - 1
            _cut(columns[axis], first, tops[axis], inverts, sizes[axis], limbs[axis])
        is_row = lane_numbers(_WIDTH) < count - first
        store(products, (0, 0, 0), select(is_row, splat(1.0, _WIDTH), 0.0))
        for i in range(1, len(steps)):
            degree, axis = steps[i, 0], steps[i, 1]
            parent, held[degree] = products[degree - 1][: held[degree - 1]], lengths[i]
            _multiply(parent, limbs[axis][: sizes[axis]], products[degree][: lengths[i]], totals[i])
