"""Turning what users pass (lists, arrays, columns, frames) into NumPy arrays of floats."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Array = NDArray[Any]


def as_frame(values: Any) -> Any:
    """`values` as a narwhals frame or series if it comes from a frame library, otherwise None."""
    if isinstance(values, np.ndarray | list | tuple | range | float | int | str | np.generic):
        return None
    import narwhals as nw

    wrapped = nw.from_native(values, eager_only=True, allow_series=True, pass_through=True)
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def column_names(values: Any) -> tuple[str, ...] | None:
    """The names of a frame's columns or the name of a series, if it has any."""
    frame = as_frame(values)
    if frame is None:
        return None
    if hasattr(frame, "columns"):
        return tuple(map(str, frame.columns))
    return None if frame.name in (None, "") else (str(frame.name),)


def select_columns(values: Any, names: tuple[str, ...] | None, what: str) -> Any:
    """A frame's columns in the order of `names`; anything else is returned as it is."""
    frame: Any = as_frame(values) if names else None
    if names is None or frame is None:
        return values
    if not hasattr(frame, "columns"):  # a row of a pandas frame is a series with its labels
        may_be_row = hasattr(values, "loc") and len(names) > 1
        labels = {str(label): label for label in values.index} if may_be_row else {}
        return values.loc[list(map(labels.get, names))] if labels.keys() >= set(names) else values
    labels = {str(label): label for label in frame.columns}
    if absent := [name for name in names if name not in labels]:
        raise ValueError(
            f"{what} has no column {absent[0]!r}: its columns are {list(labels)}, and "
            f"{list(names)} are needed; rename them, or pass an array to match by position"
        )
    return frame[:, [frame.columns.index(labels[name]) for name in names]].to_native()


def as_array(values: Any, name: str) -> Array:
    """`values` as a NumPy array of its own type, with masked numbers as NaN. It may be a view."""
    if type(values) is np.ndarray:
        return values
    if hasattr(values, "toarray"):
        raise ValueError(f"{name} is a sparse matrix; pass a dense one, from .toarray()")
    if isinstance(values, np.ndarray) and hasattr(values, "mask") and np.ma.is_masked(values):
        blank = values.dtype.type("NaT") if values.dtype.kind in "mM" else np.nan
        return np.where(values.mask, blank, np.asarray(values))
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"the rows of {name} differ in length; give each the same") from error


def as_floats(values: Any, name: str, *, keep_float32: bool = False) -> Array:
    """`values` as float64 in its own shape and layout, with NaN for what is null or masked.

    The result may share memory with the input.
    """
    array = as_array(values, name)
    if array.dtype == np.float64 or (keep_float32 and array.dtype == np.float32):
        return array
    if array.dtype.kind in "biuf":
        return array.astype(np.float64)
    if array.dtype.kind in "mM":
        raise ValueError(
            f"{name} holds dates or durations ({array.dtype}); convert them to numbers in a unit "
            "of your choice, such as (t - t0) / np.timedelta64(1, 's')"
        )
    numbers = np.empty(array.shape)
    for place, value in np.ndenumerate(array):
        try:
            if isinstance(value, str | bytes | complex | np.complexfloating):
                raise TypeError
            numbers[place] = np.nan if is_null(value) else float(value)
        except (TypeError, ValueError, OverflowError):
            shown = value.item() if isinstance(value, np.generic) else value
            raise ValueError(
                f"{name} must hold real numbers, but has {shown!r}{describe_place(place)}"
            ) from None
    return numbers


def is_null(value: Any) -> bool:
    """Whether a Python object is None or one of pandas' or NumPy's markers of a missing value."""
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


def describe_place(place: tuple[int, ...], names: tuple[str, ...] | None = None) -> str:
    """Words such as " in row 3, column 'x'" for an index into an array; nothing for a scalar."""
    if len(place) < 2:
        return f" in row {place[0]}" if place else ""
    return f" in row {place[0]}, column {repr(names[place[1]]) if names else place[1]}"


def read_only(array: Array) -> Array:
    """A view that cannot be written to.

    Numba compiles a kernel anew for read-only input, which frames and mapped files give. Passing
    all input this way keeps to one compilation.
    """
    view = array.view()
    view.setflags(write=False)
    return view
