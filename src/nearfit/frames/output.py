"""The frame that `join` returns. Each library has its own quick way to put nulls among values."""

from functools import partial
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Ints
from nearfit.frames.columns import joined_names
from nearfit.frames.matching import JoinSide, Matches, is_each_once, with_unpaired
from nearfit.neighbours.collector.results import EMPTY

_Rows = tuple[Any, Any]
"""A native frame, and the rows to take of it, or None for all. An index has no frame."""


def joined_frame(
    found: Matches,
    queries: JoinSide,
    points: JoinSide,
    left: Any,
    keeps_unpaired: bool,
    equal: dict[Any, Any],
) -> Any:
    """The matches beside the columns of both sides, in the library of the narwhals frame `left`.

    `equal` maps columns of the points to those of `left` that they equal in every pair.
    """
    library = left.implementation
    found, is_null = found._replace(query_row=queries.in_table(found.query_row)), None
    if keeps_unpaired:
        found = with_unpaired(found, len(left))
        is_null = found.row == EMPTY
        is_null = is_null if is_null.any() else None
    build = _in_arrow if library.is_pyarrow() else _in_pandas
    build = partial(_in_polars, equal=equal) if library.is_polars() else build
    own = left.to_native(), None if is_each_once(found.query_row, len(left)) else found.query_row
    theirs = points.carried.to_native() if points.names else None, found.row
    columns = build(found._replace(row=points.in_table(found.row)), own, theirs, is_null)
    named = dict(zip(joined_names(left.columns, points.names), columns, strict=True))
    module = library.to_native_namespace()
    if library.is_pyarrow():
        return module.table(named)
    return module.DataFrame(named) if library.is_polars() else module.DataFrame(named, copy=False)


def _in_polars(
    found: Matches, left: _Rows, right: _Rows, is_null: Array | None, equal: dict[Any, Any]
) -> list[Any]:
    import polars as pl

    def take(frame: Any, rows: Any) -> Any:
        if rows is None or not len(frame):
            return frame if rows is None else frame.clear(len(rows))
        # Polars would convert an index of any other type.
        index = np.empty(len(rows), np.uint32 if len(frame) < 2**32 else np.int64)
        return frame[pl.Series(np.minimum(rows, len(frame) - 1, out=index, casting="unsafe"))]

    distance = _in_unit_of_frames(found.distance, "ms")
    if distance.dtype.kind == "m":  # which spares a search for NaT
        unit: Any = np.datetime_data(distance.dtype)[0]
        distance = pl.Series(distance.view(np.int64)).cast(pl.Duration(unit))
    numbers = [pl.Series(each) for each in (found.rank, found.row, distance)]
    own, theirs = take(*left), pl.DataFrame() if right[0] is None else right[0]
    # A column of `by` is the same on both sides, so the left's need not be gathered again.
    # That holds for text and integers, whose equal values are identical.
    alike = {a: own[b] for a, b in equal.items() if theirs[a].dtype == own[b].dtype}
    same = {a: b for a, b in alike.items() if b.dtype == pl.String or b.dtype.is_integer()}
    rest = pl.DataFrame([column for column in theirs if column.name not in same])
    rest = take(rest, right[1]) if rest.width else rest
    taken = [*numbers, *(same[name] if name in same else rest[name] for name in theirs.columns)]
    if is_null is not None:  # gathering by an index that has nulls is several times slower
        table = pl.DataFrame([column.alias(str(place)) for place, column in enumerate(taken)])
        taken = table.select(pl.when(pl.Series(~is_null)).then(pl.all()).name.keep()).get_columns()
    return [found.query_row, *taken[:3], *own, *taken[3:]]


def _in_arrow(found: Matches, left: _Rows, right: _Rows, is_null: Array | None) -> list[Any]:
    import pyarrow as pa

    numbers = found.rank, found.row, _in_unit_of_frames(found.distance, "s")
    return [
        found.query_row,
        *(pa.chunked_array([pa.array(each, mask=is_null)]) for each in numbers),
        *(left[0] if left[1] is None else left[0].take(left[1])).columns,
        *(() if right[0] is None else right[0].take(pa.array(right[1], mask=is_null)).columns),
    ]


def _in_pandas(found: Matches, left: _Rows, right: _Rows, is_null: Array | None) -> list[Any]:
    import pandas as pd

    def take(column: Any, rows: Ints) -> Any:
        if is_null is not None and column.dtype.kind in "iub":  # which NaN would make floats
            column = column.convert_dtypes()
        taken = column.array.take(rows, allow_fill=is_null is not None)
        return pd.Series(taken, dtype=taken.dtype, copy=False)

    rank, row, distance = found.rank, found.row, _in_unit_of_frames(found.distance, "s")
    own, rows = left[0] if left[1] is None else left[0].take(left[1]), right[1]
    if is_null is not None:
        rank, row = (pd.arrays.IntegerArray(each, is_null.copy()) for each in (rank, row))
        distance[is_null], rows = None, np.where(is_null, -1, rows)
    return [
        *(found.query_row, rank, row, distance),
        *(column for _, column in own.reset_index(drop=True).items()),
        *(take(column, rows) for _, column in (() if right[0] is None else right[0].items())),
    ]


def _in_unit_of_frames(distances: Array, longest: str) -> Any:
    """Durations in the unit `longest` or a finer one, since frames have no coarser."""
    if distances.dtype.kind != "m":
        return distances
    return distances.astype(np.promote_types(distances.dtype, f"m8[{longest}]"), copy=False)
