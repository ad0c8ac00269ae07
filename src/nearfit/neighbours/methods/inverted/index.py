"""The search method of sparse rows."""

from typing import Self

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.lazy import lazy
from nearfit.neighbours.collector.result_set import Collector, make_collector
from nearfit.neighbours.methods.base import Cost, SearchMethod, expected_updates
from nearfit.neighbours.methods.duplicates.points import repeated_queries, spans_to_hold
from nearfit.neighbours.methods.inverted.accumulate import make_block, make_terms
from nearfit.neighbours.methods.inverted.backlog import Rows, make_backlog
from nearfit.neighbours.methods.inverted.postings import Postings, invert
from nearfit.neighbours.methods.inverted.search import (
    Lists,
    RowOrders,
    SparseScratch,
    search_kernel,
)
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.metrics.formulas import TINY
from nearfit.neighbours.metrics.sparse.rows import SparseMetric
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.sparse import SparsePoints
from nearfit.neighbours.points.vocabulary import Vocabulary


class InvertedIndex(SearchMethod):
    """Lists of the rows that have each column, from which products are estimated."""

    name = "filter"
    block = 1024

    def __init__(self, metric: BaseMetric, points: PointSet, arrays: dict[str, Array]) -> None:
        super().__init__(metric, points, arrays)
        kinds = Vocabulary, Postings, RowOrders
        parts = (kind._make(self.arrays[name] for name in kind._fields) for kind in kinds)
        self._lists = Lists._make([*parts, bool(self.arrays["is_signed"][0])])

    @classmethod
    def build(cls, metric: BaseMetric, points: PointSet, threads: int, borrow: bool) -> Self:
        assert isinstance(metric, SparseMetric) and isinstance(points, SparsePoints)
        points, overlap = points.owned(), metric.overlap
        rows, next_duplicate = spans_to_hold(points)
        sizes = points.sizes(overlap.power)
        is_moderate = ((sizes > TINY) & (sizes < 1 / TINY))[rows]
        is_usual = is_moderate | (points.lengths()[rows] == 0)
        capped = np.minimum(sizes, overlap.saturation)
        by_size = _sorted_by(capped, rows[is_usual])
        lengths = np.ones(points.count) if overlap.ignores_length else np.sqrt(sizes)
        # The best products are those with long rows, and meeting them early sets a tight limit.
        by_rank = _sorted_by(-lengths if metric.may_be_negative else lengths, rows[is_moderate])
        orders = RowOrders(by_rank, lengths[by_rank], by_size, capped[by_size], rows[~is_usual])
        vocabulary, postings = invert(points[by_rank].owned(), overlap.power, sizes[by_rank])
        arrays = vocabulary._asdict() | postings._asdict() | orders._asdict()
        is_signed = np.array([points.entries.values.min(initial=0) < 0])
        arrays |= {"next_duplicate": next_duplicate, "is_signed": is_signed}
        return cls(metric, points, arrays)

    @staticmethod
    def estimate(metric: BaseMetric, count: int, dim: int, intrinsic_dim: float, k: int) -> Cost:
        measured = count / 1000 + expected_updates(count, k)
        return Cost(2e5 + 7 * count * metric.cost, 500 + measured * metric.cost)

    @lazy
    def cost(self) -> float:
        lists = np.diff(self.arrays["starts"]).astype(float)
        # A query that is like the rows has a term as often as they do.
        walked = float((lists * lists).sum()) / max(self.points.count, 1)
        return 1000 + walked + (20 + len(self.arrays["extremes"])) * self.metric.cost

    def query_copies(self, queries: PointSet) -> tuple[Ints, Ints] | None:
        return repeated_queries(queries)

    def search(
        self, metric: BaseMetric, queries: PointSet, query_indices: Ints, collector: Collector
    ) -> None:
        assert isinstance(metric, SparseMetric) and isinstance(queries, SparsePoints)
        rows, sides, _ = metric.operands(self.points, queries)
        scratch = SparseScratch(
            make_terms(int(queries.lengths().max(initial=0))),
            make_block(self.points.count),
            make_backlog(collector.output.k, metric.overlap),
            make_collector(collector.constraints, collector.output, self.next_duplicate, 1, 0),
        )
        search, both = search_kernel(metric.overlap), Rows(rows, self.coordinates, sides)
        search(both, self._lists, query_indices, scratch, collector)


def _sorted_by(keys: Floats, rows: Array) -> Array:
    return rows[np.argsort(keys[rows], kind="stable")]
