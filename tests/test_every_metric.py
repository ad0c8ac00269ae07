"""A metric in the registry works with every method that serves it, and in every interface."""

import pickle
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
import nearfit.dask as nfd
from nearfit.cli.main import run
from nearfit.neighbours.inputs import read_points
from nearfit.neighbours.metrics.lookup import NAMED
from nearfit.sklearn import NearestNeighbors
from tests.neighbours.oracles import assert_nearest, ranked

POINTS, QUERIES = np.split(np.random.default_rng(0).uniform(0.1, 1, (70, 2)).round(2), [60])
POINTS[:, 1] += 0.005  # so that no row is constant
QUERIES[:, 1] += 0.005
OF_NUMBERS = [name for name, kind in NAMED.items() if not kind.point_set.takes_text]


@pytest.mark.parametrize("name", NAMED)
def test_it_is_public_and_in_the_manual(name):
    assert getattr(nf.metrics, NAMED[name].__name__) is NAMED[name]
    page = Path(__file__).parents[1] / "docs/neighbours/metrics.md"
    assert f"`{name}`" in page.read_text("utf-8")


@pytest.mark.parametrize("name", OF_NUMBERS)
def test_every_interface_gives_the_scans_answer(name, tmp_path):
    expected = ranked(nf.distances(POINTS, QUERIES, name))
    found = nf.nearest(POINTS, QUERIES, 3, name)
    assert_nearest(found, expected, 3)

    metric = pickle.loads(pickle.dumps(NAMED[name]()))
    nf.Index(POINTS, metric).save(tmp_path / "index")
    assert_array_equal(nf.load(tmp_path / "index").nearest(QUERIES, 3), found)

    model = NearestNeighbors(n_neighbors=3, metric=name).fit(POINTS)
    assert_array_equal(model.kneighbors(QUERIES), found)

    lazy = nfd.nearest(da.from_array(POINTS, (25, 2)), QUERIES, 3, metric)
    assert_allclose(dask.compute(*lazy, scheduler="synchronous"), found, rtol=1e-12)

    points, queries = (pl.DataFrame(rows, ["a", "b"], orient="row") for rows in (POINTS, QUERIES))
    joined = nf.join(queries, points, ["a", "b"], k=3, metric=metric)
    assert_array_equal(joined["row"], found.indices.ravel())

    files = [str(tmp_path / f"{each}.parquet") for each in ("points", "queries", "out")]
    points.write_parquet(files[0])
    queries.write_parquet(files[1])
    assert (
        run(["nearest", *files[:2], "--on", "a,b", "-k", "3", "--metric", name, "-o", files[2]])
        == 0
    )
    assert_array_equal(pl.read_parquet(files[2])["distance"], found.distances.ravel())


def has_only_the_triangle_inequality(name):
    metric = read_points(POINTS, name, {}, 1)[0].metric
    return metric.obeys_triangle and metric.bound.norm is None


# Trees under a norm take long to compile, and tests/neighbours/methods/ covers them.
@pytest.mark.parametrize("name", list(filter(has_only_the_triangle_inequality, OF_NUMBERS)))
def test_the_vantage_point_tree_gives_the_scans_answer(name):
    found = nf.nearest(POINTS, QUERIES, 5, name, method="tree")
    assert_nearest(found, ranked(nf.distances(POINTS, QUERIES, name)), 5)


def test_the_planner_gives_a_named_metric_the_vantage_point_tree():
    points = np.random.default_rng(0).random((20_000, 3))
    assert nf.Index(points, "canberra").method == "tree"
    categories = np.random.default_rng(0).integers(50, size=(20_000, 6))
    assert nf.Index(categories, "hamming").method == "scan"  # no tree can rule out their ties
