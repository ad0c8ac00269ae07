"""What --date, --let and --where ask for, as steps that each batch goes through."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from nearfit.cli.io.dialect import Dialect
from nearfit.cli.io.parsers.batch import Parsers
from nearfit.cli.io.selecting.date_parts import DateParts
from nearfit.cli.io.selecting.expressions import Expression
from nearfit.cli.io.source import NoSuchColumn, fold
from nearfit.core.errors import InputError

if TYPE_CHECKING:
    from nearfit.cli.io.table import InputTable


class Step(NamedTuple):
    """One --date, --let or --where.

    `compute` gets the values that `parsers` read, and the number of rows. It returns the new column
    `key`, or if there is no key a mask of the rows to keep.
    """

    parsers: Parsers
    compute: Callable[[Mapping[str, pl.Series], int], pl.Series]
    key: str | None = None
    inputs: Sequence[str] = ()  # the file's columns that no earlier step computes with


class RowSelection:
    """A table's steps. Of the `options` given, those whose columns it lacks are `passed_over`."""

    def __init__(self, table: "InputTable", dialect: Dialect) -> None:
        self.steps, self.passed_over = list[Step](), dict[str, NoSuchColumn]()
        self._table, self.options = table, set[str]()
        if dialect.date:
            with self._option(f"--date {dialect.date}"):
                name, parts = _date_definition(dialect.date)
                self.join_date(self._unused(name, f"--date when={parts}"), table.keys([parts]))
        for name, text in map(_definition, dialect.let or ()):
            with self._option(f"--let {name}={text}"):
                value = Expression(text, "--let", table.names, table.kinds)
                key = table.add_column(self._unused(name, f"--let {name}2={text}"), value.dtype)
                known = self.derived.union(*(step.inputs for step in self.steps))
                inputs = [each for each in value.parsers if each not in known]
                self.steps.append(Step(value.parsers, value, key, inputs))
        for text in dialect.where or ():
            with self._option(f"{dialect.where_flag} {text}"):
                test = Expression(text, dialect.where_flag, table.names, table.kinds)
                if test.dtype != pl.Boolean:
                    raise InputError(f"{test.label} is not true or false; compare it, as in x > 0")
                # A test goes first if it can, so that nothing is read in the rows that it drops.
                place = len(self.steps) if self.derived & test.parsers.keys() else 0
                self.steps.insert(place, Step(test.parsers, test))

    @property
    def derived(self) -> set[str]:
        """The keys of the columns that are not in the file."""
        return {step.key for step in self.steps if step.key}

    def join_date(self, name: str, keys: Sequence[str]) -> str:
        """Add a column of the dates whose parts these columns hold, and return its key."""
        parts = DateParts(keys, self._table.names, self._table.kinds)
        key = self._table.add_column(name, pl.Datetime())
        self.steps.append(Step(parts.parsers, parts, key))
        return key

    def _unused(self, name: str, example: str) -> str:
        if self._table.keys_named(name):
            raise InputError(f"it has a column {name!r} already; use another name, as in {example}")
        return name

    @contextmanager
    def _option(self, typed: str) -> Iterator[None]:
        label = self._table.label
        self.options.add(typed)
        try:
            yield
        except InputError as error:
            message = f"{label}: {error}".removeprefix(f"{label}: " * str(error).startswith(label))
            if not isinstance(error, NoSuchColumn):
                raise InputError(message) from None
            self.passed_over[typed] = NoSuchColumn(message)


def in_file(wanted: Sequence[str], dialect: Dialect) -> list[str]:
    """The columns to look for in the header: those `wanted` and not derived, and date parts."""
    derived = [name for name, _ in map(_definition, dialect.let or ())]
    if dialect.date:
        name, parts = _date_definition(dialect.date)
        derived, wanted = [*derived, name], [*wanted, parts]
    names = set(map(fold, derived))
    kept = ([name for name in each.split(",") if fold(name) not in names] for each in wanted)
    return [",".join(each) for each in kept if each]


def _definition(typed: str) -> tuple[str, str]:
    name, _, text = (part.strip() for part in typed.partition("="))
    if not name or not text or "," in name or name.isdecimal():
        raise InputError(f"--let needs a name and a value, as in 'growth=ln(y)', not {typed!r}")
    return name.strip('"'), text


def _date_definition(typed: str) -> tuple[str, str]:
    name, _, parts = typed.rpartition("=")
    return name.strip() or "date", parts
