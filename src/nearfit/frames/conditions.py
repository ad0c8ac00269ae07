"""The arguments of `join` that name columns, and those with a value for each row."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from nearfit.core.errors import Column, InputError, Name
from nearfit.core.inputs.checks import near_match
from nearfit.core.inputs.frames import as_frame, as_series
from nearfit.core.inputs.labelled import refuse_misaligned
from nearfit.frames.matching import JoinSide


def listed(given: Any) -> list[Any]:
    """None, one column's label or several, as a list."""
    if given is None:
        return []
    return [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)


def column_labels(frame: Any, given: Any, argument: str, side: str) -> list[Any]:
    """The one or more columns of the frame `side` that `argument` names."""
    if not (labels := listed(given)):
        raise InputError(Name(argument), f" must name one or more columns, of {frame.columns}")
    for label in labels:
        if label not in frame.columns:
            hint = near_match(label, list(map(str, frame.columns))) or f": it has {frame.columns}"
            if side == "right" and argument in ("on", "by") and hint.startswith(":"):
                hint += f"; see right_{argument}"
            if len(labels) == len(frame) > 1:
                hint += "; give names of columns, not a value for each row"
            raise InputError(Name(side), " has no column ", Column(label), f" for {argument}{hint}")
    return labels


def named_conditions(left: Any, right: Any, given: dict[str, Any]) -> dict[str, Any]:
    """`given` as a search takes it, with columns in place of their names.

    `right` is None if the rows of `left` search for each other, and `left` itself if they search
    other columns of their own frame.
    """
    queries = left, "left"
    points = queries if right is None or right is left else (right, "right")
    options = {name: value for name, value in given.items() if value is not None}
    by, right_by = options.pop("by", None), options.pop("right_by", None)
    if by is not None or right_by is not None:
        own = column_labels(left, by, "by", "left")
        named, argument = (own, "by") if right_by is None else (right_by, "right_by")
        theirs = column_labels(points[0], named, argument, points[1])
        if len(own) != len(theirs):
            end = f" names {len(theirs)}; name as many for each"
            raise InputError(Name("by"), f" names {len(own)} columns, but ", Name("right_by"), end)
        options["by"] = _columns(points[0], theirs, numbered=own != theirs)
        if right is not None or own != theirs:
            options["query_by"] = _columns(left, own, numbered=own != theirs)
    if right is not None and _are_names(options.get("groups"), right):
        options.setdefault("query_groups", options["groups"])
    sides = {"mask": points, "groups": points, "query_groups": queries}
    labels = {
        name: column_labels(frame, options[name], name, side)
        for name, (frame, side) in sides.items()
        if _are_names(options.get(name), frame)
    }
    differ = "groups" in labels and labels["groups"] != labels.get("query_groups", labels["groups"])
    options |= {name: _columns(sides[name][0], labels[name], numbered=differ) for name in labels}
    if isinstance(ends := options.get("valid"), tuple | list):
        options["valid"] = tuple(_column_or_values(end, "valid", *points) for end in ends)
    if "at" in options:
        options["at"] = _column_or_values(options["at"], "at", *queries)
    return options


def conditions_beside_index(left: Any, given: dict[str, Any]) -> dict[str, Any]:
    """The same where `right` is an index, whose conditions come as a value for each id."""
    options = {name: value for name, value in given.items() if value is not None}
    own: dict[str, Any] = {
        name: options.pop(name)
        for name in ("right_by", "valid", "mask", "groups")
        if name in options
    }
    for name, values in own.items():
        if any(isinstance(v, str) for v in (values if type(values) is tuple else [values])):
            end = " names a column, but an index has none; pass a value for each of its ids"
            raise InputError(Name(name), end)
    if ("by" in options) != ("right_by" in own):
        end = " holds a label for each id of the index; pass both"
        raise InputError(Name("by"), " names columns of left, and ", Name("right_by"), end)
    options = named_conditions(left, None, options)
    if "by" in options:
        options["query_by"], own["by"] = options.pop("by"), own.pop("right_by")
    return options | own


def _are_names(given: Any, frame: Any) -> bool:
    """Whether these name different columns, rather than hold the rows' own labels."""
    if isinstance(given, list | tuple) and given and len(given) <= len(frame.columns):
        names = {name for name in given if isinstance(name, str)}
        return len(names.intersection(frame.columns)) == len(given)
    return isinstance(given, str)


def _column_or_values(given: Any, argument: str, frame: Any, side: str) -> Any:
    if isinstance(given, str) or (type(given) is int and given in frame.columns):
        return _columns(frame, column_labels(frame, given, argument, side))
    return given


def _columns(frame: Any, labels: list[Any], numbered: bool = False) -> Any:
    """One column, or a frame of several.

    A search matches two frames' columns by name. `numbered` renames them to match in their order.
    """
    if len(labels) == 1:
        return frame.get_column(labels[0]).to_native()
    if not numbered:
        return frame[:, [frame.columns.index(label) for label in dict.fromkeys(labels)]].to_native()
    first, *others = (frame.get_column(label).alias(str(i)) for i, label in enumerate(labels))
    return first.to_frame().with_columns(others).to_native()


def for_side(values: Any, argument: str, frame: Any, owner: str, side: JoinSide) -> Any:
    """An argument that may have a value for each row of `frame`, cut down to the rows of `side`."""
    refuse_misaligned(**{owner: frame.to_native(), argument: values})
    if len(side.rows) == len(frame) or not len(getattr(values, "shape", None) or np.shape(values)):
        return values
    if len(values) != len(frame):
        raise InputError(Name(argument), f" has {len(values)} values, for {len(frame)} rows")
    for wrapped in as_series(values), as_frame(values):
        if wrapped is not None:
            return wrapped[side.rows].to_native()
    return values[side.rows] if isinstance(values, np.ndarray) else [values[i] for i in side.rows]
