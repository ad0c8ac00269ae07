"""The as-of join: one search for the nearest point on a line, by label or in one direction.

It is a short cut past the index, with the same answers. A partition first sorts the points by
label, and each query then searches for its place. One sweep along both sides needs neither step.
"""

import numpy as np

from nearfit.neighbours.collector.constraints import UNCONSTRAINED
from nearfit.neighbours.collector.results import Neighbours
from nearfit.neighbours.conditions.keywords import Restrictions
from nearfit.neighbours.conditions.reading import limit_and_direction
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.planner import is_on_a_line
from nearfit.neighbours.points.base import PointSet

_SERVED = {"by", "query_by", "direction", "max_distance"}
_FEWEST_QUERIES = 64
_BEYOND_THE_CACHE = 1 << 20  # points; from here, sorting the queries beats a search for each


def pays_to_sweep(
    metric: BaseMetric, points: PointSet, queries: PointSet, restrictions: Restrictions
) -> bool:
    """Whether one pass along both sides can find each query's nearest point, and is quickest."""
    given = restrictions.given
    is_as_of = "by" in given or given.get("direction") in ("backward", "forward")
    if not (is_as_of and given.keys() <= _SERVED and is_on_a_line(metric, points.dim)):
        return False
    if not points.count or queries.count < _FEWEST_QUERIES:
        return False
    values, step = queries.array[:, 0], queries.count // _FEWEST_QUERIES
    rises = values[:-1:step] <= values[1::step]
    look_sorted = np.count_nonzero(rises) > 0.9 * len(rises)  # if only within each label
    return points.count >= _BEYOND_THE_CACHE or bool(look_sorted)


def nearest_by_sweep(
    metric: BaseMetric,
    points: PointSet,
    queries: PointSet,
    restrictions: Restrictions,
    threads: int,
) -> Neighbours:
    """What `nearfit.nearest` returns for k = 1."""
    from nearfit.neighbours.conditions.labels import PointLabels
    from nearfit.neighbours.methods.line.sweep import sweep

    constraints = limit_and_direction(restrictions, metric, queries, lambda: points)
    codes, count = UNCONSTRAINED.parts, 2  # without labels, the sweep gives every row the code 1
    if "by" in (given := restrictions.given):
        sizes = points.count, queries.count
        labels, parts = PointLabels.read(given["by"], given["query_by"], *sizes, threads)
        codes, count = labels.codes, labels.count
        constraints = constraints._replace(parts=parts)
    distances, rows = sweep(metric, points, queries, codes, count, constraints, threads)
    distances, shape = metric.reported(distances, queries), restrictions.shape or (queries.count,)
    return Neighbours(distances.reshape(*shape, 1), rows.reshape(*shape, 1), points.count)
