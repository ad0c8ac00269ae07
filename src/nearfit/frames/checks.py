"""Refusing the two sides of a join if their coordinates cannot be compared."""

from collections.abc import Sequence
from typing import Any

from nearfit.core.errors import InputError, Name
from nearfit.neighbours.metrics.axes import axis_named, refuse_swapped, refuse_unnamed_metric


def check_channels(points: Any, queries: Any) -> None:
    """Refuse plain series beside ones with channels, where they would pass for a single query."""
    from nearfit.neighbours.points.series import axis_count

    if len(queries) and axis_count(points, "points") > axis_count(queries, "queries") == 2:
        end = " has none; give both a column of lists for each channel"
        raise InputError(Name("points"), " has series with channels, but ", Name("queries"), end)


def check_names(names: Sequence[str], query_names: Sequence[str], metric: Any) -> None:
    """Refuse coordinates that do not pair up, or whose names contradict the metric or each other.

    `metric` is a metric object, or None if the user has named none.
    """
    if metric is not None and metric.takes_series:  # whose steps need not pair up
        return
    if len(names) != len(query_names):
        raise InputError(
            f"the points have the columns {list(names)}, but the queries {list(query_names)}; "
            "name as many for each"
        )
    for name, query_name in zip(names, query_names, strict=True):
        if len({axis_named(name), axis_named(query_name)} - {None}) == 2:
            raise InputError(
                f"the points' {name!r} would be compared with the queries' {query_name!r}, which "
                "looks swapped; give latitude and longitude in the same order for both"
            )
    for argument, own in ("points", names), ("queries", query_names):
        refuse_unnamed_metric(own, metric)
        if metric is not None:
            refuse_swapped(own, metric, argument)
