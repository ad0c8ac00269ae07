import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import impute

import nearfit as nf
from nearfit.sklearn import KNNImputer, imputer


def with_gaps(random, count):
    """Columns from full to empty, so that the donors of some lie beyond the first search."""
    rows = random.normal(size=(count, 6))
    rows[random.random(rows.shape) < [0.1, 0.3, 0.5, 0.9, 0.98, 1]] = np.nan
    return rows


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d)])
@pytest.mark.parametrize("seed", range(6))
def test_it_fills_as_scikit_learn_does(seed, weights, monkeypatch):
    monkeypatch.setattr(imputer, "_NEIGHBOURS_AT_ONCE", 500)
    random = np.random.default_rng(seed)
    mark = [np.nan, -1][seed % 2]
    X, new = (np.nan_to_num(with_gaps(random, n), nan=mark) for n in (3 + 40 * seed, 70))
    options = {"n_neighbors": 1 + seed, "weights": weights, "missing_values": mark}
    options |= {"add_indicator": seed % 3 == 0, "keep_empty_features": seed > 3}
    mine, peer = (kind(**options).fit(X) for kind in (KNNImputer, impute.KNNImputer))
    assert_allclose(mine.transform(new), peer.transform(new), atol=1e-7, strict=True)


def test_ties_go_to_the_first_rows_even_far_from_zero():
    X = np.array([[1e9 + 2, 10], [1e9, 20], [1e9 + 2, 30], [1e9 + 1, np.nan]])
    assert KNNImputer(n_neighbors=2).fit_transform(X)[3, 1] == 15


def test_frames_and_float32_keep_their_form():
    frame = pd.DataFrame({"a": [0, 1, 9], "b": [5, np.nan, 7]}, index=[4, 5, 6], dtype="f4")
    filled = KNNImputer(n_neighbors=1).set_output(transform="pandas").fit_transform(frame)
    pd.testing.assert_frame_equal(filled, frame.fillna(5))


def test_only_without_copy_is_the_input_filled():
    for copy, value in [(True, np.nan), (False, 5)]:
        X = np.array([[0, 5], [1, np.nan]])
        KNNImputer(copy=copy).fit_transform(X)
        assert_array_equal(X[1, 1], value)


def test_a_refusal_names_the_row_of_x():
    with pytest.raises(nf.InputError, match="X has 1e\\+305 in row 2"):
        KNNImputer().fit([[0, 1]]).transform([[0, 0], [0, 0], [1e305, np.nan]])
    with pytest.raises(nf.InputError, match="query 2 add up to 0"):
        KNNImputer(weights=np.zeros_like).fit([[0, 1]]).transform([[0, 0], [0, 0], [0, np.nan]])
