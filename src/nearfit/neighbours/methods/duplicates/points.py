"""Finding identical points in a set of any kind."""

import numpy as np

from nearfit.core.arrays import Array, Ints
from nearfit.core.hashing import distinct_rows
from nearfit.neighbours.methods.duplicates.spans import distinct_spans
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.sparse import START, SparsePoints
from nearfit.neighbours.points.strings import StringPoints


def codes_of(points: PointSet) -> Ints:
    """Numbers that are equal only for identical points. Series and objects may all differ."""
    if isinstance(points, StringPoints):
        return distinct_spans([points.characters], points.array)[1]
    if isinstance(points, SparsePoints):
        return distinct_spans(*as_spans(points))[1]
    if not points.array.size:
        return np.arange(points.count)
    return distinct_rows(points.array, points.count)[1]


def as_spans(points: SparsePoints) -> tuple[list[Array], Ints]:
    """The contents and spans that `distinct_spans` takes."""
    columns, values = points.entries
    starts = points.array[:, START].astype(np.int64)
    return [columns, values.view(np.int64)], np.column_stack([starts, points.lengths()])
