"""The robust scale, its floor, and the weights that follow from it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearfit.core.stats.bisquare import bisquare_weights, have_collapsed, residual_scales
from nearfit.core.stats.runs import Runs

NOISE = np.random.default_rng(0).normal(size=50)
LINE = np.arange(50.0)
RUN = Runs.of_sizes([len(LINE)])


def test_weights_follow_the_formula():
    u = np.minimum(np.abs(NOISE**3) / (6 * np.median(np.abs(NOISE**3))), 1)
    assert_allclose(bisquare_weights(NOISE**3, LINE, RUN), (1 - u**2) ** 2, atol=1e-5)


@pytest.mark.parametrize("noise", [0, 1e-15, 0.01])
@pytest.mark.parametrize("fill", [-9999, 9.97e36, -1.7e308])
def test_a_fill_value_hides_no_other_outlier(noise, fill):
    residuals = noise * NOISE
    residuals[:3] = fill, fill * 1e-3, 5
    assert_array_equal(bisquare_weights(residuals, LINE + residuals, RUN) == 0, LINE < 3)


def test_rounding_is_no_residual():
    residuals = np.where(LINE < 30, 0, 1e-15 * NOISE)
    (scale,) = residual_scales(abs(residuals), LINE, RUN)
    assert scale == pytest.approx(49e-12, rel=1e-9, abs=0)
    assert_array_equal(bisquare_weights(residuals, LINE, RUN), 1)


def test_the_scale_collapses_only_if_some_rows_are_not_fitted():
    spikes = 1.0 * (LINE % 5 == 0)
    assert have_collapsed(spikes, spikes, RUN)
    assert not have_collapsed(1e-15 * NOISE, LINE, RUN)
    assert not have_collapsed(0 * LINE, 0 * LINE, RUN)
    assert not have_collapsed(NOISE + 99 * spikes, NOISE + 99 * spikes, RUN)
