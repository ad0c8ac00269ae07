"""Finding each target's window among rows with several predictors.

A window holds hundreds or thousands of rows in no particular order, so it is scanned for, not
searched. Rows and targets are put in k-d order, where runs of eight rows, the blocks, are compact.
Nested groups of targets each keep the blocks that their windows can reach, and a target measures
those of its smallest group and selects its radius by counting.
"""

from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    LANES,
    bits,
    highest,
    load,
    lowest,
    maximum,
    minimum,
    popcount,
    select,
    splat,
    sqrt,
    store,
)
from nearfit.core.simd.items import item, set_item
from nearfit.smoothing.local.layout import LocalModel, X

_SMALLEST_GROUP = 16  # targets
_FAN_OUT_BITS = 2  # each group holds four smaller ones
_BOUND_MARGIN = 1 + 1e-9  # for the rounding of distances


class WindowSearch(NamedTuple):
    """One thread's search for the windows of consecutive targets."""

    rows: Floats  # padded to whole blocks with rows at infinity
    scales: Floats  # distances are measured in x·scales
    neighbours: int
    square: float  # if not 0, the squared radius of every window
    targets: Floats
    blocks: Ints  # for each size of group, the first row of each block that it keeps
    kept: Ints  # and how many those are
    squares: Floats  # the squared distances to the blocks last measured
    spare: Floats
    box: Floats


