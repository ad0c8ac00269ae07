"""Parquet, Arrow and NumPy files, whose columns have types."""

import io
import json
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from nearfit.cli.io.source import TableSource, Types, keys, numbered
from nearfit.core.errors import InputError

BATCH_ROWS = 1 << 19


def open_arrow(content: bytes) -> TableSource:
    """Arrow's file format, which is Feather's, or its stream format."""
    read = pl.read_ipc if content.startswith(b"ARROW1") else pl.read_ipc_stream
    frame = read(io.BytesIO(content))
    return TableSource(frame.columns, numbered(frame, 0))


def open_array(content: bytes) -> TableSource:
    try:
        array = np.load(io.BytesIO(content), allow_pickle=False)
    except ValueError as error:  # NumPy has no narrower type for a damaged file
        raise InputError(f"it is no array of plain values ({error})") from None
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype.names and array.ndim == 1:
        names = list(array.dtype.names)
        return TableSource(names, numbered(pl.DataFrame({name: array[name] for name in names}), 0))
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufUMm" or not array.size:
        raise InputError(f"it holds {array.dtype} in the shape {array.shape}; save a table")
    if array.dtype.kind in "Mm" and np.datetime_data(array.dtype)[0] != "ns":
        array = array.astype(f"{array.dtype.kind}8[us]")
    elif array.dtype.kind == "f" and array.dtype.itemsize not in (4, 8):
        array = array.astype(np.float64)
    columns = array.reshape(len(array), -1).T
    frame = pl.DataFrame(dict(zip(keys(len(columns)), columns, strict=True)))
    return TableSource(None, numbered(frame, 0))


def open_parquet(file: Any) -> TableSource:
    def opened() -> Any:
        file.seek(0)
        return file

    os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"  # or it panics at a zone such as +05:30
    scan = pl.scan_parquet(opened())
    # Spark's INT96 times are read as nanoseconds, and those out of that range as the last one.
    in_nanoseconds = pl.selectors.datetime("ns", time_zone=None)
    latest = scan.select(in_nanoseconds.to_physical().max()).collect()
    if clipped := [column.name for column in latest if column[0] == 2**63 - 1]:
        schema = scan.collect_schema() | dict.fromkeys(clipped, pl.Datetime("us"))
        scan = pl.scan_parquet(opened(), schema=schema)
    first = scan.head(min(BATCH_ROWS, 1000)).collect()  # short, since it is kept to the end

    def rest(as_numbers: Types) -> Iterator[pl.DataFrame]:
        for start in range(first.height, scan.select(pl.len()).collect().item(), BATCH_ROWS):
            yield numbered(scan.slice(start, BATCH_ROWS).collect(), start)

    pandas = json.loads(pl.read_parquet_metadata(opened()).get("pandas", "{}"))
    index = [name for name in pandas.get("index_columns", []) if isinstance(name, str)]
    return TableSource(first.columns, numbered(first, 0), rest, index_names=index)
