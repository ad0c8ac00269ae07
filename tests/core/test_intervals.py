import numpy as np
from scipy import stats

from nearfit.core.stats.intervals import t_quantile, t_quantiles


def test_quantiles_are_scipys_and_nan_without_degrees_of_freedom():
    df = np.array([3, np.inf, 0.5, 3, 0, -1, np.nan])
    found = t_quantiles(0.9, df)
    np.testing.assert_allclose(found, stats.t.ppf(0.95, df), rtol=1e-12)
    assert found[:4].tolist() == [t_quantile(0.9, each) for each in df[:4]]
