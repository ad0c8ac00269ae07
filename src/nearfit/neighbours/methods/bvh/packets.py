"""Searching a BVH a packet of queries at a time.

A packet finds its keys by bounds alone. Only the points within a query's last horizon are then
measured. They are its answer if that horizon holds the pruning bound of its k-th distance. A query
for which it does not, or which meets more points than there is room for, is left to `traverse`.
"""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    LANES,
    Lanes,
    as_index,
    bits,
    highest,
    lane_numbers,
    load,
    lowest,
    minimum,
    rolled,
    select,
    splat,
    sqrt,
    store,
    trailing_zeros,
    unsigned,
)
from nearfit.neighbours.collector.in_place import Rules, close, own_row, place
from nearfit.neighbours.collector.result_set import Collector, ResultArrays, anticipate, limit_for
from nearfit.neighbours.methods.bvh.bounds import RELATIVE_MARGIN, BoundFunctions, margins_of
from nearfit.neighbours.methods.bvh.build import LEAF_SIZE
from nearfit.neighbours.methods.bvh.keys import (
    BOX_HIGH,
    BOX_LOW,
    EXCESS,
    HORIZON,
    INNER,
    MARGIN,
    OWN_ROW,
    PacketScratch,
    Selection,
    as_bounds,
    key_finder,
    make_packet_scratch,
)
from nearfit.neighbours.methods.bvh.least import NO_KEY, PACKET
from nearfit.neighbours.methods.bvh.nodes import Nodes, TreeQueries
from nearfit.neighbours.metrics.formulas import FEW_COLUMNS, Formula, add_square

MOST_K = 256
"""Insertion takes time in proportion to k, so beyond this sorting is quicker."""

_MOST_KEYS = 4096  # rows
_WORD = 64  # bits
# A packet's queries lie near its first: within so many leaf diagonals plus so many horizons.
_LEAVES_APART, _LEAVES_APART_IN_A_PLANE, _HORIZONS_APART = 1.2, 4.0, 0.7
# A setback is a packet that meets too many points, or a query that is left to `traverse`. Once
# there are more than a few plus one in so many queries, all the remaining queries are left to it.
_FEW_SETBACKS, _QUERIES_A_SETBACK = 16, 32

_of_thread = threading.local()


def thread_scratch(height: int) -> PacketScratch:
    """This thread's scratch space, which is too large to make for every call."""
    if getattr(_of_thread, "height", 0) < height:
        _of_thread.scratch = make_packet_scratch(2 * height, _MOST_KEYS, PACKET)
        _of_thread.height = 2 * height
    scratch: PacketScratch = _of_thread.scratch
    return scratch


def most_keys(k: int) -> int:
    """The rows of keys beyond which a search for the k least, or with 0 for all, is given up."""
    return min(256 + 48 * k, _MOST_KEYS) if k else _MOST_KEYS // 4


