"""Factorising: labels of any kind as integer codes, for groups of fits and of neighbours."""

import datetime
import itertools
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Ints, read_only
from nearfit.core.errors import InputError, Name
from nearfit.core.hashing import distinct_rows
from nearfit.core.inputs.convert import is_null
from nearfit.core.inputs.dates import as_column, as_durations, exact_days, has_time_zone
from nearfit.core.inputs.frames import (
    as_frame,
    as_series,
    column_names,
    decoded,
    is_polars_series,
    only_column,
)
from nearfit.core.jit.decorators import kernel
from nearfit.core.threads import run_chunks

MISSING = -1

_TEXT_CHUNK = 1 << 17
_FEW_STRINGS = 2000  # are numbered in Python sooner than a library has begun


def encode(by: Any, threads: int = 1, argument: str = "by") -> tuple[Array, Ints]:
    """The distinct labels in order, and for each row the position of its label, or MISSING.

    The rows of a frame or 2-D array are labelled by tuples. Errors name `argument`.
    """
    if (frame := as_frame(by)) is not None:
        return _encode_several([column.to_native() for column in frame.iter_columns()], argument)
    if (series := as_series(by)) is not None:
        series = decoded(series)
        if str(series.dtype).startswith(("String", "Categorical", "Enum")):
            return _encode_text(series, threads)
        if series.null_count():  # or integer labels would become floats
            codes, present = np.full(len(series), MISSING), series.drop_nulls().to_native()
            labels, codes[~series.is_null().to_numpy()] = encode(present, threads, argument)
            return labels, codes
    if isinstance(by, list | tuple) and not set(map(type, by)) <= {int}:
        by = np.fromiter(by, object, len(by))  # NumPy would make 1 and "1" the same label
    column = as_column(by, argument)
    if column.ndim == 2:
        return _encode_several(list(column.T), argument)
    if column.ndim != 1:
        raise InputError(Name(argument), f" must give one label for each row, not {by!r}")
    if column.dtype.kind in "iu" and len(column):
        low, high = int(column.min()), int(column.max())
        if high - low < 2 * len(column) and high < 1 << 63:
            return _encode_dense(column, low, high)
    if column.dtype.kind in "biufmMSU":
        return _in_order(*_encode_bytes(column))
    return _in_order(*_encode_objects(column, argument))


def shared_codes(**columns: Any) -> list[Ints]:
    """Codes for each argument's labels that are equal where the labels are, or MISSING.

    Labels are compared by value, whatever their containers: 1 equals 1.0, and a time equals the
    same time in another unit or type.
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
    if max(sizes) <= _TEXT_CHUNK:
        if min(sizes) and all(
            is_polars_series(each) and str(each.dtype) == "String" for _, each in given
        ):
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
    numbers, count = _number_distinct([labels for labels, _ in encoded])
    tables = [np.append(own + 1, 0) for own in numbers]  # the last is for MISSING
    coded = run_chunks(lambda i, _: tables[i].take(encoded[i][1]), len(given), 1, threads)
    return coded, count + 1


def _number_polars_text(columns: list[Any]) -> tuple[list[Ints], int]:
    """The same in one go, since for short columns each call to Polars costs more than its work."""
    text = columns[0].clone()
    for column in columns[1:]:
        text.append(column)
    labels, codes = _hashed(text)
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
    """The same for frames of equal width, a column at a time."""
    columns = zip(*(frame.iter_columns() for frame in frames.values()), strict=True)
    numbered = (
        number_together(dict(zip(frames, (one.to_native() for one in own), strict=True)), threads)
        for own in columns
    )
    coded, count = next(numbered)
    for more, extra in numbered:
        both = zip(coded, more, strict=True)
        coded, count = [np.where(a * b, a * extra + b, 0) for a, b in both], count * extra
        if count > max(map(len, coded)):  # too many to have a place each
            dense, count = number_together(dict(zip(frames, coded, strict=True)), threads)
            coded = [np.where(a, b, 0) for a, b in zip(coded, dense, strict=True)]
    return coded, count


def by_value(label: Any) -> Any:
    """A key that equals another's, and hashes alike, exactly if the labels mean the same."""
    if isinstance(label, tuple):
        return tuple(map(by_value, label))
    if isinstance(label, datetime.date | np.datetime64):
        return np.datetime64, exact_days(as_column([label], "a label")[0])
    if isinstance(label, datetime.timedelta | np.timedelta64):
        span = as_durations([label], "a label")[0]
        return np.timedelta64, exact_days(np.datetime64(0, "D") + span)
    return label.item() if isinstance(label, np.generic) else label


