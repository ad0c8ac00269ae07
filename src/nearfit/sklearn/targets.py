"""Keeping the classes or values of the training rows, under scikit-learn's names."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.multiclass import check_classification_targets

from nearfit.core.arrays import Array
from nearfit.core.errors import InputError, Name, in_row
from nearfit.core.inputs.convert import as_floats, row_count
from nearfit.core.inputs.factorize import encode
from nearfit.sklearn.searching import Searching
from nearfit.sklearn.validation import read_targets


class Classifying(Searching):
    def _fit(self, X: Any, y: Any = None) -> Self:
        super()._fit(X, y)
        classes = self.classes_ if self.outputs_2d_ else [self.classes_]
        # Narrow codes stay in the cache while neighbours look them up.
        self._outputs = [
            (own, codes.astype(np.min_scalar_type(len(own))))
            for own, codes in zip(classes, self._y.reshape(len(self._y), -1).T, strict=True)
        ]
        return self

    def _keep_targets(self, y: Any, X: Any) -> None:
        y = read_targets(self, y, row_count(X), multi_output=True)
        if y.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected; use y.ravel()"
            warnings.warn(message, DataConversionWarning, stacklevel=6)
        if y.dtype.kind not in "biuUS":
            check_classification_targets(y)
        classes, codes = zip(*map(_classes_and_codes, y.reshape(len(y), -1).T), strict=True)
        self.outputs_2d_ = len(classes) > 1
        self.classes_ = list(classes) if self.outputs_2d_ else classes[0]
        self._y = np.column_stack(codes) if self.outputs_2d_ else codes[0]


class Regressing(Searching):
    def _keep_targets(self, y: Any, X: Any) -> None:
        y = read_targets(self, y, row_count(X), multi_output=True)
        self._y = as_floats(y, "y", keep_float32=True).copy()


def _classes_and_codes(labels: Array) -> tuple[Array, Array]:
    classes, codes = encode(labels)
    if codes.min() < 0:
        raise InputError(
            Name("y"),
            " has a missing label",
            in_row([int(codes.argmin())]),
            "; drop or fill that row",
        )
    return classes.astype(labels.dtype), codes.astype(np.intp, copy=False)
