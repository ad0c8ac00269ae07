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


@dataclass
class Timing:
    """A row's times in seconds."""

    row: Row
    ours: float
    peers: dict[str, float]

    @property
    def fastest_peer(self) -> float:
        return min(self.peers.values())

    @property
    def ratio(self) -> float:
        return self.fastest_peer / self.ours

    def line(self) -> str:
        """The row in Markdown."""
        ranked = sorted(self.peers, key=self.peers.get)
        peers = ", ".join(f"{name} {format_time(self.peers[name])}" for name in ranked)
        verdict = f"{format_ratio(self.ratio)} | {format_target(self.ratio, self.row.target)}"
        return f"| {self.row.work} | {format_time(self.ours)} | {peers} | {verdict} |"


def measure(runner: Callable[[], Any], budget: float = _BUDGET) -> tuple[float, Any]:
    """The best time of several runs, and the result. Only a slow runner is run just once."""
    best, first, spent = math.inf, 0.0, 0.0
    while spent - first < budget and spent < 8 * budget:
        result = None  # freed before the clock starts
        start = time.perf_counter()
        result = runner()
        seconds = time.perf_counter() - start
        best, first, spent = min(best, seconds), first or seconds, spent + seconds
    return best, result


def wait_until_idle() -> None:
    """Let the threads of BLAS and OpenMP, which spin for a while after their work, go to sleep."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def run(row: Row, budget: float = _BUDGET) -> Timing:
    """Time one row, and check that the answers agree."""
    race = row.prepare()
    for _ in range(2):  # loads or compiles the kernels, which a first search may put off
        race.ours()
    wait_until_idle()
    our_time, our_result = measure(race.ours, budget)
    peer_times = {}
    for name, peer in race.peers.items():
        wait_until_idle()
        peer_times[name], result = measure(peer, budget)
        try:
            race.check(our_result, result)
        except AssertionError as error:
            raise AssertionError(f"{row.work}: nearfit and {name} disagree") from error
    return Timing(row, our_time, peer_times)


def format_time(seconds: float) -> str:
    seconds = float(f"{seconds:.3g}")  # or 999.7 ms would be written as 1e+03 ms
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{seconds / size:.3g} {unit}"


def format_ratio(ratio: float) -> str:
    shown = f"{ratio:,.0f}" if ratio >= 20 else f"{ratio:.2f}" if ratio < 3 else f"{ratio:.1f}"
    return f"**{shown}×**"


def format_target(ratio: float, target: float) -> str:
    return f"{target:g}×{'' if ratio >= target else ', missed'}"
