"""What all search methods have in common."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from nearfit.core.arrays import Array, Ints, read_only
from nearfit.core.jit.decorators import inline
from nearfit.core.lazy import lazy
from nearfit.core.simd import for_kernel
from nearfit.neighbours.collector.result_set import Collector, Constraints, begin, finish
from nearfit.neighbours.methods.duplicates.rows import NO_DUPLICATES
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.points.base import PointSet

MethodName = Literal["tree", "filter", "scan"]

SAMPLED = 16
"""What `SearchMethod.sampled` gives holds one point in this many."""

TILE_BYTES = 24_000
"""A tile of points stays in the first-level cache while a scan takes all its queries to it."""


class Cost(NamedTuple):
    """Nanoseconds to build, and for one query on one thread. Only their proportions matter."""

    build: float
    query: float


def expected_updates(count: int, k: int) -> float:
    """How often the best k so far change, as `count` points come in no particular order."""
    return k * (1 + math.log(max(count / k, 1)))


def reranking_cost(metric: BaseMetric, count: int, k: int) -> float:
    """The nanoseconds of measuring what tight bounds leave of such points, fitted to timings."""
    return expected_updates(count, k) * (25 + 2.5 * metric.cost)


@inline
def begin_all(collector: Collector, query_indices: Ints) -> None:
    """Give each query the slot of its place, in a method that `interleaves`."""
    for slot in range(query_indices.size):
        begin(collector, slot, query_indices[slot], np.inf)


@inline
def finish_all(collector: Collector, query_indices: Ints) -> None:
    for slot in range(query_indices.size):
        finish(collector, slot, query_indices[slot])


class Replaceable:
    def _replace(self, **changes: Any) -> Self:
        """A shallow copy with some attributes changed. `copy.copy` would slow small searches."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), **changes)
        return other


class SearchMethod(Replaceable):
    """An unchanging structure over some points, which finds candidates for a collector."""

    name: ClassVar[MethodName]
    """What users call this kind of method."""
    layout: ClassVar[int] = 1
    """Raise this when `arrays` change their meaning. A saved structure is then built anew."""
    block: ClassVar[int] = 8192
    """The most queries to take in one call of `search`."""
    interleaves: ClassVar[bool] = False
    """Whether those are all under way at once, each in its own slot of the collector."""
    has_parts: ClassVar[bool] = False
    """Whether it has `build_parts`."""
    set_up: ClassVar[float] = 1e4
    """The nanoseconds of Python in a call of `search`, for which other threads must wait."""

    def __init__(self, metric: BaseMetric, points: PointSet, arrays: dict[str, Array]) -> None:
        """`arrays` come from `build` or from a file. `positions` gives the order of `points`."""
        self.metric, self.points = metric, points
        self.arrays = {name: read_only(array) for name, array in arrays.items()}
        self.coordinates = for_kernel(points.array)
        self.next_duplicate = self.arrays.get("next_duplicate", NO_DUPLICATES)

    @classmethod
    def build(cls, metric: BaseMetric, points: PointSet, threads: int, borrow: bool) -> Self:
        """Arrange `points`. Unless it may `borrow` them, the result shares no memory with them."""
        return cls(metric, points.owned(threads, borrow), {})

    @classmethod
    def build_parts(cls, metric: BaseMetric, points: PointSet, offsets: Ints, threads: int) -> Self:
        """Arrange each part, the rows `offsets[p]:offsets[p + 1]`, which may be none.

        A query then finds only the points of the part that `Constraints.parts` gives it.
        """
        raise NotImplementedError

    @staticmethod
    def estimate(metric: BaseMetric, count: int, dim: int, intrinsic_dim: float, k: int) -> Cost:
        """The cost for `count` points of `dim` columns, which fill `intrinsic_dim` dimensions."""
        raise NotImplementedError

    def search(
        self, metric: BaseMetric, queries: PointSet, query_indices: Ints, collector: Collector
    ) -> None:
        """Offer each query every point that may matter to it.

        `metric` is this method's own, prepared for the batch. The collector knows the queries by
        `query_indices`.
        """
        raise NotImplementedError

    def positions(self) -> Array | None:
        """Where each row stands in `points`, unless that is the row itself."""
        return None

    def points_by_row(self, threads: int) -> PointSet:
        """The points as they were given to `build`."""
        positions = self.positions()
        return self.points if positions is None else self.points.take(positions, threads)

    def positions_of(self, rows: Ints) -> Array:
        """Where some rows stand in `points`. Only the first call looks at all of them."""
        return rows if self._positions is None else self._positions[rows]

    @lazy
    def _positions(self) -> Array | None:
        return self.positions()

    @lazy
    def cost(self) -> float:
        """Roughly the most nanoseconds that one query takes."""
        count, dim = self.points.count, self.points.dim
        intrinsic_dim = math.inf if self.points.takes_text else dim
        return self.estimate(self.metric, count, dim, intrinsic_dim, 1).query

    @property
    def lone_cost(self) -> float:
        """The same for a query by itself, which cannot share the reading of memory with others."""
        return self.cost

    def distances_per_query(self) -> float:
        """Roughly how many distances one query computes, under a costly metric."""
        return self.points.count

    # The rest are ways to go faster, which a method may do without.

    def for_constraints(self, constraints: Constraints, queries: int, threads: int) -> Self:
        """This method, made ready to prune by `constraints` for so many queries."""
        return self

    def query_copies(self, queries: PointSet) -> tuple[Ints, Ints] | None:
        """`distinct_rows` of queries that are not dense rows, if enough of them are copies."""
        return None

    def query_order(self, queries: PointSet, threads: int) -> Array | None:
        """The order in which to take the queries, if it matters."""
        return None

    def bind(
        self, queries: PointSet, query_indices: Ints, collector: Collector
    ) -> Callable[[], None]:
        """A call of `search` that can be repeated as the coordinates of `queries` change."""
        return partial(self.search, self.metric, queries, query_indices, collector)

    def split(self, count: int) -> "list[SearchMethod]":
        """Up to `count` methods that share these points out between them."""
        return [self]

    def sampled(self) -> "SearchMethod | None":
        """This method over an even sample of its points, if a limit from one speeds it up."""
        return None
