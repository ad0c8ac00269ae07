"""A single search for one neighbour on a line, by label or in one direction: the as-of join."""

from typing import Any, NamedTuple

import numpy as np

from nearfit.neighbours.collector.constraints import UNCONSTRAINED
from nearfit.neighbours.collector.result_set import Constraints
from nearfit.neighbours.collector.results import Neighbours
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.planner import is_on_a_line
from nearfit.neighbours.points.base import PointSet

_SERVED = {"by", "query_by", "direction", "max_distance"}
_FEWEST_QUERIES = 64
_BEYOND_THE_CACHE = 1 << 20  # points; from here, sorting the queries beats a search for each


def pays_to_sweep(
    metric: BaseMetric, points: PointSet, queries: PointSet, given: dict[str, Any]
) -> bool:
    """Whether one pass along both sides can find each query's nearest point, and is quickest."""
    is_as_of = "by" in given or given.get("direction") in ("backward", "forward")
    if not (is_as_of and given.keys() <= _SERVED and is_on_a_line(metric, points.dim)):
        return False
    if queries.count < _FEWEST_QUERIES:
        return False
    values, step = queries.array[:, 0], queries.count // _FEWEST_QUERIES
    look_sorted = np.mean(values[:-1:step] <= values[1::step]) > 0.9  # if only within each label
    return points.count >= _BEYOND_THE_CACHE or bool(look_sorted)


class Sweep(NamedTuple):
    """What stands in for a snapshot or its partition in such a search. It builds nothing."""

    metric: BaseMetric
    points: PointSet
    by: Any
    query_by: Any

    def nearest(
        self, queries: PointSet, constraints: Constraints, k: int, threads: int
    ) -> Neighbours:
        from nearfit.neighbours.conditions.labels import PointLabels
        from nearfit.neighbours.methods.line.sweep import sweep

        codes, count = UNCONSTRAINED.parts, 2
        if self.by is not None:
            sizes = self.points.count, queries.count
            labels, parts = PointLabels.read(self.by, self.query_by, *sizes, threads)
            codes, count, constraints = (
                labels.codes,
                labels.count,
                constraints._replace(parts=parts),
            )
        return sweep(self.metric, self.points, queries, codes, count, constraints, threads)
