"""A binary heap of (distance, row) pairs in two arrays, with the least at position 0."""

from nearfit.core.jit.decorators import inline
from nearfit.core.simd import minimum, unsigned
from nearfit.neighbours.collector.sort import Candidates, precedes


@inline
def push(heap: Candidates, size: int, distance: float, row: int) -> None:
    """Add a pair to a heap that holds `size`."""
    distances, rows = heap
    at = size
    while at:
        here, parent = unsigned(at), unsigned((at - 1) >> 1)
        if not precedes(distance, row, distances[parent], rows[parent]):
            break
        distances[here], rows[here] = distances[parent], rows[parent]
        at = (at - 1) >> 1
    distances[unsigned(at)], rows[unsigned(at)] = distance, row


@inline
def sift_down(heap: Candidates, at: int, size: int, distance: float, row: int) -> None:
    """Put a pair in place of the one at `at`, or as far below it as it belongs."""
    distances, rows = heap
    while 2 * at + 1 < size:
        left, right = unsigned(2 * at + 1), unsigned(minimum(2 * at + 2, size - 1))
        below = 2 * at + 1 + precedes(distances[right], rows[right], distances[left], rows[left])
        here, child = unsigned(at), unsigned(below)
        if not precedes(distances[child], rows[child], distance, row):
            break
        distances[here], rows[here] = distances[child], rows[child]
        at = below
    distances[unsigned(at)], rows[unsigned(at)] = distance, row
