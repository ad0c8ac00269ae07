import numpy as np
import pytest

from nearfit.frames.matching import JoinSide, Matches, gathered, match
from nearfit.plot.neighbours import plot_matches
from tests.plot.test_figures import AWKWARD, X, texts


def side(rows):
    return None if rows is None else JoinSide(rows, (AWKWARD, "b"), np.arange(len(rows)) + 100)


def drawn(points, queries=None, k=1, radius=None, metric="euclidean"):
    sides = side(points), side(queries)
    found = gathered(match(*sides, k, radius, metric=metric))
    return found, plot_matches(found, *sides, metric)


def lengths(lines):
    links = np.array(lines.get_segments())
    return np.hypot(*(links[:, 0] - links[:, 1]).T)


def test_links_join_queries_to_their_neighbours():
    found, figure = drawn(X[:50, :2], X[50:, :2], 3)
    np.testing.assert_allclose(lengths(figure.axes[0].collections[-1]), found.distance)
    assert AWKWARD in texts(figure)


def test_a_crowd_of_queries_hides_neither_stations_nor_the_longest_links():
    found, figure = drawn(X[:, :2], np.random.default_rng(0).normal(size=(30_000, 2)))
    stations, queries, links, longest = figure.axes[0].collections
    assert queries.zorder < links.zorder < stations.zorder
    np.testing.assert_allclose(lengths(longest), np.sort(found.distance)[:-16:-1])


@pytest.mark.parametrize(("metric", "turn"), [("great_circle", 360), ("haversine", 2 * np.pi)])
def test_a_map_stops_at_the_poles_and_links_cross_its_edge(metric, turn):
    places = np.array([[0, 179], [0, -179], [89, 0], [89, 1], [-90, 60], [-89, 60]]) * turn / 360
    axes = drawn(places, metric=metric)[1].axes[0]
    axes.figure.draw_without_rendering()
    assert axes.get_ylim() == (-turn / 4, turn / 4)
    np.testing.assert_allclose(
        np.sort(lengths(axes.collections[-1])) * 360 / turn, [1] * 4 + [2] * 4
    )


def test_a_region_across_the_date_line_is_one_piece():
    axes = drawn(np.array([[-17, 178], [-18, -178]]), metric="great_circle")[1].axes[0]
    assert 170 < axes.get_xlim()[0] < 178 < 182 < axes.get_xlim()[1] < 190


@pytest.mark.parametrize(
    ("points", "radius"),
    [(X, None), (X[:, :1], None), (X, 0), (np.ones((40, 3)), None), (np.eye(40) / 3, None)],
)
def test_any_search_can_be_drawn(points, radius):
    found, figure = drawn(points, radius=radius)
    assert "euclidean distance" in texts(figure)
    assert sum(bar.get_height() for bar in figure.axes[-1].patches) == len(found.row)


@pytest.mark.parametrize("count", [30, 120])
def test_each_bin_holds_as_many_whole_distances(count):
    figure = drawn(np.zeros((1, 1)), np.arange(count)[:, None])[1]
    assert {bar.get_height() for bar in figure.axes[-1].patches} == {-(-count // 40)}
    assert f"row {99 + count} → row 100" in texts(figure)


def test_words_are_named_beside_their_distances():
    words = [AWKWARD, "cost"]
    assert set(words) <= texts(drawn(words, ["costs"], 2, metric="levenshtein")[1])


def test_durations_get_a_unit():
    rows, times = np.arange(2), side(np.zeros((2, 1)))
    figure = plot_matches(Matches(rows, rows, rows, np.array([90, 600], "m8[s]")), times, None, "")
    assert "time apart (minutes)" in texts(figure)
    assert [bar.get_width() for bar in figure.axes[0].patches] == [1.5, 10]
