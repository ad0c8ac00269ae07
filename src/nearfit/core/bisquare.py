"""Tukey's bisquare weights, with which robust fits and smooths shed their outliers."""

import numpy as np

from nearfit.core.arrays import Floats

_FLOOR = 1e-12


def median(values: Floats) -> float:
    """The median of finite values, which are reordered. NumPy's partitions twice."""
    half = len(values) // 2
    values.partition(half)
    return float(values[half] if len(values) % 2 else values[half] / 2 + values[:half].max() / 2)


def residual_scale(residuals: Floats, y_range: float) -> float:
    """The median absolute residual, with a floor so that exact data still sheds an outlier."""
    return max(median(np.abs(residuals)), _FLOOR * y_range, 5e-324)


def bisquare_weights(residuals: Floats, y_range: float) -> Floats:
    """(1 − u²)² for u = |residual| / (6 × `residual_scale`): 1 up to u = 0.001, 0 above 0.999."""
    with np.errstate(over="ignore"):
        u = np.abs(residuals) / residual_scale(residuals, y_range) / 6
        weights = np.square(1 - u * u)
    weights[u <= 0.001] = 1.0
    weights[u > 0.999] = 0.0
    return weights
