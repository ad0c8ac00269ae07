"""What results that are tables have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, overload

from nearfit.core.arrays import Array
from nearfit.core.inputs.checks import one_of
from nearfit.polynomial.results.summary import Summary

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa


def named_columns(named: Iterable[tuple[str, Array]]) -> dict[str, Array]:
    """Columns by name. A name that is taken gains an underscore."""
    columns: dict[str, Array] = {}
    for name, values in named:
        while name in columns:
            name += "_"
        columns[name] = values
    return columns


class Tabular(ABC):
    """Named columns, which print as a table and convert to a data frame."""

    @abstractmethod
    def columns(self) -> dict[str, Array]: ...

    @abstractmethod
    def _summary(self) -> Summary: ...

    @overload
    def table(self, library: Literal["polars"] = "polars") -> "pl.DataFrame": ...
    @overload
    def table(self, library: Literal["pandas"]) -> "pd.DataFrame": ...
    @overload
    def table(self, library: Literal["pyarrow"]) -> "pa.Table": ...
    def table(
        self, library: Literal["polars", "pandas", "pyarrow"] = "polars"
    ) -> "pl.DataFrame | pd.DataFrame | pa.Table":
        """Put the `columns` into a data frame.

        Parameters
        ----------
        library : {"polars", "pandas", "pyarrow"}, default "polars"
            Whose kind of frame to make.

        Returns
        -------
        polars.DataFrame, pandas.DataFrame or pyarrow.Table

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 0, 1], [1, 3, 5, 4], 1, by=["a", "a", "b", "b"])
        >>> fits.table()["coef_x"].to_list()
        [2.0, -1.0]
        """
        import narwhals as nw

        backend: Any = one_of(library, "library", ("polars", "pandas", "pyarrow"))
        # Polars would not look into an array of objects, such as times with a zone.
        columns = {k: v.tolist() if v.dtype == object else v for k, v in self.columns().items()}
        return nw.from_dict(columns, backend=backend).to_native()

    def __repr__(self) -> str:
        return str(self._summary())

    def _repr_html_(self) -> str:
        return self._summary()._repr_html_()
