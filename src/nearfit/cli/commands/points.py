"""Reading the points and the queries of `nearfit nearest`, and choosing their columns."""

import re
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from nearfit.cli.commands.coordinates import Scale, as_coordinates, as_table
from nearfit.cli.commands.options import typed_points
from nearfit.cli.io.cells import BitsParser, LabelParser, NumberParser, VectorParser, in_days
from nearfit.cli.io.checks import Parser
from nearfit.cli.io.dates import DateParser
from nearfit.cli.io.dialect import Dialect
from nearfit.cli.io.source import LINE, stacked
from nearfit.cli.io.table import ROW, InputTable, NoSuchColumn, open_table
from nearfit.cli.terminal import console
from nearfit.core.errors import InputError, Translation
from nearfit.core.inputs.frames import as_series
from nearfit.frames import matching
from nearfit.neighbours.metrics.axes import axes_named, axis_named

_KINDS = {
    NumberParser: "numbers",
    BitsParser: "numbers",
    DateParser: "dates",
    VectorParser: "lists",
    LabelParser: "text",
}
_IDENTIFIER = r"[fou]?ids?|objectid|no|nr|number|key|(zip|post)?code|zip|postal|fips|i(nde|d)x|row"
_AXIS = r"[xyz]|easting|northing"


@dataclass
class ColumnChoice:
    """The options that say which columns to use. `metric` is a name, a function or None."""

    on: list[str] | None
    query_on: list[str] | None
    label: str | None
    keep: list[str] | None
    metric: Any
    drops_gaps: bool = False
    are_packed: bool = False
    categorical: Sequence[str] = ()  # columns of the points' file, as for --on

    @cached_property
    def resolved(self) -> Any:
        """The metric's object. Without a metric, Numba can load while the files are read."""
        if self.metric is None:
            return None
        from nearfit.neighbours.metrics.lookup import resolve

        return resolve(self.metric, {})

    @property
    def or_default(self) -> Any:
        """The same, or the default metric's object."""
        from nearfit.neighbours.metrics.lookup import resolve

        return self.resolved or resolve(None, {})

    def takes(self, what: Literal["gaps", "mixed", "ragged", "series"]) -> bool:
        """Whether the metric declares that it takes such points."""
        return bool(self.resolved and getattr(self.resolved, f"takes_{what}"))

    @property
    def compares_tables(self) -> bool:
        """Whether every kind of column is a coordinate. A function's are numbers by default."""
        return isinstance(self.metric, str) and self.takes("mixed")

    @property
    def compares_text(self) -> bool:
        return isinstance(self.metric, str) and self.resolved.point_set.takes_text

    @property
    def axes(self) -> tuple[str, ...] | None:
        """What the metric's columns must be, such as latitude and longitude."""
        return self.resolved.axes if self.resolved else None


@dataclass
class PointTable(matching.JoinSide):
    """One side of a search, from a file or as typed."""

    table: InputTable | None = None
    lines: pl.Series = field(default_factory=pl.Series)
    labels: Any = None  # those of --other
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
        tables = [
            stack.enter_context(
                open_table(path, on or [], dialect, chosen.compares_text and not on)
            )
            for path, on in zip([points, queries or ""], given, strict=False)
        ]
        codes = tables[0].keys(chosen.categorical)
        keys = _coordinate_keys(tables, given, codes, chosen)
        names = [[table.names[key] for key in own] for table, own in zip(tables, keys, strict=True)]
        matching.check_names(names[0], names[-1], chosen.resolved)
        bits = tables[0].kinds.bits(keys[0][0]) if chosen.are_packed else None
        parsers = [_parsers(*side, chosen, bits) for side in zip(tables, keys, strict=True)]
        if chosen.takes("mixed") and queries:
            _settle_kinds(tables, parsers)
        for key in codes:
            _read_as_codes(key, tables[0], parsers)
        if not chosen.takes("series"):
            _check_kinds(names[0], parsers[0], parsers[-1], _are_mixed(parsers[0].values(), chosen))
        labels = replace(tables[0].kinds.labels(), as_text=True)  # one spelling for both files
        sides = [
            _read(*side, chosen, labels)
            for side in zip(tables, parsers, _kept_keys(tables, chosen.keep), strict=True)
        ]
    sides[0].categorical = [keys[0].index(key) for key in codes]
    if typed:
        sides.append(_typed(typed, list(parsers[0].values()), names[0], chosen, bits))
    return sides


