"""Files of 0.1.0 that take the less common paths of loading.

That release wrote `format1/NAME.nearfit` from each maker here. Each must answer as a new one does.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
from tests.saved.make import DAYS, POINTS, QUERIES, WORDS, X, Y

FOLDER = Path(__file__).parent / "format1"
SITES = ["alone", *["north", "south", "north"] * 13]
ZONED = pd.Series(DAYS).dt.tz_localize("Europe/Oslo")


def lengths(a, b):
    return abs(len(a) - len(b))


def emptied():
    index = nf.Index(POINTS[:5, :3])
    index.remove(index.ids)
    return index


MAKERS = {
    "never-filled": lambda: nf.Index(POINTS[:0, :3]),
    "emptied": emptied,
    "own-words": lambda: nf.Index(WORDS, lengths),
    "dated-groups": lambda: nf.fit_many(X, Y, 1, by=DAYS[np.arange(40) % 3]),
    "failed-group": lambda: nf.fit_many(X, Y, 1, by=pd.DataFrame({"site": SITES, "day": DAYS[0]})),
    "zoned-fit": lambda: nf.fit(ZONED, Y, 2),
}


def old_and_new(name, **options):
    return nf.load(FOLDER / f"{name}.nearfit", **options), MAKERS[name]()


@pytest.mark.parametrize("name", ["never-filled", "emptied"])
def test_an_index_without_points_takes_new_ones(name):
    old, new = old_and_new(name)
    assert_array_equal(old.add(POINTS[:, :3]), new.add(POINTS[:, :3]))
    assert_array_equal(old.nearest(QUERIES[:, :3], 3), new.nearest(QUERIES[:, :3], 3))


def test_objects_under_a_function():
    old, new = old_and_new("own-words", metric=lengths)
    assert_array_equal(old.nearest(["ab", "abcde"], 3), new.nearest(["ab", "abcde"], 3))


@pytest.mark.filterwarnings("ignore:.*no fit")
@pytest.mark.parametrize("name", ["dated-groups", "failed-group"])
def test_groups_keep_their_labels_and_failures(name):
    old, new = old_and_new(name)
    assert (list(old), list(old.failed)) == (list(new), list(new.failed))
    assert old.table().schema == new.table().schema
    assert_allclose(old.coef, new.coef, rtol=1e-12)


def test_a_fit_that_does_not_know_of_zones_takes_times_with_and_without_one():
    old, new = old_and_new("zoned-fit")
    for times in ZONED, ZONED.dt.tz_convert(None):
        assert_allclose(old(times), new(ZONED), rtol=1e-12)


def test_a_robust_fit_predicts_a_row_of_weight_one():
    """Its file holds the range of the robustness weights, which must not pass for unequal ones."""
    old = nf.load(FOLDER / "dated-fit.nearfit")
    assert_array_equal(
        old.interval(DAYS, kind="prediction"), old.interval(DAYS, kind="prediction", weights=1)
    )
