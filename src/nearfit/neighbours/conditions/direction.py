"""Reading `direction`, which only points on a line have."""

from typing import Any

import numpy as np

from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.checks import one_of
from nearfit.core.inputs.frames import EXACT_INTEGERS
from nearfit.neighbours.dynamic.segments import Snapshot
from nearfit.neighbours.planner import is_on_a_line
from nearfit.neighbours.points.base import PointSet

_SIGNS = {"nearest": 0, "backward": -1, "forward": 1}


def read_direction(direction: Any, snapshot: Snapshot, queries: PointSet) -> int:
    """The value of `Constraints.direction`."""
    if not (sign := _SIGNS[one_of(direction, "direction", _SIGNS)]):
        return 0
    metric, named = snapshot.recipe.metric, Name("direction", f"direction={direction!r}")
    if not is_on_a_line(metric, queries.dim):
        raise InputError(
            named,
            " needs one column of numbers, dates or durations, under the default metric and with "
            "no box; for a further column that must be equal, use ",
            Name("by", "by="),
        )
    has_large_integers = "origin" in (metric.learned or {})
    if has_large_integers and _may_be_rounded(queries) and _may_be_rounded(snapshot.points(1)):
        raise InputError(
            named,
            " could take the wrong side, since float64 rounds integers that lie as far apart as "
            "these; make them dates or durations, as .view('datetime64[ns]') does",
        )
    return sign


def _may_be_rounded(points: PointSet) -> bool:
    return bool(np.abs(points.array).max(initial=0) >= EXACT_INTEGERS)
