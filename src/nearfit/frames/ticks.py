"""Joining in one direction on integers that float64 would round, such as nanoseconds since 1970.

Rounded, a row just after a query could pass for one before it. Durations are never rounded, so such
integers are searched as those.
"""

from typing import Any

import numpy as np

from nearfit.core.arrays import Array
from nearfit.core.inputs.frames import has_large_integers

_TICKS = "m8[ns]"


def need_ticks(points: Any, queries: Any, options: dict[str, Any]) -> bool:
    """Whether the coordinates are such integers. `queries` may be None."""
    sides = [points] if queries is None else [points, queries]
    if options.get("direction") in (None, "nearest"):
        return False
    if not all(
        isinstance(s, np.ndarray) and s.dtype.kind in "iu" and s.shape[1:] == (1,) for s in sides
    ):
        return False
    if not has_large_integers(points):
        return False
    from nearfit.neighbours.metrics.lookup import resolve  # which loads Numba

    metric = resolve(options.get("metric"), {})
    has_options = any(getattr(metric, name) is not None for name in metric.column_options)
    is_length = metric.length_power == 1 and not has_options
    return is_length and all(-(2**63) < s.min(initial=0) <= s.max(initial=0) < 2**63 for s in sides)


def as_ticks(points: Array, queries: Array | None, radius: Any) -> tuple[Any, Any, Any]:
    """Both sides' coordinates, and the limit, as durations."""
    from nearfit.neighbours.conditions.reading import read_limits

    if radius is not None:
        shape = np.shape(radius)
        limits = read_limits(radius, "radius", len(points if queries is None else queries), False)
        is_endless = limits >= 2.0**63
        whole = np.where(is_endless, 0, limits).astype(np.int64)
        radius = np.where(is_endless, 2**63 - 1, whole).view(_TICKS).reshape(shape)
    return points.astype(_TICKS), None if queries is None else queries.astype(_TICKS), radius
