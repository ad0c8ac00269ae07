"""Testing a user's function on a sample: that it is a distance, and a metric if so declared."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.core.errors import InputError, Message, Name, Row
from nearfit.neighbours.metrics.base import BOUND_ROUNDING, TRIANGLE_ROUNDING
from nearfit.neighbours.metrics.checks import wrong_bound
from nearfit.neighbours.points.rows import lengths, pseudo_random, sample_rows

ByRows = Callable[[int, int], float]

_SIMILARITY_ROWS, _BOUND_ROWS, _ALL_TRIPLES_ROWS = 6, 6, 24
# The closest few of many pairs are each tested against many third points.
_MOST_PAIRS, _CLOSE_PAIRS, _THIRD_POINTS = 12_000, 8, 400
_MOST_CODES = 16  # whole numbers that range more widely are taken for counts


def refuse_similarity(name: str, measure: ByRows, count: int) -> None:
    """Raise if the function is largest for a point and itself, and for some point positive."""
    rows, varies = sample_rows(count, _SIMILARITY_ROWS).tolist(), False
    try:
        for a in rows:
            if (own := measure(a, a)) < 0:
                return
            for other in (measure(a, b) for b in rows if b != a):
                if other > own * (1 + TRIANGLE_ROUNDING):
                    return
                varies |= own > 0 and other < own * (1 - TRIANGLE_ROUNDING)
    except Exception:  # it need not take a point as its query; a search reports real failures
        return
    if varies:
        raise InputError(
            f"{name} is a similarity, not a distance: it is largest for a point and "
            "itself, so the least alike would come first; negate it, as in lambda u, v: -f(u, v)",
            argument="metric",
        )


def refuse_violations(name: str, measure: ByRows, count: int) -> None:
    """Raise if `measure`, which takes two of `count` rows, is no metric."""
    rows = sample_rows(count, _ALL_TRIPLES_ROWS).tolist()
    fault = next(_among_all(measure, rows), None)
    if fault is None and count > len(rows):
        fault = next(_beside_close_pairs(measure, count), None)
    if fault is not None:
        raise _no_metric(name, fault)


def refuse_wrong_bound(bound: ByRows, measure: ByRows, count: int) -> None:
    """Raise if `bound` exceeds `measure`. A search sees that only in the pairs that it measures."""
    rows = sample_rows(count, _BOUND_ROWS).tolist()
    for a in rows:
        bounds = {b: bound(a, b) for b in rows if b != a}
        margin = BOUND_ROUNDING * max(
            (abs(b) for b in bounds.values() if abs(b) < np.inf), default=0
        )
        for b, least in bounds.items():
            if least > (distance := measure(a, b)) + TRIANGLE_ROUNDING * abs(distance) + margin:
                raise wrong_bound(a, b, least, distance)


def refuse_shortcuts(name: str, function: Callable[..., float], points: Floats) -> None:
    """Raise if a stop on the way between two points shortens it, as under a squared distance.

    In many dimensions no point may lie near the line between two others, but a query could. So
    the stops are made up.
    """
    rows = sample_rows(len(points), _ALL_TRIPLES_ROWS)
    rows = rows[~np.isnan(points[rows]).any(axis=1)]  # nothing lies on the way to a gap
    if len(rows) < 2:
        return
    sample = points[rows]
    low, high = sample.min(axis=0), sample.max(axis=0)
    are_whole = (sample == np.rint(sample)).all(axis=0)
    has_two_values = ((sample == low) | (sample == high)).all(axis=0) & (len(sample) > 2)
    are_codes = has_two_values | (are_whole & (high <= low + _MOST_CODES))
    with np.errstate(all="ignore"):
        sizes = lengths(sample)
        is_sphere = not np.ptp(sizes) > 1e-3 * sizes.max()
        are_shares = not np.ptp(sample.sum(axis=1)) > 1e-3 * sizes.max()
    if is_sphere and are_whole.all():  # such as rankings, which have nothing between them
        return

    def between(u: Floats, v: Floats, share: float) -> Floats:
        """A stop on the way that is like the points: in its codes, whole numbers and length."""
        stop = np.where(are_codes, u, u * (1 - share) + v * share)
        stop = np.where(are_whole, np.rint(stop), stop)
        return stop * (sizes[0] / np.linalg.norm(stop)) if is_sphere else stop

    for a, b in zip(rows[::2].tolist(), rows[1::2].tolist(), strict=False):
        u, v, is_shortcut = points[a], points[b], False
        with suppress(Exception), np.errstate(all="ignore"):
            halfway, direct = between(u, v, 0.5), float(function(u, v))
            # A power below 1 shows only by way of a corner, which suits columns that are unrelated.
            corner = np.where(are_codes | (np.arange(len(u)) % 2 == 0), u, v)
            stops = [halfway] if is_sphere or are_shares else [halfway, corner]
            detour = min(float(function(u, stop) + function(stop, v)) for stop in stops)
            # Points of one length may have more structure, as rotations do, which the stop lacks.
            # So a short step must be far too cheap as well.
            is_sure = not is_sphere or function(u, between(u, v, 0.01)) < 0.001 * direct
            is_shortcut = is_sure and direct > 1.01 * detour
        if is_shortcut:
            end = f") = {direct:g}, but only {detour:g} by way of a point between them"
            raise _no_metric(name, Message("d(", Row(a), ", ", Row(b), end))


def _no_metric(name: str, fault: Message) -> InputError:
    return InputError(
        f"{name} does not obey the triangle inequality: ",
        fault,
        "; leave out ",
        Name("triangle", "triangle=True"),
        ", and every point is measured",
        argument="points",
    )


def _among_all(measure: ByRows, rows: list[int]) -> Iterator[Message]:
    matrix = np.array([measure(a, b) for a in rows for b in rows]).reshape(len(rows), len(rows))
    for a, b in np.argwhere(matrix < 0):
        yield Message(_shown(measure, rows[a], rows[b]), " is negative")
    for a, b in np.argwhere(matrix > matrix.T * (1 + TRIANGLE_ROUNDING)):
        yield Message(_shown(measure, rows[a], rows[b]), " but ", _shown(measure, rows[b], rows[a]))
    detours = matrix[:, :, None] + matrix[None, :, :]
    for a, b, c in np.argwhere(matrix[:, None, :] > detours * (1 + TRIANGLE_ROUNDING)):
        yield _broken(measure, rows[a], rows[b], rows[c])


def _beside_close_pairs(measure: ByRows, count: int) -> Iterator[Message]:
    """Two close points must be at nearly the same distance from any third."""
    picks = pseudo_random(2 * _MOST_PAIRS)[: 16 * count].reshape(-1, 2) % count
    pairs = picks[picks[:, 0] != picks[:, 1]].tolist()
    gaps = np.array([measure(a, b) for a, b in pairs])
    thirds = sample_rows(count, _THIRD_POINTS).tolist()
    # Copies of a point would fill the list, and show little.
    order = np.argsort(gaps, kind="stable")
    for place in order[max(np.count_nonzero(gaps == 0) - 2, 0) :][:_CLOSE_PAIRS]:
        a, b = pairs[place]
        from_a, from_b = (np.array([measure(end, c) for c in thirds]) for end in (a, b))
        for far, near, ends in (from_a, from_b, (a, b)), (from_b, from_a, (b, a)):
            for c in np.flatnonzero(far > (gaps[place] + near) * (1 + TRIANGLE_ROUNDING)):
                yield _broken(measure, *ends, thirds[c])


def _broken(measure: ByRows, a: int, b: int, c: int) -> Message:
    rows = Message("for rows ", Row(a), ", ", Row(b), " and ", Row(c), ", ")
    detour = Message(_shown(measure, a, b), " and ", _shown(measure, b, c))
    return Message(rows, _shown(measure, a, c), " exceeds the sum of ", detour)


def _shown(measure: ByRows, a: int, b: int) -> Message:
    return Message("d(", Row(a), ", ", Row(b), f") = {measure(a, b):g}")
