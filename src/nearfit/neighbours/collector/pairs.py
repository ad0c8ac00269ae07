"""From the hits of each point among the later rows to a sorted table of pairs.

Pairs need no distances. Their rows are collected in any order, and sorted and kept as int32.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Ints, offsets_of, read_only
from nearfit.core.jit.decorators import kernel
from nearfit.core.memory import refuse_beyond_memory
from nearfit.core.simd import (
    convert,
    load,
    minimum,
    prefetch,
    rolled,
    select,
    splat,
    store,
    unsigned,
)
from nearfit.core.threads import run_chunks
from nearfit.neighbours.collector.merge import FEWER_HITS
from nearfit.neighbours.collector.result_set import ResultArrays
from nearfit.neighbours.collector.sort import RUN

_MOST_RANKED = 256  # rows of one query; ranking takes quadratic time, so NumPy sorts more
_AHEAD = 8  # queries
_PAIRS_A_CHUNK = 1 << 18


class LaterRows(NamedTuple):
    """Query i's rows, which rise, are the `counts[i]` from `rows[starts[i]]` on."""

    rows: Array
    starts: Ints
    counts: Ints
    ids: Ints = np.empty(0, np.int64)  # by row, unless they are the rows themselves


def pack_rows(output: ResultArrays, packed: tuple[Array]) -> None:
    """Put the rows of each query that had room for them all in order, one query after another."""
    rows, counts, scratch = packed[0], output.counts, np.empty(_MOST_RANKED + RUN, np.int32)
    if _rank_rows(output.rows, output.offsets, counts, scratch, rows):
        counts = counts * (counts <= np.diff(output.offsets))
        starts = offsets_of(counts)
        for query in np.flatnonzero(counts > _MOST_RANKED).tolist():
            own, start = rows[starts[query] : starts[query + 1]], output.offsets[query]
            own[:] = output.rows[start : start + len(own)]
            own.sort()


@kernel
def _rank_rows(found: Ints, offsets: Ints, counts: Ints, narrow: Array, rows: Array) -> bool:
    """Put each row where the number of smaller ones says. Returns whether it skipped a query."""
    at, has_skipped = 0, False
    for query in range(counts.size):
        start, count = offsets[query], counts[query]
        if count > offsets[query + 1] - start:
            continue
        has_skipped |= count > _MOST_RANKED
        for run in range(0, count if count <= _MOST_RANKED else 0, RUN):
            rolled()
            store(narrow, run, convert(load(found, start + run, RUN), np.int32))
        for run in range(0, count if count <= _MOST_RANKED else 0, RUN):
            own, ranks = load(narrow, run, RUN), splat(np.int32(0), RUN)
            for i in range(count):
                rolled()
                ranks = select(narrow[i] < own, ranks + 1, ranks)
            store(narrow, _MOST_RANKED, ranks)
            for i in range(minimum(RUN, count - run)):
                rolled()
                rows[unsigned(at + narrow[_MOST_RANKED + i])] = narrow[unsigned(run + i)]
        at += count
    return has_skipped


def table_of_pairs(firsts: Ints, parts: Sequence[LaterRows], threads: int) -> Ints:
    """The pairs of each of `firsts` with its rows in all the parts, whose ids rise."""
    offsets = offsets_of(sum((part.counts for part in parts[1:]), parts[0].counts))
    size = int(offsets[-1])
    refuse_beyond_memory(20 * size, f"{size:,} pairs", FEWER_HITS)
    table, chunk = np.empty((size, 2), np.int64), _PAIRS_A_CHUNK * len(firsts) // (size + 1) + 1
    for part in parts:
        fill = partial(_fill, firsts, *part[:3], read_only(part.ids), offsets, table)
        run_chunks(fill, len(firsts), chunk, threads)
    return table


@kernel
def _fill(
    firsts: Ints,
    rows: Array,
    starts: Ints,
    counts: Ints,
    ids: Ints,
    offsets: Ints,
    table: Ints,
    start: int,
    stop: int,
) -> None:
    """Write the pairs of some queries from their `offsets` on, and move those past them."""
    for query in range(start, stop):
        soon = minimum(query + _AHEAD, stop - 1)
        if counts[soon]:
            prefetch(rows, starts[soon])
            prefetch(rows, starts[soon] + counts[soon] - 1)
        first, source, at = firsts[query], starts[query], offsets[query]
        for i in range(counts[query]):
            rolled()
            row = rows[unsigned(source + i)]
            table[unsigned(at + i), 0] = first
            table[unsigned(at + i), 1] = ids[unsigned(row)] if ids.size else row
        offsets[query] += counts[query]
