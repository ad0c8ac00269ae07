"""From a file to its fits: in memory if it is small, and otherwise a batch at a time."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import nearfit as nf
from nearfit.cli.commands.variables import Group, Variables, note_failures
from nearfit.cli.io.dialect import Dialect
from nearfit.cli.io.source import stacked
from nearfit.cli.io.table import open_table
from nearfit.cli.preload import preloading
from nearfit.cli.terminal import progress
from nearfit.core.errors import InputError, NoFitWarning

STREAM_FROM = 1_000_000
"""Rows beyond which a file is not held in memory."""

SEARCH_IN_MEMORY = 30
"""How many times more are held to choose a degree, which would otherwise read the file again."""

_ROWS_FOR_A_PLOT = 50_000


@dataclass
class FitInput:
    """A file and the columns to use, which can be read again unless it is a pipe."""

    path: str
    dialect: Dialect
    columns: dict[str, Any]  # the arguments of Variables
    is_robust: bool = False
    is_written: bool = False  # row by row, beside the results

    @contextmanager
    def opened(
        self, carries_all: bool = False
    ) -> Iterator[tuple[Variables, Iterator[pl.DataFrame]]]:
        """The variables, and batches of their columns or of all the file's."""
        wanted = [*self.columns["x"], *self.columns["y"], *(self.columns["by"] or [])]
        with open_table(self.path, wanted, self.dialect) as table:
            variables = Variables(table, **self.columns)
            yield variables, variables.batches(carries_all, self.is_robust)

    @property
    def is_pipe(self) -> bool:
        return self.path == "-" or not Path(self.path).is_file()

    def chunks(self) -> Iterator[dict[str, Any]]:
        """The whole file as arguments of `Accumulator.update`."""
        with self.opened() as (variables, batches):
            yield from (_chunk(variables, batch) for batch in batches)

    def arguments(self) -> dict[str, Any]:
        """The whole file as arguments of `fit`."""
        with self.opened() as (variables, batches):
            return variables.arguments(stacked(batches))


@dataclass
class FittedFile:
    """A file's `model` (a Fit, a Fits or a Comparison), and its rows or a sample of them."""

    variables: Variables
    model: Any
    rows: pl.DataFrame
    labels: list[Group]  # of --by, in the file's order
    is_sampled: bool = False
    again: Callable[[], Iterator[dict[str, Any]]] | None = None  # reads the file anew, if it can be

    @cached_property
    def _places(self) -> dict[Group, int]:
        """The place of each group in the file's order."""
        variables = self.variables
        groups = (variables.group(own, y) for own in self.labels or [()] for y in variables.y)
        return {group: place for place, group in enumerate(groups)}

    @cached_property
    def failures(self) -> dict[Group, str]:
        """Why each group that has no fit has none."""
        return self.in_order(self.model.failed.items()) if self.variables.label_names else {}

    def in_order(self, items: Iterable[tuple[Any, Any]]) -> dict[Group, Any]:
        """Pairs of the library's labels and anything, as a dict by group in the file's order."""
        values = {label if isinstance(label, tuple) else (label,): each for label, each in items}
        return {group: values[group] for group in sorted(values, key=self._places.__getitem__)}

    @cached_property
    def fits(self) -> dict[Group, Any]:
        """The fit of each group that has one."""
        return self.in_order(self.model.items()) if self.variables.label_names else {(): self.model}


def fit_file(
    data: FitInput, settings: dict[str, Any], compare: bool, test: FitInput | None
) -> FittedFile:
    """Fit with the library's arguments `settings`, or else `compare` degrees."""
    again = None if data.is_pipe else data.chunks
    with data.opened(data.is_written) as (variables, batches):
        if compare and variables.label_names:
            raise InputError("--compare is for one fit; for each group's best, use --degree auto")
        if "through" in settings:
            settings = settings | {"through": variables.curve_points(settings["through"])}
        labels: dict[Group, None] = {}
        batches = _noting_labels(batches, variables, labels)
        room = math.inf if test else _rows_to_hold(data, variables, settings, compare)
        with preloading("fit_many" if variables.label_names else "fit"):
            held = _take(batches, room)
        with warnings.catch_warnings(action="ignore", category=NoFitWarning):  # named below
            if is_streamed := sum(map(len, held)) > room:
                model, rows = _stream(variables, _drain(held, batches), settings, compare, again)
            else:
                rows = stacked(held)
                model = _in_memory(variables, rows, settings, compare, test)
    result = FittedFile(variables, model, rows, list(labels), is_streamed, again)
    if result.failures:
        note_failures(result.failures, len(model), "fit")
    return result


