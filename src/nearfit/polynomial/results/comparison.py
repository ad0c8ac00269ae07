"""The table that `compare_degrees` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.tables.summary import Summary, lay_out
from nearfit.core.tables.tabular import Tabular

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HEADINGS = {
    "degree": "degree",
    "train_rms": "training RMS",
    "loo_rms": "leave-one-out RMS",
    "test_rms": "test RMS",
    "max_residual": "largest residual",
    "aic": "AIC",
    "bic": "BIC",
}


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Tabular):
    """How well each degree fits: the result of `compare_degrees`.

    It prints as a table. The arrays have an entry for each degree, and NaN where it is undefined.

    Attributes
    ----------
    degree : ndarray of int
        The degrees, in order.
    train_rms : ndarray
        The root mean square residual.
    loo_rms : ndarray
        The root mean square error of predicting each row from the others.
    test_rms : ndarray or None
        The root mean square error on the test rows, if there were any.
    max_residual : ndarray
        The largest absolute residual.
    aic, bic : ndarray
        The information criteria, with parameters counted as statsmodels counts them.
    best : int
        The degree that ``degree="auto"`` takes: the lowest that predicts about as well as any.

    Examples
    --------
    >>> nf.compare_degrees([0, 1, 2, 3], [1, 3, 5, 7]).train_rms.round(2)
    array([2.24, 0.  , 0.  ])
    """

    degree: Ints
    train_rms: Floats
    loo_rms: Floats
    test_rms: Floats | None
    max_residual: Floats
    aic: Floats
    bic: Floats
    best: int

    def columns(self) -> dict[str, Array]:
        """Collect the arrays by name.

        Returns
        -------
        dict of str to ndarray

        Examples
        --------
        >>> list(nf.compare_degrees([0, 1, 2, 3], [1, 3, 4, 7]).columns())
        ['degree', 'train_rms', 'loo_rms', 'max_residual', 'aic', 'bic']
        """
        return {name: getattr(self, name) for name in _HEADINGS if getattr(self, name) is not None}

    def plot(self) -> "Figure":
        """Draw the errors and the information criteria against the degree.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> nf.compare_degrees([0, 1, 2, 3], [1, 3, 4, 7]).plot().savefig("degrees.png")
        """
        from nearfit.plot.fits import plot_comparison

        return plot_comparison(self)

    def _summary(self) -> Summary:
        columns = self.columns()
        rows = [[f"{value:.6g}" for value in row] for row in np.transpose(list(columns.values()))]
        heading = [_HEADINGS[name] for name in columns]
        return lay_out([], [heading, *rows], [f"Best by leave-one-out error: degree {self.best}"])