def selection_for(collector: Collector, nodes: Nodes, scale: float) -> Selection:
    """What packets must find in a tree whose projection has this `scale`."""
    constraints, output = collector.constraints, collector.output
    has_own, has_copies = bool(constraints.own_rows.size), bool(collector.next_duplicate.size)
    k = output.k + has_own if output.k else 0
    tag_mask = (1 << (len(nodes.rows) | LEAF_SIZE).bit_length()) - 1
    return Selection(
        k,
        first=-(-k // LANES) * LANES,
        most=most_keys(k),
        tag_mask=tag_mask,
        stretch=1 + 10 * RELATIVE_MARGIN + tag_mask * 2.0**-50,  # 4 times what a tag adds
        scale=scale,
        is_later_only=constraints.later_only and not has_copies,
        is_count=not (k or output.offsets[-1] or has_own or has_copies) and nodes.inner_scale > 0,
    )


@cache
def _packer(functions: BoundFunctions) -> Callable[..., Any]:
    step, degree, raised = functions.step, functions.degree, functions.raised
    # Vectors have no other root than the square root, and no higher norm exceeds the euclidean.
    step_moved = add_square if degree > 2 else step

    @inline
    def pack(
        queries: Floats, first: int, most: int, span: float, last_kth: float, packet: Floats
    ) -> tuple[int, Lanes]:
        """Take up to `most` queries from `first` on, while they lie within `span` of that one.

        Returns their number, and upper bounds on their k-th keys: `last_kth`, which is that of the
        query before, plus the way to that query.
        """
        apart = moved = splat(0.0, PACKET)
        for axis in range(queries.shape[1]):
            rolled()
            for lane in range(most):
                rolled()
                packet[axis, lane] = queries[unsigned(first + lane), axis]
        for axis in range(queries.shape[1]):
            rolled()
            values = load(packet, (axis, 0), PACKET)
            apart = step(apart, values - packet[axis, 0])
            moved = step_moved(moved, values - queries[first - 1, axis])
        size = trailing_zeros(bits(apart > span) | 1 << most)
        is_used = lane_numbers(PACKET) < size
        for axis in range(queries.shape[1]):
            rolled()
            values = select(is_used, load(packet, (axis, 0), PACKET), packet[axis, 0])
            packet[BOX_LOW, axis], packet[BOX_HIGH, axis] = lowest(values), highest(values)
        before = sqrt(last_kth) if degree == 2 else last_kth ** (1 / degree)
        return size, raised((sqrt(moved) if degree > 1 else moved) + before)

    return pack


@inline
def _pack_one(
    queries: Floats, first: int, most: int, span: float, last_kth: float, packet: Floats
) -> tuple[int, Lanes]:
    for axis in range(queries.shape[1]):
        rolled()
        packet[BOX_LOW, axis] = packet[BOX_HIGH, axis] = queries[unsigned(first), axis]
    return as_index(1), splat(np.inf, 1)


@cache
def _sifter(lanes: int) -> tuple[Callable[..., int], Callable[..., None]]:
    @inline
    def sift(scratch: PacketScratch, selection: Selection, end: int) -> int:
        """Leave only the keys that must be measured, and return their number of rows.

        Those are the k least and any that may tie with them, or what a count is unsure of.
        """
        packet, keys, k = scratch.packet, scratch.keys, selection.k
        horizon = load(packet, (HORIZON, 0), lanes)
        if k:
            floor = as_bounds(load(keys, (k - 1) * lanes, lanes))
        elif selection.is_count:
            floor = load(packet, (INNER, 0), lanes)
        else:
            store(scratch.found, 0, splat(0, lanes))
            return end
        kept, counts = k, splat(0, lanes)
        if lanes == 1 and k < selection.first and as_bounds(keys[k]) > horizon[0]:
            end = 0  # the next key is known, and is no tie
        for row in range(selection.first, end):
            rolled()
            key = load(keys, row * lanes, lanes)
            counts = select(as_bounds(key) <= floor, counts + 1, counts)
            is_between = (as_bounds(key) > floor) & (as_bounds(key) <= horizon)
            if bits(is_between):
                store(keys, kept * lanes, select(is_between, key, NO_KEY))
                kept += 1
        store(scratch.found, 0, counts * (k == 0))
        return kept

    @inline
    def mark(scratch: PacketScratch, start: int, stop: int) -> None:
        """Give each lane a bit in `near` for each of these rows whose key is within its horizon."""
        horizon, near = load(scratch.packet, (HORIZON, 0), lanes), splat(0, lanes)
        for row in range(start, stop):
            rolled()
            is_near = as_bounds(load(scratch.keys, row * lanes, lanes)) <= horizon
            near = select(is_near, near | 1 << row - start, near)
        store(scratch.near, 0, near)

    return sift, mark


@cache
def packet_kernel(
    distance: Formula,
    radius: Callable[[float, int, Any], float],
    functions: BoundFunctions,
    is_projected: bool,
    lanes: int,
) -> Callable[..., int]:
    pack, (sift, mark) = _pack_one if lanes == 1 else _packer(functions), _sifter(lanes)
    bound_to_prune, bound_to_count = functions.bound_to_prune, functions.bound_to_count
    find_keys = key_finder(functions, is_projected, lanes)

    # The steps share so many arrays that as functions they would take longer to compile.
    @kernel
    def search_packets(
        nodes: Nodes,
        points: Array,
        asked: TreeQueries,
        rules: Rules,
        output: ResultArrays,
        selection: Selection,
        scratch: PacketScratch,
        left: Ints,
    ) -> int:
        """List in `left`, and count, the places of the queries that are not yet answered."""
        queries, constants, projected, margins, query_indices, parts = asked
        packet, keys, found = scratch.packet, scratch.keys, scratch.found
        dim = minimum(queries.shape[1], FEW_COLUMNS)  # which spares compiling code for long rows
        done, missed, setbacks, widest, node = as_index(0), 0, 0, as_index(lanes), as_index(0)
        span, last_kth, least_radius = np.inf, np.inf, radius(0.0, dim, constants)
        part_end = as_index(0) if parts.size else len(queries)
        while done < len(queries) and setbacks < _FEW_SETBACKS + done // _QUERIES_A_SETBACK:
            # Form a packet from the queries of one part, whose root is the node of its number.
            if done == part_end:
                node, span, last_kth = parts[done], np.inf, np.inf
                while part_end < len(queries) and parts[unsigned(part_end)] == node:
                    part_end += 1
            most = minimum(widest, part_end - done)
            size, kth = pack(projected, done, most, span, last_kth, packet)

            # Give each lane the horizon of its query's limit, and find the keys.
            store(packet, (HORIZON, 0), splat(-1.0, lanes))  # an unused lane finds nothing
            for lane in range(size):
                rolled()
                number = query_indices[unsigned(done + lane)]
                factor, addend = margins_of(margins, done + lane)
                limit = radius(limit_for(rules.limits, number), dim, constants)
                packet[HORIZON, lane] = bound_to_prune(limit * factor + addend)
                packet[OWN_ROW, lane] = own_row(rules, number)
                anticipate(output, rules.own_rows, number)
                if is_projected:
                    packet[EXCESS, lane] = factor / selection.scale - 1
                    packet[MARGIN, lane] = least_radius * factor + addend
                if not selection.k:
                    inner = bound_to_count(limit * nodes.inner_scale)
                    packet[INNER, lane] = inner / selection.stretch
            for at in range(0, selection.first * lanes, LANES):
                rolled()
                store(keys, at, splat(NO_KEY))
            end, node, diagonal = find_keys(nodes, scratch, selection, kth, node)
            setbacks += end < 0
            if end < 0 and size > 1:  # too many keys, so try again with fewer queries
                widest = size // 2
                continue

            # Measure the points within each lane's horizon.
            rows = sift(scratch, selection, end)
            for block in range(0, rows, _WORD):
                mark(scratch, block, minimum(block + _WORD, rows))
                for lane in range(size):
                    query, near, total = unsigned(done + lane), scratch.near[lane], found[lane]
                    number, inner = query_indices[query], packet[INNER, lane]
                    while near:
                        key = keys[unsigned((block + trailing_zeros(near)) * lanes + lane)]
                        position, near = unsigned(key & selection.tag_mask), near & (near - 1)
                        measured = 0.0  # will do for a pair that is surely within the limit
                        if not rules.later_only or as_bounds(key) > inner:
                            measured = distance(queries[query], points[position], dim, constants)
                        row = as_index(nodes.rows[position])
                        total = place(output, rules, number, total, measured, row)
                    found[lane] = total

            # An answer stands only if its horizon was wide enough.
            for lane in range(size):
                rolled()
                worst = close(output, rules, query_indices[unsigned(done + lane)], found[lane])
                factor, addend = margins_of(margins, done + lane)
                needed = bound_to_prune(radius(worst, dim, constants) * factor + addend)
                if needed > packet[HORIZON, lane] or end < 0:
                    left[unsigned(missed)], missed, setbacks = done + lane, missed + 1, setbacks + 1

            # What this packet found sets the first horizon and the span of the next.
            if selection.k:
                last_kth = as_bounds(keys[(selection.k - 1) * lanes + size - 1])
            leaves = _LEAVES_APART if len(nodes.columns) > 2 else _LEAVES_APART_IN_A_PLANE
            span = leaves * diagonal + _HORIZONS_APART * packet[HORIZON, size - 1]
            done, widest = done + size, minimum(widest + 1, lanes)
        for at in range(done, len(queries)):
            rolled()
            left[unsigned(missed)], missed = at, missed + 1
        return missed

    return search_packets