def _rows_to_hold(
    data: FitInput, variables: Variables, settings: dict[str, Any], compare: bool
) -> float:
    """How many rows are read into memory before the fit is streamed instead."""
    if settings.get("robust") or settings.get("errors") == "autocorrelated":
        return math.inf
    if variables.by and variables.has_series:
        return math.inf
    if data.is_pipe and (settings.get("errors") or data.is_written):  # these take a second pass
        return math.inf
    if not (compare or settings.get("degree") == "auto" or "max_error" in settings):
        return STREAM_FROM
    can_stream = not (data.is_pipe or variables.label_names or len(variables.x) > 1)
    return STREAM_FROM * SEARCH_IN_MEMORY if can_stream else math.inf


def _noting_labels(
    batches: Iterator[pl.DataFrame], variables: Variables, labels: dict[Group, None]
) -> Iterator[pl.DataFrame]:
    """Pass the batches through, and collect their groups' `labels` in order."""
    for batch in batches:
        labels |= dict.fromkeys(variables.labels(batch))
        yield batch


def _take(batches: Iterator[pl.DataFrame], rows: float) -> list[pl.DataFrame]:
    """The first batches, up to the one that exceeds `rows`."""
    held: list[pl.DataFrame] = []
    while rows >= 0 and (batch := next(batches, None)) is not None:
        held.append(batch)
        rows -= batch.height
    return held


def _drain(held: list[pl.DataFrame], rest: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The held batches and then the rest. Each is let go of as it is used, to free its memory."""
    return chain((held.pop(0) for _ in range(len(held))), rest)


def _chunk(variables: Variables, rows: pl.DataFrame) -> dict[str, Any]:
    labels = {"by": variables.named(rows, variables.by)} if variables.by else {}
    return variables.arguments(rows) | labels


def _in_memory(
    variables: Variables,
    rows: pl.DataFrame,
    settings: dict[str, Any],
    compare: bool,
    test: FitInput | None,
) -> Any:
    arguments = _chunk(variables, rows)
    if variables.by and variables.has_series:
        arguments = _as_one_series(arguments)
    arguments |= settings
    if test:
        held_out = test.arguments()
        held_out["x"].columns = arguments["x"].columns
        arguments["test"] = held_out["x"], held_out["y"]
    with progress.working("Fitting"):
        if compare:
            return nf.compare_degrees(**arguments)
        try:
            if variables.label_names:
                return nf.fit_many(**arguments, nan_policy="omit")
            return nf.fit(**arguments)
        except InputError as error:
            if variables.by and variables.has_series:  # its rows are no longer the file's
                raise
            raise InputError(variables.located(error, rows)) from None


def _as_one_series(arguments: dict[str, Any]) -> dict[str, Any]:
    """Stack several y into one, with a further label that says which y each row came from."""
    y, by = arguments["y"], arguments["by"]
    rows, which = np.tile(np.arange(y.height), y.width), np.arange(y.width).repeat(y.height)
    names = pl.Series("series_" if "series" in by else "series", y.columns).gather(which)
    values = pl.concat([each.to_frame("value") for each in y], how="vertical_relaxed")
    repeated = {name: each[rows] for name, each in arguments.items() if name != "y"}
    return repeated | {"y": values.to_series(), "by": repeated["by"].with_columns(names)}


def _stream(
    variables: Variables,
    batches: Iterator[pl.DataFrame],
    settings: dict[str, Any],
    compare: bool,
    again: Callable[[], Iterator[dict[str, Any]]] | None,
) -> tuple[Any, pl.DataFrame]:
    """The model, and evenly spaced rows to plot it with."""
    from nearfit.polynomial.selection.candidates import USUAL_DEGREE  # which loads Numba

    model = dict(settings)
    search = {"max_error": model.pop("max_error")} if "max_error" in model else {}
    if model.get("degree") == "auto":
        search["degree"] = model.pop("degree")
    if search or compare:
        model["degree"] = model.pop("max_degree", USUAL_DEGREE)
    sums = nf.Accumulator(**model, nan_policy="omit" if variables.has_series else "raise")
    sample, seen, step = [], 0, 1
    for batch in batches:
        with progress.working("Fitting") if not seen else nullcontext():  # the first may compile
            sums.update(**_chunk(variables, batch))
        sample.append(batch.gather_every(step, -seen % step))
        seen += batch.height
        while seen > step * _ROWS_FOR_A_PLOT:
            sample, step = [pl.concat(sample, how="vertical_relaxed").gather_every(2)], 2 * step
    with progress.working("Fitting"):
        result = sums.compare_degrees(again) if compare and again else sums.fit(again, **search)
    return result, pl.concat(sample, how="vertical_relaxed")