def with_coordinates(
    sides: list[PointTable], chosen: ColumnChoice
) -> tuple[PointTable, PointTable | None, Scale]:
    """The points and any queries as the library takes them, and the scale of both."""
    columns, scale = [side.coordinates for side in sides], Scale()
    if chosen.takes("series"):
        arrays: list[Any] = [_as_series(side) for side in sides]
        matching.check_channels(arrays[0], arrays[-1])
    elif sides[0].is_mixed:
        names = matching.distinct(sides[0].on)
        arrays = [pl.DataFrame(dict(zip(names, own, strict=True))) for own in columns]
    elif len(columns[0]) == 1 and not all(_fit_a_table(column) for (column,) in columns):
        arrays = [whole_points.to_list() for (whole_points,) in columns]
    else:
        arrays, scale = as_coordinates(columns, sides[0].on, chosen.metric)
    sides = [replace(side, coordinates=array) for side, array in zip(sides, arrays, strict=True)]
    return sides[0], sides[1] if len(sides) > 1 else None, scale


def _as_series(side: PointTable) -> Any:
    """One side's series, from a column for each step, one of lists, or one for each channel."""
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


def _coordinate_keys(
    tables: Sequence[InputTable],
    given: Sequence[list[str] | None],
    codes: Sequence[str],
    chosen: ColumnChoice,
) -> list[list[str]]:
    """Each table's coordinate columns: as `given`, or else the numbers that the tables share."""
    keys = [
        table.keys(on) if on else _likely_keys(table, chosen)
        for table, on in zip(tables, given, strict=True)
    ]
    has_axes = chosen.axes and all(len(own) == len(chosen.axes) for own in keys)
    if len(tables) == 2 and not any(given) and all(table.has_header for table in tables):
        shared = [key for key in keys[0] if tables[1].keys_named(tables[0].names[key])]
        if chosen.takes("series") and not len(shared) == len(keys[0]) == len(keys[1]):
            raise InputError(
                f"{tables[0].label} and {tables[1].label} differ in their columns, so it is "
                "unclear which are steps; name them with --on and --query-on, as in 2-151"
            )
        if not shared and not has_axes:
            raise InputError(
                f"{tables[0].label} and {tables[1].label} share no column of numbers; name the "
                "coordinates with --on and --query-on"
            )
        if not has_axes or shared == keys[0]:
            keys = [shared, [tables[1].key(tables[0].names[key]) for key in shared]]
    for table, on, own in zip(tables, given, keys, strict=True):
        if on or len(table.names) == 1:
            continue
        flag = "--on" if table is tables[0] or not given[0] else "--query-on"
        declared = [each for key in codes for each in table.keys_named(tables[0].names[key])]
        _refuse_identifiers(table, own, declared, flag)
        if table.has_header or len(own) < len(table.names):
            columns = console.listed([table.names[key] for key in own], 12)
            console.note(f"{table.label}: measured on {columns}; --on chooses others")
    return keys


def _likely_keys(table: InputTable, chosen: ColumnChoice) -> list[str]:
    label, kinds = chosen.label and table.key(chosen.label), table.kinds
    numeric = [key for key in kinds.numeric_keys if key != label and not kinds.is_row_name(key)]
    if chosen.axes:
        axes = dict(
            zip(numeric, axes_named(tuple(map(table.names.__getitem__, numeric))), strict=True)
        )
        if sorted(filter(None, axes.values())) == sorted(chosen.axes):
            return [key for axis in chosen.axes for key in numeric if axes[key] == axis]
    if len(vectors := list(filter(kinds.is_vector, table.names))) == 1:
        return vectors
    if len(table.names) == 1:
        return list(table.names)
    if chosen.compares_tables:
        return [key for key in table.names if key != label and not kinds.is_row_name(key)]
    if not numeric:
        raise InputError(f"{table.label} has no column of numbers; name the coordinates with --on")
    return numeric


