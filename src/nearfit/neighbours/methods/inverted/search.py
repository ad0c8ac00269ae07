"""One query's search: first the rows that share a column with it, and then the others."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import as_index, maximum, minimum, prefetch, rolled, sqrt, unsigned
from nearfit.neighbours.collector.result_set import Collector, begin, finish, offer, wants, worst
from nearfit.neighbours.methods.inverted.accumulate import (
    BLOCK,
    MOST_TERMS,
    BlockSums,
    Terms,
    accumulate,
    find_terms,
    take_candidate,
)
from nearfit.neighbours.methods.inverted.backlog import (
    Backlog,
    Rows,
    SparseQuery,
    append,
    measuring_kernel,
)
from nearfit.neighbours.methods.inverted.postings import GROUP, Postings
from nearfit.neighbours.methods.sorting import first_above
from nearfit.neighbours.metrics.sparse.formulas import MARGIN, are_disjoint, is_moderate
from nearfit.neighbours.metrics.sparse.rows import Overlap
from nearfit.neighbours.points.sparse import size, span
from nearfit.neighbours.points.vocabulary import Vocabulary

_FIRST_POSTINGS = 64  # a first block has about k postings plus so many


class RowOrders(NamedTuple):
    """The distinct rows, in the orders in which a search takes them."""

    by_rank: Array  # those in the postings
    lengths: Floats  # by rank, of the embedded rows
    by_size: Array  # all but the extremes, in the order of their distance if they share nothing
    sizes: Floats  # of those, up to the saturation
    extremes: Array  # the rows whose size is neither moderate nor 0


class Lists(NamedTuple):
    vocabulary: Vocabulary
    postings: Postings
    orders: RowOrders
    is_signed: bool  # whether any point has a negative value


class SparseScratch(NamedTuple):
    terms: Terms
    block: BlockSums
    backlog: Backlog
    guide: Collector  # of upper bounds, which give a limit before any row has been measured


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


@inline
def _fetch_candidates(lists: Lists, block: BlockSums, found: int, first: int) -> None:
    for i in range(found):
        rolled()
        prefetch(lists.orders.by_rank, first + block.rows[unsigned(i)])
        prefetch(lists.postings.signatures, (first + block.rows[unsigned(i)], 0))


@cache
def search_kernel(overlap: Overlap) -> Callable[..., None]:
    power, _, least_product, most_distance, _, ignores_length = overlap
    measure_listed = measuring_kernel(overlap)

    @inline
    def offer_sharing(
        rows: Rows, lists: Lists, query: SparseQuery, scratch: SparseScratch, collector: Collector
    ) -> None:
        """Offer the rows that share a column, and whose product may reach α + β × their size."""
        (vocabulary, postings, orders, is_signed), (terms, block, backlog, guide) = lists, scratch
        entries, (start, stop) = rows.sides.of_queries, span(rows.queries, query.row)
        count, walked, margin = find_terms(
            terms, vocabulary, postings, entries, start, stop, power, query.size
        )
        is_signed = is_signed or _has_negative(entries.values, start, stop)
        length, ranks = 1.0 if ignores_length else sqrt(query.size), orders.by_rank.size
        # Blocks start small, since every row is a candidate until there is a limit.
        smallest = ranks * (_FIRST_POSTINGS + collector.output.k) // (walked + 1)
        smallest += GROUP - smallest % GROUP
        begin(guide, 0, query.number, np.inf)
        first, listed, limit = as_index(0), as_index(0), worst(collector, 0)
        alpha, beta = least_product(limit, query.size)
        while count and first < ranks:
            end = minimum(first + minimum(maximum(3 * first, smallest), BLOCK), ranks)
            needed = _least_cosine(alpha, beta, orders.lengths[first], orders.lengths[end - 1])
            needed = needed / length - margin
            if needed > 1:
                first = end
                continue
            own = first, end
            found, skipped, upcoming = accumulate(terms, count, postings, block, own, needed)
            _fetch_candidates(lists, block, found, first)
            for i in range(found):
                rank, cosine, doubt = take_candidate(block, i, terms, skipped, postings, first)
                other = 1.0 if ignores_length else orders.lengths[unsigned(rank)]
                most = (cosine + margin + doubt) * length * other
                if most < alpha + beta * other**2:
                    continue
                row = orders.by_rank[unsigned(rank)]
                listed = append(backlog, listed, row, most, other**2)
                if guide.output.k:
                    least = (cosine - margin - doubt * is_signed) * length * other
                    bound = most_distance(least, (query.size + other**2) * (1 + MARGIN))
                    offer(guide, 0, query.number, bound, row)
                if listed == backlog.rows.size:
                    listed = measure_listed(backlog, listed, limit, rows, query, collector)
                limit = minimum(worst(guide, 0), worst(collector, 0))
                alpha, beta = least_product(limit, query.size)
            first = maximum(upcoming - upcoming % GROUP, end)
        measure_listed(backlog, listed, limit, rows, query, collector)

    @inline
    def offer_disjoint(
        rows: Rows, orders: RowOrders, query: SparseQuery, backlog: Backlog, collector: Collector
    ) -> None:
        """Offer the rows that share no column, whose distance grows with their size."""
        at, listed = as_index(0), as_index(0)
        while at < orders.by_size.size:
            row, distance = orders.by_size[at], most_distance(0.0, query.size + orders.sizes[at])
            if distance > worst(collector, 0):
                break
            if not wants(collector, 0, distance, row):  # nor any later row of this size
                at = first_above(orders.sizes, at, orders.sizes.size, orders.sizes[at])
                continue
            if are_disjoint(rows.queries, query.row, rows.points, row, rows.sides):
                listed = append(backlog, listed, row, np.inf, 0.0)
            if listed == (collector.output.k or backlog.rows.size):
                listed = measure_listed(backlog, listed, np.inf, rows, query, collector)
            at += 1
        if listed:
            measure_listed(backlog, listed, np.inf, rows, query, collector)

    @inline
    def offer_all(
        chosen: Array, rows: Rows, query: SparseQuery, backlog: Backlog, collector: Collector
    ) -> None:
        for row in chosen:
            rolled()
            listed = append(backlog, as_index(0), row, np.inf, 0.0)
            measure_listed(backlog, listed, np.inf, rows, query, collector)

    @kernel
    def search(
        rows: Rows, lists: Lists, query_indices: Ints, scratch: SparseScratch, collector: Collector
    ) -> None:
        backlog = scratch.backlog
        for i in range(query_indices.size):
            start, stop = span(rows.queries, i)
            query_size = size(rows.sides.of_queries, start, stop, power)
            query = SparseQuery(i, query_indices[i], query_size)
            begin(collector, 0, query.number, np.inf)
            offer_all(lists.orders.extremes, rows, query, backlog, collector)
            if start == stop or (is_moderate(query.size) and stop - start < MOST_TERMS):
                offer_sharing(rows, lists, query, scratch, collector)
                offer_disjoint(rows, lists.orders, query, backlog, collector)
            else:
                offer_all(lists.orders.by_size, rows, query, backlog, collector)
            finish(collector, 0, query.number)

    return search
