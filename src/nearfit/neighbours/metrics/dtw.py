"""Dynamic time warping, with envelope bounds and early abandoning.

A path's costs form a table with a row for each step of the point and a column for each step of the
query. One table is a chain of dependent cells, so a vector spans the tables of several points.
"""

from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Floats, Ints, aligned_zeros, read_only
from nearfit.core.errors import InputError, Name, Translation, in_row
from nearfit.core.inputs.checks import whole_number
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import (
    LANES,
    Lanes,
    bits,
    highest,
    lane_numbers,
    load,
    lowest,
    maximum,
    minimum,
    select,
    splat,
    sqrt,
    store,
    total,
    unsigned,
)
from nearfit.neighbours.metrics.base import (
    TRIANGLE_ROUNDING,
    BaseMetric,
    Measure,
    Operands,
    Refinement,
)
from nearfit.neighbours.metrics.checks import Role, refuse_beyond, refuse_tiny
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.series import LENGTH, START, SeriesPoints

_WIDTH = 32  # points measured together: several vectors, to hide the latency of each cell
_ROWS_PER_CHECK = 4  # rows of the table between tests of whether to abandon
_NO_WINDOW = 2**40


class Warping(NamedTuple):
    """The series, and one thread's scratch space. A value's place is step × channels + channel."""

    query_values: Floats
    point_values: Floats
    channels: int
    window: int
    shortest: int  # of the points
    longest: int
    low: Floats  # by place in a point: the range of the query's values that it may meet
    high: Floats
    kept_for: Ints  # the query whose `distances` to `rows` were measured last
    rows: Ints
    distances: Floats
    lengths: Ints  # by lane
    values: Floats  # by place and lane
    rest: Floats  # by step and lane: a lower bound of the cost of the later steps
    costs: Floats  # by step of the query and lane: the current row of the table


class DTW(BaseMetric):
    """Dynamic time warping: the distance between series that may be stretched to match.

    It is the root of the least sum of squared differences along a warping path. Its name is "dtw".
    Series may differ in length, and may be tables with a row for each step and a column for each
    channel.

    Parameters
    ----------
    window : int, optional
        The most steps by which matched values may lie apart: by default any, and with 0 this is
        the euclidean distance. A difference in length widens the band by that difference.

    Examples
    --------
    >>> series = [[0, 0, 1, 2, 0], [0, 1, 2, 0], [1, 1, 1, 1, 1]]
    >>> nf.distances(series, [0, 1, 2, 0, 0], nf.metrics.DTW(window=1))
    array([0., 0., 2.])
    """

    name = "dtw"
    takes_ragged = takes_series = True
    point_set = SeriesPoints
    has_lower_bound = True
    length_power = 1
    largest = 1e148  # so that a billion squares can be summed

    def __init__(self, window: int | None = None) -> None:
        self.window = None if window is None else whole_number(window, "window")

    def configure(self, points: PointSet) -> None:
        length = float(points.array[:, LENGTH].mean()) if points.count else 1.0
        self.cost = 50 + points.dim * length * min(2 * self._band() + 1, length) / 8

    def _band(self) -> int:
        return _NO_WINDOW if self.window is None else min(self.window, _NO_WINDOW)

    def check(self, points: PointSet, role: Role) -> PointSet:
        assert isinstance(points, SeriesPoints)
        steps, starts = points.steps, points.array[:, START]

        def series_of(step: int) -> int:
            return int(np.searchsorted(starts, step, "right")) - 1

        if (is_missing := np.isnan(steps)).any():
            step = np.argwhere(is_missing)[0, 0]
            raise InputError(
                Name(role.argument),
                " has a missing value (NaN)",
                in_row([series_of(step)]),
                f", at step {step - starts[series_of(step)]}; fill it or, if it is padding, pass a "
                "list of series that differ in length",
            )
        with Translation(rows={role.argument: series_of}):
            refuse_beyond(self.largest, steps, role._replace(names=None), self)
        refuse_tiny(steps, role, self.name)
        return points

    @property
    def measure(self) -> Measure:
        return _measure

    def operands(self, points: PointSet, queries: PointSet) -> Operands:
        assert isinstance(points, SeriesPoints)
        assert isinstance(queries, SeriesPoints)
        lengths, channels = points.array[:, LENGTH], points.dim
        longest = int(lengths.max(initial=1))
        longest_query = int(queries.array[:, LENGTH].max(initial=1))
        warping = Warping(
            query_values=read_only(queries.steps.ravel()),
            point_values=read_only(points.steps.ravel()),
            channels=channels,
            window=self._band(),
            shortest=int(lengths.min(initial=longest)),
            longest=longest,
            low=np.full(longest * channels, -np.inf),
            high=np.full(longest * channels, np.inf),
            kept_for=np.array([-1], np.int64),
            rows=np.zeros(_WIDTH, np.int64),
            distances=np.zeros(_WIDTH),
            lengths=np.zeros(_WIDTH, np.int64),
            values=aligned_zeros((longest * channels, _WIDTH), float),
            rest=aligned_zeros((longest, _WIDTH), float),
            costs=aligned_zeros((longest_query, _WIDTH), float),
        )
        return Operands(read_only(np.ascontiguousarray(queries.array)), warping)

    def refinement(self, points: PointSet, queries: PointSet) -> Refinement:
        operands = self.operands(points, queries)
        return Refinement(operands, _make_envelope, _envelope_bound, _measure_rows, _WIDTH)


