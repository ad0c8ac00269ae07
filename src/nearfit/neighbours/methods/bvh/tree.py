"""The bounding-volume hierarchy (BVH): the method for few dimensions, and for many that hide a few.

Coordinates are stored by column in Morton order, so a few vector operations bound a whole leaf.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from nearfit.core.arrays import Array, Ints, read_only
from nearfit.core.jit.decorators import bound
from nearfit.core.simd import LANES
from nearfit.neighbours.collector.in_place import rules_of, sort_hits
from nearfit.neighbours.collector.result_set import Collector, Constraints
from nearfit.neighbours.methods.base import Cost, SearchMethod
from nearfit.neighbours.methods.bvh.bounds import RELATIVE_MARGIN, bound_functions
from nearfit.neighbours.methods.bvh.build import LEAF_SIZE, build_nodes, mark_groups
from nearfit.neighbours.methods.bvh.extents import Extents, are_short, sample_steps
from nearfit.neighbours.methods.bvh.keys import PacketScratch, make_packet_scratch
from nearfit.neighbours.methods.bvh.least import PACKET
from nearfit.neighbours.methods.bvh.morton import morton_order
from nearfit.neighbours.methods.bvh.nodes import Nodes, TreeQueries
from nearfit.neighbours.methods.bvh.packets import (
    MOST_K,
    most_keys,
    packet_kernel,
    selection_for,
    thread_scratch,
)
from nearfit.neighbours.methods.bvh.projection import Projection, find_projection
from nearfit.neighbours.methods.bvh.traverse import make_scratch, traversal_kernel
from nearfit.neighbours.methods.duplicates.rows import (
    find_duplicates,
    positions_by_row,
    unlike_copies,
)
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.metrics.formulas import FEW_COLUMNS, add_square
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.dense import DensePoints
from nearfit.neighbours.points.rows import take

_NO_GROUPS = read_only(np.empty((0, LANES), np.int64))
_NO_FLOATS, _NO_MARGINS = read_only(np.empty(0)), read_only(np.empty((0, 2)))
# In a small tree, a block of queries is dense enough for each thread to sort its own.
_SMALL_TREE, _SORTED_BLOCK = 16_384, 65_536
# With more points for each query than this, a packet's queries share too few candidates. Beyond the
# usual k, the number falls in proportion.
_POINTS_A_QUERY, _USUAL_K = 7, 40
# For k = 1, each dimension that points fill beyond this doubles the queries that a packet needs.
_SHARING_DIM = 5
# The fewest queries that repay each step.
_TO_MARK_GROUPS, _TO_SORT, _TO_TEST_ORDER, _TO_SORT_BY_CHUNK = 8, 256, 4096, 8192
_TO_FIND_DIM = 2048  # points


def _is_tight(metric: BaseMetric, dim: int) -> bool:
    """Whether a point's bound differs from its distance only by rounding."""
    return not metric.bound.is_loose and dim <= FEW_COLUMNS


class _Chunk(NamedTuple):
    queries: PointSet
    indices: Ints  # by which the collector knows them
    parts: Ints  # empty if there is one tree


