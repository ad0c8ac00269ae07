"""The frame that `join` returns. Each library has its own quick way to put nulls among values."""

import sys
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Ints
from nearfit.frames.matching import JoinSide, Matches, joined_names, with_unpaired
from nearfit.neighbours.collector.results import EMPTY


def joined_frame(
    found: Matches, queries: JoinSide, points: JoinSide, left: Any, keeps_unpaired: bool
) -> Any:
    """The matches beside the columns of both sides, in the library of the narwhals frame `left`."""
    import narwhals as nw

    library = left.implementation
    found = found._replace(query_row=queries.in_table(found.query_row))
    if found.distance.dtype.kind == "m":  # in a unit that the library has
        unit = np.promote_types(found.distance.dtype, "m8[ms]" if library.is_polars() else "m8[s]")
        found = found._replace(distance=found.distance.astype(unit, copy=False))
    is_null = None
    if keeps_unpaired:
        found = with_unpaired(found, len(left))
        is_null = found.row == EMPTY
        is_null = is_null if is_null.any() else None
    numbers = found.rank, points.in_table(found.row), found.distance
    columns = [
        found.query_row,
        *(each if is_null is None else _with_nulls(each, is_null, library) for each in numbers),
        *_take(left, found.query_row, None),
        *(_take(points.carried, found.row, is_null) if points.names else ()),
    ]
    named = dict(zip(joined_names(left.columns, points.names), columns, strict=True))
    return nw.from_dict(named, backend=library).to_native()


def _with_nulls(values: Array, is_null: Array, library: Any) -> Any:
    module = library.to_native_namespace()
    if library.is_polars():
        return module.select(module.when(module.Series(~is_null)).then(module.Series(values)))[:, 0]
    if library.is_pyarrow():
        return module.chunked_array([module.array(values, mask=is_null)])
    if values.dtype.kind == "i":
        return module.Series(module.arrays.IntegerArray(values, is_null.copy()), copy=False)
    return module.Series(values, copy=False).mask(is_null)


def _take(frame: Any, rows: Ints, is_null: Array | None) -> list[Any]:
    """The native columns of a narwhals frame at some rows, or null."""
    native, library = frame.to_native(), frame.implementation
    is_whole = is_null is None and len(rows) == len(frame) and (rows[:-1] < rows[1:]).all()
    if library.is_polars() or library.is_pyarrow():
        if not is_whole:
            index = rows.astype(np.uint32) if len(frame) < 2**32 else rows  # as Polars counts
            if is_null is not None:
                index = _with_nulls(index, is_null, library)
            native = native[_as_polars(index)] if library.is_polars() else native.take(index)
        return list(native.get_columns() if library.is_polars() else native.columns)
    if is_null is None:
        native = (native if is_whole else native.take(rows)).reset_index(drop=True)
    else:
        # pandas would round whole numbers to put NaN among them.
        whole = native.loc[:, [dtype.kind in "iub" for dtype in native.dtypes]]
        native = native.astype(whole.convert_dtypes().dtypes.to_dict()).reset_index(drop=True)
        native = native.reindex(np.where(is_null, -1, rows)).reset_index(drop=True)
    return [column for _, column in native.items()]


def _as_polars(index: Any) -> Any:
    return sys.modules["polars"].Series(index)
