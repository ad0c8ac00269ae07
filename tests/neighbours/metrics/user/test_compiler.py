"""The answer is what calling the function gives, bit for bit, whether or not it is compiled."""

import math
import random
from collections import namedtuple
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearfit as nf
from nearfit.neighbours.metrics.user.compiler.captured import Captured
from nearfit.neighbours.metrics.user.compiler.compile import compile_function
from tests.neighbours.metrics.user import generated, written
from tests.neighbours.oracles import assert_hits, assert_nearest, ranked

POINTS, QUERIES = np.split(np.random.default_rng(0).random((340, 4)).round(1), [300])


def in_python(function, points, queries):
    return np.array([[function(u, v) for v in points] for u in queries], float)


def check(function, points=POINTS, queries=QUERIES, triangle=False, matrix=None):
    """Hold single queries, then batches, then single queries again, to plain Python."""
    matrix = in_python(function, points, queries) if matrix is None else matrix
    expected, index = ranked(matrix), nf.Index(points, nf.Metric(function, triangle))
    for _ in range(2):
        assert_array_equal(index.nearest(queries[0], 5), [each[:5] for each in expected[0]])
        assert_nearest(index.nearest(queries, 5), expected, 5)
    radii = [distances[7] for distances, _ in expected]
    assert_hits(index.within(queries, radii), ranked(matrix, limit=radii))
    assert_array_equal(nf.distances(points, queries[:3], function), matrix[:3])
    return index


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(60))
def test_generated_code_gives_pythons_value_or_bounds_it(seed):
    function, source = generated.function(seed)
    code, rows = compile_function(function, 4, Captured()), generated.rows(seed, 160).copy()
    rows[50:110][np.random.default_rng(seed).random((60, 4)) < 0.15] = np.nan
    rows.flags.writeable = False
    for u, v in zip(rows, [*rows[:5], *rows[:4:-1]], strict=True):
        value, error = code.run(u, v)
        if not math.isnan(value + error):
            assert value == function(u, v) or abs(value - function(u, v)) <= error, source


@pytest.mark.filterwarnings("ignore")
@pytest.mark.usefixtures("compiling_by_count")
def test_generated_functions_give_pythons_neighbours():
    compiled = 0
    for seed in range(100, 140):
        function, rows = generated.function(seed)[0], generated.rows(seed, 150)
        try:
            matrix = in_python(function, rows[:100], rows[100:])
        except (ArithmeticError, ValueError, TypeError, NameError):
            continue
        if np.isnan(matrix).any():
            continue
        try:
            compiled += check(function, rows[:100], rows[100:], matrix=matrix).compiled
        except nf.InputError as error:
            assert "similarity" in str(error)
    assert compiled >= 12


LIST, TUPLE, ARRAY = [1, 2.5, 3, 0.5], (1.0, 2.0, 3.0, 4.0), np.array([1.0, 2, 3, 4])
MATRIX, SETTINGS = np.eye(4) + 1, {"p": 3}
NAMED = namedtuple("Named", "scale")(2.0)


@dataclass(frozen=True)
class Weighted:
    weights: np.ndarray
    p: float = 3

    def distance(self, u, v):
        return np.sum(self.weights * np.abs(u - v) ** self.p) ** (1 / self.p)

    __call__ = distance


def powered(u, v, p=3.0, *, weights=ARRAY):
    return np.sum(weights * np.abs(u - v) ** p)


def warping(u, v):
    table = np.full((len(u) + 1, len(v) + 1), np.inf)
    table[0, 0] = 0
    for i, a in enumerate(u, 1):
        for j, b in enumerate(v, 1):
            table[i, j] = (a - b) ** 2 + min(table[i - 1, j], table[i, j - 1], table[i - 1, j - 1])
    return math.sqrt(table[-1, -1])


def edits(u, v):
    table = [[i + j for j in range(len(v) + 1)] for i in range(len(u) + 1)]
    for i in range(len(u)):
        for j in range(len(v)):
            change = table[i][j] + (u[i] != v[j])
            table[i + 1][j + 1] = min(change, table[i][j + 1] + 1, table[i + 1][j] + 1)
    return table[-1][-1]


