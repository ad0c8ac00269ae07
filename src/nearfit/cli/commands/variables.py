"""The columns that `fit` and `smooth` model, and the tables of their curves."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import polars as pl

from nearfit.cli.commands.values import typed_points
from nearfit.cli.io.parsers.cells import tidy
from nearfit.cli.io.parsers.numbers import NumberParser
from nearfit.cli.io.rows.reader import as_written
from nearfit.cli.io.source import LINE, ROW
from nearfit.cli.io.table import InputTable
from nearfit.cli.terminal import console
from nearfit.core.errors import InputError, Message, Translation
from nearfit.core.inputs.predictors import to_floats
from nearfit.core.inputs.times.labels import with_zone
from nearfit.frames.columns import distinct

Group = tuple[Any, ...]
"""The labels of one curve: one for each column of --by, and then which of several y it is."""


NO_ERRORS = "a curve that goes through every row has no standard errors or intervals"


class Variables:
    """The keys of a table's predictors, responses, weights and group labels."""

    def __init__(
        self,
        table: InputTable,
        x: Sequence[str],
        y: Sequence[str],
        by: Sequence[str] | None,
        weights: str | None = None,
        sigma: str | None = None,
    ) -> None:
        self.table = table
        self.x, self.y, self.by = table.coordinates(x), table.keys(y), table.keys(by or [])
        self.y.sort(key=int)  # series keep the file's order
        self.names = dict(zip(table.names, distinct(list(table.names.values())), strict=True))
        self.parsers: dict[str, Any] = {key: table.kinds.labels() for key in self.by}
        self.parsers |= {key: table.kinds.values(key) for key in self.x}
        self.parsers |= {key: table.kinds.numbers(key) for key in self.y}
        errors = {"weights": weights, "sigma": sigma}
        self._errors = {name: table.key(column) for name, column in errors.items() if column}
        for name, key in self._errors.items():
            self.parsers[key] = table.kinds.numbers(key)
            self.parsers[key].sign = "positive" if name == "sigma" else "zero or more"

    @property
    def has_series(self) -> bool:
        """Whether there are several y."""
        return len(self.y) > 1

    @property
    def label_names(self) -> list[str]:
        """The heading of each label of a `Group`. There are none for a single curve."""
        return [self.names[key] for key in self.by] + ["series"] * self.has_series

    def group(self, labels: Group, y: str) -> Group:
        """The group of the rows with these `labels` of --by, and of the response with key `y`."""
        return (*labels, self.names[y]) if self.has_series else labels

    def batches(self, carries_all: bool, is_robust: bool) -> Iterator[pl.DataFrame]:
        """The rows of the table. A gap in one of several y costs only its own series a row."""
        carried, optional = self.table.names if carries_all else (), self.y * self.has_series
        return self.table.batches(self.parsers, carried, optional, is_robust)

    @property
    def units(self) -> dict[str, str]:
        """What the file says that x and y count in, by their names."""
        return {self.names[key]: self.table.kinds.unit(key) for key in (*self.x, *self.y)}

    def named(self, rows: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
        """Some columns of `rows`, under their names in the file."""
        return pl.DataFrame([rows[key].alias(self.names[key]) for key in keys])

    def shown(self, rows: pl.DataFrame) -> pl.DataFrame:
        """All columns of `rows` as they are written out."""
        by_key = rows.to_dict()
        columns = (as_written(by_key, key, self.parsers) for key in self.names)
        return pl.DataFrame(list(map(pl.Series.alias, columns, self.names.values())))

    def arguments(self, rows: pl.DataFrame) -> dict[str, Any]:
        """`rows` as the library's x and y, and weights or sigma."""
        y = self.named(rows, self.y)
        errors = {name: rows[key].to_numpy() for name, key in self._errors.items()}
        return {"x": self.named(rows, self.x), "y": y if y.width > 1 else y.to_series(), **errors}

    def groups(self, rows: pl.DataFrame) -> dict[Group, pl.DataFrame]:
        """The rows of each group, in the file's order."""
        if not self.by:
            return {(): rows}
        return dict(zip(self.labels(rows), rows.partition_by(self.by), strict=True))

    def labels(self, rows: pl.DataFrame) -> list[Group]:
        """Those of each group, in the file's order. Times are as the library gives them."""
        firsts = rows[self.by].unique(maintain_order=True) if self.by else pl.DataFrame()
        columns = (with_zone(c.to_numpy(), c) if c.dtype.is_temporal() else c for c in firsts)
        return list(zip(*columns, strict=True))

    def series(self, rows: pl.DataFrame) -> Iterator[tuple[Group, dict[str, Any]]]:
        """The `arguments` of each curve."""
        for labels, own in self.groups(rows).items():
            arguments = self.arguments(own)
            for key in self.y:
                yield self.group(labels, key), arguments | {"y": own[key].alias(self.names[key])}

    def located(self, error: InputError, rows: pl.DataFrame) -> str:
        """The text of the library's error about some of `rows`, with their places in the file."""
        if error.argument not in ("x", "y", *self._errors):
            return console.message_of(error)
        lines = rows[LINE][list(error.rows)]
        Translation(rows={None: rows[ROW].item}).apply(error)
        return self.table.located(error, lines)

    def points(self, texts: Sequence[str], flag: str) -> pl.DataFrame:
        """Values of the predictors that were typed after `flag`."""
        columns = map(tidy, typed_points(texts, flag, [self.parsers[key] for key in self.x]))
        return self.named(pl.DataFrame(dict(zip(self.x, columns, strict=True))), self.x)

    def curve_points(self, texts: Sequence[str]) -> list[tuple[Any, ...]]:
        """The points typed after --through, each a value of every predictor and then a y."""
        parsers = [*(self.parsers[key] for key in self.x), NumberParser()]
        *x, y = typed_points(texts, "--through", parsers)
        # Python's datetime would drop nanoseconds, but NumPy's would drop a zone.
        columns = [c.to_list() if getattr(c.dtype, "time_zone", None) else c.to_numpy() for c in x]
        return list(zip(*columns, y, strict=True))


def group_name(group: Group) -> str:
    """A group's labels as one text."""
    return ", ".join(map(str, group))


def naming_new_rows() -> AbstractContextManager[None]:
    """Make an interval's errors name the options for new rows, not those for the fitted ones."""
    return Translation({"weights": "--at-weight", "sigma": "--at-sigma"})


def beside(given: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    """The user's columns and then the results. A column named like a result becomes input_NAME."""
    own = [f"input_{name}" if name in results.columns else name for name in given.columns]
    names = distinct([*results.columns, *own])[results.width :]
    columns = [column.alias(name) for column, name in zip(given, names, strict=True)]
    return pl.DataFrame([*columns, *results])


def note_failures(failures: Mapping[Group, str], groups: int, noun: str) -> None:
    """Name the groups that got no result, or raise if none got one."""
    reasons = [
        Message(f"no {noun} for {group_name(group)!r}: ", why) for group, why in failures.items()
    ]
    if len(failures) == groups:
        raise InputError(reasons[0] if groups > 1 else next(iter(failures.values())))
    for reason in reasons[:5]:
        console.note(reason)
    if len(reasons) > 5:
        rest = console.listed([repr(group_name(group)) for group in list(failures)[5:]], 20)
        console.note(f"no {noun} for {len(reasons) - 5:,} more: {rest}")


def note_extrapolation(points: pl.DataFrame, origins: Sequence[Any], ranges: Any) -> None:
    """Say if any of `points` lies outside the predictors' ranges, which count from `origins`."""
    for column, origin, (low, high) in zip(
        points, origins, np.reshape(ranges, (-1, 2)), strict=True
    ):
        values = to_floats(column.to_numpy(), origin)
        if values.min() < low or values.max() > high:
            console.note(f"--at reaches outside the data's range of {column.name!r}")
