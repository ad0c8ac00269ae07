"""scikit-learn estimators. Those for neighbours replace scikit-learn's of the same names."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ModuleNotFoundError(
        "nearfit.sklearn needs scikit-learn: pip install 'nearfit[sklearn]'", name="sklearn"
    )

from nearfit.sklearn.curves import LoessRegressor, PolynomialRegressor
from nearfit.sklearn.graphs import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
from nearfit.sklearn.imputer import KNNImputer
from nearfit.sklearn.outliers import LocalOutlierFactor
from nearfit.sklearn.predictors import KNeighborsClassifier, KNeighborsRegressor
from nearfit.sklearn.radius_predictors import RadiusNeighborsClassifier, RadiusNeighborsRegressor

__all__ = [
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "LoessRegressor",
    "NearestNeighbors",
    "PolynomialRegressor",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
