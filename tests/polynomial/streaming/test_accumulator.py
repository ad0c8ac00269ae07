import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
from tests.polynomial.problems import problem

rng = np.random.default_rng(0)
X, Y, CODES = np.sort(rng.uniform(-1, 2, 600)), rng.normal(size=600), rng.integers(0, 9, 600)


def chunked(size, **columns):
    starts = range(0, len(columns["y"]), size)
    return [{name: each[i : i + size] for name, each in columns.items()} for i in starts]


def accumulate(chunks, *arguments, **options):
    accumulator = nf.Accumulator(*arguments, **options)
    for chunk in chunks:
        accumulator.update(**chunk)
    return accumulator


@pytest.mark.parametrize("seed", range(80))
def test_coefficients_are_the_in_memory_ones_or_refused(seed):
    x, y, terms, errors = problem(seed)
    chunks = chunked(1 + seed % 7, x=x, y=y, **errors)
    accumulator = accumulate(chunks, terms=terms)
    try:
        whole = nf.fit(x, y, terms=terms, **errors)
    except ValueError:
        with pytest.raises(ValueError, match=r"distinct|support"):
            accumulator.fit()
        return
    fits = [accumulator.fit(lambda: chunks)]
    assert fits[0].rms == pytest.approx(whole.rms, rel=1e-10)
    try:
        fits.append(accumulator.fit())
    except ValueError as error:
        assert "one pass" in str(error)
    negligible = np.abs(y).max() / (np.abs(x).max(axis=0) ** np.array(whole.terms)).prod(axis=1)
    for fit in fits:
        assert np.all(abs(fit.coef - whole.coef) <= 1e-15 * np.maximum(abs(whole.coef), negligible))
        assert np.isnan(fit.rms) or fit.rms == pytest.approx(whole.rms, rel=1e-8)


def test_a_growing_range_in_constant_memory():
    accumulator, sizes = nf.Accumulator(9), []
    for chunk in chunked(1, x=X, y=Y):
        sizes.append(len(pickle.dumps(accumulator.update(**chunk))))
    assert len(set(sizes)) == 1
    assert_allclose(accumulator.fit().coef, nf.fit(X, Y, 9).coef, 4e-16)


@pytest.mark.parametrize(
    "options", [{"degree": 3}, {"degree": 2, "intercept": False}, {"terms": [0, 2]}]
)
def test_merging_moves_the_origin_of_dates(options):
    dates = np.datetime64("2020-01-01") + rng.permutation(600)
    chunks = chunked(50, x=dates, y=Y)
    parts = [pickle.loads(pickle.dumps(accumulate([each], **options))) for each in chunks]
    merged = nf.Accumulator(**options)
    for part in parts:
        merged.merge(part).merge(nf.Accumulator(**options))
    whole = nf.fit(dates, Y, **options)
    for fit in (merged.fit(), accumulate(chunks, **options).fit()):
        assert (fit.origin, fit.n) == (whole.origin, 600)
        assert_allclose([fit.coef, fit.stderr], [whole.coef, whole.stderr], 1e-14)
    assert parts[0].n == 50
    with pytest.raises(ValueError, match="held dates"):
        merged.update(X, Y)


def test_one_instant_never_passes_for_two():
    instant = np.datetime64("2020-03-01T00:00:00")
    accumulator = nf.Accumulator(1)
    for seconds in rng.integers(1, 10**8, 20):
        x = instant - np.array([0, seconds])
        accumulator.merge(nf.Accumulator(1).update(x, rng.random(2), by=["same", "varied"]))
    with pytest.warns(UserWarning, match="'same' has no fit"):
        assert list(accumulator.fit().failed) == ["same"]