def haversine(u, v):
    north, east, other_north, other_east = map(math.radians, [*u[:2], *v[:2]])
    h = math.sin((north - other_north) / 2) ** 2
    h += math.cos(north) * math.cos(other_north) * np.sin((east - other_east) / 2) ** 2
    return 2 * 6371 * math.atan2(math.sqrt(h), math.sqrt(1 - h))


def periodic(u, v):
    total = 0
    for i in range(len(u)):
        gap = abs(u[i] - v[i])
        if gap > 0.5:
            gap = 1 - gap
        total += LIST[i] * gap
    return total


def guarded(u, v):
    try:
        gap = abs(math.log(v[0] + u[1] - 0.05))
    except ValueError:
        gap = 5
    finally:
        gap *= abs(u[0] - v[0])
    return gap + sum([abs(a - b) for a, b in zip(u, v, strict=True) if a > 0.3])


def in_place(u, v):
    gaps = u - v
    gaps[gaps < 0] = 0
    gaps *= ARRAY
    return gaps.max()


@pytest.mark.usefixtures("compiling_by_count")
@pytest.mark.parametrize(
    "function",
    [
        lambda u, v: np.abs(u - v).sum(),
        lambda u, v: np.linalg.norm(u - v),
        lambda u, v: sum(w * abs(a - b) for w, a, b in zip(LIST, u, v, strict=True)),
        lambda u, v: sum([w * (a - b) ** 2 for w, a, b in zip(TUPLE, u, v, strict=False)]) ** 0.5,
        lambda u, v: max(abs(a - b) for a, b in zip(u, v, strict=False)),
        lambda u, v: np.sum(LIST * np.abs(u - v) ** SETTINGS["p"]) * NAMED.scale,
        lambda u, v: 1 - u @ v / (np.linalg.norm(u) * np.linalg.norm(v)),
        lambda u, v: np.sqrt((u - v) @ MATRIX @ (u - v)),
        lambda u, v: np.mean(u != v),
        lambda u, v: math.dist(u, v) + math.hypot(*(u - v)),
        lambda u, v: -MATRIX[int(u[0] * 3), int(v[0] * 2)],
        Weighted(ARRAY).distance,
        Weighted(ARRAY),
        powered,
        partial(powered, weights=TUPLE),
        warping,
        edits,
        haversine,
        periodic,
        guarded,
        in_place,
    ],
)
def test_ordinary_ways_to_write_a_metric_are_compiled(function):
    index = check(function)
    assert index.compiled, repr(index)


@pytest.mark.parametrize("name", written.FUNCTIONS)
def test_well_known_distances_are_compiled_with_tight_bounds(name):
    function, rows = written.FUNCTIONS[name], np.random.default_rng(0).random((200, 6))
    rows[100:] = np.ceil(rows[100:] * 10) / 10
    code, answered = compile_function(function, 6, Captured()), 0
    for u, v in zip(rows, np.roll(rows, 1, axis=0), strict=True):
        value, error = code.run(u, v)
        if not math.isnan(value):
            assert value == function(u, v) or abs(value - function(u, v)) <= error
            answered += error < 1e-9
    assert answered >= 180


@pytest.mark.usefixtures("compiling_by_count")
@pytest.mark.parametrize("scale", [1e-160, 1, 1e140])
@pytest.mark.parametrize(
    "function", [lambda u, v: np.abs(u - v).sum(), lambda u, v: math.dist(u, v)]
)
def test_a_tree_steered_by_bounds_loses_nothing(function, scale):
    rows = np.random.default_rng(0).random((1040, 12)).round(1) * scale
    check(function, rows[:1000], rows[1000:], triangle=True)


def prefix(u, v):
    n = 0
    while n < len(u) and u[n] == v[n]:
        n += 1
    return n


