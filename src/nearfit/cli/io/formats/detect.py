"""Opening a file of any format, which its first bytes tell, so that standard input works too."""

import codecs
import gzip
import io
import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from nearfit.cli.io.dialect import Dialect
from nearfit.cli.io.formats.delimited import open_delimited, open_words
from nearfit.cli.io.formats.tokeniser import read_block
from nearfit.cli.io.source import TableSource, keys, numbered
from nearfit.core.errors import InputError

BATCH_ROWS = 1 << 19
_JSON_BLOCK = 1 << 23
_FEW_FIELDS = 16
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_source(stream: Any, wanted: Sequence[str], dialect: Dialect, words: bool) -> TableSource:
    """The table in a buffered binary `stream`. With `words`, text has one word to a line."""
    start = stream.peek(64)
    if start.startswith(b"\x1f\x8b"):
        unpacked = io.BufferedReader(gzip.GzipFile(fileobj=stream))
        return open_source(unpacked, wanted, dialect, words)
    if start.startswith(_WORKBOOKS):
        from nearfit.cli.io.formats.workbook import open_workbook

        return open_workbook(stream.read(), wanted, dialect)
    if start.startswith(b"PAR1"):
        return _open_parquet(stream)
    if start.startswith(b"\x93NUMPY"):
        return _open_array(stream.read())
    if dialect.encoding:
        stream = io.BufferedReader(_Recoded(stream, dialect.encoding))
    if words:
        return open_words(stream, dialect)
    start = b"".join(stream.peek(64)[:64].removeprefix(codecs.BOM_UTF8).split())
    if start.startswith(b'{"'):
        return _open_json_lines(stream)
    if start.startswith(b'[{"'):
        records = stream.read().removeprefix(codecs.BOM_UTF8)
        frame = pl.read_json(_standard_json(records), infer_schema_length=None)
        frame = _as_written(frame, records)
        return TableSource(frame.columns, numbered(frame, 0))
    return open_delimited(stream, wanted, dialect)


class _Recoded(io.RawIOBase):
    """A stream of text in some encoding, as UTF-8."""

    def __init__(self, stream: BinaryIO, encoding: str) -> None:
        self._text = io.TextIOWrapper(stream, encoding)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._text.read(len(buffer) // 4).encode()  # a character takes 4 bytes at most
        buffer[: len(chunk)] = chunk
        return len(chunk)


def _open_array(content: bytes) -> TableSource:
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


def _open_parquet(stream: Any) -> TableSource:
    is_file = isinstance(stream.raw, io.FileIO) and stream.seekable()
    file = stream.raw if is_file else io.BytesIO(stream.read())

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

    def rest(as_floats: Collection[str]) -> Iterator[pl.DataFrame]:
        for start in range(first.height, scan.select(pl.len()).collect().item(), BATCH_ROWS):
            yield numbered(scan.slice(start, BATCH_ROWS).collect(), start)

    pandas = json.loads(pl.read_parquet_metadata(opened()).get("pandas", "{}"))
    index = [name for name in pandas.get("index_columns", []) if isinstance(name, str)]
    return TableSource(first.columns, numbered(first, 0), rest, index_names=index)


def _standard_json(text: bytes) -> io.BytesIO:
    """JSON without the words that Python adds to it: NaN is null, and Infinity is text."""
    if b"NaN" in text or b"Infinity" in text:
        words = {b"NaN": b"null", b"Infinity": b'"inf"', b"-Infinity": b'"-inf"'}
        tokens = rb'"(?:[^"\\]++|\\.)*+"|NaN|-?Infinity'
        text = re.sub(tokens, lambda found: words.get(found[0], found[0]), text)
    return io.BytesIO(text)


def _as_written(frame: pl.DataFrame, text: bytes) -> pl.DataFrame:
    """Records with their fields in the order of the text. Polars shuffles those of long ones."""
    if frame.width <= _FEW_FIELDS:
        return frame
    names: dict[str, Any] = {}
    decoder, records, at = json.JSONDecoder(strict=False), text.decode(), 0
    while len(names) < frame.width and (at := records.find("{", at)) >= 0:
        record, at = decoder.raw_decode(records, at)
        names |= record
    return pl.DataFrame(list(map(frame.get_column, names)))


def _open_json_lines(stream: BinaryIO) -> TableSource:
    """Records, whose fields are those that occur in the first block."""

    def parse(block: bytes) -> pl.DataFrame:
        return pl.read_ndjson(_standard_json(block), infer_schema_length=None)

    start = read_block(stream, _JSON_BLOCK).removeprefix(codecs.BOM_UTF8)
    first = _as_written(parse(start), start)
    late: list[str] = []

    def rest(as_floats: Collection[str]) -> Iterator[pl.DataFrame]:
        done = first.height
        while (block := read_block(stream, _JSON_BLOCK)).strip():
            frame = pl.concat([first.clear(), parse(block)], how="diagonal_relaxed")
            late.extend(frame.columns[first.width :])
            yield numbered(frame[:, : first.width], done + 1)
            done += frame.height

    return TableSource(first.columns, numbered(first, 1), rest, "record", late_names=late)