@inline
def _reach(window: int, length: Lanes, other: Lanes) -> Lanes:
    """How many steps ahead of the other series one may be."""
    return window + maximum(length - other, 0)


@inline
def _make_envelope(queries: Ints, query: int, warping: Warping) -> None:
    """Set `low` and `high`, for the widest band that any of the points has with this query."""
    channels, length = warping.channels, queries[query, LENGTH]
    own = warping.query_values[_places(queries, query, warping)]
    behind = _reach(warping.window, warping.longest, length)
    ahead = _reach(warping.window, length, warping.shortest)
    for step in range(warping.longest):
        first, last = maximum(step - behind, 0), minimum(step + ahead, length - 1)
        # Every path pairs the first steps, and the last.
        if step == 0:
            last = 0
        elif step == warping.longest - 1:
            first = last
        for channel in range(channels):
            low, high, place = np.inf, -np.inf, step * channels + channel
            for at in range(first, last + 1):
                value = own[unsigned(at * channels + channel)]
                low, high = minimum(low, value), maximum(high, value)
            warping.low[place], warping.high[place] = low, high


@inline
def _outside(value: Lanes, low: Lanes, high: Lanes) -> Lanes:
    """The square of the distance from a value to a range."""
    gap = value - minimum(maximum(value, low), high)
    return gap * gap


@inline
def _places(points: Ints, row: int, warping: Warping) -> slice:
    start, length = points[unsigned(row), START], points[unsigned(row), LENGTH]
    return slice(start * warping.channels, (start + length) * warping.channels)


@inline
def _envelope_bound(queries: Ints, query: int, points: Ints, row: int, warping: Warping) -> Any:
    """Keogh's bound: each step of the point is paired with some value within its envelope."""
    values = warping.point_values[_places(points, row, warping)]
    low, high = warping.low, warping.high
    lanes, whole = splat(0.0), values.size - values.size % LANES
    for at in range(0, whole, LANES):
        lanes += _outside(load(values, at), load(low, at), load(high, at))
    squares = total(lanes)
    for at in range(whole, values.size):
        squares += _outside(values[unsigned(at)], low[unsigned(at)], high[unsigned(at)])
    return sqrt(squares)