def test_residuals_that_one_pass_cannot_resolve_are_nan():
    chunks = chunked(100, x=X, y=0.1 + X / 3)
    accumulator = accumulate(chunks, 1)
    fit = accumulator.fit()
    assert np.isnan([fit.rms, *fit.stderr]).all()
    assert fit.r2 == 1
    assert "one pass" in fit.summary()
    with pytest.raises(ValueError, match="one pass"):
        fit.interval(0)
    assert accumulator.fit(lambda: chunks).rms == pytest.approx(
        nf.fit(X, 0.1 + X / 3, 1).rms, 1e-9, 0
    )
    with pytest.raises(ValueError, match="again gave 100 rows, but 600"):
        accumulator.fit(lambda: chunks[:1])
    with pytest.raises(ValueError, match="again gave 0 rows"):
        accumulator.fit(lambda: [])


@pytest.mark.parametrize("name", ["weights", "sigma", "by"])
def test_chunks_that_come_again_without_an_argument_are_refused(name):
    chunks = chunked(100, x=X, y=Y, **{name: 1 + CODES})
    accumulator = accumulate(chunks, 1, errors="unequal")
    with pytest.raises(nf.InputError, match=f"again gave rows without {name}"):
        accumulator.fit(lambda: [(chunk["x"], chunk["y"]) for chunk in chunks])
    whole = (nf.fit_many if name == "by" else nf.fit)(
        X, Y, 1, errors="unequal", **{name: 1 + CODES}
    )
    assert_allclose(accumulator.fit(lambda: [*chunks, ([], [])]).stderr, whole.stderr, 1e-12)


@pytest.mark.parametrize("chunks", [None, (X, Y), [1.0], [{"x": X}], [{"x": X, "y": Y, "w": 1}]])
def test_what_comes_again_must_be_chunks(chunks):
    with pytest.raises(nf.InputError, match=r"again must .*chunks"):
        nf.Accumulator(2).update(X, Y).fit(lambda: chunks, degree="auto")


def test_groups_with_a_second_pass():
    by = np.array(list("ihgfedcba"))[CODES]
    x, y = X.copy(), np.where(CODES == 1, X / 3, Y)
    x[np.argmax(CODES == 2)] = 1e9
    chunks, whole = chunked(7, x=x, y=y, by=by), nf.fit_many(x, y, 3, by=by)
    accumulator = accumulate(chunks[:40], 3).merge(accumulate(chunks[40:], 3))
    with pytest.warns(UserWarning, match="'g' has no fit"):
        assert np.isnan(accumulator.fit()["h"].rms)
    fits = accumulator.fit(lambda: chunks)
    assert_array_equal(fits.groups, whole.groups)
    assert_allclose(fits.coef, whole.coef, 1e-15, 1e-28)
    assert_allclose(fits.rms, whole.rms, 1e-10)


def test_series_with_gaps():
    y = pd.DataFrame({"b": np.where(X < 0, np.nan, Y), "a": -Y})
    fits = accumulate(chunked(64, x=X, y=y), 2, nan_policy="omit").fit()
    assert list(fits) == ["b", "a"]
    assert_allclose(fits.coef, nf.fit_many(X, y, 2, nan_policy="omit").coef, 1e-15)


def test_choosing_the_degree():
    y = X**3 + 0.1 * Y
    chunks = chunked(100, x=X, y=y)
    accumulator = accumulate(chunks, 8)
    assert accumulator.fit(lambda: chunks, degree="auto").degree == 3
    assert accumulator.fit(lambda: chunks, max_error=2).degree == nf.fit(X, y, max_error=2).degree
    assert_allclose(
        accumulator.compare_degrees(lambda: chunks).loo_rms, nf.compare_degrees(X, y, 8).loo_rms
    )
    with pytest.raises(ValueError, match="again="):
        accumulator.fit(degree="auto")


def test_a_refused_change_leaves_the_sums_alone():
    accumulator = nf.Accumulator(1).update([], []).update(X, Y)
    for change, message in [
        (lambda: accumulator.update([1, np.nan], [1, 2]), "missing value"),
        (lambda: accumulator.update(X, Y, sigma=1), "sigma"),
        (lambda: accumulator.update(X, Y, by=CODES), "grouped"),
        (lambda: accumulator.update(np.ones((4, 2)), Y[:4]), "x has"),
        (lambda: accumulator.update(CODES.astype("M8[D]"), Y), "dates"),
        (lambda: accumulator.merge(nf.Accumulator(2).update(X, Y)), "same model"),
        (nf.Accumulator(1).fit, "no rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            change()
    assert_array_equal(accumulator.fit().coef, nf.fit(X, Y, 1).coef)


def test_concurrent_updates_lose_nothing():
    accumulator = nf.Accumulator(2)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda chunk: accumulator.update(**chunk), chunked(2, x=X, y=Y)))
    assert_allclose(accumulator.fit().coef, nf.fit(X, Y, 2).coef, 1e-15)


