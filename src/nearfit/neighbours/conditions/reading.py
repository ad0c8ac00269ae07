"""Reading a search's limit, direction and mask. Labels and times have their own modules."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.errors import InputError, Message, Name, Row, in_row
from nearfit.core.inputs.checks import one_of
from nearfit.core.inputs.convert import as_floats, as_typed, is_missing
from nearfit.core.inputs.frames import EXACT_INTEGERS
from nearfit.neighbours.collector.constraints import UNCONSTRAINED, plain
from nearfit.neighbours.collector.result_set import Constraints
from nearfit.neighbours.conditions.keywords import Restrictions
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.planner import is_on_a_line
from nearfit.neighbours.points.base import PointSet

_SIGNS = {"nearest": 0, "backward": -1, "forward": 1}


def limit_and_direction(
    restrictions: Restrictions,
    metric: BaseMetric,
    queries: PointSet,
    get_points: Callable[[], PointSet],
) -> Constraints:
    """The constraints on how far and which way to search. `get_points` is seldom called."""
    constraints, name, given = UNCONSTRAINED, restrictions.limit_name, restrictions.given
    if name in given:
        limits = metric.as_limits(given[name], name, queries)
        limits = read_limits(limits, name, queries.count, metric.may_be_negative)
        constraints = constraints._replace(limits=limits)
    if "direction" in given:
        sign = _read_direction(given["direction"], metric, queries, get_points)
        constraints = constraints._replace(direction=sign)
    return constraints


def read_limits(limits: Any, name: str, queries: int, may_be_negative: bool) -> Floats:
    values = as_floats(limits, name)
    if values.shape not in ((), (queries,)):
        raise InputError(
            Name(name),
            f" must be one number or one for each of the {queries} queries, "
            f"not of shape {values.shape}",
        )
    is_per_query, values = values.ndim, plain(values, np.float64)
    least = -np.inf if may_be_negative else 0.0
    if values.size and not (values[0] if values.size == 1 else values.min()) >= least:
        row = int(np.argmin(values >= least))
        where = Message(" for query ", Row(row)) if is_per_query else ""
        raise InputError(
            Name(name),
            f" is {values[row]:g}",
            where,
            "; it must be a number that a distance can be",
        )
    return values


def _read_direction(
    direction: Any, metric: BaseMetric, queries: PointSet, get_points: Callable[[], PointSet]
) -> int:
    if not (sign := _SIGNS[one_of(direction, "direction", _SIGNS)]):
        return 0
    named = Name("direction", f"direction={direction!r}")
    if not is_on_a_line(metric, queries.dim):
        raise InputError(
            named,
            " needs one column of numbers, dates or durations, under the default metric and with "
            "no box; for a further column that must be equal, use ",
            Name("by", "by="),
        )
    has_large_integers = "origin" in (metric.learned or {})
    if has_large_integers and _may_be_rounded(queries) and _may_be_rounded(get_points()):
        raise InputError(
            named,
            " could take the wrong side, since float64 rounds integers that lie as far apart as "
            "these; make them dates or durations, as .view('datetime64[ns]') does",
        )
    return sign


def _may_be_rounded(points: PointSet) -> bool:
    return bool(np.abs(points.array).max(initial=0) >= EXACT_INTEGERS)


def read_mask(mask: Any, ids: int) -> Array:
    allowed = as_typed(mask, "mask")
    if allowed.dtype == bool and allowed.shape == (ids,):
        return plain(allowed, bool)
    for row, value in enumerate(allowed.tolist() if allowed.ndim == 1 else ()):
        if is_missing(value):
            advice = "; fill it with True or False"
            raise InputError(Name("mask"), " has a missing value", in_row([row]), advice)
    raise InputError(
        Name("mask"),
        f" must hold True or False for each of the {ids} rows, "
        f"not {allowed.dtype} of shape {allowed.shape}",
    )
