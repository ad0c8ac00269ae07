"""The columns that say which points a query of `nearfit nearest` may find."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from nearfit.cli.commands.values import typed_points
from nearfit.cli.io.parsers.batch import Parser
from nearfit.cli.io.parsers.numbers import NumberParser
from nearfit.cli.io.source import NoSuchColumn
from nearfit.cli.io.table import InputTable
from nearfit.core.errors import InputError


@dataclass
class ConditionColumns:
    """The columns of one table that --by, --other, --valid and --at name, and their parsers."""

    labels: dict[str, list[str]] = field(default_factory=dict)
    valid: list[str | None] = field(default_factory=list)
    at: str | None = None
    parsers: dict[str, Parser] = field(default_factory=dict)
    typed: dict[str, Any] = field(default_factory=dict)  # arguments that are no columns

    def arguments(self, rows: Mapping[str, pl.Series]) -> dict[str, Any]:
        """The library's arguments, from the rows that `parsers` read."""
        given = self.typed | {  # by place, or the search would match the two sides' by name
            name: pl.DataFrame({str(i): rows[key].cast(pl.String) for i, key in enumerate(keys)})
            for name, keys in self.labels.items()
        }
        if self.valid:
            given["valid"] = tuple(key and rows[key] for key in self.valid)
        return given | ({"at": rows[self.at]} if self.at else {})


@dataclass
class ConditionChoice:
    """The options as they were typed."""

    other: str | None = None
    by: list[str] | None = None
    query_by: list[str] | None = None
    valid: str | None = None
    at: str | None = None

    def columns(self, tables: Sequence[InputTable], are_typed: bool) -> list[ConditionColumns]:
        """The columns of each table. If the queries `are_typed` after --to, they have none."""
        sides = [ConditionColumns() for _ in tables]
        labels = replace(tables[0].kinds.labels(), as_text=True)  # one spelling for both files
        other = [self.other] if self.other else None
        for name, named in ("groups", (other, other)), ("by", (self.by, self.query_by or self.by)):
            for table, side, prefix, own in zip(tables, sides, ("", "query_"), named, strict=False):
                if own:
                    side.labels[prefix + name] = table.keys(own)
                    side.parsers |= dict.fromkeys(table.keys(own), labels)
        if self.query_by and len(sides[0].labels["by"]) != len(sides[1].labels["query_by"]):
            raise InputError("--by and --query-by must name as many columns")
        if self.valid and self.at:
            parser = _choose_valid(self.valid, tables[0], sides[0])
            _choose_at(self.at, None if are_typed else tables[-1], sides[-1], parser)
        return sides


def _times(table: InputTable, key: str) -> Parser:
    parser = table.kinds.values(key)
    return replace(parser, keeps_durations=True) if isinstance(parser, NumberParser) else parser


def _choose_valid(text: str, table: InputTable, side: ConditionColumns) -> Parser:
    """Note the columns of --valid in `side`, and return a parser for times like theirs."""
    if len(names := text.split(",")) != 2 or not any(names):
        raise InputError(
            f"--valid needs two columns, as START,STOP, not {text!r}; leave one out for an open end"
        )
    side.valid = [table.key(name) if name else None for name in names]
    keys = list(filter(None, side.valid))
    # A column of stops may well start with gaps, and is then read as the other is.
    known = min(keys, key=table.kinds.starts_empty)
    side.parsers |= {k: _times(table, known if table.kinds.starts_empty(k) else k) for k in keys}
    return side.parsers[known]


def _choose_at(text: str, table: InputTable | None, side: ConditionColumns, like: Parser) -> None:
    """Note --at in `side`: a column of the queries, or else one time for all of them.

    If the queries have a header, a number is a time and not a column's position.
    """
    unknown = None
    if table and (table.keys_named(text) or not (table.has_header and text.isdecimal())):
        try:
            side.at = table.key(text)
            side.parsers[side.at] = _times(table, side.at)
            return
        except NoSuchColumn as error:
            unknown = error
    try:
        (times,) = typed_points([text], "--at", [like])
    except InputError as error:
        raise (unknown if unknown and not text[0].isdigit() else error) from None
    if len(times) > 1:
        raise InputError(f"--at takes one column or one time, not {text!r}")
    side.typed["at"] = times
