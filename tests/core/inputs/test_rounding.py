from contextlib import nullcontext
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import nearfit as nf
from nearfit.core.inputs.rounding import rounding_errors

T, K = 1_700_000_000_000_000_000, np.arange(300)


def streamed(x, y, **options):
    sums = nf.Accumulator(1, **options)
    for row in range(len(x)):
        sums.update(x[row : row + 1], y[row : row + 1])
    return sums.fit(lambda: [(x, y)])


MODELS = [
    lambda x, y, **options: nf.fit(x, y, 1, **options),
    lambda x, y, **options: nf.fit_many(x, y, 1, by=K // 150, **options),
    nf.compare_degrees,
    nf.loess,
    streamed,
]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "make", [list, pl.Series, pa.array, lambda values: pd.array(values, "Int64")]
)
@pytest.mark.parametrize("first", [T, None])
def test_integers_that_rounding_would_merge_are_refused(model, make, first):
    large = make([first, *(T + 10 * K[1:]).tolist()])
    for argument, rows in (("x", (large, K)), ("y", (K, large))):
        with pytest.raises(nf.InputError, match="float64 cannot tell") as caught:
            model(*rows, nan_policy="omit")
        assert caught.value.argument == argument


def test_a_row_that_is_left_out_does_not_widen_the_range():
    x = np.append(0, T + K[1:])
    for options in ({"y": K, "weights": K}, {"y": np.where(K, K, np.nan), "nan_policy": "omit"}):
        with pytest.raises(nf.InputError) as caught:
            nf.fit(x, degree=1, **options)
        assert caught.value.rows == (1,)


def test_each_group_is_judged_by_its_own_range():
    by = K // 100
    x = T + 10 * K + by * 10**15
    for rows in ((x, K), (K, x), (x.astype("M8[ns]"), K)):
        with pytest.raises(nf.InputError, match="group"):
            nf.fit_many(*rows, 1, by=by)
        with pytest.raises(nf.InputError, match="group"):
            nf.Accumulator(1).update(*rows, by=by).fit()
    with pytest.raises(nf.InputError, match="float64 cannot tell"):
        nf.fit_many(K, pl.DataFrame({"a": K / 2, "b": T + K}), 1)


def test_integers_that_rounding_cannot_harm_are_fitted():
    wide = T + K * (10**9 + 1)
    assert_allclose(streamed(wide, K)(wide), K, atol=1e-6)
    assert nf.fit(K, 2**60 + 256 * K, 1).coef[1] == 256
    assert nf.fit(K, np.full(300, T + 1), 1).coef[1] == 0
    with pytest.warns(UserWarning, match="group True has no fit"):
        assert_allclose(nf.fit_many(wide, K, 1, by=K == 7).coef[0, 1], 1e-9)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, object])
def test_rounding_errors_are_those_of_pythons_integers(dtype):
    most = 2**64 - 1 if dtype is np.uint64 else 2**63 - 1
    values = [0, 7, 2**53, 2**53 + 1, 2**53 + 3, T + 129, most - 1024, most]
    values += [] if dtype is np.uint64 else [-value for value in values] + [-(2**63)]
    expected = [value - int(float(value)) for value in values]
    assert rounding_errors(np.array(values, dtype)).tolist() == expected


def test_only_large_integers_among_objects_have_rounding_errors():
    values = [None, 0.1, np.nan, "a", Decimal("0.1"), Decimal("NaN"), Decimal("Inf"), 1e300]
    assert rounding_errors(np.array([*values, Decimal(T + 1)], object)).tolist() == [0] * 8 + [1]


@pytest.mark.parametrize(("steps", "is_refused"), [(999_000, True), (1_001_000, False)])
def test_fits_and_metrics_refuse_the_same_integers(steps, is_refused):
    large, small = T + 1 + 256 * np.array([0, steps // 3, steps]), np.array([0, 2, 1])
    for job in (
        lambda: nf.fit(large, small, 1),
        lambda: nf.Index(np.stack([large, small]), "correlation"),
    ):
        with pytest.raises(nf.InputError, match="float64") if is_refused else nullcontext():
            job()
