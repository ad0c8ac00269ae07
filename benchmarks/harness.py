"""Racing nearfit against its peers on one piece of work."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

THREADS = int(os.environ.get("NUMBA_NUM_THREADS", os.cpu_count() or 1))
"""The number of threads that every library is given."""

_BUDGET = 0.6  # seconds of repeats for each runner


@dataclass
class Race:
    """Runners that do the same work. `check(ours, theirs)` raises unless two results agree."""

    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    check: Callable[[Any, Any], None]


@dataclass
class Row:
    """A line of the table: `prepare` makes the data, and `target` is the ratio aimed at."""

    work: str
    target: float
    prepare: Callable[[], Race]


def measure(run: Callable[[], Any]) -> tuple[float, Any]:
    """The best time of several runs, and the result. Only a slow runner is run just once."""
    best, first, spent = math.inf, 0.0, 0.0
    while spent - first < _BUDGET and spent < 8 * _BUDGET:
        result = None  # freed before the clock starts
        start = time.perf_counter()
        result = run()
        seconds = time.perf_counter() - start
        best, first, spent = min(best, seconds), first or seconds, spent + seconds
    return best, result


def format_time(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{seconds / size:.3g} {unit}"


def run_row(row: Row) -> str:
    """Time one row, check that the answers agree, and return its line of Markdown."""
    race = row.prepare()
    race.ours()  # loads or compiles the kernels
    our_time, our_result = measure(race.ours)
    peer_times = {}
    for name, peer in race.peers.items():
        peer_times[name], result = measure(peer)
        try:
            race.check(our_result, result)
        except AssertionError as error:
            raise AssertionError(f"{row.work}: nearfit and {name} disagree") from error
    ranked = sorted(peer_times.items(), key=lambda peer: peer[1])
    peers = ", ".join(f"{name} {format_time(seconds)}" for name, seconds in ranked)
    ratio = ranked[0][1] / our_time
    target = f"{row.target:g}×{'' if ratio >= row.target else ', missed'}"
    shown = f"{ratio:,.0f}" if ratio >= 20 else f"{ratio:.2f}" if ratio < 3 else f"{ratio:.1f}"
    return f"| {row.work} | {format_time(our_time)} | {peers} | **{shown}×** | {target} |"