def unset(u, v):
    if v[0] < 0.95:
        gap = abs(u[0] - v[0])
    return gap


def used_twice(u, v):
    held = zip(u, v, strict=True), 1
    return sum(abs(a - b) for a, b in held[0]) + sum(abs(a - b) for a, b in held[0])


def growing(u, v):
    gaps = ()
    for gap in u - v:
        gaps += (abs(gap),)
    return max(gaps)


def late_binding(u, v):
    total = 0.0
    for i in range(4):
        gap = abs(u[i] - v[i])
        if i == 0:
            latest = lambda: gap  # noqa: B023, E731
        total += latest()
    return total


BYTES = np.array([200, 100, 50, 250], np.uint8)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.usefixtures("compiling_by_count")
@pytest.mark.parametrize(
    "function",
    [
        lambda u, v: 2 ** -prefix(u, v) * (prefix(u, v) < 4),
        lambda u, v: -(2 ** (40 * prefix(u, v))),
        lambda u, v: float(int(abs(u[0] - v[0]) * 1.02 + 1) ** 70),
        lambda u, v: np.abs(np.argsort(u) - np.argsort(v)).sum(),
        lambda u, v: sum(BYTES[i] for i in range(4) if u[i] != v[i]),
        lambda u, v: (v[0] > u[0]) + (v[1] > u[1]),
        lambda u, v: abs(round(u[0] * 1e19) - round(v[0] * 1e19)),
        lambda u, v: 1.0 * (np.abs(u - v).sum() > 0.7),
        lambda u, v: round(np.abs(u - v).sum() * 5),
        used_twice,
        growing,
        late_binding,
        lambda u, v: np.float32(0.1) * abs(u[0] - v[0]),
    ],
)
def test_what_machine_code_would_do_otherwise_is_left_to_python(function):
    check(function)


@pytest.mark.usefixtures("compiling_by_count")
@pytest.mark.parametrize(
    ("function", "error"),
    [
        (unset, UnboundLocalError),
        (lambda u, v: abs(math.log(1.1 + u[0]) - math.log(1 - v[0])), ValueError),
        (lambda u, v: abs(u - v)[int(v[0] * 4)], IndexError),
        (lambda u, v: np.clip(u - v, low=0, high=1).max(), TypeError),
    ],
)
def test_what_python_refuses_is_still_refused(function, error):
    with pytest.raises(error):
        nf.nearest(POINTS, QUERIES, metric=function)


@pytest.mark.usefixtures("compiling_by_count")
def test_a_function_with_side_effects_is_not_compiled_and_repr_says_why():
    calls = []

    def counted(u, v):
        calls.append(1)
        return abs(u[0] - v[0])

    index = nf.Index(POINTS, counted)
    assert not index.compiled and "too little time" in repr(index)
    index.nearest(QUERIES)
    assert not index.compiled and ".append" in repr(index)
    assert len(calls) >= len(POINTS) * len(QUERIES)
    assert nf.Index(POINTS).compiled


@pytest.mark.usefixtures("compiling_by_count")
def test_a_change_to_anything_that_the_function_reads_is_seen():
    weights, settings, owner = [1.0, 1, 1, 1], {"p": 1}, Weighted(np.ones(4))

    def function(u, v):
        return weights[0] * abs(u[0] - v[0]) ** settings["p"] + owner.distance(u, v)

    index = nf.Index(POINTS, function)
    for weights[0], settings["p"], owner.weights[1] in [(1, 1, 1), (9, 1, 1), (9, 3, 1), (9, 3, 7)]:
        assert_nearest(index.nearest(QUERIES, 3), ranked(in_python(function, POINTS, QUERIES)), 3)
        assert index.compiled


