"""Frames, records, dicts and arrays, taken apart into columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.checks import near_match
from nearfit.core.inputs.convert import as_array, refuse_other_containers
from nearfit.core.inputs.frames import Names, as_frame, as_series, frame_names
from nearfit.core.inputs.labelled import is_record, own_names, select_columns
from nearfit.neighbours.points.base import Schema


def _is_row(value: Any) -> bool:
    """Whether this holds several values."""
    if isinstance(value, list | tuple | range | Mapping | np.void):
        return True
    return bool(getattr(value, "ndim", 0)) or as_series(value) is not None


def column_names(values: Any) -> Names:
    if isinstance(values, np.ndarray):
        return tuple(values.dtype.names or ()) or None
    if isinstance(values, Mapping):
        return tuple(map(str, values))
    if not isinstance(values, list | tuple):
        return frame_names(values)
    if values and isinstance(values[0], Mapping):
        return tuple(dict.fromkeys(str(key) for record in values for key in record))
    return own_names(values)


def is_one_point(values: Any, schema: Schema) -> bool:
    if isinstance(values, Mapping):
        return not any(map(_is_row, values.values()))
    if as_frame(values) is not None:
        return False
    if not _is_row(values) or isinstance(values, np.void) or is_record(values, schema.names):
        return True
    if schema.are_scalars or (schema.dim == 1 and as_series(values) is not None):
        return False
    return len(values) > 0 and not _is_row(next(iter(values)))


def split_columns(values: Any, argument: str, names: Names) -> tuple[list[Any], bool]:
    """Arrays or narwhals series, in the order of `names`; and whether there was just one axis."""
    if as_frame(values) is not None:
        return list(as_frame(select_columns(values, names, argument)).iter_columns()), False
    if (series := as_series(values)) is not None:
        return [series], True
    if isinstance(values, np.ndarray) and values.dtype.names:
        values = {name: values[name] for name in values.dtype.names}
    if isinstance(values, Mapping):
        given = select_columns(values, names, argument) if names else values.values()
        table = [each for column in given for each in split_columns(column, argument, None)[0]]
        _refuse_ragged(table, "columns", argument)
        return table, False
    if isinstance(values, list | tuple | range):
        if not any(map(_is_row, values[:1])):
            return [np.fromiter(values, object, len(values))], True
        rows = [_row(row, argument, names) for row in values]
        _refuse_ragged(rows, "rows", argument)
        return [np.fromiter(column, object, len(rows)) for column in zip(*rows, strict=True)], False
    array = as_array(values, argument)
    refuse_other_containers(array, argument)
    if array.ndim not in (1, 2):
        end = f" must be a table with a row for each point, not of shape {array.shape}"
        raise InputError(Name(argument), end)
    return ([array], True) if array.ndim == 1 else (list(array.T), False)


def _row(row: Any, argument: str, names: Names) -> Any:
    """A row's values. A dict may leave out its gaps, unless it also has an unknown key."""
    if type(row) in (list, tuple, np.ndarray):
        return row
    if isinstance(row, np.void):
        row = dict(zip(row.dtype.names or (), row, strict=False))  # type: ignore[call-overload]
    if isinstance(row, Mapping):
        if not names:
            end = " has names, but the points' columns have none; pass a list of its values"
            raise InputError(Name(argument), end)
        given = {str(key): value for key, value in row.items()}
        if lacking := [name for name in names if name not in given]:
            for key in sorted(given.keys() - set(names)):
                hint = near_match(key, lacking) or f"; drop it, or give {lacking} too"
                end = f" has {key!r}, which is no column of the points{hint}"
                raise InputError(Name(argument), end)
        return [given.get(name) for name in names]
    return list(select_columns(row, names, argument)) if _is_row(row) else [row]


def _refuse_ragged(parts: list[Any], what: str, argument: str) -> None:
    if len(set(map(len, parts))) > 1:
        raise InputError(f"the {what} of ", Name(argument), " differ in length; give each the same")
