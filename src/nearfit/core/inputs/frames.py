"""pandas, Polars and Arrow data as NumPy arrays. Frames are converted here alone, by column.

Converting a whole frame at once would give all its columns one type, which rounds large integers
and turns dates into counts of ticks. Plain numbers bypass narwhals, which takes tens of
microseconds for each frame or column that it wraps.
"""

import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from nearfit.core.arrays import Array
from nearfit.core.errors import Column, InputError, Name

Names = tuple[str, ...] | None

EXACT_INTEGERS = 2**53
"""float64 holds every integer up to this size."""

_NEVER_FRAMES = (np.ndarray, list, tuple, range, float, int, str, np.generic, type(None))


def _wrapped(values: Any, kind: str) -> Any:
    if isinstance(values, _NEVER_FRAMES):  # spares importing narwhals
        return None
    import narwhals as nw

    known = _as_narwhals_knows(values)
    try:
        wrapped = nw.from_native(known, eager_only=True, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise _named_twice(getattr(known, "column_names", known.columns)) from None
    return wrapped if isinstance(wrapped, getattr(nw, kind)) else None


def _named_twice(labels: Any) -> InputError:
    twice = Counter(labels).most_common(1)[0][0]
    return InputError("a frame has two columns named ", Column(str(twice)), "; rename or drop one")


def _is_of(values: Any, library: str, name: str) -> bool:
    """Whether `values` is of just that class, without importing its library."""
    return type(values) is getattr(sys.modules.get(library), name, None)


def _as_narwhals_knows(values: Any) -> Any:
    """Batches and structs as frames, and Arrow's and pandas' bare arrays as unnamed series."""
    if type(values).__name__ == "RecordBatch":
        return sys.modules["pyarrow"].table(values)
    if type(getattr(values, "dtype", None)).__name__ == "Struct":  # of Polars
        return values.struct.unnest()
    if hasattr(type(values), "null_count") and hasattr(values, "buffers"):
        return sys.modules["pyarrow"].chunked_array([values])
    if is_xarray(values) and not isinstance(values.dtype, np.dtype):
        values = values.data  # one of pandas' arrays, which may have a time zone
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(values, pandas.api.extensions.ExtensionArray | pandas.Index):
        flat = values.to_flat_index() if isinstance(values, pandas.MultiIndex) else values
        return pandas.Series(flat, copy=False).rename(None)
    return values


def is_numpy_series(values: Any) -> bool:
    """Whether this is a pandas series around a NumPy array, which needs no slow wrapping."""
    return _is_of(values, "pandas", "Series") and isinstance(values.dtype, np.dtype)


def is_polars_series(values: Any) -> bool:
    """Whether this is a Polars series other than one of structs, which counts as a frame."""
    return _is_of(values, "polars", "Series") and type(values.dtype).__name__ != "Struct"


def is_xarray(values: Any) -> bool:
    """Whether this is a DataArray."""
    return _is_of(values, "xarray", "DataArray")


def as_frame(values: Any) -> Any:
    """`values` as a narwhals frame, or None if it is not a frame."""
    is_column = _is_of(values, "pandas", "Series") or is_polars_series(values)
    return None if is_column else _wrapped(values, "DataFrame")


def as_series(values: Any) -> Any:
    """`values` as a narwhals series, or None if it is not a column of a frame."""
    return _wrapped(values, "Series")


def decoded(series: Any) -> Any:
    """A narwhals series without its encoding as a dictionary or categories, which hides its type.

    pandas' categories stay unless they are numbers or times. The result may have lost its name.
    """
    native = series.to_native()
    if series.implementation.is_pyarrow() and hasattr(native.type, "index_type"):
        return as_series(native.cast(native.type.value_type))
    if series.implementation.is_pandas():
        if hasattr(native.dtype, "pyarrow_dtype"):
            return decoded(as_series(native.array.__arrow_array__()))
        if hasattr(native.dtype, "categories") and native.dtype.categories.dtype.kind in "biufmM":
            nullable = sys.modules["pandas"].array(native.dtype.categories)
            return decoded(as_series(nullable.take(native.array.codes, allow_fill=True)))
    return series


def frame_names(values: Any) -> Names:
    """The names of a frame's columns; None for anything else."""
    if _is_of(values, "pandas", "DataFrame"):
        labels = values.columns.tolist()
    elif _is_of(values, "polars", "DataFrame"):
        labels = values.columns
    elif _is_of(values, "pyarrow", "Table"):
        labels = values.column_names
    elif (frame := as_frame(values)) is not None:
        labels = frame.columns
    else:
        return None
    names = tuple(map(str, labels))
    if len(set(names)) < len(names):
        raise _named_twice(names)
    return names


def names_for(names: Names, width: int, argument: str) -> Names:
    """The `names` of a series or frame, if they are those of the `width` columns of its array.

    A column of Polars' type Array becomes several. By itself it is a matrix without names.
    """
    if names is None or len(names) == width:
        return names
    if len(names) > 1:
        raise nested_column(argument)
    return None


def nested_column(argument: str) -> InputError:
    """The error for a column that has several values in each cell."""
    advice = "give each value a column of its own, or pass that column alone, as an array"
    return InputError(Name(argument), f" has a column of arrays; {advice}")


def only_column(values: Any) -> Any:
    """The series of a frame of one column, which knows its time zone; anything else as it is."""
    if len(frame_names(values) or ()) != 1:
        return values
    if _is_of(values, "polars", "DataFrame"):
        return values.to_series()
    return next(as_frame(values).iter_columns()).to_native()


def column_names(values: Any) -> Names:
    """The names of a frame's columns, or the name of a series or a 1-D DataArray if it has one."""
    is_plain = is_numpy_series(values) or (is_xarray(values) and values.ndim == 1)
    if (series := values if is_plain else as_series(values)) is None:
        return frame_names(values)
    return None if series.name in (None, "") else (str(series.name),)


def series_to_array(series: Any) -> Array:
    """A narwhals series as an array of its own type. It may be a view.

    Dates with a time zone become UTC. A null becomes NaN or NaT; among text, and integers that
    float64 would round, it stays an object.
    """
    native = series.to_native()
    if isinstance(getattr(native, "dtype", None), np.dtype):
        return np.asarray(native)
    series = decoded(series)
    kind = series.dtype
    if str(kind).endswith("Int128"):  # which NumPy lacks
        return np.array(series.to_list(), object)
    if kind.is_integer() or str(kind) == "Boolean":
        return _whole_numbers(series)
    if getattr(kind, "time_zone", None):
        return np.asarray(series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy())
    return np.asarray(series.to_numpy() if kind.is_float() else series.to_native())


def _whole_numbers(series: Any) -> Array:
    if not series.null_count():
        return np.asarray(series.to_numpy())
    filled = np.asarray(series.fill_null(False if str(series.dtype) == "Boolean" else 0).to_numpy())
    return with_missing(filled, series.is_null().to_numpy())


def with_missing(values: Array, is_missing: Array) -> Array:
    """`values` with NaN or NaT in some places, in a type that changes none of the others."""
    if values.dtype.kind in "mM":
        return np.where(is_missing, np.array("NaT", values.dtype), values)
    if values.dtype.kind not in "biuf" or has_large_integers(values):
        values = values.astype(object)
    return np.where(is_missing, np.nan, values)


def frame_to_array(values: Any) -> Array | None:
    """A frame as one table, which may be a view; None for anything else."""
    if (names := frame_names(values)) is None:
        return None
    if names and _is_of(values, "pandas", "DataFrame"):
        if (table := _at_once(values)) is not None:
            return table
    elif names and _is_of(values, "polars", "DataFrame"):
        return side_by_side(list(map(polars_to_array, values.get_columns())))
    elif names and _is_of(values, "pyarrow", "Table"):
        return side_by_side(list(map(_arrow_to_array, values.columns)))
    frame = as_frame(values)
    if not names:
        return np.asarray(frame.to_native())
    return side_by_side([series_to_array(series) for series in frame.iter_columns()])


def _at_once(frame: Any) -> Array | None:
    """A pandas frame as pandas converts it, if that gives what converting by column would."""
    dtypes = frame.dtypes.tolist()
    kinds = set(dtypes)
    if len(kinds) == 1 and isinstance(dtypes[0], np.dtype):
        return np.asarray(frame.to_numpy())
    stored = [getattr(kind, "numpy_dtype", kind) for kind in kinds]  # nullable or Arrow's
    if not all(isinstance(k, np.dtype) and k.kind in "biuf" and k.itemsize <= 8 for k in stored):
        return None
    table: Array = frame.to_numpy(np.float64, na_value=np.nan)
    if any(kind.kind in "iu" and kind.itemsize == 8 for kind in stored):
        integers = table.T[[dtype.kind in "iu" for dtype in dtypes]]
        if (np.abs(integers) >= EXACT_INTEGERS).any():
            return None
    common = np.result_type(*stored)
    return (
        table if common.kind != "f" and np.isnan(table).any() else table.astype(common, copy=False)
    )


def polars_to_array(column: Any) -> Array:
    """`series_to_array` for a series of Polars' own."""
    kind = type(column.dtype).__name__
    is_whole = kind.startswith(("Int", "UInt", "Boolean")) and not kind.endswith("128")
    is_plain = kind.startswith(("Float", "Date", "Duration")) or (
        is_whole and not column.has_nulls()
    )
    return np.asarray(column.to_numpy()) if is_plain else series_to_array(as_series(column))


def _arrow_to_array(column: Any) -> Array:
    types, kind = sys.modules["pyarrow"].types, column.type
    is_whole = types.is_integer(kind) or types.is_boolean(kind)
    is_plain = types.is_floating(kind) or (is_whole and not column.null_count)
    return np.asarray(column.to_numpy()) if is_plain else series_to_array(as_series(column))


def side_by_side(columns: Sequence[Array]) -> Array:
    """Columns, or blocks of columns, as one table: of objects, if no other type holds them all."""
    dtypes = {column.dtype for column in columns}
    kinds = {dtype.kind for dtype in dtypes}
    is_one_type = len(kinds) == 1 or (
        kinds <= set("biuf")
        and not (np.result_type(*dtypes).kind == "f" and any(map(has_large_integers, columns)))
    )
    if not is_one_type:
        columns = [_as_objects(column) for column in columns]
    return np.vstack([column.T for column in columns]).T


def _as_objects(column: Array) -> Array:
    if column.dtype.kind in "mM":  # `astype` would make plain integers of nanoseconds
        return np.fromiter(column, object, len(column))
    return column.astype(object)


def has_large_integers(array: Array) -> bool:
    """Whether this is an array of integers, some of which float64 may round."""
    if array.dtype.kind not in "iu" or array.itemsize < 8 or not array.size:
        return False
    return bool(array.max() >= EXACT_INTEGERS or array.min() <= -EXACT_INTEGERS)
