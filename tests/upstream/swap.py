"""The pytest plugin that puts nearfit's classes in place, and marks the deliberate differences."""

import re

import pytest
import scipy.spatial
import sklearn.impute
import sklearn.neighbors

import nearfit.scipy
import nearfit.sklearn
from tests.upstream.differences import DIFFERENCES


def stand_in(name):
    """SciPy's tests tell its two classes apart by name, and check one private method on the way."""
    private = {"_build_weights": lambda tree, w: tree._cKDTree__as_scipy()._build_weights(w)}
    return type(name, (getattr(nearfit.scipy, name),), private | {"__module__": "scipy.spatial"})


def pytest_configure():
    for name in nearfit.scipy.__all__:
        setattr(scipy.spatial, name, stand_in(name))
    for module in sklearn.neighbors, sklearn.impute:
        for name in {*nearfit.sklearn.__all__} & {*module.__all__}:
            setattr(module, name, getattr(nearfit.sklearn, name))


def pytest_collection_modifyitems(items):
    for item in items:
        test = item.nodeid.partition("::")[2]
        for row, patterns in DIFFERENCES.items():
            if any(re.fullmatch(rf"{pattern}(\[.*\])?", test) for pattern in patterns):
                item.add_marker(pytest.mark.xfail(reason=row, strict=True))