def test_times_of_day_in_any_order():
    seconds = np.sort(rng.integers(0, 1000, 600) + 10**7 * CODES)
    times, by = np.datetime64("2020-01-01T00:00:00") + seconds, seconds // 10**7
    whole = nf.fit_many(times, Y, 2, by=by).coef
    in_order = chunked(50, x=times, y=Y, by=by)
    assert_allclose(accumulate(in_order, 2).fit().coef, whole, 4e-16)
    backwards = pickle.loads(pickle.dumps(accumulate(in_order[::-1], 2)))
    assert_allclose(backwards.fit(lambda: in_order).coef, whole, 4e-16)
    with pytest.warns(UserWarning, match="out of order"):
        backwards.fit()

    chunks = chunked(50, x=times, y=Y)[::-1]
    single, whole = accumulate(chunks, 3), nf.fit(times, Y, 3).coef
    assert_allclose(single.fit(lambda: chunks).coef, whole, 4e-16)
    assert_allclose(single.fit().coef, whole, 1e-12)


@pytest.mark.parametrize("x", [np.arange(5.0), np.datetime64("2024-05-01") + np.arange(5)])
@pytest.mark.parametrize("order", [1, -1])
def test_a_group_in_a_chunk_without_a_complete_row_is_named(x, order):
    y, by = np.array([np.nan, np.nan, 1, 2, 4]), np.array([0, 1, 1, 1, 1])
    updated, merged = (nf.Accumulator(1, nan_policy="omit") for _ in range(2))
    for rows in (slice(2), slice(2, 5))[::order]:
        updated.update(x[rows], y[rows], by=by[rows])
        merged.merge(nf.Accumulator(1, nan_policy="omit").update(x[rows], y[rows], by=by[rows]))
    with pytest.warns(UserWarning, match="group 0 has no fit"):
        expected = nf.fit_many(x, y, 1, by=by, nan_policy="omit")
    for total in (updated, merged):
        with pytest.warns(UserWarning, match="group 0 has no fit"):
            found = total.fit()
        assert found.failed == expected.failed
        np.testing.assert_array_equal(found.coef, expected.coef)


def test_thousands_of_groups_that_chunks_partly_share():
    random = np.random.default_rng(3)
    x, y = random.random((2, 24_000))
    by = np.argsort(np.argsort(np.arange(len(x)) + random.normal(0, 6000, len(x)))) // 8
    total = nf.Accumulator(2)
    for rows in np.array_split(np.arange(len(x)), 4)[::-1]:
        total.update(x[rows], y[rows], by=by[rows])
    np.testing.assert_allclose(total.fit().coef, nf.fit_many(x, y, 2, by=by).coef, rtol=1e-15)


@pytest.mark.parametrize("name", ["x", "y", "weights"])
@pytest.mark.parametrize("groups", [{}, {"by": CODES}])
def test_chunks_that_come_again_with_other_values_are_refused(name, groups):
    columns = {"x": X + 1e3, "y": Y + 1e6, "weights": 1e200 * (1.0 + CODES), **groups}
    accumulator = accumulate(chunked(100, **columns), 2, errors="unequal")
    shuffled = {key: values[np.argsort(Y)] for key, values in columns.items()}
    whole = (nf.fit_many if groups else nf.fit)(**columns, degree=2, errors="unequal")
    assert_allclose(accumulator.fit(lambda: chunked(77, **shuffled)).stderr, whole.stderr, 1e-9)
    columns[name][300] *= 1.001
    with pytest.raises(nf.InputError, match="again gave other values"):
        accumulator.fit(lambda: chunked(100, **columns))
