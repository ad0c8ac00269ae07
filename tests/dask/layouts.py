"""Ways to partition the same rows."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import xarray as xr


def sizes_of(rows):
    """Uneven, with empty partitions at each end and inside, and some of one and two rows."""
    return (0, 1, rows // 3, 0, 2, rows - rows // 3 - 3, 0)


def uneven(values):
    return da.from_array(values, (sizes_of(len(values)), *values.shape[1:]))


def tiled(values):
    return da.from_array(values, (7, 2)[: values.ndim])


def unknown(values):
    return da.from_array(values, 11)[da.ones(len(values), dtype=bool, chunks=11)]


def framed(values):
    kind = pd.Series if values.ndim == 1 else pd.DataFrame
    parts = np.split(values, np.cumsum(sizes_of(len(values)))[:-1])
    return dd.from_map(kind, parts, meta=kind(values[:0]))


def labelled(values):
    return xr.DataArray(values).chunk(dim_0=13)


LAYOUTS = [uneven, tiled, unknown, framed, labelled, np.asarray]