@inline
def _lay_out(points: Ints, rows: Ints, warping: Warping) -> None:
    """Put a point in each lane, and sum the envelope bound from the end back to each step."""
    for lane in range(_WIDTH):  # spare lanes take the last point's length
        warping.lengths[lane] = points[rows[minimum(lane, rows.size - 1)], LENGTH]
    for lane in range(rows.size):
        values = warping.point_values[_places(points, rows[lane], warping)]
        for at in range(values.size):
            warping.values[at, lane] = values[at]
    lengths, rest = load(warping.lengths, 0, _WIDTH), splat(0.0, _WIDTH)
    for step in range(highest(lengths) - 1, -1, -1):
        store(warping.rest, (step, 0), rest)
        for at in range(step * warping.channels, (step + 1) * warping.channels):
            cost = _outside(
                load(warping.values, (at, 0), _WIDTH), warping.low[at], warping.high[at]
            )
            rest += select(lengths > step, cost, 0.0)


@inline
def _cost(own: Floats, at: int, step: int, warping: Warping) -> Lanes:
    """The squared distance between step `at` of the query and `step` of each point."""
    channels = warping.channels
    gap = load(warping.values, (step * channels, 0), _WIDTH) - own[unsigned(at * channels)]
    cost = gap * gap
    for channel in range(1, channels):
        values = load(warping.values, (step * channels + channel, 0), _WIDTH)
        gap = values - own[unsigned(at * channels + channel)]
        cost += gap * gap
    return cost


@inline
def _measure_rows(
    queries: Ints, query: int, points: Ints, rows: Ints, limit: float, warping: Warping, out: Floats
) -> None:
    """Fill the tables row by row, and give up once every lane is sure to end beyond `limit`."""
    _lay_out(points, rows, warping)
    own = warping.query_values[_places(queries, query, warping)]
    length, lengths, costs = queries[query, LENGTH], load(warping.lengths, 0, _WIDTH), warping.costs
    behind, ahead = _reach(warping.window, lengths, length), _reach(warping.window, length, lengths)
    are_alike, infinite = lowest(lengths) == highest(lengths), splat(np.inf, _WIDTH)
    too_costly = limit * limit * (1 + TRIANGLE_ROUNDING) + 1e-300
    results, last = infinite, -1
    for step in range(highest(lengths)):
        first, end = maximum(step - highest(behind), 0), minimum(step + highest(ahead) + 1, length)
        for at in range(last + 1, end):  # columns that the band has just reached
            store(costs, (at, 0), infinite)
        left, diagonal, last = infinite, splat(0.0 if step == 0 else np.inf, _WIDTH), end - 1
        if first:
            diagonal = load(costs, (first - 1, 0), _WIDTH)
        for at in range(first, end):
            cost, above = _cost(own, at, step, warping), load(costs, (at, 0), _WIDTH)
            if not are_alike:  # each lane has a band of its own
                cost = select((behind >= step - at) & (ahead >= at - step), cost, np.inf)
            left, diagonal = cost + minimum(minimum(above, diagonal), left), above
            store(costs, (at, 0), left)
        results = select(lengths == step + 1, left, results)
        if step % _ROWS_PER_CHECK == _ROWS_PER_CHECK - 1:
            least = infinite
            for at in range(first, end):
                least = minimum(least, load(costs, (at, 0), _WIDTH))
            least += load(warping.rest, (step, 0), _WIDTH)
            if not bits((least <= too_costly) & (lengths > step + 1)) & ((1 << rows.size) - 1):
                break
    store(out, 0, sqrt(results))


@inline
def _measure(
    queries: Ints, query: int, points: Ints, row: int, limit: float, warping: Warping
) -> Any:
    """A scan takes the rows in order, so the next ones are measured with this one, and kept."""
    if query != warping.kept_for[0] or not 0 <= row - warping.rows[0] < _WIDTH:
        warping.kept_for[0] = query
        store(warping.rows, 0, row + lane_numbers(_WIDTH))
        rows = warping.rows[: len(points) - row]
        _measure_rows(queries, query, points, rows, limit, warping, warping.distances)
    return warping.distances[row - warping.rows[0]]