def make_search(rows: Floats, scales: Floats, model: LocalModel, targets: Floats) -> WindowSearch:
    levels = ((len(targets) - 1) // _SMALLEST_GROUP).bit_length() // _FAN_OUT_BITS + 2
    blocks = np.empty((levels, rows.shape[1] // LANES), np.int64)
    blocks[-1] = np.arange(0, rows.shape[1], LANES)
    kept, (squares, spare) = np.full(levels, blocks.shape[1]), np.empty((2, rows.shape[1]))
    box = np.empty((3, len(scales)))
    width = model.neighbours, model.radius**2
    return WindowSearch(rows, scales, *width, targets, blocks, kept, squares, spare, box)


@inline
def _partition(keys: Floats, order: Ints, start: int, stop: int, split: int) -> None:
    """Quickselect: reorder both arrays so that no key before `split` exceeds one after it."""
    low, high, seed, pivot, takes_ties = start, stop, stop, 0.0, False
    while low < split < high:
        if not takes_ties:
            seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
            pivot = item(keys, low + (seed >> 4) % (high - low))
        middle = low
        for i in range(low, high):  # every key is swapped, as a branch would often be mispredicted
            key, row = item(keys, i), item(order, i)
            set_item(keys, i, item(keys, middle))
            set_item(order, i, item(order, middle))
            set_item(keys, middle, key)
            set_item(order, middle, row)
            middle += (key < pivot) | takes_ties & (key == pivot)
        if takes_ties and split < middle:
            return
        takes_ties = middle == low  # the pivot is the least key, so its copies go next
        low, high = (low, middle) if split < middle else (middle, high)


@kernel
def _split_level(points: Floats, scales: Floats, size: int, order: Ints, keys: Floats) -> None:
    """Halve each run of `size` points across its widest predictor."""
    for start in range(0, len(order) - size // 2, size):
        stop, axis, widest = minimum(start + size, len(order)), 0, -1.0
        for predictor in range(len(scales)):
            low, high = np.inf, -np.inf
            for i in range(start, stop, 1 + size // 64):
                value = points[order[i], predictor]
                low, high = minimum(low, value), maximum(high, value)
            if (high - low) * scales[predictor] > widest:
                axis, widest = predictor, (high - low) * scales[predictor]
        for i in range(start, stop):
            keys[i] = points[order[i], axis]
        _partition(keys, order, start, stop, start + size // 2)


def kd_order(points: Floats, scales: Floats, depth: int) -> Ints:
    """An order in which each aligned run of 8, 16, 32, … points is a cell of a k-d tree.

    Cells that have been halved `depth` times are left in no order.
    """
    order, keys = np.arange(len(points)), np.empty(len(points))
    for level in range((len(points) - 1).bit_length(), LANES.bit_length() - 1, -1)[:depth]:
        _split_level(points, scales, 1 << level, order, keys)
    return order


@inline
def _select(search: WindowSearch, size: int, guess: float) -> float:
    """The square that has the rank `neighbours` among the first `size`, by counting.

    Each pass narrows the range that it lies in, and drops the blocks with nothing in that range.
    """
    source, rank, power = search.squares, search.neighbours, 2 / len(search.scales)
    low, high, below_low, up_to_high = 0.0, np.inf, 0, size
    for attempt in range(1 << 30):
        count, kept, under, over = below_low, 0, splat(-1.0), splat(np.inf)
        for place in range(0, size, LANES):
            squares = load(source, place)
            is_open, is_under = (squares >= low) & (squares <= high), squares <= guess
            count += popcount(bits(is_open & is_under))
            under = select(is_under, maximum(squares, under), under)
            over = select(is_under, over, minimum(squares, over))
            store(search.spare, kept, squares)
            kept += LANES if bits(is_open) else 0
        source, size = search.spare, kept
        if count >= rank:
            high, up_to_high = highest(under), count
        else:
            low, below_low = lowest(over), count
        if count == rank or low >= high:
            return high
        if count == rank - 1:
            return low
        # Guess as if the rows were spread evenly, and bisect if that keeps failing.
        if high == np.inf:  # aim past the answer, to close the range
            guess = low * (
                1 + (1.5 + attempt) ** (1 + attempt // 2) * power * (rank - count) / (count + 1)
            )
        elif below_low == 0 and attempt < 2:
            guess = high / (1 + 1.5 * power * (count - rank + 1) / rank)
        elif attempt < 6 or attempt % 2:
            guess = low + (high - low) * (rank - below_low - 0.5) / (up_to_high - below_low - 1)
        else:
            guess = sqrt(low) * sqrt(high)
        guess = guess if low <= guess < high else low
    return high


@inline
def _measure(search: WindowSearch, level: int, low: Floats, high: Floats) -> int:
    """Find the squared distances from a box to the blocks of `level`; return how many."""
    blocks = search.blocks[level]
    for predictor in range(len(low)):
        least, most, scale = low[predictor], high[predictor], search.scales[predictor]
        for i in range(search.kept[level]):
            x = load(search.rows, (X + predictor, blocks[i]))
            gap = (x - minimum(maximum(x, least), most)) * scale
            before = load(search.squares, i * LANES) if predictor else splat(0.0)
            store(search.squares, i * LANES, before + gap * gap)
    return search.kept[level] * LANES  # type: ignore[no-any-return]


@inline
def _enclose(search: WindowSearch, group: Floats) -> float:
    """Put the lowest corner, highest corner and centre of `group` in the box; return its reach."""
    square = 0.0
    for predictor in range(len(search.scales)):
        least, most = np.inf, -np.inf
        for target in range(len(group)):
            value = group[target, predictor]
            least, most = minimum(least, value), maximum(most, value)
        middle = least + (most - least) / 2
        search.box[0, predictor], search.box[1, predictor] = least, most
        search.box[2, predictor] = middle
        half = maximum(middle - least, most - middle) * search.scales[predictor]
        square += half * half
    return sqrt(square)  # type: ignore[no-any-return]


@inline
def find_window(search: WindowSearch, target: int, guess: float) -> float:
    """The squared radius, or distance to the farthest neighbour; `guess` may be the last target's.

    Targets must be taken in turn. Afterwards `search.squares` go with `search.blocks[0]`.
    """
    low, high, centre, square = search.box[0], search.box[1], search.box[2], guess
    # Each group that starts here narrows the blocks of the level above. The target itself is taken
    # as the last, so that `_select` is compiled into this only once.
    for above in range(len(search.kept) - 1, -1, -1):
        size = _SMALLEST_GROUP << ((above - 1) * _FAN_OUT_BITS) if above else 1
        if target & (size - 1):
            continue
        reach = _enclose(search, search.targets[target : target + size])
        measured = _measure(search, above, centre, centre)
        square = search.square if search.square else _select(search, measured, guess)
        if above:
            # No radius exceeds that at the centre by more than the distance from there.
            bound, kept = (sqrt(square) + (0.0 if search.square else reach)) * _BOUND_MARGIN, 0
            for place in range(0, _measure(search, above, low, high), LANES):
                search.blocks[above - 1, kept] = search.blocks[above, place // LANES]
                kept += bits(load(search.squares, place) <= bound * bound + 1e-300) != 0
            search.kept[above - 1] = kept
    return square
