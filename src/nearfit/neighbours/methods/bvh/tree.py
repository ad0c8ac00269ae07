"""The bounding-volume hierarchy (BVH): the method for few dimensions, and for many that hide a few.

Coordinates are stored by column in Morton order, so a few vector operations bound a whole leaf.
"""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from nearfit.core.arrays import Array, Ints, read_only
from nearfit.core.jit.decorators import bound
from nearfit.core.lazy import lazy
from nearfit.core.simd import LANES
from nearfit.neighbours.collector.in_place import rules_of, sort_hits
from nearfit.neighbours.collector.result_set import Collector, Constraints
from nearfit.neighbours.methods.base import Cost, SearchMethod
from nearfit.neighbours.methods.bvh.bounds import RELATIVE_MARGIN, Nodes, bound_functions
from nearfit.neighbours.methods.bvh.build import HIGH, LEAF_SIZE, LOW, build_nodes, mark_groups
from nearfit.neighbours.methods.bvh.coherence import are_short, sample_steps, small_leaf_side
from nearfit.neighbours.methods.bvh.keys import scratch_for
from nearfit.neighbours.methods.bvh.morton import morton_order
from nearfit.neighbours.methods.bvh.packets import packet_kernel, selection_for
from nearfit.neighbours.methods.bvh.projection import Projection, find_projection
from nearfit.neighbours.methods.bvh.traverse import make_scratch, search_kernel, traversal
from nearfit.neighbours.methods.duplicates import find_duplicates, positions_by_row
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.metrics.formulas import FEW_COLUMNS, add_square
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.dense import DensePoints
from nearfit.neighbours.points.rows import take

_NO_GROUPS = read_only(np.empty((0, LANES), np.int64))
_NO_FLOATS, _NO_MARGINS = read_only(np.empty(0)), read_only(np.empty((0, 2)))
_FEWEST_TO_MARK_GROUPS, _FEWEST_TO_SORT = 8, 512  # queries; for fewer, it takes more than it saves
_SMALL_TREE = 16_384  # points; among so few, the queries of one chunk lie close enough together
_POINTS_A_QUERY, _FEWEST_FOR_PACKETS, _MOST_K_IN_PACKETS = 8, 64, 128


