"""Reading `direction`, which only points on a line have."""

from typing import Any

import numpy as np

from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.checks import one_of
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.planner import is_on_a_line

_SIGNS = {"nearest": 0, "backward": -1, "forward": 1}


def read_direction(direction: Any, metric: BaseMetric, dim: int) -> int:
    """The value of `Constraints.direction`."""
    if not (sign := _SIGNS[one_of(direction, "direction", _SIGNS)]):
        return 0
    named = Name("direction", f"direction={direction!r}")
    if not is_on_a_line(metric, dim):
        raise InputError(
            named,
            " needs one column of numbers, dates or durations, under the default metric and with "
            "no box; for a further column that must be equal, use ",
            Name("by", "by="),
        )
    if np.any((metric.learned or {}).get("rounded", False)):
        raise InputError(
            named,
            " could take the wrong side, since float64 rounds integers that lie as far apart as "
            "these; make them dates or durations, as .view('datetime64[ns]') does",
        )
    return sign
