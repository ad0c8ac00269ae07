"""`nearfit nearest`: each query's nearest points."""

import runpy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import fields, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import nearfit as nf
from nearfit.cli.commands.search.columns import ColumnChoice
from nearfit.cli.commands.search.conditions import ConditionChoice
from nearfit.cli.commands.search.coordinates import Scale
from nearfit.cli.commands.search.metric_options import typed_options
from nearfit.cli.commands.search.points import (
    PointTable,
    read_point_tables,
    with_coordinates,
)
from nearfit.cli.commands.search.request import NearestOptions
from nearfit.cli.commands.search.saved_index import is_saved, sides_with_index
from nearfit.cli.commands.values import number_or_duration, spelled, typed_numbers
from nearfit.cli.io import output
from nearfit.cli.io.dialect import Dialect
from nearfit.cli.io.formats.matrix import is_matrix, read_matrix
from nearfit.cli.preload import preloading
from nearfit.cli.terminal import console, progress
from nearfit.core.errors import InputError, Name, Translation
from nearfit.core.inputs.checks import near_match
from nearfit.frames import matching
from nearfit.frames.columns import joined_columns, joined_names
from nearfit.frames.indexed import Indexed

# Options that name columns of either file, and those that need columns of the points.
_OF_COLUMNS, _OF_POINTS = ("on", "query_on", "to", "keep"), ("other", "by", "valid")


def nearest(request: NearestOptions, dialect: Dialect) -> None:
    """Find each query's nearest points, under any distance.

    Writes query_row, rank, row and distance, then the columns of both files.
    Rows count from 0. Give a column by its name, or by its position from 1.
    """
    options = _metric_options(request)
    within = None if request.within is None else number_or_duration(request.within, "--within")
    conditions = ConditionChoice(
        request.other, request.by, request.query_by, request.valid, request.at
    )
    columns = request.on, request.query_on, conditions, request.keep
    chosen = ColumnChoice(
        *columns, options.get("metric"), request.drop_missing, request.query_where
    )
    _refuse_unused_selection(request, dialect)
    name, scale = request.metric or "euclidean", Scale()
    if is_saved(request.points):
        indexed = _saved_index(request, options)
        points, queries = _sides_of_index(indexed, request, chosen, dialect)
        name = request.metric or indexed.metric.name
    else:
        points, queries, scale = _sides(request, chosen, options, within, dialect)
    options |= points.conditions | (queries.conditions if queries else {})
    if isinstance(options.get("at"), pl.Series) and len(options["at"]) == 1:
        options["at"] = options["at"].new_from_index(0, len((queries or points).rows))
    runs: Iterable[matching.Matches] = _matches(points, queries, scale, within, request, options)
    if request.plot:
        runs = [found := matching.gathered(runs)]
        output.write_plot(lambda: _plot(found, points, queries, scale, name), request.plot)
    # Distances between times stay durations only for a person, or with --within or --direction.
    if within is None and request.direction == "nearest" and not output.is_terminal(request.output):
        runs = map(_in_days, runs)
    _write(runs, queries or _as_queries(points), points, request.output)


def _sides(
    request: NearestOptions,
    chosen: ColumnChoice,
    options: dict[str, Any],
    within: Any,
    dialect: Dialect,
) -> tuple[PointTable, PointTable | None, Scale]:
    """Read the points and any queries. The metric in `options` gets its own options here."""
    keywords = _keywords(request, chosen) if request.metric_option else None
    chosen.are_packed = (keywords or {}).get("packed") is True
    if keywords and (codes := keywords.get("categorical")) is not None:
        chosen.categorical = list(map(str, codes if isinstance(codes, list) else [codes]))
    if is_matrix(request.points) or is_matrix(request.queries):
        _refuse(request, "a sparse matrix", *_OF_COLUMNS, *_OF_POINTS, "plot")
        points, scale = _matrix(request.points), Scale()
        queries = _matrix(request.queries) if request.queries else None
    else:
        # A named metric is needed to read the files, so then Numba is loaded first.
        with preloading("nearest") if chosen.resolved is None else nullcontext():
            sides = read_point_tables(request.points, request.queries, request.to, chosen, dialect)
        is_plain = _measures_times(chosen.or_default) and not (keywords or request.box)
        points, queries, scale = with_coordinates(
            sides, chosen, isinstance(within, float) or not is_plain
        )
    if keywords is not None:
        options.pop("p", None)
        options["metric"] = _with_options(chosen, keywords, points, scale)
    elif request.box:
        options["box"] = typed_numbers(request.box, "--box") * scale.of_lengths
    return points, queries, scale


