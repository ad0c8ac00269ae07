"""The search method for strings, which builds its scan and its tables as searches call for them."""

import math
import threading
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import Self

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.neighbours.collector.result_set import Collector, Constraints
from nearfit.neighbours.methods.base import Cost, SearchMethod, expected_updates
from nearfit.neighbours.methods.duplicates.points import repeated_queries, spans_to_hold
from nearfit.neighbours.methods.sorting import mean_size
from nearfit.neighbours.methods.strings.pieces import MOST_PIECES, Pieces
from nearfit.neighbours.methods.strings.planes import BLOCK, Planes, scan_kernel
from nearfit.neighbours.methods.strings.probing import probe_call
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.metrics.text.distances import StringMetric
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.strings import StringPoints

_SIZES = 1, 2, 3, 4, 8, MOST_PIECES  # the numbers of pieces that tables can have
# A search without a limit first tries so many edits, which answers about this share of queries.
_FIRST_TRY, _FIRST_TRY_SUCCESS = 2, 0.1
_SCANS_A_PIECE = 40  # about how many queries are scanned in the time that a piece takes to build
_SCAN_SPEEDUP = 40  # over measuring each pair
_PROBE_SPEEDUP = 400  # over the scan, with one piece


class _Structures:
    """What has been built so far."""

    def __init__(self, points: StringPoints, rows: Array, offsets: Ints | None) -> None:
        self._points, self._rows, self._offsets = points, rows, offsets
        self._building = threading.Lock()
        self._planes: Planes | None = None
        self._tables: dict[int, Pieces] = {}
        self._demand: defaultdict[int, float] = defaultdict(float)  # queries, by number of pieces

    def planes(self) -> Planes:
        with self._building:
            if self._planes is None:
                self._planes = Planes.of(self._points, self._rows, self._offsets)
        return self._planes

    def table(self, edits: float, queries: float, threads: int) -> Pieces | None:
        """A table, once the queries that it would have served have taken as long as its build."""
        if edits >= MOST_PIECES:
            return None
        pieces = _SIZES[bisect_right(_SIZES, edits)]
        self._demand[pieces] += queries
        is_selective = pieces <= max(3, self._points.mean_length / 2)
        is_repaid = self._demand[pieces] >= _SCANS_A_PIECE * pieces
        with self._building:
            if pieces not in self._tables and is_selective and is_repaid:
                self._tables[pieces] = Pieces.of(self._points, self._rows, pieces, threads)
        return self._tables.get(pieces)


class StringFilter(SearchMethod):
    """Queries that allow few edits probe tables of pieces, and the others scan bit planes."""

    name = "filter"
    has_parts = True  # which are only scanned
    metric: StringMetric
    points: StringPoints
    _tables: Sequence[Pieces] = ()
    """Those that serve the search at hand, from the fewest pieces to the most."""

    def __init__(self, metric: BaseMetric, points: PointSet, arrays: dict[str, Array]) -> None:
        super().__init__(metric, points, arrays)
        self._structures = _Structures(self.points, self.arrays["rows"], arrays.get("offsets"))

    @classmethod
    def build(cls, metric: BaseMetric, points: PointSet, threads: int, borrow: bool) -> Self:
        points = points.owned(threads, borrow)
        rows, next_duplicate = spans_to_hold(points)
        return cls(metric, points, {"rows": rows, "next_duplicate": next_duplicate})

    @classmethod
    def build_parts(cls, metric: BaseMetric, points: PointSet, offsets: Ints, threads: int) -> Self:
        rows = np.arange(points.count, dtype=np.int32)
        return cls(metric, points.owned(threads, True), {"rows": rows, "offsets": offsets})

    @staticmethod
    def estimate(metric: BaseMetric, count: int, dim: int, intrinsic_dim: float, k: int) -> Cost:
        measured = expected_updates(count, k) + count / _SCAN_SPEEDUP
        return Cost(1e5 + 30 * count, 200 + measured * metric.cost)

    def query_copies(self, queries: PointSet) -> tuple[Ints, Ints] | None:
        return repeated_queries(queries)

    def for_constraints(self, constraints: Constraints, queries: int, threads: int) -> Self:
        if constraints.parts.size:
            size = int(mean_size(self.arrays["offsets"], constraints.parts))
            return self._replace(cost=self.estimate(self.metric, size, 0, 0, 1).query)
        if not self.metric.counts_edits:
            return self
        tables, cost = {}, 0.0
        for edits, count in _queries_by_edits(constraints.limits, queries).items():
            tried, share = (_FIRST_TRY, _FIRST_TRY_SUCCESS) if edits == math.inf else (edits, 1)
            if table := self._structures.table(tried, share * count, threads):
                tables[len(table.rows)] = table
            is_served = table and edits < math.inf
            cost = max(cost, self.cost * ((edits + 1) ** 2 / _PROBE_SPEEDUP if is_served else 1))
        if not tables:
            return self
        return self._replace(_tables=[tables[n] for n in sorted(tables)], cost=200 + cost)

    def search(
        self, metric: BaseMetric, queries: PointSet, query_indices: Ints, collector: Collector
    ) -> None:
        assert isinstance(queries, StringPoints)
        alignment, points = self.metric.alignment, self.points
        spans, space, _ = metric.operands(points, queries)
        arguments = space, query_indices, collector, (pending := np.ones(len(queries), bool))
        for table in self._tables:
            probe_call(alignment, table, points, queries)(*arguments, table is self._tables[-1])
        if pending.any():
            planes, carries = self._structures.planes(), np.empty(queries.longest * BLOCK, np.uint8)
            scan = scan_kernel(alignment, planes.words.shape[1])
            scan(planes, self.coordinates, spans, *arguments, carries)


def _queries_by_edits(limits: Floats, queries: int) -> dict[float, int]:
    """How many queries allow each number of edits, from the fewest."""
    if limits.size == 1:
        return {limits.item(): queries}
    edits, counts = np.unique(np.floor(limits), return_counts=True)
    return dict(zip(edits.tolist(), counts.tolist(), strict=True))
