"""One pass over a table's rows, from batches of cells to batches of values."""

import re
from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import chain

import polars as pl

from nearfit.cli.io.dialect import Dialect
from nearfit.cli.io.parsers.appearance import without_comments
from nearfit.cli.io.parsers.batch import Parser, Parsers, assumed, parse, parse_plain
from nearfit.cli.io.parsers.cells import tidy
from nearfit.cli.io.parsers.faults import AmbiguousCell, BadCell
from nearfit.cli.io.parsers.labels import LabelParser
from nearfit.cli.io.rows.checks import DataChecks
from nearfit.cli.io.rows.ending import TableEnd
from nearfit.cli.io.rows.totals import SummaryRows
from nearfit.cli.io.selecting.selection import RowSelection, Step
from nearfit.cli.io.source import LINE, ROW, TableSource, Types
from nearfit.cli.io.text import flat
from nearfit.core.errors import InputError

_MOST_UNSETTLED = 20_000_000  # rows held while waiting for one that settles a spelling
_UNPARSED = "unparsed"  # a prefix to a key, for a parsed column's cells as they were in the file


def as_written(rows: Mapping[str, pl.Series], key: str, parsers: Parsers) -> pl.Series:
    """A column to write out: its own cells if they were kept, and otherwise its values."""
    if _UNPARSED + key in rows:
        return rows[_UNPARSED + key]
    return tidy(rows[key]) if key in parsers else rows[key]


