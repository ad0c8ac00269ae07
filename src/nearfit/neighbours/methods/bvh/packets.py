"""Searching a BVH for packets of queries that lie close together, and so share their candidates.

A packet finds its keys by bounds alone. Only the points within a query's last horizon are then
measured. They are its answer if that horizon holds the pruning bound of its k-th distance. A query
for which it does not, or which meets more points than there is room for, is left to `traverse`.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    Lanes,
    as_index,
    bits,
    highest,
    lane_numbers,
    load,
    lowest,
    minimum,
    reinterpret,
    rolled,
    select,
    splat,
    sqrt,
    store,
    trailing_zeros,
    unsigned,
)
from nearfit.neighbours.collector.in_place import Rules, close, limit_for, place, prepare
from nearfit.neighbours.collector.result_set import Collector, ResultArrays
from nearfit.neighbours.methods.bvh.bounds import RELATIVE_MARGIN, BoundFunctions, Nodes, margins_of
from nearfit.neighbours.methods.bvh.build import LEAF_SIZE
from nearfit.neighbours.methods.bvh.keys import (
    BOX_HIGH,
    BOX_LOW,
    EXCESS,
    HORIZON,
    MARGIN,
    MOST_KEYS,
    OWN_ROW,
    PACKET,
    PacketScratch,
    Selection,
    key_finder,
)
from nearfit.neighbours.metrics.formulas import FEW_COLUMNS, Formula

# A packet's queries lie within a bound of the first: so many leaves' diagonals, and horizons.
_LEAVES_APART, _HORIZONS_APART = 1.5, 0.7
_FEW_SETBACKS, _QUERIES_A_SETBACK = 16, 32  # with more, the remaining queries are left too


def selection_for(collector: Collector, points: int, scale: float) -> Selection:
    """What packets must find among so many points, whose projection has this `scale`."""
    constraints, k = collector.constraints, collector.output.k
    k += bool(k and constraints.own_rows.size)
    most = min(256 + 48 * k if k else 1024, MOST_KEYS)
    tag_mask = (1 << (points | LEAF_SIZE).bit_length()) - 1
    stretch = 1 + 10 * RELATIVE_MARGIN + tag_mask * 2.0**-50
    is_later_only = constraints.later_only and not collector.next_duplicate.size
    return Selection(k, most, tag_mask, stretch, scale, is_later_only)


@inline
def _set_aside_ties(keys: Floats, k: int, end: int, floor: Lanes, horizon: Lanes) -> int:
    """Of the rows `k:end`, keep the keys between `floor` and `horizon`; return the new end."""
    kept = k
    for row in range(k, end):
        rolled()
        key = load(keys, (row, 0), PACKET)
        is_between = (key > floor) & (key <= horizon)
        if bits(is_between):
            store(keys, (kept, 0), select(is_between, key, np.inf))
            kept += 1
    return kept


@inline
def _count_up_to(keys: Floats, end: int, floor: Lanes) -> Lanes:
    counts = splat(0, PACKET)
    for row in range(end):
        rolled()
        counts = select(load(keys, (row, 0), PACKET) <= floor, counts + 1, counts)
    return counts


@cache
def _packer(functions: BoundFunctions) -> Callable[..., tuple[int, Lanes]]:
    step = functions.step

    @inline
    def pack(queries: Floats, first: int, most: int, span: float, packet: Floats) -> Any:
        """Take up to `most` queries from `first` on, while they lie within `span` of that one.

        Returns their number, and their bounds from the query before them.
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
            moved = step(moved, values - queries[first - 1, axis])
        size = trailing_zeros(bits(apart > span) | 1 << most)
        is_used = lane_numbers(PACKET) < size
        for axis in range(queries.shape[1]):
            rolled()
            values = select(is_used, load(packet, (axis, 0), PACKET), packet[axis, 0])
            packet[BOX_LOW, axis], packet[BOX_HIGH, axis] = lowest(values), highest(values)
        return size, moved

    return pack


