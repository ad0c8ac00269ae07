import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
from tests.polynomial.problems import X_KINDS, Y_KINDS, pick

rng = np.random.default_rng(0)
X, Y, W, CODES = rng.random(300), rng.normal(size=300), rng.random(300), rng.integers(0, 5, 300)
WORDS = np.array(["", "Zoë", "a", "nan", "null"])[CODES]


def assert_same(fit, other):
    assert_array_equal(
        [fit.n, fit.rms, fit.r2, *fit.coef], [other.n, other.rms, other.r2, *other.coef]
    )
    assert_array_equal(fit.stderr, other.stderr)


@pytest.mark.parametrize(
    "by",
    [
        CODES,
        CODES * 2 - 3,
        CODES.astype(np.uint64) << np.uint64(61),
        CODES / 3,
        CODES.astype("M8[D]"),
        (CODES * 60 - 120).astype(np.int8),
        WORDS,
        WORDS.astype("T"),
        WORDS.tolist(),
        pd.Series(WORDS),
        pd.Series(WORDS, dtype="category"),
        pl.Series(WORDS),
        pl.Series(WORDS, dtype=pl.Categorical),
        pa.chunked_array([WORDS[:9], WORDS[9:]]),
        pl.DataFrame({"a": CODES // 2, "b": WORDS}),
        list(zip(CODES // 2, WORDS, strict=True)),
    ],
)
def test_each_group_gets_the_fit_of_its_rows(by):
    fits = nf.fit_many(X, Y, 2, by=by, weights=W)
    assert len(fits) == len(fits.table()) == 5
    for code, (label, fit) in enumerate(fits.items()):
        rows = code == CODES
        assert_same(fit, nf.fit(X[rows], Y[rows], 2, weights=W[rows]))
        assert_array_equal(fits.coef[code], fits[label].coef)
        assert_allclose(fits([0.5, 2])[code], fit([0.5, 2]), 1e-15)


def test_hard_and_exact_groups_among_many():
    rng = np.random.default_rng(1)
    xs = [pick(rng, X_KINDS)(rng, 20) for _ in range(100)]
    ys = [pick(rng, Y_KINDS)(rng, x) for x in xs]
    fits = nf.fit_many(np.ravel(xs), np.ravel(ys), 2, by=np.arange(2000) // 20)
    for label in fits:
        alone = nf.fit(xs[label], ys[label], 2)
        assert_array_equal(fits.coef[label], alone.coef)
        assert fits.rms[label] == pytest.approx(alone.rms, rel=1e-11)


def test_many_groups_on_any_number_of_threads():
    by = np.random.default_rng(0).permutation(np.arange(200_000) // 5) * 1.5
    x = np.random.default_rng(1).random(len(by))
    one, three = (nf.fit_many(x, by * x + 1, 1, by=by, threads=t) for t in (1, 3))
    assert_array_equal(one.coef, three.coef)
    assert_allclose(one.coef[:, 1], np.arange(40_000) * 1.5, atol=1e-8)


def test_a_gap_costs_only_its_own_series():
    y = pd.DataFrame({"b": Y, "a": np.where(X < 0.1, np.nan, Y)})
    x = np.column_stack([X, W])
    fits = nf.fit_many(x, y, 2, sigma=W, nan_policy="omit")
    assert list(fits) == ["b", "a"]
    for name in fits:
        assert_same(fits[name], nf.fit(x, y[name], 2, sigma=W, nan_policy="omit"))
    with pytest.raises(ValueError, match=r"y has a missing value .* column 'a'"):
        nf.fit_many(X, y, 2)


def test_a_group_with_one_row_is_named_and_has_no_fit():
    with pytest.warns(UserWarning, match="group 'lone' has no fit"):
        fits = nf.fit_many(X, Y, 1, by=["lone", *WORDS[1:].tolist()])
    assert list(fits.failed) == ["lone"]
    assert np.isnan(fits.coef).any(axis=1).tolist() == [label == "lone" for label in fits]
    assert fits.n.sum() == 300
    assert "lone" in repr(fits)
    with pytest.raises(ValueError, match="'lone' has no fit: 1 row supports degree 0"):
        fits["lone"]
    with pytest.raises(KeyError, match="other"):
        fits["other"]


@pytest.mark.parametrize("make", [list, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("label", ["a", 1])
def test_missing_labels(make, label):
    by = make([label, label, None, label])
    with pytest.raises(ValueError, match="missing label in row 2"):
        nf.fit_many(X[:4], Y[:4], 1, by=by)
    fits = nf.fit_many(X[:4], Y[:4], 1, by=by, nan_policy="omit")
    assert (list(fits), fits.n.tolist()) == ([label], [3])


def test_labels_that_only_look_alike_stay_apart():
    assert len(nf.fit_many(X[:4], Y[:4], 0, by=[1, "1", 1, "1"])) == 2
    assert len(nf.fit_many(X[:2], Y[:2], 0, by=np.array([0.0, -0.0]))) == 1
    big = pl.Series([2**60, 2**60 + 1, None])
    assert list(nf.fit_many(X[:3], Y[:3], 0, by=big, nan_policy="omit")) == [2**60, 2**60 + 1]


def test_bad_input():
    y = np.where(np.arange(300) == 77, np.inf, Y)
    for arguments, by, message in [
        ((X, y, 1), CODES, "y has inf in row 77"),
        ((X, Y, 1), CODES[1:], "299 labels"),
        ((X, Y, 1), None, "give by="),
        ((X, Y, 1), "name", "one label for each row"),
        (([], [], 1), [], "no rows"),
        ((X[:2], np.ones((2, 10**5)), 99), None, "limit"),
    ]:
        with pytest.raises(ValueError, match=message):
            nf.fit_many(*arguments, by=by)


def test_gapminder(reference_data):
    answers = json.loads((reference_data / "files/answers.json").read_text())["gapminder"]["fits"]
    data = pl.read_csv(reference_data / "files/gapminder.tsv", separator="\t")
    table = nf.fit_many(data["year"], data["lifeExp"], 1, by=data["country"]).table()
    assert len(table) == len(answers)
    for country, *coef in table.select("country", "coef_intercept", "coef_year").rows():
        assert_allclose(coef, [answers[country]["intercept"], answers[country]["slope"]], 1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {"degree": "auto"},
        {"degree": "auto", "intercept": False, "max_degree": 5},
        {"degree": "auto", "robust": True},
        {"max_error": 0.05},
    ],
)
def test_each_group_chooses_its_own_degree(options, tmp_path):
    y = (3 * X) ** CODES + 0.01 * Y
    with pytest.warns(UserWarning, match="9 has no fit"):
        fits = nf.fit_many([*X, 1], [*y, np.nan], by=[*CODES, 9], nan_policy="omit", **options)
    fits.save(tmp_path / "saved")
    fits = nf.load(tmp_path / "saved")
    assert len(set(fits.degrees)) > 2
    assert np.isnan(fits.coef[5]).all()
    for code in range(5):
        alone = nf.fit(X[code == CODES], y[code == CODES], **options)
        alone.comparison = None  # which groups do not keep
        assert fits[code].summary() == alone.summary()
        assert fits.table()["degree"][code] == alone.degree
        padding = (0, fits.degree - alone.degree)
        assert_array_equal(fits.coef[code], np.pad(alone.coef, padding))
        assert_allclose(fits.stderr[code], np.pad(alone.stderr, padding), 1e-15)
        assert_allclose(fits(X)[code], alone(X), 1e-15)


@pytest.mark.parametrize("options", [{"max_error": -1}, {"degree": "auto", "max_degree": 500}])
def test_a_bad_search_is_an_error_and_not_a_failure_of_each_group(options):
    with pytest.raises(ValueError, match=r"max_error must|above the limit"):
        nf.fit_many(X, Y, by=CODES, **options)


@pytest.mark.parametrize("threads", [1, 3])
def test_text_labels_that_are_numbered_in_parts(threads):
    codes = np.arange(300_000) // 7000
    words = pl.Series([None, *(f"é{42 - code}" for code in range(42))]).gather(codes)
    x = np.arange(len(codes)) % 11
    fits = nf.fit_many(x, codes * x, 1, by=words, nan_policy="omit", threads=threads)
    assert list(fits) == sorted(set(words.drop_nulls()))
    assert fits.coef[:, 1].tolist() == [43 - int(word[1:]) for word in fits]


@pytest.mark.parametrize("groups", [1, 3])
def test_groups_without_a_fit_evaluate_to_nan(groups):
    with pytest.warns(UserWarning, match="no fit"):
        fits = nf.fit_many(X[:3], Y[:3], 3, by=np.arange(3) % groups)
    assert_array_equal(fits([0.5]), np.full((groups, 1), np.nan))


def test_a_value_beyond_float64_is_refused_as_for_one_fit():
    with pytest.warns(UserWarning, match="no fit"):
        fits = nf.fit_many(X, Y, 2, by=[9, *CODES[1:]])
    assert np.isnan(fits([np.nan, 1])).sum() == 7
    with pytest.raises(nf.InputError, match=r"x = 1e\+200 in row 1 is beyond"):
        fits([0, 1e200])
