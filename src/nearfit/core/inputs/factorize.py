"""Factorising: labels of any kind as integer codes, for groups of fits and of neighbours."""

import itertools
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Ints, read_only
from nearfit.core.errors import InputError, Name
from nearfit.core.hashing import distinct_rows
from nearfit.core.inputs.convert import is_null
from nearfit.core.inputs.frames import as_frame, as_series, column_names, decoded
from nearfit.core.inputs.times.read import as_column
from nearfit.core.jit.decorators import kernel
from nearfit.core.threads import run_chunks

MISSING = -1

TEXT_CHUNK = 1 << 17
_FEW_STRINGS = 2000  # up to which Python numbers them faster than their own library does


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
    """Number strings in their own library, which is far faster than making Python's of them."""
    native = series.to_native()
    if len(series) < _FEW_STRINGS:
        return _in_order(*_encode_objects(np.array(series.to_list(), object), "by"))
    if series.implementation.is_pandas_like():
        codes, labels = native.factorize()
        return _in_order(np.asarray(labels, object), codes)
    if series.implementation.is_polars() and str(series.dtype) != "String":
        return _encode_polars_categories(native)
    size = max(TEXT_CHUNK, -(-len(series) // threads))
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
    parts = run_chunks(
        lambda start, stop: factorize_polars(text[start:stop]), len(text), size, threads
    )
    found, places = factorize_polars(pl.concat([labels for labels, _ in parts]))
    order = found.arg_sort().to_numpy()[found.null_count() :]  # a null comes first
    ends = np.cumsum([len(labels) for labels, _ in parts])
    own_ranks = np.split(_ranks(order, len(found))[places], ends)
    codes = np.empty(len(text), np.int64)

    def renumber(start: int, stop: int) -> None:
        own_ranks[start // size].take(parts[start // size][1], out=codes[start:stop], mode="clip")

    run_chunks(renumber, len(text), size, threads)
    return label_array(found.gather(order).to_list()), codes


def _encode_polars_categories(column: Any) -> tuple[Array, Ints]:
    """Polars' own codes may come from a table that the whole program shares, so renumber them."""
    labels = column.unique().drop_nulls()
    own = labels.to_physical().to_numpy().astype(np.int64)
    places = np.full(own.max(initial=0) + 2, MISSING)
    labels, places[own] = _in_order(np.array(labels.to_list(), object), np.arange(len(own)))
    return labels, places.take(column.to_physical().fill_null(len(places) - 1).to_numpy())


def factorize_polars(text: Any) -> tuple[Any, Ints]:
    """The distinct values of a Polars series, and the position of each row's among them."""
    # With short pieces Polars reuses its memory, and does not wait for new pages.
    pieces = [slice(start, start + TEXT_CHUNK) for start in range(0, len(text), TEXT_CHUNK)]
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
        advice = "; give several columns of labels as a data frame"
        raise InputError(Name(argument), problem, advice) from None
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