def label_names(by: Any) -> tuple[str, ...] | None:
    """The headings of the labels in a table of results."""
    return None if by is None else column_names(by) or ("group",)


def label_array(labels: list[Any]) -> Array:
    """Labels as an array of their own type if they all have the same, otherwise as objects."""
    kinds = set(map(type, labels))
    if len(kinds) == 1 and isinstance(labels[0], int | float | str | np.generic):
        array = np.array(labels)
        if array.dtype.kind in "mM" or array.tolist() == labels:
            return array
    return np.fromiter(labels, object, len(labels))


def keys_of(labels: Array) -> list[Any]:
    """Labels as plain values that a dict can hold."""
    return list(labels) if labels.dtype.kind in "mM" else labels.tolist()


def label_order(labels: Array) -> Ints:
    """The order that sorts labels; by their text if they cannot be compared."""
    try:
        return np.argsort(labels, kind="stable")
    except TypeError:
        return np.argsort([repr(label) for label in labels])


def _is_missing(label: Any) -> bool:
    return is_null(label) or bool(label != label)


def _in_order(labels: Array, codes: Ints) -> tuple[Array, Ints]:
    """Sort the labels and leave out the missing ones."""
    if labels.dtype.kind in "OT":
        present = np.flatnonzero([type(each) is str or not _is_missing(each) for each in labels])
        kept = label_array(labels[present].tolist())
    else:
        present = np.flatnonzero(labels == labels)
        kept = labels[present]
    order = label_order(kept)
    return kept[order], _ranks(present[order], len(labels)).take(codes)


def _ranks(order: Ints, count: int) -> Ints:
    """For each of `count` codes, its position in `order`, or else MISSING."""
    ranks = np.full(count + 1, MISSING)  # the last is for codes that are MISSING already
    ranks[order] = np.arange(len(order))
    return ranks


def _encode_dense(column: Array, low: int, high: int) -> tuple[Array, Ints]:
    """Integers in a narrow range need no hashing."""
    codes = np.ascontiguousarray(column, np.int64)
    codes = codes - low if low else codes
    is_used = np.zeros(high - low + 1, bool)
    _mark(read_only(codes), is_used)
    labels = (np.flatnonzero(is_used) + low).astype(column.dtype)
    return labels, codes if is_used.all() else (np.cumsum(is_used) - 1).take(codes)


