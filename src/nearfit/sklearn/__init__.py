"""scikit-learn estimators. Those for neighbours replace scikit-learn's of the same names."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ModuleNotFoundError(
        "nearfit.sklearn needs scikit-learn: pip install 'nearfit[sklearn]'", name="sklearn"
    )

from nearfit.sklearn.curves import LoessRegressor, PolynomialRegressor
from nearfit.sklearn.predictors import KNeighborsClassifier, KNeighborsRegressor
from nearfit.sklearn.searching import KNeighborsTransformer, NearestNeighbors

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LoessRegressor",
    "NearestNeighbors",
    "PolynomialRegressor",
]
