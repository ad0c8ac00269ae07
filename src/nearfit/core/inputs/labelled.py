"""Input whose rows or columns have labels. Labels are matched or refused, and never ignored."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from nearfit.core.errors import Column, InputError, Name
from nearfit.core.inputs.frames import Names, as_frame, frame_names, is_xarray


def pandas_index(values: Any) -> Any:
    """The index of a pandas frame or series; None for anything else."""
    is_pandas = hasattr(values, "iloc") and hasattr(values, "to_numpy")  # which Dask's lack
    return values.index if is_pandas else None


def refuse_misaligned(**arguments: Any) -> None:
    """Refuse arguments with a value for each row, if their indexes or coordinates differ."""
    indexes = {name: pandas_index(values) for name, values in arguments.items()}
    refuse_different_indexes(indexes)
    refuse_different_coordinates(**arguments)


def refuse_different_coordinates(**arguments: Any) -> None:
    """Refuse DataArrays that share a dimension, with as many labels on it but other ones."""
    if "xarray" not in sys.modules:
        return
    seen: dict[Any, tuple[str, Any]] = {}
    for name, values in arguments.items():
        for dimension, index in values.indexes.items() if is_xarray(values) else ():
            first_name, first = seen.setdefault(dimension, (name, index))
            if len(index) == len(first) and not index.equals(first):
                raise InputError(
                    Name(name),
                    f" has other coordinates on {dimension!r} than ",
                    Name(first_name),
                    ", so it is unclear which rows belong together; pair them by label with "
                    "xr.align, or by position with .to_numpy()",
                )


def refuse_different_indexes(indexes: Mapping[str, Any]) -> None:
    """Refuse indexes that differ, None aside. Different lengths are left to other checks."""
    given = [(name, index) for name, index in indexes.items() if index is not None]
    for name, index in given[1:]:
        first_name, first = given[0]
        if len(index) == len(first) and not index.equals(first):
            raise InputError(
                Name(name),
                " has another pandas index than ",
                Name(first_name),
                ", so it is unclear which rows belong together; pair them by label with "
                ".reindex(), or by position with .to_numpy()",
            )


def own_names(values: Any) -> Names:
    """The names of a frame's columns, or of the entries of a record or of a list of records."""
    if type(values) is np.ndarray:
        return None
    first = values[0] if type(values) in (list, tuple) and values else values
    record = None if isinstance(first, Mapping) else _as_record(first, ())
    return frame_names(values) if record is None else tuple(record)


def select_columns(values: Any, names: Names, argument: str) -> Any:
    """The columns `names` of a frame, or those entries of a record or of each of a list of them.

    A record is a named tuple, a dict or a row of a pandas frame. Anything else has no names, and
    is returned as it is.
    """
    if not names:
        return values
    if (own := frame_names(values)) is not None:
        if own == names:
            return values
        positions = {name: position for position, name in enumerate(own)}
        return as_frame(values)[:, _pick(positions, names, argument)].to_native()
    if is_record(values, names):
        return tuple(_pick(_as_record(values, names) or {}, names, argument))
    is_list = type(values) in (list, tuple) and values and _as_record(values[0], names) is not None
    if is_list and not all(getattr(row, "_fields", None) == names for row in values):
        return [select_columns(row, names, argument) for row in values]
    return values


def is_record(values: Any, names: Names) -> bool:
    """Whether `values` has entries to match to `names`: each a value, or a whole column."""
    if not names or type(values) is np.ndarray:
        return False
    if len(names) == 1 and pandas_index(values) is not None:
        return False  # beside one column, a series is that column, whatever its index
    return _as_record(values, names) is not None


def in_first_order(values: Any, argument: str) -> Any:
    """A list of records with their entries in the order of the first's; anything else as it is."""
    is_list = type(values) in (list, tuple)
    return select_columns(values, own_names(values), argument) if is_list else values


def _as_record(value: Any, names: tuple[str, ...]) -> dict[str, Any] | None:
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if isinstance(value, Mapping):
        return {str(key): entry for key, entry in value.items()}
    if (index := pandas_index(value)) is not None and value.ndim == 1:
        record = dict(zip(map(str, index), value.array, strict=True))
        has_names = index.inferred_type == "string" or (names and record.keys() >= set(names))
        return record if has_names else None
    return None


def _pick(by_name: dict[str, Any], names: tuple[str, ...], argument: str) -> list[Any]:
    for name in names:
        if name not in by_name:
            raise InputError(
                Name(argument),
                " has no column ",
                Column(name),
                f": its columns are {list(by_name)}, and {list(names)} are needed; rename them, or "
                "pass an array to match by position",
            )
    return [by_name[name] for name in names]


def by_column(values: Any, names: Names, argument: str) -> Any:
    """An option with an entry for each column, or each pair of them, in the order of `names`."""
    if (frame := as_frame(values)) is None:
        return select_columns(values, names, argument)
    own = tuple(map(str, frame.columns))
    is_numbered = not any(isinstance(label, str) for label in frame.columns)
    if frame.shape[0] != len(own) or (is_numbered and set(own) != set(names or own)):
        return values
    # A matrix's rows are in the order of its columns, unless they have those names themselves.
    index = pandas_index(values)
    rows = own if index is None or set(map(str, index)) != set(own) else tuple(map(str, index))
    order = _pick({name: row for row, name in enumerate(rows)}, names or own, argument)
    return select_columns(frame[order].to_native(), names or own, argument)
