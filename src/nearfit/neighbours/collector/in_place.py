"""Collecting straight into the results, for a method whose candidates come almost in order.

An insertion sort then has almost nothing to move, and a query needs no slot of scratch space.
"""

from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import as_index, minimum, rolled, unsigned
from nearfit.neighbours.collector.result_set import Collector, ResultArrays, is_other, limit_for
from nearfit.neighbours.collector.results import EMPTY
from nearfit.neighbours.collector.sort import Candidates, copy, precedes, sort


class Rules(NamedTuple):
    """The constraints that can be applied in place: all but masks, groups and times."""

    limits: Floats
    own_rows: Ints
    later_only: bool
    next_duplicate: Array


def rules_of(collector: Collector) -> Rules:
    limits, own_rows, later_only, *_ = collector.constraints
    return Rules(limits, own_rows, later_only, collector.next_duplicate)


@inline
def own_row(rules: Rules, query: int) -> Any:
    """The row that a query leaves out, or -1."""
    return rules.own_rows[unsigned(query)] if rules.own_rows.size else -1


@inline
def _insert(distances: Floats, rows: Ints, start: int, at: int, distance: float, row: int) -> None:
    """Put a pair at `at`, or as far before it as it belongs."""
    while at > start and precedes(
        distance, row, distances[unsigned(at - 1)], rows[unsigned(at - 1)]
    ):
        here, before = unsigned(at), unsigned(at - 1)
        distances[here], rows[here] = distances[before], rows[before]
        at -= 1
    distances[unsigned(at)], rows[unsigned(at)] = distance, row


@inline
def place(
    output: ResultArrays, rules: Rules, query: int, found: int, distance: float, row: int
) -> int:
    """Offer `row` and its copies to a query that has `found` points.

    Returns their new number. With k = 0 they are left for `sort_hits`.
    """
    if distance > limit_for(rules.limits, query):
        return found
    k, distances, rows = output.k, output.distances, output.rows
    own = own_row(rules, query)
    while row >= 0:
        if is_other(row, own, rules.later_only):
            if k:
                at = query * k + minimum(found, k - 1)
                if found == k and precedes(distances[at], rows[at], distance, row):
                    break
                _insert(distances, rows, query * k, at, distance, row)
                found = minimum(found + 1, k)
            else:
                at, found = output.offsets[unsigned(query)] + found, found + 1
                if at < output.offsets[unsigned(query + 1)]:
                    distances[unsigned(at)], rows[unsigned(at)] = distance, row
        row = rules.next_duplicate[unsigned(row)] if rules.next_duplicate.size else -1
    return found


@inline
def close(output: ResultArrays, rules: Rules, query: int, found: int) -> Any:
    """Finish a query. Returns its k-th distance, or else its limit."""
    k = output.k
    if not k:
        output.counts[unsigned(query)] = found
    elif found == k:
        return float(output.distances[unsigned(query * k + k - 1)])
    while found < k:
        rolled()
        at, found = unsigned(query * k + found), found + 1
        output.distances[at], output.rows[at] = np.inf, EMPTY
    return limit_for(rules.limits, query)


def sort_hits(collector: Collector, query_indices: Ints) -> None:
    """Sort the hits of each of these queries that had room for them all."""
    _sort_hits(collector.output, query_indices, (collector.distances, collector.rows))


@kernel
def _sort_hits(output: ResultArrays, query_indices: Ints, spare: Candidates) -> None:
    results = output.distances, output.rows
    for query in query_indices:
        found, at = output.counts[query], output.offsets[query]
        if 1 < found <= output.offsets[query + 1] - at:
            sort(results, at, found, spare, as_index(0))
            copy(spare, as_index(0), results, at, found)
