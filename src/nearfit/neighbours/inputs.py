"""Reading users' points, queries and ids as a search takes them, and giving points back."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from nearfit.core.arrays import Ints
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.convert import as_typed, is_sparse
from nearfit.core.inputs.labelled import own_names, pandas_index
from nearfit.neighbours.metrics.axes import refuse_swapped, refuse_unnamed_metric
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.metrics.checks import Role
from nearfit.neighbours.metrics.lookup import for_sparse, resolve
from nearfit.neighbours.points.base import MOST_POINTS, PointSet, Schema, number_type
from nearfit.neighbours.points.dense import DensePoints
from nearfit.neighbours.points.times import TimePoints


class PointReader(NamedTuple):
    """Reads queries and further points in the way that an index's first points were read."""

    metric: BaseMetric
    schema: Schema
    row_labels: Any = None
    """The points' pandas index, if they had one."""
    is_metric_default: bool = False

    def queries(
        self, values: Any, argument: str = "queries", threads: int = 1
    ) -> tuple[PointSet, bool]:
        """The checked queries, and whether they were a single one."""
        self._check_names(values, argument)
        queries, is_single = self.metric.point_set.read(values, argument, self.schema)
        role = Role(argument, self.schema.names, True, threads)
        return self.metric.check(queries, role), is_single

    def more_points(self, values: Any) -> tuple[Self, PointSet]:
        """The reader to use from now on, and the checked points to add.

        If the index had none, the metric learns from these.
        """
        self._check_names(values, "points")
        points = self.metric.point_set.read(values, "points", self.schema)[0]
        reader, role = self, Role("points", self.schema.names)
        if self.metric.learned is None:
            dtype = number_type(points.array if isinstance(points, DensePoints) else values)
            schema = self.schema._replace(dtype=dtype)
            reader = self._replace(metric=self.metric.fit(points, role), schema=schema)
        elif isinstance(points, TimePoints):  # later queries need at least as fine a unit
            reader = self._replace(schema=self.schema._replace(dtype=points.dtype))
        return reader, reader.metric.check(points, role)

    def as_given(self, points: PointSet, shape: tuple[int, ...]) -> object:
        """Points that were just taken from an index, in the form in which the user gave them."""
        return self.metric.restore(points, self.schema.dtype).as_given(self.schema, shape)

    def _check_names(self, values: Any, argument: str) -> None:
        """Where the points had no names, check those of latitude and longitude in `values`."""
        if self.schema.names or self.schema.dim < 2:
            return
        if self.is_metric_default:
            refuse_unnamed_metric(own_names(values), None)
        elif self.metric.axes:
            refuse_swapped(own_names(values), self.metric, argument)


def read_points(
    values: Any, metric: Any, options: Mapping[str, Any], threads: int
) -> tuple[PointReader, PointSet, bool]:
    """The reader for queries, the checked points, and whether those may be the user's memory."""
    named = resolve(metric, options)
    given = (for_sparse(named) if is_sparse(values) else named).for_input(values)
    unchecked, schema = given.point_set.read_first(values)
    refuse_too_many(len(unchecked))
    if schema.names:
        refuse_unnamed_metric(schema.names, metric)
        refuse_swapped(schema.names, given, "points")
    role = Role("points", schema.names, False, threads)
    fitted = given.fit(unchecked, role)
    points = fitted.check(unchecked, role)
    is_shared = points is unchecked or np.may_share_memory(points.array, unchecked.array)
    return PointReader(fitted, schema, pandas_index(values), metric is None), points, is_shared


def read_ids(ids: Any) -> Ints:
    """One id, or any collection of them, in its own shape."""
    given = as_typed(list(ids) if isinstance(ids, set | frozenset) else ids, "ids")
    if given.size and given.dtype.kind not in "iu":
        raise InputError(
            Name("ids"), f" must be integers, not {given.dtype}; for a mask, use index.ids[mask]"
        )
    return given.astype(np.int64, copy=False)


def refuse_too_many(count: int) -> None:
    if count > MOST_POINTS:
        raise InputError(
            f"an index holds at most {MOST_POINTS:,} ",
            Name("points"),
            f", not {count:,}; use nearfit.dask",
        )