def _measures_times(metric: Any) -> bool:
    """Whether the distance between two times is a duration."""
    with suppress(InputError):
        return bool(metric.for_input(np.empty(0, "m8[s]")).point_set.kind == "times")
    return False


def _saved_index(request: NearestOptions, options: dict[str, Any]) -> Indexed:
    """Load an index. It brings its own metric, unless that is a function, and has no columns."""
    is_named = isinstance(options.get("metric"), str)
    if is_named:
        _refuse(request, "a saved index", "metric")
    _refuse(request, "a saved index", "p", "box", "metric_option", *_OF_POINTS)
    return Indexed.load(request.points, options.pop("metric", None))


def _sides_of_index(
    indexed: Indexed, request: NearestOptions, chosen: ColumnChoice, dialect: Dialect
) -> tuple[PointTable, PointTable | None]:
    if not is_matrix(request.queries):
        return sides_with_index(indexed, request.queries, request.to, chosen, dialect)
    _refuse(request, "a sparse matrix", *_OF_COLUMNS, "plot")
    return sides_with_index(indexed, None, None, chosen, dialect)[0], _matrix(str(request.queries))


def _refuse_unused_selection(request: NearestOptions, dialect: Dialect) -> None:
    """Only tables have rows to select, columns to derive from, and cells to read."""
    if is_matrix(request.queries):
        _refuse(request, "a sparse matrix", "query_where")
    if is_saved(request.points) or is_matrix(request.points):
        has_table = request.queries and not is_matrix(request.queries)
        given = [
            each.name for each in fields(dialect) if getattr(dialect, each.name) != each.default
        ]
        names = ["where"] * bool(request.query_where) if has_table else given
        _refuse(dialect, "a saved index or a sparse matrix", *names)


def _refuse(request: NearestOptions | Dialect, what: str, *names: str) -> None:
    for name in names:
        if getattr(request, name) is not None:
            raise InputError(f"--{name.replace('_', '-')} does not go with {what}; leave it out")


def _matrix(path: str) -> PointTable:
    """A side that has no columns to choose, carry or draw."""
    if not is_matrix(path):
        raise InputError(f"{path} must be a sparse matrix too, from scipy.sparse.save_npz")
    matrix = read_matrix(path)
    return PointTable(matrix, (), range(matrix.shape[0]))


def _as_queries(points: PointTable) -> PointTable:
    """The points as their own queries. For an index, those that have not been removed."""
    is_index = isinstance(points.coordinates, nf.Index)
    return replace(points, rows=points.coordinates.ids) if is_index else points


def _plot(
    found: matching.Matches, points: PointTable, queries: PointTable | None, scale: Scale, name: str
) -> Any:
    from nearfit.plot.neighbours import plot_matches

    if isinstance(index := points.coordinates, nf.Index):
        found = found._replace(row=np.searchsorted(index.ids, found.row))
        points = PointTable(index.points(), points.on or ("1", "2"), index.ids)
    points = replace(points, coordinates=scale.undone(points.coordinates))
    queries = queries and replace(queries, coordinates=scale.undone(queries.coordinates))
    return plot_matches(found, points, queries, name)


def _matches(
    points: PointTable,
    queries: PointTable | None,
    scale: Scale,
    within: Any,
    request: NearestOptions,
    options: dict[str, Any],
) -> Iterator[matching.Matches]:
    k = 1 if request.k is None and (within is None or request.unique) else request.k
    options |= {"unique": request.unique, "direction": request.direction}
    runs = matching.match(points, queries, k, _radius(within, points, scale), **options)
    asked = alone = len((queries or _as_queries(points)).rows)
    while True:
        with progress.working("Searching"), _explaining(points, queries or points, request.metric):
            if (run := next(runs, None)) is None:
                break
        alone -= int(np.count_nonzero(run.rank == 1))
        if run.distance.dtype.kind == "m":  # in a unit that Polars has
            unit = np.promote_types(run.distance.dtype, "m8[ms]")
            yield run._replace(distance=run.distance.astype(unit))
        else:
            yield run._replace(distance=run.distance / scale.of_distances)
    if alone:
        console.note(f"no neighbour for {alone:,} of {asked:,} queries")


def _in_days(found: matching.Matches) -> matching.Matches:
    if found.distance.dtype.kind != "m":
        return found
    return found._replace(distance=found.distance / np.timedelta64(1, "D"))