class BVH(SearchMethod):
    name = "tree"
    block = 16_384
    # `for_constraints` sets these for a batch.
    _density = 0.0  # its queries for each point, if they are enough to be sorted
    _are_own = False  # whether they are the points themselves, whose order is known
    _sorts_chunks = False

    def __init__(self, metric: BaseMetric, points: PointSet, arrays: dict[str, Array]) -> None:
        super().__init__(metric, points, arrays)
        arrays, self.projection = self.arrays, None
        if "scale" in arrays:
            self.projection = Projection(*(arrays[name] for name in Projection._fields))
            columns, inner = arrays["columns"], 0.0
        else:
            columns = self.coordinates.T
            inner = 0.0 if metric.bound.is_loose else 1 - RELATIVE_MARGIN
        periods = _NO_FLOATS if metric.bound.box is None else metric.bound.box
        links = arrays["children"], arrays["parents"], arrays["boxes"]
        roots = len(arrays["offsets"]) - 1 if self.has_parts else 1
        self.nodes = Nodes(columns, arrays["rows"], *links, roots, _NO_GROUPS, periods, inner)
        self.height = int(arrays["height"][0])
        self._functions = bound_functions(metric.bound.norm, bool(periods.size))
        self._formulas = metric.distance, metric.bound.radius, self._functions
        self._extents = Extents(self.nodes)

    @classmethod
    def build(cls, metric: BaseMetric, points: PointSet, threads: int, borrow: bool) -> Self:
        rows = np.ascontiguousarray(points.array)
        representatives, next_duplicate = find_duplicates(rows, by_value=True)
        ends = np.array([0, len(rows if representatives is None else representatives)])
        held, arrays = cls.arrange(metric, rows, representatives, ends, threads)
        arrays["next_duplicate"] = next_duplicate
        # Copies that differ in the sign of a zero are not searched, but are kept for reading back.
        if (unlike := unlike_copies(rows, representatives, next_duplicate)).size:
            both = np.empty_like(held, shape=(len(held) + len(unlike), points.dim))
            held, arrays["unlike_copies"] = np.concatenate([held, rows[unlike]], out=both), unlike
        return cls(metric, DensePoints(held), arrays)

    @classmethod
    def arrange(
        cls, metric: BaseMetric, rows: Array, chosen: Ints | None, parts: Ints, threads: int
    ) -> tuple[Array, dict[str, Array]]:
        """The chosen rows by position, and the arrays of a tree over each part of them."""
        distinct = rows if chosen is None else rows[chosen]
        projection = find_projection(metric.bound, distinct)
        placed = projection.coordinates(metric.bound, distinct, threads) if projection else distinct
        order, depths = morton_order(placed, LEAF_SIZE, threads, parts if cls.has_parts else None)
        arrays = build_nodes(placed, order, depths, parts, threads)
        arrays["rows"] = order if chosen is None else chosen[order].astype(np.int32)
        if projection is None:  # the columns serve as the points too
            return arrays.pop("columns").T, arrays
        return take(distinct, order, threads), arrays | projection._asdict()

    def for_constraints(self, constraints: Constraints, queries: int, threads: int) -> Self:
        nodes, count = self.nodes, len(self.nodes.rows)
        if constraints.groups.size and queries >= _TO_MARK_GROUPS:
            shared = np.empty((len(nodes.children), LANES), np.int64)
            mark_groups(nodes.children, nodes.rows, self.next_duplicate, constraints.groups, shared)
            nodes = nodes._replace(groups=read_only(shared))
        elif queries < _TO_SORT:
            return self
        are_own = queries == count == constraints.own_rows.size and not self.next_duplicate.size
        sorts_chunks = count <= _SMALL_TREE and queries >= _TO_SORT_BY_CHUNK and not are_own
        return self._replace(
            nodes=nodes,
            block=_SORTED_BLOCK if sorts_chunks else self.block,
            _are_own=are_own,
            _density=queries / count,
            _sorts_chunks=sorts_chunks,
        )

    def search(
        self, metric: BaseMetric, queries: PointSet, query_indices: Ints, collector: Collector
    ) -> None:
        parts = collector.constraints.parts
        chunk = _Chunk(queries, query_indices, parts.take(query_indices) if parts.size else parts)
        if (order := self._chunk_order(queries, chunk.parts)) is not None:
            chunk = _Chunk(queries.take(order), query_indices.take(order), chunk.parts)
        if lanes := self._lanes(collector):
            left = self._search_packets(chunk, collector, lanes)
            if not len(left):
                return
            parts = chunk.parts[left] if parts.size else parts
            chunk = _Chunk(chunk.queries.take(left), chunk.indices[left], parts)
        search, *arguments = self._traversal(chunk, collector)
        search(*arguments)

    def _chunk_order(self, queries: PointSet, parts: Ints) -> Array | None:
        """An order for a chunk's queries that moves each only among those of its part."""
        return self._order(queries, 1) if self._sorts_chunks else None

    def _lanes(self, collector: Collector) -> int:
        """The most queries in a packet, or 0 if packets cannot serve."""
        constraints, k = collector.constraints, collector.output.k
        if constraints.allowed.size or constraints.groups.size or constraints.times.size:
            return 0
        if k > MOST_K or not _is_tight(self.metric, self.points.dim):
            return 0
        if self.projection and self._functions.degree > 2:  # vectors have only square roots
            return 0
        if self._density * _POINTS_A_QUERY < max(k / _USUAL_K, 1):
            return 1 if k else 0
        if k == 1 and self.points.dim > _SHARING_DIM and len(self.nodes.rows) >= _TO_FIND_DIM:
            beyond = self._extents.intrinsic_dim - _SHARING_DIM
            return 1 if beyond > 0 and self._density < 2**beyond else PACKET
        return PACKET

    def _search_packets(self, chunk: _Chunk, collector: Collector, lanes: int) -> Ints:
        """Answer most queries, and return the places of the others."""
        search, *arguments = self._packets(chunk, collector, lanes, thread_scratch(self.height))
        left: Ints = arguments[-1][: search(*arguments)]
        output = collector.output
        if not output.k and output.offsets[-1] and not collector.constraints.later_only:
            sort_hits(collector, np.delete(chunk.indices, left))
        return left

    def bind(
        self, queries: PointSet, query_indices: Ints, collector: Collector
    ) -> Callable[[], None]:
        plainly = super().bind(queries, query_indices, collector)
        if self.projection:  # each call must project its queries anew
            return plainly
        chunk = _Chunk(queries, query_indices, collector.constraints.parts)
        if not self._lanes(collector):
            return bound(*self._traversal(chunk, collector))
        scratch = make_packet_scratch(self.height, most_keys(collector.output.k), 1)
        count_left = bound(*self._packets(chunk, collector, 1, scratch))
        return lambda: plainly() if count_left() else None

    def _packets(
        self, chunk: _Chunk, collector: Collector, lanes: int, scratch: PacketScratch
    ) -> tuple[Any, ...]:
        """The kernel for packets, and then its arguments. The last is the list of queries left."""
        search = packet_kernel(*self._formulas, bool(self.projection), lanes)
        scale = float(self.projection.scale[0]) if self.projection else 1.0
        wanted = rules_of(collector), collector.output, selection_for(collector, self.nodes, scale)
        queries, left = self._tree_queries(chunk), np.empty(len(chunk.indices), np.int64)
        return search, self.nodes, self.coordinates, queries, *wanted, scratch, left

    def _traversal(self, chunk: _Chunk, collector: Collector) -> tuple[Any, ...]:
        """The kernel of the general search, and then its arguments."""
        search = traversal_kernel(*self._formulas, self.points.dim > FEW_COLUMNS)
        queries, scratch = self._tree_queries(chunk), make_scratch(self.height)
        return search, self.nodes, self.coordinates, queries, collector, scratch

    def _tree_queries(self, chunk: _Chunk) -> TreeQueries:
        rows, constants, _ = self.metric.operands(self.points, chunk.queries)
        projected, margins = rows, _NO_MARGINS
        if self.projection:
            placed = self.projection.project(self.metric.bound, rows, self._extents.longest)
            projected, margins = map(read_only, placed)
        parts = read_only(chunk.parts)
        return TreeQueries(rows, constants, projected, margins, chunk.indices, parts)

    def query_order(self, queries: PointSet, threads: int) -> Array | None:
        if self._are_own:
            return self.nodes.rows
        return None if self._sorts_chunks else self._order(queries, threads)

    def _order(self, queries: PointSet, threads: int) -> Array | None:
        """The Morton order of the queries, unless sorting would take more than it saves."""
        count, rows = len(self.nodes.rows), queries.array
        if len(rows) < _TO_SORT or count <= 2 * LEAF_SIZE:
            return None
        if len(rows) >= _TO_TEST_ORDER:
            steps = self._placed(rows[sample_steps(len(rows))], 1)
            if are_short(steps, self._extents.leaf_side):
                return None
        most_tied = max(LEAF_SIZE, len(rows) // count)
        return morton_order(self._placed(rows, threads), most_tied, threads)[0]

    def _placed(self, rows: Array, threads: int) -> Array:
        """Points in the tree's coordinates."""
        projection = self.projection
        return projection.coordinates(self.metric.bound, rows, threads) if projection else rows

    @staticmethod
    def estimate(metric: BaseMetric, count: int, dim: int, intrinsic_dim: float, k: int) -> Cost:
        # The constants are fitted to timings. A traversal grows exponentially with the intrinsic
        # dimension, until it costs as much as visiting every point.
        depth, is_wide = min(intrinsic_dim, 30), dim > FEW_COLUMNS
        pruned = (1.78 if metric.bound.norm is add_square else 1.88) ** depth * (k / 10) ** 0.45
        if _is_tight(metric, dim):  # a small tree is worth building only for full packets
            pruned *= 85 * (count / 1e5) ** 0.33
            whole = 0.012 * (count + 1) * dim * math.log2(count + 2)
            overhead = 22 + 1.5 * dim + k * (3 + metric.cost + 0.15 * min(k, MOST_K))
        else:
            pruned *= 230 * (count / 1e5) ** 0.45
            whole, overhead = count * (0.3 + dim / 5), 150 + k * (35 + 2 * metric.cost)
        if is_wide:  # what the projection cannot rule out is measured in full
            pruned, whole = pruned * (1 + metric.cost / 12) * 1.12**depth, count * 3 * metric.cost
        build = 4.5e4 + count * (12 + 1.3 * dim)
        if metric.bound.is_embedded or is_wide:
            build, overhead = build + 2.5e5 + count * (35 + 1.2 * dim), overhead + 100 + 6 * dim
        return Cost(build, overhead + pruned * whole / (pruned + whole))

    def positions(self) -> Array:
        positions, count = positions_by_row(self.nodes.rows, self.next_duplicate), self.points.count
        if (unlike := self.arrays.get("unlike_copies")) is not None:
            positions[unlike] = np.arange(count - len(unlike), count)
        return positions
