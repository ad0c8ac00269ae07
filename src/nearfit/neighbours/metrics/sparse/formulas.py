"""The arithmetic of sparse rows, which are merged column by column.

A row's size is the sum of its values, each raised to the metric's power. Two rows that share no
column are at a distance that depends on their sizes alone, bit for bit.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from nearfit.core.arrays import Floats
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import (
    LANES,
    Lanes,
    load,
    maximum,
    minimum,
    select,
    splat,
    sqrt,
    unsigned,
)
from nearfit.neighbours.metrics.formulas import RESCALE, TINY, is_safe, one_less_cosine
from nearfit.neighbours.points.sparse import SQUARES, Entries, raised, span

MARGIN = 2.0**-20
"""Covers the relative rounding of sums of 2³⁰ entries."""


class Sides(NamedTuple):
    """The constants of a sparse metric."""

    of_queries: Entries
    of_points: Entries


@inline
def is_moderate(squares: Any) -> Any:
    """Whether a squared length can be multiplied by another without leaving the range."""
    return (squares > TINY) & (squares < 1 / TINY)


@inline
def _partners(entries: Entries, start: int, columns: Lanes) -> Lanes:
    """For each of `columns`, its value among the LANES entries from `start`, or else 0."""
    values = splat(0.0)
    for lane in range(LANES):
        at = unsigned(start + lane)
        values = select(columns == entries.columns[at], entries.values[at], values)
    return values


@cache
def _merged(both: Callable[..., float], power: int | None) -> Callable[..., Any]:
    """Two sums over a pair of rows: of `both` in the columns that they share, and of the rest.

    The rest are raised to `power`. If it is None they are left out, and the merge is vectorised.
    """
    has_rest, exponent = power is not None, power or 0

    @inline
    def merge(
        queries: Floats, query: int, points: Floats, row: int, sides: Sides, a: float, b: float
    ) -> tuple[float, float]:
        """`a` and `b` are powers of two that keep the query's and the point's sums in range."""
        (i, i_stop), (j, j_stop) = span(queries, query), span(points, row)
        u, v = sides
        shared = left = right = 0.0
        if not has_rest:
            while (i + LANES <= i_stop) & (j + LANES <= j_stop):
                partners = _partners(u, i, load(v.columns, j))
                terms = select(partners != 0.0, both(partners, load(v.values, j), a, b), 0.0)
                for lane in range(LANES):  # in the order of the columns, as a row's size is summed
                    shared += terms[lane]
                gap = u.columns[unsigned(i + LANES - 1)] - v.columns[unsigned(j + LANES - 1)]
                i, j = i + LANES * (gap <= 0), j + LANES * (gap >= 0)
        while (i < i_stop) & (j < j_stop):
            gap = u.columns[unsigned(i)] - v.columns[unsigned(j)]
            x, y = u.values[unsigned(i)], v.values[unsigned(j)]
            shared += select(gap == 0, both(x, y, a, b), 0.0)
            if has_rest:
                left += select(gap < 0, raised(x * a, exponent), 0.0)
                right += select(gap > 0, raised(y * b, exponent), 0.0)
            i, j = i + (gap <= 0), j + (gap >= 0)
        if has_rest:
            for at in range(i, i_stop):
                left += raised(u.values[unsigned(at)] * a, exponent)
            for at in range(j, j_stop):
                right += raised(v.values[unsigned(at)] * b, exponent)
        return shared, left + right

    return merge


@inline
def _product(x: float, y: float, a: float, b: float) -> float:
    return (x * a) * (y * b)


@inline
def _squared_gap(x: float, y: float, a: float, b: float) -> float:
    return ((x - y) * a) * ((x - y) * a)


@inline
def _gap(x: float, y: float, a: float, b: float) -> float:
    return abs(x - y)


@inline
def _one(x: float, y: float, a: float, b: float) -> float:
    return 1.0


_products, _squares = _merged(_product, None), _merged(_squared_gap, 2)
_gaps, _shared_columns = _merged(_gap, 1), _merged(_one, None)


@inline
def are_disjoint(queries: Floats, query: int, points: Floats, row: int, sides: Sides) -> Any:
    return _shared_columns(queries, query, points, row, sides, 1.0, 1.0)[0] == 0


@inline
def _scaled(rows: Floats, row: int, entries: Entries) -> tuple[float, float]:
    """A power of two that makes a row's squared length moderate, and that squared length."""
    if is_moderate(rows[unsigned(row), SQUARES]):
        return 1.0, rows[unsigned(row), SQUARES]
    (start, stop), largest, squares = span(rows, row), 1e-300, 0.0
    for at in range(start, stop):
        largest = maximum(largest, abs(entries.values[unsigned(at)]))
    scale = math.ldexp(1.0, -math.frexp(largest)[1])
    for at in range(start, stop):
        squares += raised(entries.values[unsigned(at)] * scale, 2)
    return scale, squares


@inline
def _cosine_at(product: float, u_squares: float, v_squares: float) -> Any:
    if product == 0:  # as for text without a gram, which has no length
        return 1.0
    return one_less_cosine(product, u_squares, v_squares)


