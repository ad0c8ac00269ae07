"""Sorting each part of a column by value, and equal values by row.

NumPy sorts integers several times faster than it finds their order. So the part, the leading bits
of the value and the row are packed into one word, and the few words that agree in the first two are
put right afterwards.
"""

import numpy as np

from nearfit.core.arrays import Array, Ints, concatenated_ranges
from nearfit.core.threads import run_chunks

_CHUNK = 1 << 15  # values, which stay in the second-level cache
_FEW = 512  # values, for which packing takes more than it saves


def sort_parts(values: Array, offsets: Ints, threads: int) -> tuple[Array, Array] | None:
    """The sorted values and the row of each, or None if every part is in order already."""
    falls = np.zeros(len(values) + 1, bool)
    np.less(values[1:], values[:-1], out=falls[1:-1])
    falls[offsets] = False
    if not falls.any():
        return None
    ordered, rows = np.empty(len(values), values.dtype), np.empty(len(values), np.int32)
    # A chunk is the parts that start within one stretch of the values.
    edges = np.searchsorted(offsets, range(0, len(values) + _CHUNK, _CHUNK))

    def sort(chunk: int, _: int) -> None:
        own = offsets[edges[chunk] : edges[chunk + 1] + 1]
        if len(own) > 1 and own[0] < own[-1]:
            span = slice(own[0], own[-1])
            order = _sort(values[span], np.diff(own), ordered[span])
            np.add(order, own[0], out=rows[span], casting="unsafe")

    run_chunks(sort, len(edges) - 1, 1, threads)
    return ordered, rows


def _sort(values: Array, sizes: Ints, ordered: Array) -> Ints:
    """Fill `ordered`, and return the order. The parts have these sizes."""
    sizes = sizes[sizes > 0]
    parts = np.arange(len(sizes), dtype=np.uint64)
    if len(values) <= _FEW:
        order = np.lexsort((values, parts.repeat(sizes)))
        values.take(order, out=ordered)
        return order
    row_bits, part_bits = len(values).bit_length(), len(sizes).bit_length()
    words = _from_least(values)
    dropped = max(int(words.max()).bit_length() + row_bits + part_bits - 64, 0)
    words >>= dropped
    words <<= row_bits
    words |= np.arange(len(values), dtype=np.uint32)
    if len(sizes) > 1:
        words |= (parts << 64 - part_bits).repeat(sizes)
    words.sort()
    order = (words & (1 << row_bits) - 1).view(np.int64)
    values.take(order, out=ordered, mode="clip")
    if dropped:  # sort again each run of words that agree but whose values are out of order
        words >>= row_bits
        falls = np.flatnonzero(ordered[1:] < ordered[:-1])
        mixed = np.unique(words[falls[words[falls] == words[falls + 1]]])
        starts, stops = words.searchsorted(mixed), words.searchsorted(mixed, "right")
        places = concatenated_ranges(starts, stops - starts)
        sources = places[np.lexsort((ordered[places], words[places]))]
        order[places], ordered[places] = order[sources], ordered[sources]
    return order


def _from_least(values: Array) -> Array:
    """New unsigned integers that start at 0, and rise as the values do."""
    if values.dtype.kind == "f":
        bits = np.add(values, 0.0, dtype=np.float64).view(np.int64)  # -0.0 becomes 0.0
        # A negative float's bits rise as it falls, so all but its sign are flipped.
        values = np.bitwise_xor(bits, 2**63 - 1, out=bits, where=bits < 0)
    return np.asarray(values - values.min()).view(np.uint64)
