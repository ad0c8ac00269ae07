"""Groups' labels in the forms that data frames and saved files can hold."""

import datetime
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Ints
from nearfit.core.inputs.axes import grid_labels, grid_lengths
from nearfit.core.inputs.factorize import label_array
from nearfit.core.inputs.times.days import in_utc
from nearfit.core.inputs.times.read import as_column, as_durations
from nearfit.core.inputs.times.units import NANOSECOND, tick


def is_date(label: Any) -> bool:
    return isinstance(label, datetime.date | np.datetime64)


def without_zones(labels: Array) -> Array:
    """Labels that are all times as `datetime64`, in UTC if they have a zone. Others are kept."""
    are_times = labels.dtype.kind == "O" and all(map(is_date, labels))
    return as_column(labels, "by") if are_times else labels


def frame_column(labels: Array) -> Array:
    """Labels in a type that every library of frames takes. Objects but times become text."""
    if labels.dtype.kind in "mM" and labels.dtype != "M8[D]":
        unit = "ns" if tick(labels.dtype) % (1000 * NANOSECOND) else "us"
        return labels.astype(f"{labels.dtype.kind}8[{unit}]", copy=False)
    if labels.dtype.kind != "O":
        return labels
    if set(map(type, labels)) in ({datetime.datetime}, {datetime.date}, {datetime.timedelta}):
        return labels.copy()
    if len(labels) and all(map(is_date, labels)):  # some have nanoseconds, which `datetime` lacks
        return frame_column(without_zones(labels))
    return np.array([str(label) for label in labels])


def labels_at(labels: Array, places: Ints) -> Array:
    """Each row's label, from its place among them. A place of −1 gives a missing one."""
    if places.min(initial=0) >= 0:
        return labels.take(places)
    if labels.dtype.kind in "mM":
        return np.append(labels, np.array("NaT", labels.dtype)).take(places)
    return np.append(labels.astype(object), np.array(None)).take(places)


def saved_labels(labels: Array) -> Any:
    """Labels in a form that the file format holds."""
    if labels.dtype.names:
        return {"grid": list(grid_lengths(labels).items())}
    if labels.dtype.kind != "O":
        return labels
    if all(map(_has_zone, labels)):
        return {"utc": as_column(labels, "by")}
    return list(map(_saved, labels))


def restored_labels(saved: Any) -> Array:
    """The inverse of `saved_labels`."""
    if isinstance(saved, dict):
        return in_utc(saved["utc"]) if "utc" in saved else grid_labels(dict(saved["grid"]))
    return label_array(list(map(restored, saved))) if isinstance(saved, list) else np.array(saved)


def _has_zone(label: Any) -> bool:
    return isinstance(label, datetime.datetime) and label.tzinfo is not None


def _saved(label: Any) -> Any:
    """Tuples become lists, and times and bytes become arrays of one."""
    if isinstance(label, tuple):
        return list(map(_saved, label))
    if _has_zone(label):
        return {"utc": as_column([label], "by")}
    if isinstance(label, datetime.timedelta):
        return as_durations([label], "by")
    is_array = is_date(label) or isinstance(label, np.timedelta64 | bytes)
    return as_column([label], "by") if is_array else label


def restored(label: Any) -> Any:
    """One saved label, or any other nest of tuples, as it was."""
    if isinstance(label, list):
        return tuple(map(restored, label))
    if isinstance(label, dict):
        return in_utc(label["utc"])[0]
    return label[0] if isinstance(label, np.ndarray) else label
