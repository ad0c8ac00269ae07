"""Named columns as data frames."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args, overload

from nearfit.core.arrays import Array
from nearfit.core.inputs.checks import one_of
from nearfit.core.tables.labels import frame_column
from nearfit.core.tables.summary import Summarised

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

Library = Literal["polars", "pandas", "pyarrow"]


def named_columns(named: Iterable[tuple[str, Array]]) -> dict[str, Array]:
    """Columns by name. A name that is taken gains an underscore."""
    columns: dict[str, Array] = {}
    for name, values in named:
        while name in columns:
            name += "_"
        columns[name] = values
    return columns


def as_frame_of(
    columns: dict[str, Array], library: Library, in_utc: Sequence[str] = ()
) -> "pl.DataFrame | pd.DataFrame | pa.Table":
    """The columns as a frame of `library`. Those named in `in_utc` are marked as times in UTC."""
    import narwhals as nw

    backend: Any = one_of(library, "library", get_args(Library))
    # Polars infers a type, such as times with a zone, from a list but not from an object array.
    plain = {
        name: values.tolist() if values.dtype == object else frame_column(values)
        for name, values in columns.items()
    }
    frame = nw.from_dict(plain, backend=backend)
    zoned = (frame[name].dt.replace_time_zone("UTC") for name in in_utc)
    return (frame.with_columns(*zoned) if in_utc else frame).to_native()


class Tabular(Summarised):
    """Named columns, which print as a table and convert to a data frame."""

    @abstractmethod
    def columns(self) -> dict[str, Array]: ...

    @overload
    def table(self, library: Literal["polars"] = "polars") -> "pl.DataFrame": ...
    @overload
    def table(self, library: Literal["pandas"]) -> "pd.DataFrame": ...
    @overload
    def table(self, library: Literal["pyarrow"]) -> "pa.Table": ...
    def table(self, library: Library = "polars") -> "pl.DataFrame | pd.DataFrame | pa.Table":
        """Put the `columns` into a data frame.

        Parameters
        ----------
        library : {"polars", "pandas", "pyarrow"}, default "polars"
            The kind of frame to make.

        Returns
        -------
        polars.DataFrame, pandas.DataFrame or pyarrow.Table

        Examples
        --------
        >>> nf.compare_degrees(range(6), [1, 3, 4, 7, 8, 9], 2).table()["degree"].to_list()
        [0, 1, 2]
        """
        return as_frame_of(self.columns(), library)
