"""Running a batch of queries through one searcher, on threads, into arrays of results."""

from functools import reduce
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.compiling import kernel
from nearfit.core.memory import refuse_beyond_memory
from nearfit.core.threads import run_chunks
from nearfit.neighbours.collect import (
    MANY,
    Output,
    Rules,
    make_collector,
    nearest_output,
    slot_width,
)
from nearfit.neighbours.merging import merge_nearest
from nearfit.neighbours.results import EMPTY, Hits, Neighbours, offsets_of
from nearfit.neighbours.rows import take
from nearfit.neighbours.searcher import SAMPLED, Searcher
from nearfit.neighbours.sorting import RUN, copy

_SHORTEST_CHUNK, _LONGEST_CHUNK = 4e4, 2e8  # nanoseconds: worth a thread, and quick to interrupt
_SCRATCH_PAIRS = 1 << 19
_GUESSED_PAIRS = 1 << 20


class Batch:
    """Queries made ready for a searcher, under some rules."""

    def __init__(self, searcher: Searcher, queries: Array, rules: Rules, threads: int) -> None:
        self.searcher, self.rules, self.is_sample = searcher, rules, False
        self.order = searcher.order(queries, threads) if len(queries) > 1 else None
        self.space, self.queries = searcher.prepare(queries)
        self.threads = 1 if self.space.holds_gil else threads

    def nearest(self, k: int) -> Neighbours:
        output = nearest_output(len(self.queries), k)
        found = Neighbours(output.distances.reshape(-1, k), output.rows.reshape(-1, k))
        if len(self.queries) < self.threads and self.searcher.cost > 8 * _SHORTEST_CHUNK:
            parts = self.searcher.parts(self.threads)
            if len(parts) > 1:
                return self._nearest_of_parts(parts, k)
        guesses = self._guess_limits(k) if k >= MANY and len(self.queries) > 4 else None
        if guesses is None:
            self._run(output, self.order, 0)
        else:
            self._but(rules=self.rules._replace(limits=guesses))._run(output, self.order, 0)
            missed = (found.indices[:, -1] == EMPTY) & (guesses < self.rules.limits)
            self._run(output, np.flatnonzero(missed), 0)
        return found

    def _nearest_of_parts(self, parts: list[Searcher], k: int) -> Neighbours:
        """With fewer queries than threads, each thread takes some of the points."""

        def search(part: int, _: int) -> Neighbours:
            return self._but(searcher=parts[part], threads=1).nearest(k)

        return reduce(merge_nearest, run_chunks(search, len(parts), 1, self.threads))

    def _guess_limits(self, k: int) -> Floats | None:
        """Distances that very likely hold k points, from a sample.

        A search that has no limit at the start measures several times k points while it finds one.
        """
        if self.is_sample or len(self.searcher.points) < 32 * k:
            return None
        sample = self.searcher.sampled()
        if sample is None:
            return None
        rank = int(k / SAMPLED + 2.5 * (k / SAMPLED) ** 0.5 + 2)
        distances = self._but(searcher=sample, is_sample=True).nearest(rank).distances[:, -1]
        return read_only(np.minimum(distances, self.rules.limits))

    def _but(self, **changes: Any) -> "Batch":
        other = object.__new__(Batch)
        vars(other).update(vars(self), **changes)
        return other

    def count(self) -> Ints:
        return self._gather(np.zeros(len(self.queries) + 1, np.int64), self.order, 0).counts

    def within(self) -> Hits:
        """Search once with room for a guessed number of hits, and again where that fell short."""
        count = len(self.queries)
        # Where a search costs little more than writing its hits, it is quicker to count first.
        room = int(min(_GUESSED_PAIRS // max(count, 1), self.searcher.cost // 32))
        room = room if room >= 32 else 0
        first = self._gather(np.arange(count + 1) * room, self.order, room)
        counts, offsets = first.counts, offsets_of(first.counts)
        refuse_hits(int(offsets[-1]))
        short = counts > room
        again = np.flatnonzero(short) if self.order is None else self.order[short[self.order]]
        second = self._gather(offsets, again, int(counts.max(initial=0)))
        if not np.array_equal(second.counts[short], counts[short]):
            raise ValueError(f"{self.space.name} gave the same points different distances")
        if room:
            _copy_fitting(first, second)
        return Hits(second.distances[: offsets[-1]], second.rows[: offsets[-1]], offsets)

    def _gather(self, offsets: Ints, chosen: Array | None, room: int) -> Output:
        size, counts = offsets[-1] + RUN, np.empty(len(self.queries), np.int64)
        output = Output(0, np.empty(size), np.empty(size, np.int64), offsets, counts)
        self._run(output, chosen, room)
        return output

    def _run(self, output: Output, chosen: Array | None, room: int) -> None:
        searcher, space = self.searcher, self.space

        def search(start: int, stop: int) -> None:
            if chosen is None:
                numbers, queries = np.arange(start, stop), self.queries[start:stop]
            else:
                numbers = chosen[start:stop].astype(np.int64)
                queries = take(self.queries, numbers)
            slots = stop - start if searcher.interleaves else 1
            collector = make_collector(self.rules, output, searcher.twins, slots, room)
            searcher.search(space, read_only(space.present(queries)), numbers, collector)

        count = len(self.queries if chosen is None else chosen)
        if count == 1:
            search(0, 1)
        elif count:
            run_chunks(search, count, self._chunk(count, output.k), self.threads)

    def _chunk(self, count: int, k: int) -> int:
        searcher, cost = self.searcher, self.searcher.cost + 20 * k
        most = min(searcher.block, _LONGEST_CHUNK / cost)
        if searcher.interleaves:
            most = min(most, _SCRATCH_PAIRS / slot_width(k))
        chunks = -(-count // (max(int(most), 1) * self.threads)) * self.threads
        return max(-(-count // chunks), int(min(_SHORTEST_CHUNK / cost, most)))


def refuse_hits(count: int) -> None:
    advice = "use a smaller radius, count(), or within_batches()"
    refuse_beyond_memory(16 * count, f"these {count:,} hits", advice)


@kernel
def _copy_fitting(source: Output, to: Output) -> None:
    """Copy the hits of each query that had room for all of them."""
    for query in range(source.counts.size):
        start, count = source.offsets[query], source.counts[query]
        if start + count <= source.offsets[query + 1]:
            copy(
                (source.distances, source.rows),
                start,
                (to.distances, to.rows),
                to.offsets[query],
                count,
            )