class BVH(SearchMethod):
    name = "tree"
    block = 65_536
    uses_packets = False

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
        self.nodes = Nodes(columns, arrays["rows"], *links, _NO_GROUPS, periods, inner)
        self.height = int(arrays["height"][0])
        functions = bound_functions(metric.bound.norm, bool(periods.size))
        self.formulas = metric.distance, metric.bound.radius, functions
        self.kernel = search_kernel(*traversal(*self.formulas, points.dim > FEW_COLUMNS))

    @classmethod
    def build(cls, metric: BaseMetric, points: PointSet, threads: int, borrow: bool) -> Self:
        rows = np.ascontiguousarray(points.array)
        representatives, next_duplicate = find_duplicates(rows)
        distinct = rows if representatives is None else rows[representatives]
        projection = find_projection(metric.bound, distinct)
        placed = projection.coordinates(metric.bound, distinct, threads) if projection else distinct
        order, depths = morton_order(placed, LEAF_SIZE, threads)
        # A whole vector is loaded from the last leaf. 16 more keep columns in separate cache sets.
        length = len(order) // LEAF_SIZE * LEAF_SIZE + 2 * LEAF_SIZE + 16
        columns = np.zeros((placed.shape[1], length), placed.dtype)
        take(placed, order, threads, out=columns.T)
        arrays = build_nodes(columns, depths, len(order), threads)
        arrays |= {
            "rows": order if representatives is None else representatives[order].astype(np.int32),
            "next_duplicate": next_duplicate,
        }
        if projection is None:  # the columns serve as the points too
            return cls(metric, DensePoints(columns.T), arrays)
        arrays |= projection._asdict() | {"columns": columns}
        return cls(metric, DensePoints(take(distinct, order, threads)), arrays)

    def for_constraints(self, constraints: Constraints, queries: int, threads: int) -> Self:
        if constraints.groups.size and queries >= _FEWEST_TO_MARK_GROUPS:
            nodes, shared = self.nodes, np.empty((len(self.nodes.children), LANES), np.int64)
            mark_groups(nodes.children, nodes.rows, self.next_duplicate, constraints.groups, shared)
            return self._replace(nodes=nodes._replace(groups=read_only(shared)))
        are_dense = queries >= max(len(self.nodes.rows) / _POINTS_A_QUERY, _FEWEST_FOR_PACKETS)
        is_tight = not (self.metric.bound.is_loose or self.points.dim > FEW_COLUMNS)
        if are_dense and is_tight and not constraints.allowed.size + constraints.groups.size:
            return self._replace(uses_packets=True)
        return self

    def _replace(self, **changes: Any) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), **changes)
        return other

    def search(
        self, metric: BaseMetric, queries: PointSet, query_indices: Ints, collector: Collector
    ) -> None:
        if len(self.nodes.rows) <= _SMALL_TREE and (order := self._order(queries, 1)) is not None:
            queries, query_indices = queries.take(order), query_indices.take(order)
        if self.uses_packets and collector.output.k <= _MOST_K_IN_PACKETS:
            left = self._search_packets(queries, query_indices, collector)
            if not len(left):
                return
            queries, query_indices = queries.take(left), query_indices[left]
        self.kernel(*self._operands(queries, query_indices), collector, make_scratch(self.height))

    def _search_packets(self, queries: PointSet, query_indices: Ints, collector: Collector) -> Ints:
        """Answer most queries, and return the places of the others."""
        output, rules, left = collector.output, rules_of(collector), np.empty_like(query_indices)
        scale = float(self.projection.scale[0]) if self.projection else 1.0
        selection = selection_for(collector, len(self.nodes.rows), scale)
        keeps_hits = bool(not output.k and output.offsets[-1])
        is_plain_count = not (
            output.k or keeps_hits or rules.own_rows.size or rules.next_duplicate.size
        )
        missed = packet_kernel(*self.formulas, bool(self.projection))(
            *self._operands(queries, query_indices),
            *(rules, output, selection, is_plain_count and self.nodes.inner_scale > 0),
            *(scratch_for(self.height), left),
        )
        if keeps_hits:
            sort_hits(collector, np.delete(query_indices, left[:missed]))
        return left[:missed]

    def bind(
        self, queries: PointSet, query_indices: Ints, collector: Collector
    ) -> Callable[[], None]:
        if self.projection:  # each call must project its queries anew
            return super().bind(queries, query_indices, collector)
        operands = self._operands(queries, query_indices)
        return bound(self.kernel, *operands, collector, make_scratch(self.height))

    def _operands(self, queries: PointSet, query_indices: Ints) -> tuple[Any, ...]:
        """The arguments with which both kernels start."""
        rows, constants, _ = self.metric.operands(self.points, queries)
        projected, margins = rows, _NO_MARGINS
        if self.projection:
            placed = self.projection.project(self.metric.bound, rows, self._longest)
            projected, margins = map(read_only, placed)
        return self.nodes, self.coordinates, constants, rows, projected, margins, query_indices

    def query_order(self, queries: PointSet, threads: int) -> Array | None:
        return self._order(queries, threads) if len(self.nodes.rows) > _SMALL_TREE else None

    def _order(self, queries: PointSet, threads: int) -> Array | None:
        """The Morton order of the queries, unless sorting would take more than it saves."""
        count, rows = len(self.nodes.rows), queries.array
        if len(rows) < _FEWEST_TO_SORT or count <= 2 * LEAF_SIZE:
            return None
        if are_short(self._placed(rows[sample_steps(len(rows))], 1), self._leaf_side):
            return None
        most_tied = max(LEAF_SIZE, len(rows) // count)
        return morton_order(self._placed(rows, threads), most_tied, threads)[0]

    def _placed(self, rows: Array, threads: int) -> Array:
        """Points in the tree's coordinates."""
        projection = self.projection
        return projection.coordinates(self.metric.bound, rows, threads) if projection else rows

    @lazy
    def _longest(self) -> float:
        """No point lies farther from the origin of the tree's coordinates."""
        root = self.nodes.boxes[0]
        return math.hypot(*np.maximum(-root[:, LOW], root[:, HIGH]).max(axis=1).tolist())

    @lazy
    def _leaf_side(self) -> float:
        return small_leaf_side(self.nodes)

    @staticmethod
    def estimate(metric: BaseMetric, count: int, dim: int, intrinsic_dim: float, k: int) -> Cost:
        # The constants are fitted to timings. A traversal grows exponentially with the intrinsic
        # dimension, until it costs as much as visiting every point.
        growth = 1.75 if metric.bound.norm is add_square else 1.85
        pruned = 260 * growth ** min(intrinsic_dim, 30) * (count / 1e5) ** 0.45 * (k / 10) ** 0.4
        if dim > FEW_COLUMNS:  # what the projection cannot rule out is measured in full
            pruned *= (1 + metric.cost / 12) * 1.12 ** min(intrinsic_dim, 30)
            whole = count * 3 * metric.cost
        else:
            whole = count * (0.3 + dim / 5)
        is_projected = metric.bound.is_embedded or dim > FEW_COLUMNS
        build = 1e5 + count * (17 + 2.5 * dim) + is_projected * (2.5e5 + 30 * count)
        overhead = 150 + is_projected * (100 + 6 * dim) + k * (35 + 2 * metric.cost)
        return Cost(build, overhead + pruned * whole / (pruned + whole))

    def positions(self) -> Array:
        return positions_by_row(self.nodes.rows, self.next_duplicate)
