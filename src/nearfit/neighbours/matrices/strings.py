"""Distances between strings, from a query to a block of points at once.

The scan's bit planes keep only the lowest bits of each character, and so give a bound. Here the
characters are first numbered, so that those bits tell them apart and the alignment is exact.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, offsets_of
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    Lanes,
    as_index,
    convert,
    load,
    minimum,
    popcount,
    select,
    store,
    unsigned,
    widen,
)
from nearfit.core.threads import run_chunks
from nearfit.neighbours.methods.strings.planes import (
    BLOCK,
    PLANES,
    WIDTH,
    Planes,
    block_patterns,
    prefix_counter,
)
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.metrics.text.alignments import (
    JARO,
    Alignment,
    aligner,
    jaro_winkler,
)
from nearfit.neighbours.metrics.text.distances import StringMetric
from nearfit.neighbours.metrics.text.measures import MeasureSpace, measure_in_full
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.strings import String, StringPoints, code_at, string_at

_CHUNK = 2e7  # nanoseconds of measuring pair by pair, which blocks do in about a twentieth

Block = tuple[Array, int]  # the words of all the planes, and the block's first strip


def string_distances(
    metric: BaseMetric, points: PointSet, queries: PointSet, threads: int
) -> Floats | None:
    """The matrix, or None if the points have more distinct characters than the planes can hold."""
    assert isinstance(metric, StringMetric)
    assert isinstance(points, StringPoints) and isinstance(queries, StringPoints)
    is_used = np.zeros(max(points.characters.max(), queries.characters.max()) + 1, bool)
    is_used[points.characters] = True
    numbers = np.cumsum(is_used, dtype=np.int32) * is_used  # 0 for those that no point has
    if (highest := numbers.max()) >> 2 * PLANES:
        return None
    points, queries = (StringPoints(s.array, numbers[s.characters]) for s in (points, queries))

    # Each short length has its own blocks, since Jaro's window depends on it.
    lengths = np.minimum(points.lengths, WIDTH + 1).astype(np.uint8)
    rows, offsets = np.argsort(lengths, kind="stable"), offsets_of(np.bincount(lengths))
    count = 2 * PLANES if highest >> PLANES else PLANES
    planes = Planes.of(points, rows.astype(np.int32), offsets, count)
    fill_rows, out = _fill_kernel(metric.alignment, count), np.empty((len(queries), len(points)))

    def fill(start: int, stop: int) -> None:
        spans, space, _ = metric.operands(points, some := queries[start:stop])
        scratch = np.empty(some.longest * BLOCK, np.uint8), np.empty(BLOCK)
        fill_rows(planes, points.array, spans, space, *scratch, out[start:stop])

    run_chunks(fill, len(queries), int(_CHUNK / (len(points) * metric.cost)) + 1, threads)
    return out


def _edits_of_block(alignment: Alignment, plane_count: int) -> Callable[..., Lanes]:
    align, least = aligner(alignment, block_patterns(plane_count)), alignment.least

    @inline
    def distances(
        block: Block, lengths: Lanes, text: String, option: float, carries: Array
    ) -> Lanes:
        longest = as_index(lengths[BLOCK - 1])
        score = align(block, lengths, longest, text, longest + text.size, carries)
        return least(widen(score), float(text.size), widen(lengths), 0.0, option)

    return distances


def _jaro_of_block(plane_count: int) -> Callable[..., Lanes]:
    """For a block of one length, and of one strip."""
    patterns, common_prefix = block_patterns(plane_count), prefix_counter(plane_count)
    strip_at, matches, step, reach = patterns.strip, patterns.matches, JARO.step, JARO.reach

    @inline
    def distances(
        block: Block, lengths: Lanes, text: String, option: float, carries: Array
    ) -> Lanes:
        size, strip = as_index(lengths[0]), strip_at(block, as_index(0))
        window, zero = reach(np.inf, size, text.size, option), lengths & 0
        columns, unmatched = minimum(text.size, size + window), ~zero
        for column in range(columns):
            found = matches(strip, code_at(text, column)) & ((1 << size) - 1)
            unmatched, is_taken = step(unmatched, found, zero, WIDTH - 1, column, window)
            store(carries, column * BLOCK, convert(is_taken, np.uint8))
        # Each matched character of the text is compared with the next matched one of the point.
        waiting, out_of_order = ~unmatched, zero
        for column in range(columns):
            is_taken = convert(load(carries, column * BLOCK, BLOCK), np.int32)
            partner = select(is_taken != 0, waiting & ~(waiting - 1), zero)
            out_of_order += popcount(partner & ~matches(strip, code_at(text, column)))
            waiting ^= partner
        counts = widen(popcount(~unmatched)), widen(out_of_order >> 1)
        prefix = widen(minimum(common_prefix(block, text), size))
        return jaro_winkler(counts[0], counts[1], float(text.size), float(size), prefix, option)

    return distances


@cache
def _fill_kernel(alignment: Alignment, plane_count: int) -> Callable[..., None]:
    is_jaro, of_pair = alignment is JARO, measure_in_full(alignment)
    of_block = _jaro_of_block(plane_count) if is_jaro else _edits_of_block(alignment, plane_count)

    @kernel
    def fill(
        planes: Planes,
        points: Ints,
        queries: Ints,
        space: MeasureSpace,
        carries: Array,
        found: Floats,
        out: Floats,
    ) -> None:
        for query in range(len(queries)):
            text, distances = string_at(queries, space.query_characters, query), out[query]
            for first in range(0, planes.rows.size, BLOCK):
                lengths = load(planes.lengths, first, BLOCK)
                is_by_pairs = is_jaro and lengths[0] > WIDTH
                if not is_by_pairs:
                    block = planes.words, planes.starts[first // BLOCK]
                    store(found, 0, of_block(block, lengths, text, space.option, carries))
                for lane in range(BLOCK):
                    row = as_index(planes.rows[unsigned(first + lane)])
                    if row < 0:
                        break
                    if is_by_pairs:
                        found[lane] = of_pair(queries, query, points, row, np.inf, space)
                    distances[unsigned(row)] = found[lane]

    return fill
