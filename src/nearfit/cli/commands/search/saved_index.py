"""A saved index as the points of `nearfit nearest`."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from nearfit.cli.commands.search.columns import ColumnChoice
from nearfit.cli.commands.search.points import (
    PointTable,
    read_point_tables,
    typed_queries,
    with_coordinates,
)
from nearfit.cli.io.dialect import Dialect
from nearfit.cli.io.parsers.batch import Parser
from nearfit.cli.io.parsers.dates import DateParser
from nearfit.cli.io.parsers.labels import LabelParser
from nearfit.cli.io.parsers.numbers import NumberParser
from nearfit.core.errors import InputError
from nearfit.core.storage import MAGIC
from nearfit.frames.indexed import Indexed


def is_saved(path: str) -> bool:
    """Whether nearfit saved this file. A pipe is not looked into, since that would empty it."""
    if path == "-" or not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def sides_with_index(
    indexed: Indexed,
    path: str | None,
    typed: list[str] | None,
    chosen: ColumnChoice,
    dialect: Dialect,
) -> tuple[PointTable, PointTable | None]:
    """The index, and any queries from a file or as `typed`."""
    index, schema = indexed.side.coordinates, indexed.schema
    points = PointTable(index, indexed.side.on, indexed.side.rows)
    if not path and not typed:
        return points, None
    if chosen.metric is None and not indexed.is_metric_default:
        chosen = replace(chosen, metric=indexed.metric.name)
    chosen.are_packed = bool(getattr(indexed.metric, "packed", False))
    if path:
        chosen.on = chosen.query_on or chosen.on or list(schema.names or ()) or None
        dialect = dialect.of_queries(chosen.query_where)
        (queries,) = read_point_tables(path, None, None, chosen, dialect)
        order = indexed.order_of(queries.on)
        columns, names = ([each[i] for i in order] for each in (queries.coordinates, queries.on))
        queries = replace(queries, coordinates=columns, on=names)
    else:
        queries = _typed(indexed, typed or [], chosen)
    has_times = any(column.dtype.is_temporal() for column in queries.coordinates)
    if has_times and not (schema.times or queries.is_mixed):
        raise InputError(
            "the queries have dates or durations, but the index has numbers; give numbers too"
        )
    queries = with_coordinates([queries], chosen, counts_days=False)[0]
    if isinstance(frame := queries.coordinates, pl.DataFrame) and frame.width == len(points.on):
        queries.coordinates = frame.rename(dict(zip(frame.columns, points.on, strict=True)))
    return points, queries


def _typed(indexed: Indexed, texts: list[str], chosen: ColumnChoice) -> PointTable:
    from nearfit.core.inputs.times.read import DURATIONS, ZONED

    schema = indexed.schema
    parser: Parser
    if chosen.compares_tables or chosen.are_packed:
        raise InputError("--to cannot tell the types of this index's columns; give a file")
    if indexed.takes_text:
        parser = LabelParser(are_words=True)
    elif schema.times == DURATIONS:
        parser = NumberParser(keeps_durations=True, reads_durations=True)
    else:
        parser = DateParser(is_zoned=schema.times == ZONED) if schema.times else NumberParser()
    names = list(schema.names or map(str, range(1, schema.dim + 1)))
    count = 1 if isinstance(parser, LabelParser) else len(names)
    return typed_queries(texts, [parser] * count, names, chosen, None)
