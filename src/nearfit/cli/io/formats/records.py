"""JSON: records in a list, in an object or one to a line, or GeoJSON's points."""

import codecs
import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, BinaryIO

import polars as pl

from nearfit.cli.io.formats.lines import read_block
from nearfit.cli.io.source import TableSource, Types, fold, numbered
from nearfit.cli.terminal.console import listed
from nearfit.core.errors import InputError

_JSON_BLOCK = 1 << 23
_FEW_FIELDS = 16


def open_records(content: bytes) -> TableSource:
    records = content.removeprefix(codecs.BOM_UTF8)
    frame = _as_written(pl.read_json(_standard_json(records), infer_schema_length=None), records)
    return TableSource(frame.columns, numbered(frame, 0))


def open_features(content: bytes) -> TableSource:
    """A row for each point of a FeatureCollection: where it is, and then its properties."""
    try:
        collection = json.loads(content)
        # Only the older standard allows other coordinates than degrees, and it names them.
        is_projected = not re.search("CRS84|4326|^None$", str(collection.get("crs")))
        axes = {"x": 0, "y": 1, "z": 2} if is_projected else {"lat": 1, "lon": 0, "elevation": 2}
        records = [_record(*each, axes) for each in enumerate(collection["features"], 1)]
    except (json.JSONDecodeError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"it is damaged GeoJSON ({error!r})") from None
    if not records:
        raise InputError("it has no data")
    return open_records(json.dumps(records).encode())


def _record(number: int, feature: Any, axes: dict[str, int]) -> dict[str, Any]:
    geometry = feature.get("geometry") or {"type": "Point", "coordinates": []}
    if geometry["type"] != "Point":
        raise InputError(
            f"feature {number} is a {geometry['type']}, and only points are read; export the "
            "features' centroids or vertices"
        )
    position = geometry["coordinates"] or [None, None]
    record = {name: position[place] for name, place in axes.items() if place < len(position)}
    record |= {"id": feature["id"]} if "id" in feature else {}
    for name, value in (feature.get("properties") or {}).items():
        record[f"property_{name}" if name.casefold() in record else name] = value
    return record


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


def open_objects(stream: BinaryIO, wanted: Sequence[str]) -> TableSource:
    """A record to a line, or one object that holds a table with the `wanted` columns."""
    start = stream.read(_JSON_BLOCK) + stream.readline()
    if not re.search(rb"\}\s*[\r\n]\s*\{", start):  # where one record follows another
        start += stream.read()
        with suppress(json.JSONDecodeError):  # reported below, with its line
            if records := _records_inside(json.loads(start), wanted):
                return open_records(json.dumps(records).encode())
    return _open_lines(read_block(io.BytesIO(start), len(start)), stream)


def _records_inside(document: dict[str, Any], wanted: Sequence[str]) -> list[Any] | None:
    """The table in an object, or None if the object is itself a record."""
    names = {fold(name) for each in wanted for name in each.split(",")}

    def has_names(fields: Any) -> bool:
        return bool(names) and names <= set(map(fold, fields))

    if all(isinstance(value, dict) for value in document.values()):
        rows = document
        if has_names(document):  # a column under each key, as pandas writes by default
            rows = {}
            for name, column in document.items():
                for key, cell in column.items():
                    rows.setdefault(key, {})[name] = cell
        elif not has_names(fields := {name: None for row in rows.values() for name in row}):
            raise InputError(
                "it is an object of objects; name columns among its keys "
                f"({listed([*document], 5)}) or among theirs ({listed([*fields], 20)})"
            )
        return [{"index": key} | row for key, row in rows.items()]
    if has_names(document):
        return None
    lists = [value for value in document.values() if isinstance(value, list)]
    if document.keys() >= {"columns", "data"}:  # pandas' orient="split"
        with suppress(TypeError, ValueError):
            lists = [[dict(zip(document["columns"], row, strict=True)) for row in document["data"]]]
    tables = [rows for rows in lists if all(isinstance(row, dict) for row in rows)]
    tables = [rows for rows in tables if has_names({str(name) for row in rows for name in row})]
    if len(tables) > 1:
        raise InputError("it has several lists of such records; save the one you want on its own")
    return tables[0] if tables else None


def _open_lines(start: bytes, stream: BinaryIO) -> TableSource:
    """Records, whose fields are those that occur in the first block, `start`."""
    start = start.removeprefix(codecs.BOM_UTF8)
    first = _as_written(_read_lines(start, 0), start)
    late: list[str] = []

    def rest(as_numbers: Types) -> Iterator[pl.DataFrame]:
        done = first.height
        while (block := read_block(stream, _JSON_BLOCK)).strip():
            frame = pl.concat([first.clear(), _read_lines(block, done)], how="diagonal_relaxed")
            late.extend(frame.columns[first.width :])
            yield numbered(frame[:, : first.width], done + 1)
            done += frame.height

    return TableSource(first.columns, numbered(first, 1), rest, "record", late_names=late)


def _read_lines(block: bytes, records_above: int) -> pl.DataFrame:
    try:
        return pl.read_ndjson(_standard_json(block), infer_schema_length=None)
    except pl.exceptions.PolarsError:  # whose message does not say where
        for number, line in enumerate(filter(bytes.strip, block.splitlines()), records_above + 1):
            try:
                json.loads(line)
            except json.JSONDecodeError as error:
                raise InputError(
                    f"record {number} is not a whole line of JSON ({error.msg}); write one record "
                    "to a line, or the whole file as a list of records"
                ) from None
        raise