@cache
def packet_kernel(
    distance: Formula,
    radius: Callable[[float, int, Any], float],
    functions: BoundFunctions,
    is_projected: bool,
) -> Callable[..., int]:
    pack, find_keys = _packer(functions), key_finder(functions, is_projected)
    bound_to_prune, bound_to_count = functions.bound_to_prune, functions.bound_to_count
    is_squared = functions.is_squared

    @kernel
    def search_packets(
        nodes: Nodes,
        points: Array,
        constants: Any,
        queries: Floats,
        projected: Floats,
        margins: Floats,  # empty if there is no projection
        query_indices: Ints,
        rules: Rules,
        output: ResultArrays,
        selection: Selection,
        counts_unmeasured: bool,
        scratch: PacketScratch,
        left: Ints,
    ) -> int:
        """List in `left`, and count, the places of the queries that are not yet answered."""
        packet, keys, _, found = scratch
        k, dim = selection.k, minimum(queries.shape[1], FEW_COLUMNS)
        least_radius = radius(0.0, dim, constants)
        done, missed, setbacks, widest = as_index(0), 0, 0, as_index(PACKET)
        span, last_kth = np.inf, np.inf
        while done < len(queries) and setbacks < _FEW_SETBACKS + done // _QUERIES_A_SETBACK:
            size, moved = pack(projected, done, minimum(widest, len(queries) - done), span, packet)
            store(packet, (HORIZON, 0), splat(-1.0, PACKET))  # an unused lane finds nothing
            for lane in range(size):
                rolled()
                number = query_indices[unsigned(done + lane)]
                factor, addend = margins_of(margins, done + lane)
                limit = radius(limit_for(rules, number), dim, constants)
                packet[HORIZON, lane] = bound_to_prune(limit * factor + addend)
                if is_projected:
                    packet[EXCESS, lane] = factor / selection.scale - 1
                    packet[MARGIN, lane] = least_radius * factor + addend
                packet[OWN_ROW, lane] = prepare(output, rules, number)
                if counts_unmeasured:
                    keys[MOST_KEYS, lane] = bound_to_count(limit * nodes.inner_scale)
            floor = load(keys, (MOST_KEYS, 0), PACKET) / selection.stretch
            for rank in range(k):
                rolled()
                store(keys, (rank, 0), splat(np.inf, PACKET))
            # The last query's neighbours are no farther than by way of that query.
            kth = sqrt(moved) + sqrt(last_kth) if is_squared else moved + last_kth
            end, diagonal = find_keys(nodes, scratch, selection, kth * kth if is_squared else kth)
            setbacks += end < 0
            if end < 0 and size > 1:
                widest = size // 2
                continue
            horizon, is_complete = load(packet, (HORIZON, 0), PACKET), end >= 0
            store(found, 0, _count_up_to(keys, end if counts_unmeasured else 0, floor))
            if k:
                floor, last_kth = load(keys, (k - 1, 0), PACKET), keys[k - 1, size - 1]
            elif not counts_unmeasured:
                floor = splat(0.0, PACKET)
            for row in range(_set_aside_ties(keys, k, end, floor, horizon)):
                lanes = bits(load(keys, (row, 0), PACKET) <= horizon)
                while lanes:
                    lane, lanes = trailing_zeros(lanes), lanes & (lanes - 1)
                    own, at = unsigned(lane), unsigned(done + lane)
                    position = unsigned(reinterpret(keys[row, own], np.int64) & selection.tag_mask)
                    measured = distance(queries[at], points[position], dim, constants)
                    point = as_index(nodes.rows[position])
                    found[own] = place(
                        output, rules, query_indices[at], found[own], measured, point
                    )
            for lane in range(size):
                rolled()
                worst = close(output, rules, query_indices[unsigned(done + lane)], found[lane])
                factor, addend = margins_of(margins, done + lane)
                needed = bound_to_prune(radius(worst, dim, constants) * factor + addend)
                if needed > packet[HORIZON, lane] or not is_complete:
                    left[unsigned(missed)], missed, setbacks = done + lane, missed + 1, setbacks + 1
            span = _LEAVES_APART * diagonal + _HORIZONS_APART * packet[HORIZON, size - 1]
            done, widest = done + size, minimum(widest + 1, PACKET)
        for at in range(done, len(queries)):
            rolled()
            left[unsigned(missed)], missed = at, missed + 1
        return missed

    return search_packets
