"""Choosing how to fill a matrix of distances."""

from nearfit.core.arrays import Floats
from nearfit.neighbours.methods.pairwise import all_distances
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.points.base import PointSet

# Strings and sparse rows are first laid out anew, which a smaller job would not repay.
_FEWEST_QUERIES, _FEWEST_POINTS, _LEAST_NANOSECONDS = 16, 32, 2e6


def distance_matrix(
    metric: BaseMetric, points: PointSet, queries: PointSet, threads: int
) -> Floats:
    """The distances from each of `queries` to each of the encoded `points`."""
    are_enough = len(queries) >= _FEWEST_QUERIES and len(points) >= _FEWEST_POINTS
    matrix = None
    if are_enough and len(queries) * len(points) * metric.cost >= _LEAST_NANOSECONDS:
        if metric.aligns_strings:
            from nearfit.neighbours.matrices.strings import string_distances

            matrix = string_distances(metric, points, queries, threads)
        elif hasattr(metric, "overlap"):
            from nearfit.neighbours.matrices.sparse import sparse_distances

            matrix = sparse_distances(metric, points, queries, threads)
    return all_distances(metric, points, queries, threads) if matrix is None else matrix
