"""From labels and times to what is searched: a snapshot, or a partition of its points."""

from typing import Any

import numpy as np

from nearfit.neighbours.collector.constraints import plain
from nearfit.neighbours.collector.result_set import Constraints
from nearfit.neighbours.conditions.labels import read_labels
from nearfit.neighbours.conditions.partition import Partition
from nearfit.neighbours.conditions.times import read_times, spans_of
from nearfit.neighbours.dynamic.segments import Snapshot
from nearfit.neighbours.methods.parts import by_part


def arrange(
    snapshot: Snapshot, queries: int, given: dict[str, Any], constraints: Constraints, threads: int
) -> tuple[Snapshot | Partition, Constraints]:
    """What to search, and under which constraints, to meet `by` and `valid` as well."""
    count = snapshot.next_id
    codes, parts = np.zeros(count, np.int64), np.zeros(queries, np.int64)
    if "query_by" in given:
        codes, parts = read_labels(given["by"], given["query_by"], count, queries)
    elif "by" in given:
        codes = read_labels(given["by"], [], count, 0)[0]
        parts = codes[constraints.own_rows]
    if "at" in given:
        at = read_times(given["at"], "at", queries, "queries")
        starts, stops = (read_times(given[n], n, count, "points") for n in ("valid[0]", "valid[1]"))
        spans, times = spans_of(starts, stops, at, count), np.broadcast_to(at.keys(), queries)
        constraints = constraints._replace(
            spans=plain(spans, np.int64), times=plain(times, np.int64)
        )
    if not queries:
        return snapshot, constraints
    ids = snapshot.ids()
    ids = ids[codes[ids] >= 0]
    labels = max(codes.max(initial=0), parts.max(initial=0)) + 2
    order, offsets = by_part(codes[ids] + 1, labels)
    partition = Partition(snapshot, ids[order], offsets, threads)
    return partition, constraints._replace(parts=plain(parts + 1, np.int64))
