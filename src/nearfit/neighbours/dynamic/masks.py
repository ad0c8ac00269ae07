"""Whether a masked search should build a structure of just the points that it may find."""

import numpy as np

from nearfit.core.arrays import Array
from nearfit.neighbours.methods.base import SearchMethod
from nearfit.neighbours.planner import Workload
from nearfit.neighbours.points.rows import sample_rows

_SAMPLE = 2048  # rows
_FEW = 16  # a sample with no more allowed rows than this says too little
_USUAL_GAPS = 12  # in the sample, a gap of so many times the mean is rarely chance
# In nanoseconds: once, and then for each point.
_SETTING_UP, _READING_THE_MASK, _GATHERING, _PASSING = 3e4, 0.1, 10, 3


def is_subset_quicker(method: SearchMethod, allowed: Array, workload: Workload) -> bool:
    """Whether passing over the masked points would cost more than leaving them behind."""
    size, kept = len(allowed), _about_how_many(allowed)
    if kept in (0, size):
        return kept < size
    metric, dim, queries, k = method.metric, method.points.dim, workload.queries, workload.k
    gathering = _SETTING_UP + _READING_THE_MASK * size + (_GATHERING + metric.cost) * kept
    if queries * (size - kept) * (_PASSING + metric.cost) < gathering:
        return False
    subset = method.estimate(metric, kept, dim, dim, k)
    price = gathering + min(subset.build, queries * kept * metric.cost)

    def loss(met: float) -> float:
        """The time that is wasted if each query meets so many points on the way to its k."""
        whole = method.estimate(metric, size, dim, dim, int(min(met, size)))
        return queries * (whole.query - subset.query)

    scattered = k * size / kept
    if loss(scattered) > price:
        return True
    return loss(size - kept) > price and loss(scattered + _largest_hole(method, allowed)) > price


def _about_how_many(allowed: Array) -> int:
    """About how many rows are allowed. Counting them all may take longer than the search."""
    sample = allowed[sample_rows(len(allowed), _SAMPLE)]
    seen = int(np.count_nonzero(sample))
    return len(allowed) * seen // len(sample) if seen > _FEW else int(np.count_nonzero(allowed))


def _largest_hole(method: SearchMethod, allowed: Array) -> int:
    """Roughly the most masked points that lie together, all of which a query among them meets.

    A structure keeps near points together, so a hole shows as a gap in the kept points' positions.
    """
    rows = sample_rows(len(allowed), _SAMPLE)
    rows = rows[allowed[rows]]
    places = np.sort(method.positions_of(rows))
    gaps = np.diff(places, prepend=0, append=method.points.count)
    chance = _USUAL_GAPS * method.points.count / max(len(gaps), 2 * _USUAL_GAPS)
    return int(gaps.max()) if gaps.max() > chance else 0