@pytest.mark.parametrize(
    "constant",
    [
        *(partial(np.power, base / 7, 1.7) for base in range(1, 9)),
        lambda: ~np.isnan(1.0),
        lambda: float(np.abs(3) ** 50),
        lambda: np.add(True, True),
        lambda: round(np.float64(2.675), 2),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_numpy_keeps_its_own_arithmetic_on_constants(constant):
    code = compile_function(lambda u, v: constant(), 4, Captured())
    value, error = code.run(POINTS[0], POINTS[1])
    assert math.isnan(value) or abs(value - constant()) <= error


@pytest.mark.usefixtures("compiling_by_count")
def test_a_change_to_a_default_a_collection_or_a_property_is_seen():
    columns, kinds, options = {0}, ["number", "skip"], {}

    class Model:
        scale = property(lambda self: 1)

    def measure(u, v, model, offset=0, *, power=1):
        gap = sum(abs(u[i] - v[i]) for i in range(4) if i in columns or kinds[i % 2] == "all")
        return (model.scale * options.get("scale", 1) * gap) ** power + offset

    index = nf.Index(POINTS, function := partial(measure, model=Model()))
    for change in (
        lambda: None,
        partial(columns.add, 2),
        partial(kinds.insert, 1, "all"),
        partial(options.update, scale=3),
        partial(setattr, Model, "scale", property(lambda self: 5)),
        partial(setattr, measure, "__kwdefaults__", {"power": 2}),
        partial(function.keywords.update, offset=1),
    ):
        change()
        assert_nearest(index.nearest(QUERIES, 3), ranked(in_python(function, POINTS, QUERIES)), 3)
        assert index.compiled, repr(index)


@pytest.mark.usefixtures("compiling_by_count")
def test_a_large_table_is_read_where_it_lies():
    table, rows = np.random.default_rng(0).random((500, 1000))[::-1, ::2], np.arange(500.0)
    index = nf.Index(rows, lambda u, v: -table[int(u[0]), int(v[0])])
    for table[7, 9] in (0.5, 2.0):
        assert_array_equal(index.nearest(rows).indices[:, 0], table.argmax(axis=1))
        assert index.compiled
    code = compile_function(lambda u, v: table[7, 9], 1, captured := Captured())
    table[7, 9] = 3
    assert captured.is_current() and code.run(rows, rows) == (3, 0)


@pytest.mark.usefixtures("compiling_by_count")
def test_numpy_raises_where_it_is_told_to():
    index = nf.Index(POINTS, lambda u, v: abs(u[0] - v[0]) * 1e308 * 2)
    with np.errstate(over="ignore"):
        index.nearest(QUERIES)
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        index.nearest(POINTS)
    assert index.compiled


def jitter():
    return 0 * random.random()


@pytest.mark.usefixtures("compiling_by_count")
@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda u, v: np.sum(abs(u - v), dtype=float), "it gives sum arguments that are not"),
        (lambda u, v: abs(u - v).max(initial=0), "it gives .max arguments that are not"),
        (lambda u, v: np.percentile(abs(u - v), 50), "it calls percentile"),
        (lambda u, v: abs(u[0] - v[0]) + jitter(), "it calls random, inside jitter"),
        (lambda u, v: len({u[0], v[0]}), "it makes a set"),
    ],
)
def test_the_reason_is_in_the_users_own_terms(function, reason):
    index = nf.Index(POINTS, function)
    index.nearest(QUERIES)
    assert not index.compiled and reason in repr(index)


def test_a_slow_function_is_compiled_after_few_calls():
    def slow(u, v):
        total = 0.0
        for step in range(2000):
            total += abs(u[step % 4] - v[step % 4])
        return total

    index = nf.Index(POINTS, slow)
    found = index.nearest(QUERIES[:10])
    assert index.compiled and found.distances[0, 0] == slow(QUERIES[0], POINTS[found.indices[0, 0]])


def test_threads_of_a_matrix_share_no_scratch_space():
    def second_gap(u, v):
        return np.sort(np.abs(u - v))[1]

    points = np.random.default_rng(0).random((900, 6))
    expected = np.sort(np.abs(points[:, None] - points), axis=2)[:, :, 1]
    np.testing.assert_array_equal(nf.distances(points, points, second_gap, threads=3), expected)
