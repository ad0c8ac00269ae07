"""Integer codes for the labels of several arguments, equal exactly where the labels are."""

from itertools import pairwise
from numbers import Number
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Ints
from nearfit.core.errors import InputError, Name
from nearfit.core.hashing import distinct_rows
from nearfit.core.inputs.convert import is_missing
from nearfit.core.inputs.factorize import MISSING, TEXT_CHUNK, encode, factorize_polars, keys_of
from nearfit.core.inputs.frames import as_frame, is_polars_series, only_column
from nearfit.core.inputs.times.days import exact_days
from nearfit.core.inputs.times.read import Date, Duration, as_column, as_durations, has_time_zone
from nearfit.core.threads import run_chunks

# Durations come before numbers, since NumPy's count as integers.
_KINDS: dict[str, Any] = {
    "text": str,
    "bytes": bytes,
    "dates": Date,
    "durations": Duration,
    "numbers": Number | np.bool_,
}


def shared_codes(**columns: Any) -> list[Ints]:
    """Codes for each argument's labels that are equal where the labels are, or MISSING.

    Labels are compared by value, whatever their containers: 1 equals 1.0, and a time equals the
    same time in another unit or type. Arguments that cannot share a label are refused.
    """
    return [codes + MISSING for codes in number_together(columns, 1)[0]]


def number_together(columns: dict[str, Any], threads: int) -> tuple[list[Ints], int]:
    """`shared_codes` counted from 1, with 0 for no label, and a number above them all."""
    frames = {argument: as_frame(column) for argument, column in columns.items()}
    widths = {0 if frame is None else frame.shape[1] for frame in frames.values()}
    if len(widths) == 1 and min(widths) > 1:
        return _number_rows(frames, threads)
    given = list(columns.items())
    sizes = [len(column) if hasattr(column, "__len__") else 0 for column in columns.values()]
    if max(sizes) <= TEXT_CHUNK:
        if min(sizes) and all(map(_is_polars_text, columns.values())):
            return _number_polars_text(list(columns.values()))
        threads = 1

    def encode_one(i: int, _: int) -> tuple[Array, Ints]:
        share = round(threads * sizes[i] / max(sum(sizes), 1))
        return encode(given[i][1], max(share, 1), given[i][0])

    encoded = run_chunks(encode_one, len(given), 1, threads)
    zoned = {
        has_time_zone(only_column(column), argument): argument
        for (argument, column), (labels, _) in zip(given, encoded, strict=True)
        if labels.dtype.kind == "M" and len(labels)
    }
    if len(zoned) > 1:
        raise InputError(
            Name(zoned[False]),
            " has no time zone, but ",
            Name(zoned[True]),
            " has one; say which, as t.tz_localize(zone) does",
        )
    distinct = {argument: labels for argument, (labels, _) in zip(columns, encoded, strict=True)}
    refuse_unlike(**distinct)
    numbers, count = _number_distinct(list(distinct.values()))
    tables = [np.append(own + 1, 0) for own in numbers]  # the last is for MISSING
    coded = run_chunks(lambda i, _: tables[i].take(encoded[i][1]), len(given), 1, threads)
    return coded, count + 1


def refuse_unlike(**labels: Array | list[Any]) -> None:
    """Refuse arguments whose labels are of different kinds, such as codes as text and as numbers.

    None could match, so `by` would find nothing and `groups` would leave nothing out.
    """
    present = {argument: own for argument, own in labels.items() if len(own)}
    for (first, own), (second, theirs) in pairwise(present.items()):
        kind, their_kind = _kind(own[0]), _kind(theirs[0])
        if kind == their_kind:
            continue
        kinds, their_kinds = set(map(_kind, own)), set(map(_kind, theirs))
        if None not in kinds | their_kinds and kinds.isdisjoint(their_kinds):
            raise InputError(
                Name(first),
                f" holds {kind} such as {_shown(own[0])}, but ",
                Name(second),
                f" holds {their_kind} such as {_shown(theirs[0])}, so no labels can match; "
                "convert one to the other's type",
            )


def _kind(label: Any) -> str | None:
    """What a label can equal, in words. None if that is unknown."""
    if isinstance(label, tuple):
        parts = [None if is_missing(part) else _kind(part) for part in label]
        return None if None in parts else f"({', '.join(map(str, parts))})"
    return next((kind for kind, types in _KINDS.items() if isinstance(label, types)), None)


def _shown(label: Any) -> str:
    return repr(str(label)) if isinstance(label, str) else str(label)


def _is_polars_text(column: Any) -> bool:
    return is_polars_series(column) and str(column.dtype) == "String"


def _number_polars_text(columns: list[Any]) -> tuple[list[Ints], int]:
    """Number short columns as one, since each call to Polars costs more than its work."""
    text = columns[0].clone()
    for column in columns[1:]:
        text.append(column)
    labels, codes = factorize_polars(text)
    codes = np.where(text.is_null().to_numpy(), 0, codes + 1) if text.has_nulls() else codes + 1
    return np.split(codes, np.cumsum([len(column) for column in columns])[:-1]), len(labels) + 1


def _number_distinct(sets: list[Array]) -> tuple[list[Ints], int]:
    """Numbers for the labels of each set that are equal where those are, and how many there are."""
    present = [labels for labels in sets if len(labels)]
    dtypes = {labels.dtype for labels in present}
    kinds = {dtype.kind for dtype in dtypes}
    if kinds in ({"i"}, {"u"}, {"U"}) or (len(dtypes) == 1 and kinds <= set("mM")):
        firsts, codes = distinct_rows(np.concatenate(present), sum(map(len, present)))
        return np.split(codes, np.cumsum([len(labels) for labels in sets[:-1]])), len(firsts)
    numbers: dict[Any, int] = {}
    numbered = []
    for labels in sets:
        keys = map(by_value, keys_of(labels)) if labels.dtype.kind in "mMO" else keys_of(labels)
        numbered.append(np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64))
    return numbered, len(numbers)


def _number_rows(frames: dict[str, Any], threads: int) -> tuple[list[Ints], int]:
    """Number the rows of frames of equal width, a column at a time."""
    columns = zip(*(frame.iter_columns() for frame in frames.values()), strict=True)
    numbered = (
        number_together(dict(zip(frames, (one.to_native() for one in own), strict=True)), threads)
        for own in columns
    )
    coded, count = next(numbered)
    for more, extra in numbered:
        both = zip(coded, more, strict=True)
        coded, count = [np.where(a * b, a * extra + b, 0) for a, b in both], count * extra
        if count > max(map(len, coded)):  # renumber, to keep the codes dense
            dense, count = number_together(dict(zip(frames, coded, strict=True)), threads)
            coded = [np.where(a, b, 0) for a, b in zip(coded, dense, strict=True)]
    return coded, count


def by_value(label: Any) -> Any:
    """A key that equals another's, and hashes alike, exactly if the labels mean the same."""
    if isinstance(label, tuple):
        return tuple(map(by_value, label))
    if isinstance(label, Date):
        return np.datetime64, exact_days(as_column([label], "a label")[0])
    if isinstance(label, Duration):
        return np.timedelta64, exact_days(as_durations([label], "a label")[0])
    return label.item() if isinstance(label, np.generic) else label
