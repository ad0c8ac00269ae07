"""Labels that are times with a zone. The command needs this before it may load Numba."""

from typing import Any

import numpy as np

from nearfit.core.arrays import Array
from nearfit.core.inputs.times.days import in_utc
from nearfit.core.inputs.times.read import has_time_zone


def with_zone(labels: Array, column: Any) -> Array:
    """Labels from `column`, as `datetime` in UTC if they are times and it has a zone."""
    if labels.dtype.kind != "M" or not has_time_zone(column, "by"):
        return labels
    times = in_utc(labels, strict=False)
    # A time that `datetime` cannot hold, such as one with nanoseconds, stays as it is.
    for place in np.flatnonzero((labels != labels.astype("M8[us]")) | ~times.astype(bool)):
        times[place] = labels[place]
    return times
