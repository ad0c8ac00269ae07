"""Reading the points and the queries of `nearfit nearest`."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from nearfit.cli.commands.search.columns import ColumnChoice, coordinate_keys, kept_keys
from nearfit.cli.commands.search.conditions import ConditionColumns
from nearfit.cli.commands.search.coordinates import Scale, as_coordinates, as_table, as_times
from nearfit.cli.commands.values import typed_points
from nearfit.cli.io.dialect import Dialect
from nearfit.cli.io.parsers.batch import Parser
from nearfit.cli.io.parsers.cells import in_days
from nearfit.cli.io.parsers.dates import DateParser
from nearfit.cli.io.parsers.labels import LabelParser
from nearfit.cli.io.parsers.numbers import NumberParser
from nearfit.cli.io.parsers.vectors import BitsParser, VectorParser
from nearfit.cli.io.rows.reader import as_written
from nearfit.cli.io.source import LINE, ROW, stacked
from nearfit.cli.io.table import InputTable, note_passed_over, open_table
from nearfit.cli.terminal import console
from nearfit.core.errors import InputError, Translation
from nearfit.core.inputs.frames import as_series
from nearfit.frames import matching
from nearfit.frames.checks import check_channels, check_names
from nearfit.frames.columns import distinct

_KINDS = {
    NumberParser: "numbers",
    BitsParser: "numbers",
    DateParser: "dates",
    VectorParser: "lists",
    LabelParser: "text",
}


@dataclass
class PointTable(matching.JoinSide):
    """One side of a search, from a file or as typed."""

    table: InputTable | None = None
    lines: pl.Series = field(default_factory=pl.Series)
    conditions: dict[str, Any] = field(default_factory=dict)  # as the library takes them
    is_mixed: bool = False
    has_gaps: bool = False
    categorical: Sequence[int] = ()  # places in `on`

    def located(self, error: InputError) -> str:
        """The text of an error about some of `rows`, with their lines in the file."""
        places = np.searchsorted(self.rows, error.rows).tolist()
        return self.table.located(error, self.lines[places]) if self.table else error.args[0]


def read_point_tables(
    points: str,
    queries: str | None,
    typed: list[str] | None,
    chosen: ColumnChoice,
    dialect: Dialect,
) -> list[PointTable]:
    """The points, and any queries from a file or as `typed`. Coordinates are still columns."""
    with ExitStack() as stack:
        given = [chosen.on, chosen.query_on or chosen.on][: 1 + bool(queries)]
        dialects = dialect, dialect.of_queries(chosen.query_where)
        tables = [
            stack.enter_context(
                open_table(path, on or [], own, chosen.compares_text and not on, is_lenient=True)
            )
            for path, on, own in zip([points, queries or ""], given, dialects, strict=False)
        ]
        note_passed_over(tables)
        codes = tables[0].keys(chosen.categorical)
        conditions = chosen.conditions.columns(tables, bool(typed))
        keys = coordinate_keys(tables, given, codes, [c.parsers for c in conditions], chosen)
        names = [[table.names[key] for key in own] for table, own in zip(tables, keys, strict=True)]
        check_names(names[0], names[-1], chosen.resolved)
        bits = tables[0].kinds.bits(keys[0][0]) if chosen.are_packed else None
        parsers = [_parsers(*side, chosen, bits) for side in zip(tables, keys, strict=True)]
        if chosen.takes("mixed") and queries:
            _settle_kinds(tables, parsers)
        for key in codes:
            _read_as_codes(key, tables[0], parsers)
        kept = kept_keys(tables, chosen.keep)
        sides = [
            _read(*side, chosen) for side in zip(tables, parsers, kept, conditions, strict=True)
        ]
    if not chosen.takes("series"):  # only now, since a file without rows has columns of no kind
        _check_kinds(names[0], parsers[0], parsers[-1])
    sides[0].categorical = [keys[0].index(key) for key in codes]
    if typed:
        sides.append(typed_queries(typed, list(parsers[0].values()), names[0], chosen, bits))
    return sides


def with_coordinates(
    sides: list[PointTable], chosen: ColumnChoice, counts_days: bool
) -> tuple[PointTable, PointTable | None, Scale]:
    """The points and any queries as the library takes them, and the scale of both.

    One column of times stays as it is, unless the search `counts_days`.
    """
    columns, scale = [side.coordinates for side in sides], Scale()
    if chosen.takes("series"):
        arrays: list[Any] = [_as_series(side) for side in sides]
        check_channels(arrays[0], arrays[-1])
    elif sides[0].is_mixed:
        names = distinct(sides[0].on)
        arrays = [pl.DataFrame(dict(zip(names, own, strict=True))) for own in columns]
    elif len(columns[0]) == 1 and not all(_fit_a_table(column) for (column,) in columns):
        arrays = [whole_points.to_list() for (whole_points,) in columns]
    elif len(columns[0]) == 1 and columns[0][0].dtype.is_temporal() and not counts_days:
        arrays = as_times([column for (column,) in columns], sides[0].on[0])
    else:
        for name, column in zip(sides[0].on, columns[0], strict=True):
            if column.dtype == pl.Datetime:
                console.note(f"the dates in {name!r} count in days")
        arrays, scale = as_coordinates(columns, sides[0].on, chosen.metric)
    sides = [replace(side, coordinates=array) for side, array in zip(sides, arrays, strict=True)]
    return sides[0], sides[1] if len(sides) > 1 else None, scale


def _as_series(side: PointTable) -> Any:
    """One side's time series, from a column for each step, or of lists for each channel."""
    columns = [in_days(each) if each.dtype.is_temporal() else each for each in side.coordinates]
    has_channels = len(columns) > 1 and any(column.dtype.is_nested() for column in columns)
    if not has_channels and all(map(_fit_a_table, columns)):
        return as_table(columns)
    if len(columns) == 1:
        return columns[0].to_list()
    from nearfit.neighbours.points.series import of_channels

    named = [as_series(column.alias(name)) for column, name in zip(columns, side.on, strict=True)]
    with Translation(rows={None: side.rows.__getitem__}):
        return of_channels(named, side.table.label if side.table else "--to")


