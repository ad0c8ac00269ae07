"""A BVH for each part of the points, all in one set of arrays and searched by the same kernels.

The root of part p is node p.
"""

from typing import Self

import numpy as np

from nearfit.core.arrays import Array, Ints
from nearfit.neighbours.collector.result_set import Constraints
from nearfit.neighbours.methods.bvh.morton import morton_order
from nearfit.neighbours.methods.bvh.tree import BVH
from nearfit.neighbours.methods.duplicates.rows import find_duplicates_in_parts
from nearfit.neighbours.methods.sorting import by_part, run_offsets
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.dense import DensePoints

_TO_SORT = 256  # the fewest queries that repay sorting
_MOST_TIED = 8  # queries that may share a Morton key


class Forest(BVH):
    has_parts = True
    block = 32_768
    _by_part: tuple[Ints, Ints] | None = None  # `by_part` of a batch's queries, if they are many

    @classmethod
    def build_parts(cls, metric: BaseMetric, points: PointSet, offsets: Ints, threads: int) -> Self:
        rows = np.ascontiguousarray(points.array)
        representatives, next_duplicate = find_duplicates_in_parts(rows, offsets, by_value=True)
        roots = offsets if representatives is None else np.searchsorted(representatives, offsets)
        held, arrays = cls.arrange(metric, rows, representatives, roots, threads)
        arrays |= {"next_duplicate": next_duplicate, "offsets": offsets}
        return cls(metric, DensePoints(held), arrays)

    def for_constraints(self, constraints: Constraints, queries: int, threads: int) -> Self:
        ready = super().for_constraints(constraints, queries, threads)
        if queries < _TO_SORT:
            return ready
        offsets, parts = self.arrays["offsets"], constraints.parts
        order, firsts = by_part(parts, len(offsets) - 1, threads)
        asked = np.diff(firsts)
        # A chunk is sorted in the cache, but the queries of a large part must be sorted together.
        return ready._replace(
            _by_part=(order, firsts),
            _sorts_chunks=asked @ asked < queries * self.block / 4,
            _density=queries / max(int(np.diff(offsets) @ (asked > 0)), 1),
            block=self.block,
        )

    def query_order(self, queries: PointSet, threads: int) -> Array | None:
        if self._by_part is None:
            return None
        order, firsts = self._by_part
        return order if self._sorts_chunks else self._sorted(queries, firsts, order, threads)

    def _chunk_order(self, queries: PointSet, parts: Ints) -> Array | None:
        return self._sorted(queries, run_offsets(parts), None, 1) if self._sorts_chunks else None

    def _sorted(self, queries: PointSet, firsts: Ints, rows: Ints | None, threads: int) -> Array:
        # Latitude and longitude give as good an order, which spares projecting places twice.
        placed = queries.array if self.metric.axes else self._placed(queries.array, threads)
        return morton_order(placed, _MOST_TIED, threads, firsts, rows)[0]
