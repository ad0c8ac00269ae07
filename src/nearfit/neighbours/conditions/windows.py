"""Cutting time into windows, so that a query meets few points that are not open at its time.

A window lists every point that is open at some time in it. It ends before that list grows to
twice the fewest that are open at once. On average each point is then in only a few lists. Each
label has windows of its own.
"""

from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Ints, concatenated_ranges
from nearfit.core.jit.decorators import kernel
from nearfit.neighbours.conditions.times import LATEST, NEVER
from nearfit.neighbours.methods.sorting import by_part, last_up_to

_SLACK = 16  # passing over so many closed points costs less than another window


class TimeWindows(NamedTuple):
    starts: Ints  # by window: its first time
    offsets: Ints  # by label: its first window

    def at(self, labels: Ints, times: Ints, threads: int) -> Ints:
        """The window of each label and time."""
        return last_up_to(self.starts, self.offsets, labels, times, threads)


def cut_windows(
    labels: Ints, count: int, spans: Ints, threads: int
) -> tuple[TimeWindows, Ints, Ints]:
    """The windows of `count` labels, and their lists as two arrays: rising rows, and windows.

    No span may be empty.
    """
    firsts, lasts = np.ascontiguousarray(spans.T)
    in_order = []
    for times in (firsts, lasts):
        by_time = np.argsort(times)
        order, offsets = by_part(labels[by_time], count, threads)
        in_order.append(times[by_time][order])
    starts, first_windows = np.empty(2 * len(labels) + count, np.int64), np.empty_like(offsets)
    _sweep(in_order[0], in_order[1], offsets, starts, first_windows)
    windows = TimeWindows(starts[: first_windows[-1]].copy(), first_windows)
    first, last = (windows.at(labels, times, threads) for times in (firsts, lasts))
    counts = last - first + 1
    return windows, np.repeat(np.arange(len(labels)), counts), concatenated_ranges(first, counts)


@kernel
def _sweep(firsts: Ints, lasts: Ints, offsets: Ints, starts: Ints, first_windows: Ints) -> None:
    """Go through the times at which each label's points open or close, both in rising order."""
    found = 0
    for label in range(offsets.size - 1):
        first_windows[label], starts[found], found = found, NEVER, found + 1
        opened = closed = closed_before = offsets[label]
        end, fewest = offsets[label + 1], 0
        while opened < end or (closed < end and lasts[closed] < LATEST):
            opens = opened < end and firsts[opened] <= lasts[closed]
            time = firsts[opened] if opens else lasts[closed] + 1
            while opened < end and firsts[opened] <= time:
                opened += 1
            while closed < end and lasts[closed] < time:
                closed += 1
            fewest = min(fewest, opened - closed)
            if opened - closed_before > 2 * fewest + _SLACK:
                starts[found], found = time, found + 1
                closed_before, fewest = closed, opened - closed
    first_windows[offsets.size - 1] = found