def _encode_text(series: Any, threads: int) -> tuple[Array, Ints]:
    """Strings are numbered in their own library, far faster than they become Python's."""
    native = series.to_native()
    if len(series) < _FEW_STRINGS:
        return _in_order(*_encode_objects(np.array(series.to_list(), object), "by"))
    if series.implementation.is_pandas_like():
        codes, labels = native.factorize()
        return _in_order(np.asarray(labels, object), codes)
    if series.implementation.is_polars() and str(series.dtype) != "String":
        return _encode_polars_categories(native)
    size = max(_TEXT_CHUNK, -(-len(series) // threads))
    # Polars could number Arrow's strings too, but it hangs in a forked process.
    encoder = _encode_arrow if series.implementation.is_pyarrow() else _encode_polars
    return encoder(native, size, threads)


def _encode_arrow(text: Any, size: int, threads: int) -> tuple[Array, Ints]:
    import pyarrow as pa

    if not len(text):  # older versions cannot combine no chunks
        return np.empty(0, object), np.empty(0, np.int64)

    def numbered(start: int, stop: int) -> Any:
        return text[start:stop].dictionary_encode().combine_chunks()

    whole = pa.chunked_array(run_chunks(numbered, len(text), size, threads)).combine_chunks()
    labels = np.fromiter(whole.dictionary.to_pylist(), object, len(whole.dictionary))
    return _in_order(labels, whole.indices.fill_null(MISSING).to_numpy())


def _encode_polars(text: Any, size: int, threads: int) -> tuple[Array, Ints]:
    """Each thread numbers `size` rows by itself, and then their numbers are reconciled."""
    import polars as pl

    text = text.cast(pl.String)
    parts = run_chunks(lambda start, stop: _hashed(text[start:stop]), len(text), size, threads)
    found, places = _hashed(pl.concat([labels for labels, _ in parts]))
    order = found.arg_sort().to_numpy()[found.null_count() :]  # a null comes first
    ends = np.cumsum([len(labels) for labels, _ in parts])
    own_ranks = np.split(_ranks(order, len(found))[places], ends)
    codes = np.empty(len(text), np.int64)

    def renumber(start: int, stop: int) -> None:
        own_ranks[start // size].take(parts[start // size][1], out=codes[start:stop], mode="clip")

    run_chunks(renumber, len(text), size, threads)
    return label_array(found.gather(order).to_list()), codes


def _encode_polars_categories(column: Any) -> tuple[Array, Ints]:
    """Their numbers may be those of a table that the whole program shares."""
    labels = column.unique().drop_nulls()
    own = labels.to_physical().to_numpy().astype(np.int64)
    places = np.full(own.max(initial=0) + 2, MISSING)
    labels, places[own] = _in_order(np.array(labels.to_list(), object), np.arange(len(own)))
    return labels, places.take(column.to_physical().fill_null(len(places) - 1).to_numpy())


def _hashed(text: Any) -> tuple[Any, Ints]:
    """The distinct values of a Polars series, and the position of each row's among them."""
    # In short pieces, Polars uses its memory again rather than waiting for new pages.
    pieces = [slice(start, start + _TEXT_CHUNK) for start in range(0, len(text), _TEXT_CHUNK)]
    hashes = np.empty(len(text), np.uint64)
    for seed in itertools.count():  # until no two labels share a hash, which is all but certain
        for piece in pieces:
            hashes[piece] = text[piece].hash(seed).to_numpy()
        firsts, codes = distinct_rows(hashes)
        labels = text.gather(firsts)
        if all(labels.gather(codes[piece]).equals(text[piece]) for piece in pieces):
            break
    return labels, codes


def _encode_objects(column: Array, argument: str) -> tuple[Array, Ints]:
    values = column.tolist()
    try:
        places = {label: place for place, label in enumerate(dict.fromkeys(values))}
    except TypeError as error:
        problem = f" must hold labels such as numbers, text or tuples ({error})"
        raise InputError(Name(argument), problem) from None
    codes = np.fromiter(map(places.__getitem__, values), np.int64, len(values))
    return np.fromiter(places, object, len(places)), codes


def _encode_bytes(column: Array) -> tuple[Array, Ints]:
    """Labels of a fixed width are equal if their bytes are."""
    if column.dtype.kind == "f":
        column = column.astype(np.float64) + 0.0  # -0.0 becomes 0.0
    firsts, codes = distinct_rows(column)
    return column[firsts], codes


def _encode_several(columns: list[Any], argument: str) -> tuple[Array, Ints]:
    """Tuples of labels, built up a column at a time."""
    if not columns:
        raise InputError(Name(argument), " has no columns")
    labels, codes = encode(columns[0], argument=argument)
    if len(columns) == 1:
        return labels, codes
    keys = [(key,) for key in keys_of(labels)]
    for column in columns[1:]:
        labels, more = encode(column, argument=argument)
        is_missing, extra = (codes == MISSING) | (more == MISSING), keys_of(labels)
        pairs, codes = encode(np.where(is_missing, np.nan, codes * len(labels) + more))
        keys = [(*keys[int(pair) // len(extra)], extra[int(pair) % len(extra)]) for pair in pairs]
    return np.fromiter(keys, object, len(keys)), codes


@kernel
def _mark(codes: Ints, is_used: Array) -> None:
    for code in codes:
        is_used[code] = True
