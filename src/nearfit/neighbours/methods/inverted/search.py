"""One query's search: first the rows that share a column with it, and then the others."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import as_index, maximum, minimum, never_inline, prefetch, sqrt, unsigned
from nearfit.neighbours.collector.result_set import Collector, begin, finish, offer, wants, worst
from nearfit.neighbours.methods.inverted.accumulate import (
    BLOCK,
    MOST_TERMS,
    Walk,
    accumulate,
    first_above,
    rounding,
    start_walk,
    take_candidate,
)
from nearfit.neighbours.methods.inverted.postings import Postings
from nearfit.neighbours.metrics.sparse.formulas import MARGIN, Sides, are_disjoint, is_moderate
from nearfit.neighbours.metrics.sparse.rows import Overlap
from nearfit.neighbours.points.sparse import size, span
from nearfit.neighbours.points.vocabulary import Vocabulary

_FIRST_BLOCK = 1024  # blocks start small, since all rows are candidates until there is a limit


class RowOrders(NamedTuple):
    """The distinct rows, in the orders in which a search takes them."""

    by_rank: Array  # those in the postings
    lengths: Floats  # by rank, of the embedded rows
    by_size: Array  # all of moderate size, in the order of their distance if they share nothing
    sizes: Floats  # of those, up to the saturation
    extremes: Array  # the rest, which every query measures


class Shortlist(NamedTuple):
    """Rows that wait to be measured. By then the limit has fallen, and rules most of them out."""

    rows: Ints
    products: Floats  # the most that each can have with the query
    sizes: Floats


class Operands(NamedTuple):
    queries: Floats
    points: Floats
    sides: Sides


def make_shortlist(k: int) -> Shortlist:
    room = 16 * k + 64
    return Shortlist(np.empty(room, np.int64), np.empty(room), np.empty(room))


@inline
def _append(shortlist: Shortlist, listed: int, row: int, product: float, size: float) -> int:
    at = unsigned(listed)
    shortlist.rows[at], shortlist.products[at], shortlist.sizes[at] = row, product, size
    return listed + 1


@inline
def _least_cosine(alpha: float, beta: float, one: float, other: float) -> Any:
    """The least of (α + β × length²) / length, between two lengths."""
    shortest, longest = minimum(one, other), maximum(one, other)
    length = minimum(maximum(sqrt(alpha / beta), shortest), longest) if alpha > 0 else shortest
    return alpha / length + beta * length


@inline
def _has_negative(values: Floats, start: int, stop: int) -> bool:
    while start < stop and values[unsigned(start)] > 0:
        start += 1
    return start < stop


@cache
def search_kernel(overlap: Overlap) -> Callable[..., None]:
    power, measure, least_product, most_distance, _, ignores_length = overlap

    @kernel
    def measure_listed(
        shortlist: Shortlist,
        listed: int,
        limit: float,
        operands: Operands,
        i: int,
        own: float,
        query: int,
        collector: Collector,
    ) -> None:
        """Offer those of the listed rows that may lie within `limit` of a query of size `own`."""
        never_inline()
        (queries, points, sides), (alpha, beta) = operands, least_product(limit, own)
        kept = 0
        for at in range(listed):
            row, product, other = shortlist.rows[at], shortlist.products[at], shortlist.sizes[at]
            _append(shortlist, kept, row, product, other)
            kept += not product < alpha + beta * other
        for at in range(kept):
            prefetch(points, (shortlist.rows[at], 0))
        for at in range(kept):
            start, stop = span(points, shortlist.rows[at])
            for entry in range(start, minimum(stop, start + 32), 7):
                prefetch(sides.of_points.columns, entry)
                prefetch(sides.of_points.values, entry)
        for at in range(kept):
            alpha, beta = least_product(worst(collector, 0), own)
            if not shortlist.products[at] < alpha + beta * shortlist.sizes[at]:
                row = shortlist.rows[at]
                offer(collector, 0, query, measure(queries, i, points, row, np.inf, sides), row)

    @kernel
    def search(
        operands: Operands,
        vocabulary: Vocabulary,
        postings: Postings,
        orders: RowOrders,
        has_negative: bool,
        query_indices: Ints,
        walk: Walk,
        shortlist: Shortlist,
        guide: Collector,
        collector: Collector,
    ) -> None:
        """`guide` collects upper bounds, which give a limit before any row has been measured."""
        queries, points, sides = operands
        for i in range(query_indices.size):
            query, (start, stop) = query_indices[i], span(queries, i)
            own = size(sides.of_queries, start, stop, power)
            is_usual = start == stop or (is_moderate(own) and stop - start < MOST_TERMS)
            begin(collector, 0, query, np.inf)
            begin(guide, 0, query, np.inf)

            # Rows of extreme size are all measured, and for such a query so are the others.
            for at in range(orders.extremes.size + (0 if is_usual else orders.by_size.size)):
                beyond = at - orders.extremes.size
                row = orders.extremes[at] if beyond < 0 else orders.by_size[beyond]
                listed = _append(shortlist, as_index(0), row, np.inf, 0.0)
                measure_listed(shortlist, listed, np.inf, operands, i, own, query, collector)
            if not is_usual:
                finish(collector, 0, query)
                continue

            terms = start_walk(
                walk, vocabulary, postings, sides.of_queries, start, stop, power, own
            )
            margin, length = rounding(terms), 1.0 if ignores_length else sqrt(own)
            is_signed = has_negative or _has_negative(sides.of_queries.values, start, stop)
            first, listed, limit = as_index(0), as_index(0), worst(collector, 0)
            alpha, beta = least_product(limit, own)
            while terms and first < orders.by_rank.size:
                end = first + minimum(maximum(3 * first, _FIRST_BLOCK), BLOCK)
                end = minimum(end, orders.by_rank.size)
                least = _least_cosine(alpha, beta, orders.lengths[first], orders.lengths[end - 1])
                needed = least / length - margin
                if needed > 1:
                    first = end
                    continue
                found, skipped, upcoming = accumulate(walk, terms, postings, first, end, needed)
                for candidate in range(found):
                    rank, cosine, doubt = take_candidate(walk, candidate, skipped, postings, first)
                    other = 1.0 if ignores_length else orders.lengths[unsigned(rank)]
                    most = (cosine + margin + doubt) * length * other
                    if most < alpha + beta * other**2:
                        continue
                    row = orders.by_rank[unsigned(rank)]
                    listed = _append(shortlist, listed, row, most, other**2)
                    if guide.output.k:
                        least = (cosine - margin - doubt * is_signed) * length * other
                        bound = most_distance(least, (own + other**2) * (1 + MARGIN))
                        offer(guide, 0, query, bound, row)
                    if listed == shortlist.rows.size:
                        measure_listed(shortlist, listed, limit, operands, i, own, query, collector)
                        listed = as_index(0)
                    limit = minimum(worst(guide, 0), worst(collector, 0))
                    alpha, beta = least_product(limit, own)
                first = upcoming
            measure_listed(shortlist, listed, limit, operands, i, own, query, collector)

            # Rows that share nothing come in the order of their distance.
            at = as_index(0)
            while at < orders.by_size.size:
                row, distance = orders.by_size[at], most_distance(0.0, own + orders.sizes[at])
                if distance > worst(collector, 0):
                    break
                if not wants(collector, 0, distance, row):  # nor any later row of this size
                    at = first_above(orders.sizes, at, orders.sizes.size, orders.sizes[at])
                    continue
                if are_disjoint(queries, i, points, row, sides):
                    listed = _append(shortlist, as_index(0), row, np.inf, 0.0)
                    measure_listed(shortlist, listed, np.inf, operands, i, own, query, collector)
                at += 1
            finish(collector, 0, query)

    return search
