"""Sending a metric to workers so that all the tasks of one worker get the same object.

Each task is unpickled on its own. A user's function would be a new one each time, and so be timed
and compiled again.
"""

import pickle
from functools import lru_cache
from typing import Any

import cloudpickle

from nearfit.neighbours.metrics.base import BaseMetric


class Shipped:
    """A metric that a process unpickles once, however often it arrives."""

    def __init__(self, metric: BaseMetric, pickled: bytes | None = None) -> None:
        self.metric, self._pickled = metric, pickled

    def __reduce__(self) -> tuple[Any, ...]:
        # The caller's copy is pickled anew, since what the function reads may have changed. A
        # scheduler passes on the very bytes that it got.
        return _arrived, (self._pickled or cloudpickle.dumps(self.metric),)


@lru_cache(maxsize=4)  # few, since each keeps alive all that its function reads
def _arrived(pickled: bytes) -> Shipped:
    return Shipped(pickle.loads(pickled), pickled)