def _radius(within: Any, points: PointTable, scale: Scale) -> Any:
    """--within in the units of the search."""
    if isinstance(index := points.coordinates, nf.Index):
        are_times = bool(Indexed.of(index).schema.times)
    else:
        are_times = isinstance(points.coordinates, pl.Series)
    if within is not None and isinstance(within, np.timedelta64) != are_times:
        raise InputError(
            "the index has times, so --within must be a duration such as 2s or 7d"
            if are_times
            else "--within is a duration, which needs one column of dates or durations in --on, "
            "under the default metric; or give a number, in which times count in days"
        )
    return within if are_times else scale.radius(within)


@contextmanager
def _explaining(points: PointTable, queries: PointTable, metric: str | None) -> Iterator[None]:
    """Add the files' lines to errors, and turn those of a user's function into bad input."""
    try:
        yield
    except Exception as error:
        Translation({"at": "--at"}).apply(error)
        if ":" in (metric or "") and (points.has_gaps or queries.has_gaps):
            console.note("your function got rows with gaps, which --drop-missing leaves out")
        if notes := getattr(error, "__notes__", None):  # the library's, on the pair being measured
            details = ", ".join([str(error), *notes])
            raise InputError(f"{metric} raised {type(error).__name__}: {details}") from None
        if isinstance(error, InputError) and error.argument in ("points", "queries"):
            side = points if error.argument == "points" else queries
            raise InputError(side.located(error)) from None
        raise


def _metric_options(request: NearestOptions) -> dict[str, Any]:
    options: dict[str, Any] = {"metric": request.metric, "p": request.p, "ties": request.ties}
    if request.metric and (":" in request.metric or request.metric.endswith(".py")):
        function = _load_function(request.metric)
        options["metric"] = nf.Metric(function, triangle=True) if request.triangle else function
    return {name: value for name, value in options.items() if value is not None}


def _keywords(request: NearestOptions, chosen: ColumnChoice) -> dict[str, Any]:
    """The options of a named metric, from --metric-option and its short forms -p and --box."""
    short = {"p": request.p, "box": request.box}
    texts = [f"{name}={value}" for name, value in short.items() if value is not None]
    return typed_options([*texts, *(request.metric_option or ())], type(chosen.or_default))


def _with_options(
    chosen: ColumnChoice, keywords: dict[str, Any], points: PointTable, scale: Scale
) -> Any:
    """The metric's object. The search may see only arrays, so columns' names are matched here."""
    names = tuple(points.on) if points.has_plain_columns else None
    if points.categorical:
        keywords = keywords | {"categorical": points.categorical}
    with Translation({name: Name(name, f"--metric-option {name}") for name in keywords}):
        metric = type(chosen.or_default)(**keywords).for_columns(names)
    if keywords.get("box") is not None:
        metric.box = metric.box * scale.of_lengths
    return metric


def _load_function(address: str) -> Any:
    path, _, name = address.rpartition(":")
    if not path or not Path(path).is_file():
        raise InputError(f"--metric {address}: give a file that exists and a name, as FILE.py:NAME")
    try:
        defined = runpy.run_path(path)
    except Exception as error:
        raise InputError(f"{path} does not run: {type(error).__name__}: {error}") from None
    if not callable(defined.get(name)) and not isinstance(defined.get(name), nf.Metric):
        raise InputError(f"{path} has no function {name!r}{near_match(name, defined)}")
    return defined[name]


def _write(
    runs: Iterable[matching.Matches], queries: PointTable, points: PointTable, path: Path | None
) -> None:
    for side in [points] if queries is points else [points, queries]:
        if side.table and not side.table.is_typed:
            side.carried = output.with_types(side.carried, path)
    # A narrow terminal shows the first columns of both files, those of the points found first.
    names = joined_names(queries.names, points.names)
    fixed, split = len(matching.Matches._fields), len(names) - len(points.names)
    pairs = zip(names[split:], names[fixed:split], strict=False)
    essential = [*names[:fixed], *chain.from_iterable(pairs)]
    parts = (pl.DataFrame(joined_columns(found, queries, points)) for found in runs)
    if output.suffix(path) != ".parquet":
        parts = (
            rows.with_columns(spelled(rows["distance"]))
            if rows["distance"].dtype == pl.Duration
            else rows
            for rows in parts
        )
    output.write_table(parts, path, essential)