@inline
def cosine(
    queries: Floats, query: int, points: Floats, row: int, limit: float, sides: Sides
) -> Any:
    a, u_squares = _scaled(queries, query, sides.of_queries)
    b, v_squares = _scaled(points, row, sides.of_points)
    product = _products(queries, query, points, row, sides, a, b)[0]
    return _cosine_at(product, u_squares, v_squares)


@inline
def inner_product(
    queries: Floats, query: int, points: Floats, row: int, limit: float, sides: Sides
) -> Any:
    return 0.0 - _products(queries, query, points, row, sides, 1.0, 1.0)[0]


@inline
def sqeuclidean(
    queries: Floats, query: int, points: Floats, row: int, limit: float, sides: Sides
) -> Any:
    shared, rest = _squares(queries, query, points, row, sides, 1.0, 1.0)
    return shared + rest


@inline
def euclidean(
    queries: Floats, query: int, points: Floats, row: int, limit: float, sides: Sides
) -> Any:
    scale = 1.0
    while True:
        shared, rest = _squares(queries, query, points, row, sides, scale, scale)
        squares = shared + rest
        if is_safe(squares) or scale != 1.0:
            return sqrt(squares) / scale
        scale = RESCALE if squares < 1.0 else 1 / RESCALE


@inline
def manhattan(
    queries: Floats, query: int, points: Floats, row: int, limit: float, sides: Sides
) -> Any:
    shared, rest = _gaps(queries, query, points, row, sides, 1.0, 1.0)
    return shared + rest


@inline
def jaccard(
    queries: Floats, query: int, points: Floats, row: int, limit: float, sides: Sides
) -> Any:
    shared = _shared_columns(queries, query, points, row, sides, 1.0, 1.0)[0]
    return _jaccard_of_sum(shared, queries, query, points, row, sides)


class SharedSum(NamedTuple):
    """A formula that needs only a sum over the columns that two rows share, taken apart."""

    term: Callable[[float, float, float, float], float]
    distance: Callable[[float, Floats, int, Floats, int, Sides], float]


@inline
def _cosine_of_sum(
    product: float, queries: Floats, query: int, points: Floats, row: int, sides: Sides
) -> Any:
    u_squares, v_squares = queries[unsigned(query), SQUARES], points[unsigned(row), SQUARES]
    if is_moderate(u_squares) & is_moderate(v_squares):
        return _cosine_at(product, u_squares, v_squares)
    return cosine(queries, query, points, row, math.inf, sides)


@inline
def _inner_product_of_sum(
    product: float, queries: Floats, query: int, points: Floats, row: int, sides: Sides
) -> Any:
    return 0.0 - product


@inline
def _jaccard_of_sum(
    shared: float, queries: Floats, query: int, points: Floats, row: int, sides: Sides
) -> Any:
    (i, i_stop), (j, j_stop) = span(queries, query), span(points, row)
    either = i_stop - i + j_stop - j - shared
    return (either - shared) / maximum(either, 1.0)


COSINE_SUM = SharedSum(_product, _cosine_of_sum)
INNER_PRODUCT_SUM = SharedSum(_product, _inner_product_of_sum)
JACCARD_SUM = SharedSum(_one, _jaccard_of_sum)


# `Overlap.most_distance`: an upper bound, from the least product of two embedded rows and the sum
# of their sizes. With a product of 0, it is the exact distance of rows that share no column.


@inline
def most_cosine(product: float, sizes: float) -> float:
    return 1.0 - product


@inline
def most_inner_product(product: float, sizes: float) -> float:
    return 0.0 - product


@inline
def most_sqeuclidean(product: float, sizes: float) -> float:
    return sizes - 2 * product


@inline
def most_euclidean(product: float, sizes: float) -> Any:
    return sqrt(sizes - 2 * product)


@inline
def most_manhattan(product: float, sizes: float) -> float:
    return sizes  # the embedding has lost the signs


@inline
def most_jaccard(product: float, sizes: float) -> Any:
    return minimum((sizes - 2 * product) / maximum(sizes - product, 1.0), 1.0)


# `Overlap.least_product`: (α, β), such that a row within `limit` of the query has a product with it
# of at least α + β × the row's size.


@inline
def product_for_cosine(limit: float, query_size: float) -> tuple[float, float]:
    return 1.0 - limit, 0.0


@inline
def product_for_inner_product(limit: float, query_size: float) -> tuple[float, float]:
    return -limit, 0.0


@inline
def product_for_sum(limit: float, query_size: float) -> tuple[float, float]:
    return (query_size * (1 - MARGIN) - limit) / 2, (1 - MARGIN) / 2


@inline
def product_for_root(limit: float, query_size: float) -> tuple[float, float]:
    return product_for_sum(limit * limit, query_size)


@inline
def product_for_jaccard(limit: float, query_size: float) -> tuple[float, float]:
    similarity = maximum(1.0 - limit - MARGIN, 0.0)
    share = similarity / (1.0 + similarity)
    return share * query_size, share
