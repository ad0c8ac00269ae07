"""What a metric learns from its points must come from all of them, and not from each partition."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from nearfit.core.arrays import Array
from nearfit.core.errors import Translation
from nearfit.dask.graph import Graph
from nearfit.dask.partitions import dimensions
from nearfit.neighbours.metrics.base import BaseMetric, PointSummary
from nearfit.neighbours.metrics.checks import Role


def learn(metric: BaseMetric, points: Any, blocks: Sequence[tuple[int, Any]]) -> BaseMetric:
    """`metric`, having learned from the delayed blocks of `points`, each with its first row."""
    is_frame = dimensions(points) == 2 and hasattr(points, "dtypes")
    dtypes = points.dtypes if is_frame else [getattr(points, "dtype", None)]
    if metric.summary is None or len(blocks) < 2 or not metric.summary.is_needed(dtypes):
        return metric
    graph, summarize = Graph(), partial(_summarize, metric)
    parts = [graph.call("summarize", summarize, start, block) for start, block in blocks]
    summary: PointSummary = graph.compute(
        graph.reduce(partial(reduce, metric.summary.merge), parts)
    )
    for column, check in summary.joint_checks().items():
        graph, pick = Graph(), partial(_column, metric, column)
        parts = [graph.call("column", pick, block) for _, block in blocks]
        graph.compute(graph.call("check", check, graph.call("gather", np.concatenate, parts)))
    return metric.replace(learned=summary.result())


def _summarize(metric: BaseMetric, start: int, block: Any) -> PointSummary:
    assert metric.summary is not None
    with Translation(rows={"points": lambda row: start + row}):
        points, schema = metric.point_set.read_first(block)
        return metric.summary(points, Role("points", schema.names))


def _column(metric: BaseMetric, column: int, block: Any) -> Array:
    return metric.point_set.read_first(block)[0].array[:, column]