def _refuse_identifiers(table: InputTable, keys: list[str], codes: list[str], flag: str) -> None:
    """Raise if some of the columns that would be measured unasked may be identifiers."""

    def is_named(key: str, pattern: str) -> bool:
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", table.names[key])
        return any(re.fullmatch(pattern, word.lower()) for word in words)

    whole = {key: table.kinds.whole_numbers(key) for key in keys if not table.kinds.is_vector(key)}
    fractional = sum(values is None for values in whole.values())
    axes = {key for key in keys if is_named(key, _AXIS) or axis_named(table.names[key])}

    def may_identify(key: str) -> bool:
        values = whole.get(key)
        is_numbered = re.fullmatch(r"[a-zA-Z]\d*", table.names[key])
        if values is None or key in axes or key in codes or is_numbered:
            return False
        if is_named(key, _IDENTIFIER) or axes:
            return True
        if len(keys) == 1 or len(values) < 3 or len(set(values)) < len(values):
            return False
        if not table.has_header:
            return fractional > 1
        return bool(fractional or (np.diff(values) == 1).all())

    if doubtful := list(filter(may_identify, keys)):
        spelled = {key: table.names[key] if table.has_header else str(int(key) + 1) for key in keys}
        others = [name for key, name in spelled.items() if key not in doubtful]
        example = ",".join((others or list(spelled.values()))[:12])
        raise InputError(
            f"{table.label}: column {spelled[doubtful[0]]!r} may be an identifier and no "
            f"coordinate; name the coordinates, as in {flag} {example}"
        )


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
    """Read a column as the other file does, if it starts with gaps or the points' is text."""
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
    names: list[str], parsers: dict[str, Parser], query_parsers: dict[str, Parser], are_mixed: bool
) -> None:
    for name, *pair in zip(names, parsers.values(), query_parsers.values(), strict=True):
        kind, query_kind = (_KINDS[type(parser)] for parser in pair)
        if kind != query_kind:
            raise InputError(f"{name!r} has {kind} in the points but {query_kind} in the queries")
        if kind == "dates" and not are_mixed:
            console.note(f"the dates in {name!r} count in days")


def _kept_keys(tables: Sequence[InputTable], keep: list[str] | None) -> list[list[str]]:
    """The columns to write. Each that `keep` names must be in at least one table."""
    if keep is None:
        return [list(table.names) for table in tables]
    kept: list[list[str]] = [[] for _ in tables]
    for column in filter(None, ",".join(keep).split(",")):
        before = sum(map(len, kept))
        for table, own in zip(tables, kept, strict=True):
            with suppress(NoSuchColumn):
                own += table.keys([column])
        if sum(map(len, kept)) == before:
            tables[0].key(column)  # raises, with a hint
    return [list(dict.fromkeys(own)) for own in kept]


def _read(
    table: InputTable,
    parsers: dict[str, Parser],
    kept: list[str],
    chosen: ColumnChoice,
    labels: LabelParser,
) -> PointTable:
    label_key = chosen.label and table.key(chosen.label)
    is_mixed = _are_mixed(parsers.values(), chosen)
    # A cell of words or a list is a whole point, and without it there is none.
    may_lack = (NumberParser, DateParser, *[LabelParser] * is_mixed)
    keeps_gaps = chosen.takes("gaps") and not chosen.drops_gaps
    optional = [key for key in parsers if keeps_gaps and isinstance(parsers[key], may_lack)]
    in_use = ({label_key: labels} if label_key else {}) | parsers
    rows = stacked(
        table.batches(in_use, kept, set(optional) - {label_key}, keeps_gaps=keeps_gaps)
    ).to_dict()
    return PointTable(
        [rows[key] for key in parsers],
        [table.names[key] for key in parsers],
        rows[ROW].cast(pl.Int64).to_numpy(),
        [table.names[key] for key in kept],
        pl.DataFrame({key: table.as_written(rows, key, in_use) for key in kept}),
        table,
        rows[LINE],
        rows[label_key].cast(pl.String).to_numpy() if label_key else None,
        is_mixed,
        any(rows[key].has_nulls() for key in optional),
    )


def _typed(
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
