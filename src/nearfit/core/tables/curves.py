"""The method `table` of `Fit`, `Fits`, `Smooth` and `Smooths`: curves and their bands."""

from typing import TYPE_CHECKING, Any, Literal, get_args, overload

import numpy as np

from nearfit.core.arrays import Array
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.predictors import Predictors
from nearfit.core.inputs.samples import ArrayOrFrame
from nearfit.core.inputs.times.days import dates_at
from nearfit.core.stats.intervals import IntervalKind
from nearfit.core.tables.tabular import Library, as_frame_of, named_columns

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

Named = list[tuple[str, Array]]

_STEPS = 200


class CurveTable:
    """Gives `table` to a model that can be called and has `stderr_at` and `interval`."""

    _predictors: Predictors

    @overload
    def table(self, at: Literal["pandas"], **options: Any) -> "pd.DataFrame": ...
    @overload
    def table(self, at: Literal["pyarrow"], **options: Any) -> "pa.Table": ...
    @overload
    def table(
        self, at: Any = ..., *, library: Literal["pandas"], **options: Any
    ) -> "pd.DataFrame": ...
    @overload
    def table(
        self, at: Any = ..., *, library: Literal["pyarrow"], **options: Any
    ) -> "pa.Table": ...
    @overload
    def table(self, at: Any = ..., **options: Any) -> "pl.DataFrame": ...
    def table(
        self,
        at: ArrayOrFrame | Library | None = None,
        *,
        library: Library = "polars",
        level: float = 0.95,
        kind: IntervalKind = "confidence",
        **noise: Any,
    ) -> "pl.DataFrame | pd.DataFrame | pa.Table":
        """Put x, ``fitted``, ``lower`` and ``upper`` into a data frame, after any groups' labels.

        Parameters
        ----------
        at : array_like or frame, optional
            The points. Without them a smooth gives its rows in their order, a fit gives even
            steps across its range, and many fits give their `columns` of coefficients instead.
        library : {"polars", "pandas", "pyarrow"}, default "polars"
            The kind of frame to make. It may be given in place of `at`.
        level : float, default 0.95
            The share of such intervals that hold the truth.
        kind : {"confidence", "prediction"}, default "confidence"
            Whether the interval is for the curve, or for a new y.
        **noise : float or array_like
            The ``weights`` or ``sigma`` of a new y, as in `interval`.

        Returns
        -------
        polars.DataFrame, pandas.DataFrame or pyarrow.Table

        Examples
        --------
        >>> nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1).table([0, 10]).columns
        ['x', 'fitted', 'lower', 'upper']
        """
        for name in noise.keys() - {"weights", "sigma"}:
            raise TypeError(f"table() got an unexpected keyword argument {name!r}")
        chosen: Any = library
        if isinstance(at, str) and at in get_args(Library):
            at, chosen = None, at
        band = {"level": level, "kind": kind, **noise}
        columns = named_columns(self._own_table(band) if at is None else self._table_at(at, band))
        # The predictors stand before the three results, unless this is a table of coefficients.
        own = zip(list(columns)[-4::-1], self._predictors.zoned[::-1], strict=False)
        zoned = [name for name, has_zone in own if has_zone and columns[name].dtype.kind == "M"]
        return as_frame_of(columns, chosen, zoned)

    def _own_table(self, band: dict[str, Any]) -> Named:
        """The columns of the table if no points are given."""
        raise NotImplementedError

    def _label_columns(self) -> Named:
        """The labels of the curves, if there are many."""
        return []

    def _table_at(self, at: Any, band: dict[str, Any]) -> Named:
        """Every curve at the same points, one after another."""
        x = self._x_columns(self._predictors.columns(at)[0])
        return self._in_turn(x, results_at(self, at, band))

    def _in_turn(self, x: Named, results: Named) -> Named:
        """The labels, points and results of curves that share their points."""
        points, labels = len(x[0][1]), self._label_columns()
        curves = len(labels[0][1]) if labels else 1
        return [
            *((name, values.repeat(points)) for name, values in labels),
            *((name, np.tile(values, curves)) for name, values in x),
            *((name, values.ravel()) for name, values in results),
        ]

    def _x_columns(self, columns: list[Array]) -> Named:
        """Points under the predictors' names, with numbers of days as the times they stand for."""
        named, (_, origins, _) = [], self._predictors
        for name, origin, values in zip(self._predictors.labels, origins, columns, strict=True):
            if origin is not None and values.dtype.kind not in "mM":
                are_days = origin.dtype == "M8[D]" and not (values % 1 > 0).any()
                values = dates_at(origin, values)
                values = values.astype("M8[D]") if are_days else values
            named.append((name, values))
        return named


def results_at(model: Any, at: Any, band: dict[str, Any]) -> Named:
    """The fitted values and their band, which is NaN if the noise is unknown.

    If `at` is None, they are those of a smooth's rows.
    """
    fitted, stderr = model.fitted if at is None else model(at), model.stderr_at(at)
    ends = model.interval(at, **band) if np.isfinite(stderr).any() else (stderr, stderr)
    return list(zip(("fitted", "lower", "upper"), map(np.asarray, (fitted, *ends)), strict=True))


def even_steps(domain: Array) -> Array:
    """Points across the range of one predictor."""
    if domain.ndim > 1:
        raise InputError("with several predictors, give the points: ", Name("at"))
    return np.linspace(domain[0], domain[1], _STEPS)
