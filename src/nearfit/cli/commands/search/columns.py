"""Choosing the columns that `nearfit nearest` measures on, and those that it writes."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from nearfit.cli.commands.search.conditions import ConditionChoice
from nearfit.cli.io.source import NoSuchColumn
from nearfit.cli.io.table import InputTable
from nearfit.cli.terminal import console
from nearfit.core.errors import InputError
from nearfit.neighbours.metrics.axes import axes_named, axis_named

_IDENTIFIER = r"[fou]?ids?|objectid|no|nr|number|key|(zip|post)?code|zip|postal|fips|i(nde|d)x|row"
_AXIS = r"[xyz]|easting|northing"


@dataclass
class ColumnChoice:
    """The options that say which columns to use. `metric` is a name, a function or None."""

    on: list[str] | None
    query_on: list[str] | None
    conditions: ConditionChoice
    keep: list[str] | None
    metric: Any
    drops_gaps: bool = False
    query_where: list[str] | None = None
    are_packed: bool = False
    categorical: Sequence[str] = ()  # columns of the points' file, as for --on

    @cached_property
    def resolved(self) -> Any:
        """The metric's object, or None for the default, so that Numba need not be loaded yet."""
        if self.metric is None:
            return None
        from nearfit.neighbours.metrics.lookup import resolve

        return resolve(self.metric, {})

    @property
    def or_default(self) -> Any:
        """The metric's object, even if it is the default. This loads Numba."""
        from nearfit.neighbours.metrics.lookup import resolve

        return self.resolved or resolve(None, {})

    def takes(self, what: Literal["gaps", "mixed", "ragged", "series"]) -> bool:
        """Whether the metric declares that it takes such points."""
        return bool(self.resolved and getattr(self.resolved, f"takes_{what}"))

    @property
    def compares_tables(self) -> bool:
        """Whether columns of every kind are coordinates by default, as under gower."""
        return isinstance(self.metric, str) and self.takes("mixed")

    @property
    def compares_text(self) -> bool:
        return isinstance(self.metric, str) and self.resolved.point_set.takes_text

    @property
    def axes(self) -> tuple[str, ...] | None:
        """What the metric's columns must be, such as latitude and longitude."""
        return self.resolved.axes if self.resolved else None


def coordinate_keys(
    tables: Sequence[InputTable],
    given: Sequence[list[str] | None],
    codes: Sequence[str],
    spoken_for: Sequence[Collection[str]],
    chosen: ColumnChoice,
) -> list[list[str]]:
    """Each table's coordinate columns: as `given`, or else the numbers that the tables share.

    The default leaves out those `spoken_for` by conditions such as --by. `codes` are the columns
    that were declared categorical.
    """
    keys = [
        table.coordinates(on) if on else _likely_keys(table, taken, chosen)
        for table, on, taken in zip(tables, given, spoken_for, strict=True)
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


def _likely_keys(table: InputTable, taken: Collection[str], chosen: ColumnChoice) -> list[str]:
    kinds = table.kinds
    numeric = [key for key in kinds.numeric_keys if key not in taken and not kinds.is_row_name(key)]
    if chosen.axes:
        names = tuple(table.names[key] for key in numeric)
        axes = dict(zip(numeric, axes_named(names), strict=True))
        if sorted(filter(None, axes.values())) == sorted(chosen.axes):
            return [key for axis in chosen.axes for key in numeric if axes[key] == axis]
    if len(vectors := list(filter(kinds.is_vector, table.names))) == 1:
        return vectors
    if len(table.names) == 1:
        return list(table.names)
    if chosen.compares_tables:
        return [key for key in table.names if key not in taken and not kinds.is_row_name(key)]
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


def kept_keys(tables: Sequence[InputTable], keep: list[str] | None) -> list[list[str]]:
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
