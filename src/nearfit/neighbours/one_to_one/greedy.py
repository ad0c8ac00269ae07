"""The matching of one call: by shortlists, and by the chain once that is the quicker."""

import time

import numpy as np

from nearfit.core.arrays import Ints, read_only
from nearfit.core.errors import Translation
from nearfit.core.hashing import distinct_rows
from nearfit.neighbours.collector.constraints import by_query, of_queries
from nearfit.neighbours.collector.result_set import Constraints
from nearfit.neighbours.collector.results import Neighbours
from nearfit.neighbours.conditions.partition import Partition
from nearfit.neighbours.dynamic.segments import Snapshot
from nearfit.neighbours.methods.duplicates.points import codes_of
from nearfit.neighbours.one_to_one.chain import Remainder, chain_cost, match_by_chain
from nearfit.neighbours.one_to_one.ledger import Ledger, empty_ledger
from nearfit.neighbours.one_to_one.shortlists import Shortlists
from nearfit.neighbours.points.base import PointSet

_PATIENCE = 1e8  # nanoseconds: a job that is done by then need not compile the chain


def match_greedily(
    snapshot: Snapshot,
    searched: Snapshot | Partition,
    queries: PointSet,
    constraints: Constraints,
    k: int,
    threads: int,
) -> Neighbours:
    """Each query's partners, of which it takes up to `k`. No point is the partner of two."""
    is_free = np.zeros(snapshot.next_id, bool)
    is_free[snapshot.ids() if isinstance(searched, Snapshot) else searched.entries()[0]] = True
    if constraints.allowed.size:
        is_free &= constraints.allowed
    ledger = empty_ledger(queries.count, k, is_free)

    def search(chosen: Ints, length: int) -> Neighbours:
        own = of_queries(constraints, chosen)
        if ledger.filled.any():
            own = own._replace(allowed=read_only(is_free.copy()))
        with Translation(rows={"queries": chosen.item}):
            return searched.nearest(queries.take(chosen, threads), own, length, threads)

    lists = Shortlists(ledger, _alike(queries, constraints), search)
    metric, spent, rounds = snapshot.recipe.metric, 0.0, 0
    while not lists.is_done:
        if spent > _PATIENCE:
            waiting, free = lists.waiting(), int(np.count_nonzero(is_free))
            encoded = snapshot.segments[0].structure.method.metric  # which knows what it costs
            if spent > chain_cost(encoded, queries.dim, k * len(waiting), len(waiting), free) / 2:
                sides = _remainders(
                    snapshot, searched, queries, constraints, waiting, ledger, threads
                )
                match_by_chain(ledger, metric, *sides, constraints, threads)
                break
        start = time.perf_counter_ns()
        lists.advance()
        spent += (time.perf_counter_ns() - start) * bool(rounds)  # the first may have compiled
        rounds += 1
    return Neighbours(ledger.distances, ledger.rows)


def _alike(queries: PointSet, constraints: Constraints) -> Ints:
    """Numbers from 0 that are equal for queries at one place and under the same conditions."""
    codes = codes_of(queries)
    if codes.max(initial=-1) + 1 < len(codes) and (conditions := by_query(constraints)):
        keys = np.column_stack([codes, *(each.view(np.int64) for each in conditions)])
        codes = distinct_rows(keys)[1]
    return codes


def _remainders(
    snapshot: Snapshot,
    searched: Snapshot | Partition,
    queries: PointSet,
    constraints: Constraints,
    waiting: Ints,
    ledger: Ledger,
    threads: int,
) -> tuple[Remainder, Remainder]:
    if isinstance(searched, Snapshot):
        ids = np.flatnonzero(ledger.is_free)
        parts, query_parts = np.zeros_like(ids), np.zeros_like(waiting)
    else:
        ids, parts = searched.entries()
        ids, parts = ids[ledger.is_free[ids]], parts[ledger.is_free[ids]]
        waiting = waiting[np.argsort(constraints.parts[waiting], kind="stable")]
        query_parts = constraints.parts[waiting]
    return (
        Remainder(queries.take(waiting, threads), waiting, query_parts),
        Remainder(snapshot.points_of_living(ids, threads), ids, parts),
    )
