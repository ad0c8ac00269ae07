"""The searches behind a `KDTree`, on arguments that it has already read."""

import math
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.lazy import lazy
from nearfit.core.threads import thread_count
from nearfit.neighbours.collector.results import Hits
from nearfit.neighbours.index import Index
from nearfit.neighbours.metrics.formulas import STEPS
from nearfit.scipy import pair_counts, small_scan
from nearfit.scipy.conventions import as_lists, norm
from nearfit.scipy.pair_searches import by_searching
from nearfit.scipy.small_scan import BY_ROW, LATER_BY_ROW, NEAREST_FIRST


class Searcher:
    """Points in a box. Their first few small searches are scans, and the others use an `Index`."""

    def __init__(self, points: Floats, boxsize: Floats | None) -> None:
        self.points = points
        self.box: Floats | None = None  # as an `Index` takes it, with inf for an open axis
        if boxsize is not None and boxsize.any():
            self.box = np.where(boxsize > 0, boxsize, np.inf)
        self._indexes: dict[float, Index] = {}  # by p
        self._scan_budget = small_scan.BUDGET

    def __reduce__(self) -> tuple[Any, ...]:
        """Without what was built from the points, which would hold them several times over."""
        return Searcher, (self.points, self.box)

    def wrapped(self, points: Floats) -> Floats:
        """Other points, moved into this box."""
        if (box := self.box) is None:
            return points
        # Twice, since a tiny negative number wraps to the side itself.
        return np.where(np.isinf(box), points, np.mod(np.mod(points, box), box))

    def nearest(
        self, queries: Floats, k: int, bound: float, p: float, threads: int
    ) -> tuple[Floats, Ints]:
        """The k nearest that are closer than `bound`, filled up with inf and `len(points)`."""
        count = len(self.points)
        if bound == 0 or not count:
            return np.full((len(queries), k), np.inf), np.full((len(queries), k), count)
        if k > count:
            distances, rows = self.nearest(queries, count, bound, p, threads)
            padding = (0, 0), (0, k - count)
            distances = np.pad(distances, padding, constant_values=np.inf)
            return distances, np.pad(rows, padding, constant_values=count)
        limit = bound if bound == math.inf else math.nextafter(bound, 0)
        if (hits := self._scan(queries, limit, p, NEAREST_FIRST, k)) is not None:
            return hits.distances.reshape(-1, k), hits.indices.reshape(-1, k)
        index = self._index(p, threads)
        if limit == math.inf:
            return index.nearest(queries, k, threads=threads)
        distances, rows = index.nearest(queries, k, max_distance=limit, threads=threads)
        return distances, np.minimum(rows, count, out=rows)

    def hits_within(self, queries: Floats, r: float, p: float) -> Hits:
        if (scanned := self._scan(queries, r, p, NEAREST_FIRST)) is not None:
            return scanned
        threads = thread_count(None)
        hits = self._index(p, threads).within(queries, r, threads=threads)
        assert isinstance(hits, Hits)
        return hits

    def rows_within(
        self, queries: Floats, r: Floats | float, p: float, threads: int, by_row: bool
    ) -> list[list[int]]:
        """A list of rows for each query: rising if `by_row`, or else nearest first."""
        if (scanned := self._scan(queries, r, p, BY_ROW if by_row else NEAREST_FIRST)) is not None:
            is_one = len(queries) == 1
            return [scanned.indices.tolist()] if is_one else as_lists(scanned, needs_sorting=False)
        hits = self._index(p, threads).within(_unbatched(queries), r, threads=threads)
        if isinstance(hits, Hits):
            return as_lists(hits, needs_sorting=by_row)
        return [(np.sort(hits.indices) if by_row else hits.indices).tolist()]

    def count_within(self, queries: Floats, r: Floats | float, p: float, threads: int) -> Ints:
        if (scanned := self._scan(queries, r, p, BY_ROW)) is not None:
            return scanned.counts
        return np.asarray(self._index(p, threads).count(_unbatched(queries), r, threads=threads))

    def pairs(self, r: float, p: float) -> Ints:
        if (hits := self._scan(self.points, r, p, LATER_BY_ROW)) is not None:
            return np.column_stack([np.arange(len(hits)).repeat(hits.counts), hits.indices])
        threads = thread_count(None)
        return self._index(p, threads).pairs(r, threads=threads)

    def pair_histogram(
        self, other: "Searcher", edges: Floats, p: float, weights: pair_counts.Weights
    ) -> Array:
        """The weight of the pairs in each bin. `other` lies in the same box."""
        threads = thread_count(None)
        if p in STEPS and self._tree and other._tree:
            trees = self._tree, other._tree
            return pair_counts.by_two_trees(trees, weights, edges, p, self.box, threads)
        index = other._index(p, threads)
        return by_searching(self.points, index, norm(p, self.box), weights, edges, threads)

    @lazy
    def _tree(self) -> pair_counts.Tree | None:
        return pair_counts.build_tree(self.points, self.box)

    def _index(self, p: float, threads: int) -> Index:
        p = float(p)
        if (index := self._indexes.get(p)) is None:
            index = self._indexes[p] = Index(self.points, norm(p, self.box), threads=threads)
        return index

    def _scan(self, queries: Floats, limit: Any, p: float, order: int, k: int = 0) -> Hits | None:
        """The answer, if a scan gives it in less time than an `Index` would take to build."""
        if self._indexes or self.box is not None or not isinstance(limit, float | int):
            return None
        self._scan_budget -= small_scan.cost(self.points, queries)
        if self._scan_budget <= 0:
            return None
        return small_scan.scan(self.points, queries, limit, p, k, order)


def _unbatched(queries: Floats) -> Floats:
    """A lone query as one point, for which an `Index` has a quicker path."""
    return queries[0] if len(queries) == 1 else queries
