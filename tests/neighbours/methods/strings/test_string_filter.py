"""The scan of bit planes and the tables of pieces give the plain scan's answers."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import nearfit as nf
from nearfit.neighbours.methods.strings.pieces import Pieces
from nearfit.neighbours.methods.strings.planes import Planes, _planes_for
from nearfit.neighbours.points.strings import StringPoints
from tests.neighbours.oracles import (
    assert_every_kind_of_query,
    assert_hits,
    assert_nearest,
    ranked,
)
from tests.neighbours.texts import COUNTS, KINDS, SHARES, families


@pytest.fixture
def built(monkeypatch):
    """What the filter builds: "planes", and the number of pieces of each table."""
    log, pieces = [], Pieces.of
    planes = SimpleNamespace(of=lambda *given: log.append("planes") or Planes.of(*given))
    monkeypatch.setattr("nearfit.neighbours.methods.strings.filter.Planes", planes)
    monkeypatch.setattr(Pieces, "of", lambda *given: log.append(given[2]) or pieces(*given))
    return log


@pytest.fixture
def five_planes(monkeypatch):
    """Any alphabet gets the loosest bounds, and each distance compiles one scan."""
    monkeypatch.setattr(f"{Planes.__module__}._planes_for", lambda characters: 5)


@pytest.mark.usefixtures("five_planes")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", COUNTS + SHARES, ids=repr)
def test_every_kind_of_query(metric, kind):
    rng = np.random.default_rng(0)
    strings = families(rng, *KINDS[kind], 170)
    matrix = nf.distances(strings[:150], strings, metric)
    index = nf.Index(strings[:150], metric, method="filter")
    assert_every_kind_of_query(index, strings[150:], matrix[150:], matrix[:150], rng)


@pytest.mark.usefixtures("five_planes")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", COUNTS, ids=repr)
def test_few_edits(metric, kind, built):
    rng = np.random.default_rng(1)
    strings = families(rng, *KINDS[kind], 700)
    points, matrix = strings[:400], nf.distances(strings[:400], strings, metric)
    index, groups = nf.Index(points, metric, method="filter"), rng.integers(3, size=400)
    for radius in (0, 1, 2.5, 3, 5, 15):
        expected = ranked(matrix, limit=radius)
        assert_hits(index.within(strings, radius), expected)
        assert_nearest(index.nearest(strings, 2, max_distance=radius), expected, 2)
        is_pair = np.triu(matrix[:400] <= radius, 1) & (groups != groups[:, None])
        assert_array_equal(index.pairs(radius, groups=groups), np.argwhere(is_pair))
    assert set(built) >= ({1, 2, 3, 4, 8, 16} if kind == "reads" else {1, 2, 3})
    radii = rng.choice([0, 1, 2, 3, 4, 9, 20, np.inf], len(strings))
    assert_hits(index.within(strings, radii), ranked(matrix, limit=radii))
    assert_nearest(index.nearest(strings, 2, max_distance=radii), ranked(matrix, limit=radii), 2)


def test_joins_batches_and_searches_without_a_limit_use_a_table(built):
    strings = families(np.random.default_rng(8), *KINDS["words"], 3000)
    matrix = nf.distances(strings[:1500], strings[1500:], "osa")
    index = nf.Index(strings[:1500], "osa", method="filter")
    assert_nearest(index.nearest(strings[1500:], 2), ranked(matrix), 2)
    assert built == [3, "planes"]
    batches = index.within_batches(strings[1500:], 1, max_hits=500)
    rows = np.concatenate([rows for _, rows in ranked(matrix, limit=1)])
    assert_array_equal(np.concatenate([hits.indices for _, hits in batches]), rows)
    left, right = pl.DataFrame({"name": strings[1500:]}), pl.DataFrame({"name": strings[:1500]})
    joined = nf.join(left, right, "name", within=1, metric="osa")
    assert_array_equal(joined["row"].drop_nulls(), rows)
    assert built == [3, "planes", 2, 2]


def test_a_table_is_built_once_it_is_repaid_and_spares_the_scan(built):
    strings = families(np.random.default_rng(2), *KINDS["reads"], 300)
    counts = nf.Index(strings, "osa", method="filter").count(strings, 2)
    assert built == [3]
    index = nf.Index(strings, "osa", method="filter")
    assert [index.count(each, 2) for each in strings[:10]] == counts[:10].tolist()
    assert built == [3, "planes"]
    assert [index.count(each, 2) for each in strings] == counts.tolist()
    assert built == [3, "planes", 3]


def test_strings_that_differ_only_where_no_key_or_sketch_looks(built):
    middles = families(np.random.default_rng(3), "abc", [4], 900)
    strings = [
        "abcde"[i % 5] * 20 + middle + "vwxyz"[i % 5] * 70 for i, middle in enumerate(middles)
    ]
    hits = nf.Index(strings, "levenshtein", method="filter").within(strings, 1)
    assert_hits(hits, ranked(nf.distances(strings, strings, "levenshtein"), limit=1))
    assert built == [2, "planes"]


@pytest.mark.parametrize("metric", COUNTS, ids=repr)
def test_pieces_leave_out_what_most_strings_share(metric, built):
    rng = np.random.default_rng(6)
    starts, ends = families(rng, "abc", [30], 6), families(rng, "xyz", [20], 6)
    middles = families(rng, "0123456789", range(3, 16), 400)
    picks = rng.choice(6, (400, 2), p=[0.9] + [0.02] * 5)
    strings = [starts[i] + middle + ends[j] for middle, (i, j) in zip(middles, picks, strict=True)]
    strings += middles[:10]
    index, matrix = (
        nf.Index(strings, metric, method="filter"),
        nf.distances(strings, strings, metric),
    )
    assert_hits(index.within(strings, 1), ranked(matrix, limit=1))
    assert built == [2]
    for radius in (2, 3):
        assert_hits(index.within(strings, radius), ranked(matrix, limit=radius))


@pytest.mark.parametrize("metric", ["levenshtein", "jaro_winkler"])
def test_a_large_alphabet_where_most_distances_tie(metric):
    rng = np.random.default_rng(7)
    strings = families(rng, [chr(0x4E00 + i) for i in range(3000)], [0, 2, 3, 8, 40], 320)
    assert _planes_for(StringPoints.of(strings).characters) == 10
    matrix = nf.distances(strings[:300], strings, metric)
    index = nf.Index(strings[:300], metric, method="filter")
    assert_every_kind_of_query(index, strings[300:], matrix[300:], matrix[:300], rng)


def test_many_identical_strings():
    rng = np.random.default_rng(4)
    strings = rng.choice(["", "a", "ab", "ba", "abc", "other"], 420).tolist()
    matrix = nf.distances(strings[:400], strings, "osa")
    index = nf.Index(strings[:400], "osa", method="filter")
    assert_every_kind_of_query(index, strings[400:], matrix[400:], matrix[:400], rng)
    assert_array_equal(index.pairs(1), np.argwhere(np.triu(matrix[:400] <= 1, 1)))
    assert len(index._current.segments[0].structure.method.arrays["rows"]) == 6
    expected = [np.tile(each, (20, 1)) for each in index.nearest(strings, 3)]
    assert_array_equal(index.nearest(strings * 20, 3), expected)


@pytest.mark.parametrize("metric", ["levenshtein", "jaro_winkler"])
def test_adding_and_removing(metric):
    rng = np.random.default_rng(5)
    strings = families(rng, *KINDS["unicode"], 900)
    matrix, alive = nf.distances(strings, strings, metric), rng.random(900) < 0.8
    alive[:400] = False
    radius = 1 if metric == "levenshtein" else 0.1
    index = nf.Index([], metric, method="filter")
    for start, stop in [(0, 1), (1, 600), (600, 890), (890, 900)]:
        index.add(strings[start:stop])
    index.remove(np.flatnonzero(~alive))
    assert_nearest(index.nearest(strings, 3), ranked(matrix, alive), 3)
    is_pair = np.triu(matrix <= radius, 1) & alive & alive[:, None]
    assert_array_equal(index.pairs(radius), np.argwhere(is_pair))
    assert len(index.within([], radius)) == 0
