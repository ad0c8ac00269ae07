"""Finding identical points in a set of any kind."""

from functools import partial

import numpy as np

from nearfit.core.arrays import Array, Ints
from nearfit.core.hashing import distinct_rows
from nearfit.neighbours.methods.duplicates.rows import rows_to_hold
from nearfit.neighbours.methods.duplicates.spans import distinct_spans
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.sparse import START, SparsePoints
from nearfit.neighbours.points.strings import StringPoints

_MOSTLY_DISTINCT = 0.95


def codes_of(points: PointSet) -> Ints:
    """Codes that are equal only for identical points. Series and objects may all differ."""
    if isinstance(points, StringPoints | SparsePoints):
        return distinct_spans(*_as_spans(points))[1]
    if not points.array.size:
        return np.arange(points.count)
    return distinct_rows(points.array, points.count)[1]


def spans_to_hold(points: PointSet) -> tuple[Array, Array]:
    """`rows_to_hold` for strings or sparse rows."""
    contents, spans = _as_spans(points)
    return rows_to_hold(spans, distinct=partial(distinct_spans, contents))


def repeated_queries(queries: PointSet) -> tuple[Ints, Ints] | None:
    """`SearchMethod.query_copies` for strings or sparse rows."""
    firsts, codes = distinct_spans(*_as_spans(queries))
    return (firsts, codes) if len(firsts) < _MOSTLY_DISTINCT * queries.count else None


def _as_spans(points: PointSet) -> tuple[list[Array], Ints]:
    if isinstance(points, StringPoints):
        return [points.characters], points.array
    assert isinstance(points, SparsePoints)
    columns, values = points.entries
    starts = points.array[:, START].astype(np.int64)
    return [columns, values.view(np.int64)], np.column_stack([starts, points.lengths()])