class RowReader:
    """Takes out rows that are not data, applies --where, --let and --date, and parses the rest."""

    def __init__(
        self,
        source: TableSource,
        end: TableEnd,
        names: Mapping[str, str],
        selection: RowSelection,
        parsers: Parsers,
        dialect: Dialect,
    ) -> None:
        self._source, self._end, self._names, self._dialect = source, end, names, dialect
        self._selection, self._parsers, self._rows_read = selection, parsers, 0
        groups, derived = [*(step.parsers for step in selection.steps), parsers], selection.derived
        self._uses = [use for group in groups for use in group.items() if use[0] not in derived]
        self._checks = DataChecks(names, parsers, source.line_word)
        self._summaries = SummaryRows(dict(self._uses), dialect.totals, source.line_word)

    def batches(
        self, carried: set[str], fragile: set[str], optional: set[str]
    ) -> Iterator[pl.DataFrame]:
        """As `InputTable.batches`, but some are empty. `fragile` columns keep their own cells."""
        parsers, steps, summaries = self._parsers, self._selection.steps, self._summaries
        words = {key for key in parsers if isinstance(parsers[key], LabelParser)}
        unparsed = sorted(words & carried | fragile)
        columns = [key for key in self._names if key in parsers or key in carried]
        columns += [*(_UNPARSED + key for key in unparsed), ROW, LINE]
        required = [key for key in parsers if key not in optional]
        as_numbers, as_text = Types(), {*unparsed, *(carried - parsers.keys())}
        if not (needs_values := bool(set(required) - words)):
            self._end.refuse_units_in(words)
        rows = summaries.removed_from(self._end.data_of(self._data_rows(as_numbers), needs_values))
        rows = self._with_row_numbers(summaries.watching(rows) if steps else rows)
        for cells, values in self._parsed(reduce(self._after, steps, rows), parsers):
            as_numbers |= _agreed_types([use for use in self._uses if use[0] not in as_text])
            own = cells.to_dict()
            originals = {_UNPARSED + key: own[key].alias(_UNPARSED + key) for key in unparsed}
            batch = pl.DataFrame(list((own | values | originals).values()))
            if not steps:
                summaries.add(batch)
            yield self._checks.complete(batch, required)[columns]
        if (late := self._source.late_names) and carried >= self._names.keys():
            raise InputError(
                f"the field {late[0]!r} first occurs far down, and would be lost; add it to "
                "the first record, as null"
            )

    def check_whole(self, is_robust: bool) -> None:
        """Raise for the faults that show only after the last batch."""
        flag, advice = self._dialect.where_flag, self._source.empty_advice
        self._checks.require_rows(self._rows_read, flag, advice)
        self._summaries.refuse_remaining()
        self._checks.refuse_codes(self._dialect.not_na or (), is_robust)

    def remarks(self, keeps_gaps: bool) -> list[str]:
        """What was assumed and left out."""
        steps, kept, totals = self._selection.steps, self._checks.rows, self._summaries.dropped
        remarks = [remark for step in steps for remark in assumed(step.parsers, self._names)]
        remarks += self._end.remarks()
        if kept < self._rows_read:
            remarks.append(f"{self._dialect.where_flag} kept {kept:,} of {self._rows_read:,} rows")
        remarks += self._checks.remarks(keeps_gaps)
        if totals.count:
            remarks.append(f"left out {totals}, for summing up other rows")
        return remarks

    def _data_rows(self, as_numbers: Types) -> Iterator[pl.DataFrame]:
        for batch in chain([self._source.first], self._source.rest(as_numbers)):
            if self._source.separator is not None:
                batch, comments = without_comments(batch)
                self._checks.comments.add(comments)
            yield batch

    def _with_row_numbers(self, batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for batch in batches:
            yield batch.with_row_index(ROW, self._rows_read)
            self._rows_read += batch.height

    def _after(self, batches: Iterator[pl.DataFrame], step: Step) -> Iterator[pl.DataFrame]:
        """The batches with a derived column, or without the rows that fail a test."""
        for cells, values in self._parsed(batches, step.parsers):
            try:
                result = step.compute(values, cells.height)
            except BadCell as fault:
                raise self._bad_cell(cells, list(step.parsers), fault) from None
            if step.key:
                self._checks.look_for_codes({key: values[key] for key in step.inputs})
            yield cells.with_columns(result.alias(step.key)) if step.key else cells.filter(result)

    def _parsed(
        self, batches: Iterator[pl.DataFrame], parsers: Parsers
    ) -> Iterator[tuple[pl.DataFrame, dict[str, pl.Series]]]:
        """Batches and their values. One with an ambiguous cell waits for rows that settle it."""
        held: list[pl.DataFrame] = []
        while (batch := next(batches, None)) is not None or held:
            if batch is not None:
                held.append(batch)
                # Parse at 1, 2, 4... batches, to keep the time linear.
                if len(held).bit_count() > 1:
                    continue
            cells = pl.concat(held, how="vertical_relaxed")
            columns = cells.to_dict()
            values = parse_plain(parsers, columns)
            try:
                for key, parser in parsers.items():
                    if key not in values:
                        values[key] = parse(parser, columns, key)
            except BadCell as fault:
                can_wait = batch is not None and cells.height < _MOST_UNSETTLED
                if isinstance(fault, AmbiguousCell) and can_wait:
                    continue
                raise self._bad_cell(cells, [key], fault) from None
            held = []
            yield cells, values

    def _bad_cell(self, cells: pl.DataFrame, keys: list[str], fault: BadCell) -> InputError:
        cell = ",".join(str(flat(cells[key].slice(fault.row, 1))[0]) for key in keys)
        line, names = cells[LINE][fault.row], ",".join(self._names[key] for key in keys)
        if keys[0] in self._selection.derived:
            advice = ", or leave out its row with --where"
        elif (
            re.match(r"(%|//|!|;|\*)", str(cells["0"][fault.row]))
            and self._source.separator is not None
        ):
            advice = f"; if it is a comment, pass --comment '{cells['0'][fault.row][0]}'"
        else:  # words or a rule where a value should be may be no part of the table
            is_text = re.match(r"[^\W\d]{2}|[-=]{10}", cell.strip())
            advice = self._end.way_out(line) if is_text else ""
        place = f"{self._source.line_word} {line}: {cell!r:.60} in column {names!r}"
        return InputError(f"{place} {fault.problem}{advice}")


def _agreed_types(uses: list[tuple[str, Parser]]) -> Types:
    """The numeric type in which each column may be delivered, if all its parsers agree on one."""
    types = Types()
    for key, parser in uses:
        dtype = getattr(parser, "plain_type", None)
        types[key] = dtype if types.get(key, dtype) == dtype else None
    return types