def _fit_a_table(column: pl.Series) -> bool:
    """Whether a column's cells are numbers, times, or flat lists of one length."""
    if isinstance(kind := column.dtype, pl.List | pl.Array) and kind.inner.is_nested():
        return False
    return column.list.len().n_unique() == 1 if kind == pl.List else kind != pl.String


def _are_mixed(parsers: Collection[Parser], chosen: ColumnChoice) -> bool:
    """Whether the columns are to reach the metric as a frame, each with its own type."""
    kinds = set(map(type, parsers))
    if chosen.compares_tables:
        return VectorParser not in kinds
    return chosen.takes("mixed") and len(parsers) > 1 and LabelParser in kinds


def _parsers(
    table: InputTable, keys: list[str], chosen: ColumnChoice, bits: BitsParser | None
) -> dict[str, Parser]:
    kinds = table.kinds
    if chosen.compares_text and len(keys) != 1:
        raise InputError(f"{chosen.metric} compares one column of words, not {len(keys)}; see --on")
    if chosen.compares_text:
        return {keys[0]: replace(kinds.labels(), are_words=True)}

    is_ragged = chosen.takes("series") or (len(keys) == 1 and chosen.takes("ragged"))

    def parser_of(key: str) -> Parser:
        if kinds.is_vector(key):
            return VectorParser(is_ragged=is_ragged)
        if bits:
            return bits
        if chosen.takes("mixed") and kinds.is_text(key):
            return replace(kinds.labels(), are_words=True)
        parser = kinds.values(key)
        if not isinstance(parser, NumberParser):
            return parser
        advice = "; to match a column of text, use --metric tfidf; for mixed ones, --metric gower"
        advice *= kinds.is_text(key)
        if chosen.compares_tables:
            advice = f"; if it holds codes, pass --metric-option categorical={table.names[key]}"
        return replace(parser, keeps_durations=True, advice=advice)

    return {key: parser_of(key) for key in keys}


def _settle_kinds(tables: list[InputTable], parsers: list[dict[str, Parser]]) -> None:
    """Give a column the other file's parser, if it starts with gaps or is text in the points."""
    for keys in zip(*parsers, strict=True):
        for own, other in (1, 0), (0, 1):
            if tables[own].kinds.starts_empty(keys[own]):
                parsers[own][keys[own]] = replace(parsers[other][keys[other]])
                break
        if isinstance(of_points := parsers[0][keys[0]], LabelParser):
            parsers[1][keys[1]] = replace(of_points)  # a few codes may well be all digits


