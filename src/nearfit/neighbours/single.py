"""Answering one plain query after another, with the set-up done once.

For such a query the search takes about a microsecond, and checking and allocating would take ten.
"""

import math
from typing import Any

import numpy as np

from nearfit.core.arrays import read_only
from nearfit.neighbours.collect import make_collector, nearest_output
from nearfit.neighbours.forest import Forest
from nearfit.neighbours.reading import Reader
from nearfit.neighbours.results import Neighbours
from nearfit.neighbours.rules import UNRESTRICTED

_LARGEST_K, _MOST_COLUMNS = 256, 32


class Single:
    """The buffers and the bound kernel for one k. One thread uses it at a time."""

    @staticmethod
    def suits(reader: Reader, forest: Forest, k: int) -> bool:
        if k > _LARGEST_K or reader.columns > _MOST_COLUMNS or not reader.space.is_plain:
            return False
        segment = forest.segments[0]
        return segment.size == forest.size == forest.next_id and segment.core.is_settled

    def __init__(self, reader: Reader, forest: Forest, k: int) -> None:
        searcher, output = forest.segments[0].core.searcher, nearest_output(1, k)
        collector = make_collector(UNRESTRICTED, output, searcher.twins, 1, 0)
        self.row, self.largest = np.zeros((1, reader.columns)), reader.space.largest
        self.search = searcher.bind(read_only(self.row), np.zeros(1, np.int64), collector)
        flat = output.distances, output.rows
        nested = flat[0][None], flat[1][None]
        # By the shape of the query.
        self.results = {
            (1, reader.columns): nested,
            (reader.columns,): nested if reader.are_scalars else flat,
        }
        if reader.are_scalars:
            self.results[()] = flat

    def nearest(self, query: Any) -> Neighbours | None:
        """The answer, or None for a query that needs the general path's checks."""
        if type(query) is not np.ndarray:
            is_short = type(query) in (list, tuple) and len(query) == self.row.size
            if not all(type(x) in (float, int) for x in (query if is_short else [query])):
                return None
            query = np.array(query)
        results = self.results.get(query.shape)
        if results is None or query.dtype.kind not in "fiu":
            return None
        self.row[...] = query
        if not math.hypot(*self.row.tolist()[0]) <= self.largest:
            return None
        self.search()
        return tuple.__new__(Neighbours, (results[0].copy(), results[1].copy()))