def _read_as_codes(key: str, points: InputTable, parsers: list[dict[str, Parser]]) -> None:
    """Read a column of the points, and its partner among the queries, as labels."""
    if key not in parsers[0]:
        raise InputError(
            f"--metric-option categorical names {points.names[key]!r}, which is not measured; "
            "add it to --on"
        )
    if not isinstance(parsers[0][key], NumberParser):
        return
    place = list(parsers[0]).index(key)
    labels = replace(points.kinds.labels(), as_text=True, are_numbers=True)
    for own in parsers:  # one parser, so that both files get one spelling
        own[list(own)[place]] = labels


def _check_kinds(
    names: list[str], parsers: dict[str, Parser], query_parsers: dict[str, Parser]
) -> None:
    for name, *pair in zip(names, parsers.values(), query_parsers.values(), strict=True):
        kind, query_kind = (_KINDS[type(parser)] for parser in pair)
        if kind != query_kind:
            raise InputError(f"{name!r} has {kind} in the points but {query_kind} in the queries")


def _read(
    table: InputTable,
    parsers: dict[str, Parser],
    kept: list[str],
    conditions: ConditionColumns,
    chosen: ColumnChoice,
) -> PointTable:
    is_mixed = _are_mixed(parsers.values(), chosen)
    # A cell of words or a list is a whole point, and without it there is none.
    may_lack = (NumberParser, DateParser, *[LabelParser] * is_mixed)
    keeps_gaps = chosen.takes("gaps") and not chosen.drops_gaps
    optional = [key for key in parsers if keeps_gaps and isinstance(parsers[key], may_lack)]
    in_use = conditions.parsers | parsers
    open_ends = set(filter(None, conditions.valid)) - parsers.keys() - {conditions.at}
    may_have_gaps = set(optional) - conditions.parsers.keys() | open_ends
    rows = stacked(table.batches(in_use, kept, may_have_gaps, keeps_gaps=True)).to_dict()
    return PointTable(
        [rows[key] for key in parsers],
        [table.names[key] for key in parsers],
        rows[ROW].cast(pl.Int64).to_numpy(),
        [table.names[key] for key in kept],
        pl.DataFrame({key: as_written(rows, key, in_use) for key in kept}),
        table,
        rows[LINE],
        conditions.arguments(rows),
        is_mixed,
        any(rows[key].has_nulls() for key in optional),
    )


def typed_queries(
    texts: list[str],
    parsers: list[Any],
    names: list[str],
    chosen: ColumnChoice,
    bits: BitsParser | None,
) -> PointTable:
    """The queries of --to. Where a point is one number, a list of numbers is several queries."""
    if len(parsers) == 1 and isinstance(parsers[0], LabelParser) and not chosen.categorical:
        return PointTable([pl.Series(texts).str.normalize("NFC")], names, np.arange(len(texts)))
    if chosen.takes("series") or getattr(parsers[0], "is_ragged", False):
        lists = pl.Series([typed_points([text], "--to")[0] for text in texts])
        return PointTable([lists], names[:1], np.arange(len(texts)))
    widths = [getattr(parser, "length", 1) for parser in parsers]
    is_scalar = len(parsers) == 1 and not isinstance(parsers[0], VectorParser)
    if not is_scalar and (wrong := [text for text in texts if text.count(",") + 1 != sum(widths)]):
        raise InputError(
            f"--to {wrong[0]:.40} needs {sum(widths)} values, for {console.listed(names, 12)}; "
            "or choose other columns with --on"
        )
    each_value = [
        bits or parser for parser, width in zip(parsers, widths, strict=True) for _ in range(width)
    ]
    values = iter(typed_points(texts, "--to", each_value, chosen.takes("gaps")))
    columns = [
        pl.Series(np.column_stack([next(values) for _ in range(width)]))
        if width > 1
        else next(values)
        for width in widths
    ]
    return PointTable(columns, names, np.arange(len(columns[0])))
