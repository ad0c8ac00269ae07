"""Where a table ends: above the notes that close its file, or above another table.

Rows without a value interrupt a table if a blank line sets them apart, or if each is one phrase
under a column of values. If the file ends there, they are notes. If more values follow, they are
either a header, which starts another table, or just the heading of a section.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from nearfit.cli.io.bundles import rows_where
from nearfit.cli.io.dialect import Dialect
from nearfit.cli.io.parsers.appearance import HEAD_ROWS, are_readings, is_reading
from nearfit.cli.io.parsers.cells import MISSING
from nearfit.cli.io.rows.checks import LineCount
from nearfit.cli.io.source import LINE, TableSource
from nearfit.core.errors import InputError

_PHRASE = re.compile(r"\s*(\S+[ :]\s*\S|[-=_]{10})")  # or a rule


class TableEnd:
    """Takes closing notes out of a file's batches, and refuses lines that belong to no table."""

    def __init__(self, source: TableSource, dialect: Dialect) -> None:
        self._notes = LineCount(source.line_word)
        self._source, self._dialect = source, dialect
        self._second_block: int | None = None  # its first line, in a table without a header
        self._is_wanted = source.may_have_notes and dialect.last_line is None

    def uninterrupted(self, cells: pl.DataFrame) -> pl.DataFrame:
        """The first batch without the text that interrupts it, to judge its columns by."""
        for start, stop in reversed(self._interruptions(cells[:HEAD_ROWS])):
            cells = cells[:start].vstack(cells[stop:])
        return cells

    def data_of(
        self, batches: Iterable[pl.DataFrame], needs_values: bool
    ) -> Iterator[pl.DataFrame]:
        """The batches up to the table's end. An interruption is held until what follows is known.

        Text at the end is left out only if the command `needs_values`. Otherwise it may be data.
        """
        # `held` is the last row already yielded, which `given` counts, and any text after it.
        held, given = pl.DataFrame(), 0
        for batch in batches:
            if given == held.height == 1:  # or its text would turn the batch's numbers into text
                held = held.cast(batch.schema, strict=False)
            cells = pl.concat([held, batch], how="vertical_relaxed") if held.height else batch
            end, interruptions = cells.height, self._interruptions(cells)
            for start, stop in interruptions:
                if stop == cells.height:
                    end = start if needs_values else end
                elif self._has_header(cells[start - 1 : stop]):
                    self._refuse_misfits(cells[:start])
                    raise self._second_table(*cells[LINE][start - 1 : start + 1])
            self._refuse_named_row(cells[:end], interruptions)
            self._refuse_misfits(cells[:end])
            self._look_for_blocks(cells[:end])
            yield cells[given:end]
            held, given = cells[max(end - 1, 0) :], min(end, 1)
        if held.height > given:
            self._notes.add(held[LINE][given:])

    def remarks(self) -> list[str]:
        """What was left out or assumed."""
        remarks = []
        if self._notes.count:
            remarks.append(f"left out the text below the table ({self._notes})")
        if line := self._second_block:
            remarks.append(
                f"read separate blocks of rows as one table; for the first alone, pass --lines "
                f"{self._dialect.skipped + 1}-{line - 1}"
            )
        return remarks

    def _look_for_blocks(self, cells: pl.DataFrame) -> None:
        """Without a header, nothing shows whether the rows after a blank line are another table."""
        if self._source.names or not self._source.may_have_notes or self._second_block:
            return
        if _has_gap(cells):
            gaps = np.flatnonzero(np.diff(cells[LINE]) > 1)[:HEAD_ROWS].tolist()
            apart = (row + 1 for row in gaps if _are_apart(cells[row : row + 2]))
            self._second_block = next((cells[LINE][row] for row in apart), None)

    def _refuse_named_row(self, cells: pl.DataFrame, interruptions: list[tuple[int, int]]) -> None:
        """Raise for a second header whose names look like values, such as years.

        It is known by being set apart, and by starting with the same name as the first header.
        """
        name = (self._source.names or [""])[0]
        if not self._is_wanted or not name or _is_value(name) or cells["0"].dtype != pl.String:
            return
        starts = {stop: start for start, stop in interruptions}
        for row in (cells["0"] == name).arg_true()[:1]:
            start = starts.get(row, row)
            if start and (start < row or cells[LINE][row] > cells[LINE][row - 1] + 1):
                raise self._second_table(*cells[LINE][start - 1 : start + 1])

    def _interruptions(self, cells: pl.DataFrame) -> list[tuple[int, int]]:
        """The start and stop of each run of rows that interrupts the table."""
        if not self._is_wanted or cells.height < 2:
            return []
        if not _has_gap(cells) and any(_is_value(each[-1]) for each in cells if each.name != LINE):
            return []
        lines = cells[LINE].to_numpy()
        gaps = np.flatnonzero(np.diff(lines) > 1)
        first = max(min([len(lines) - HEAD_ROWS, *gaps[:1]]), 0)
        has_value = rows_where(cells[first:].drop(LINE), are_readings).to_numpy()
        edges = first + 1 + np.flatnonzero(np.diff(has_value, append=True))
        edges = edges[not has_value[0] :].tolist()
        runs = zip(edges[::2], edges[1::2], strict=True)
        starts = ((self._start(cells[start - 1 : stop]), start - 1, stop) for start, stop in runs)
        return [(above + start, stop) for start, above, stop in starts if start]

    def _start(self, cells: pl.DataFrame) -> int | None:
        """The row at which an interruption starts, if any. Only the first of `cells` has values."""
        rows = cells.drop(LINE).rows()
        for place in range(1, len(rows)):
            is_lone = self._words(rows[place]) == [0] and _PHRASE.match(rows[place][0])
            if _are_apart(cells[place - 1 : place + 1]) or (is_lone and _is_value(rows[0][0])):
                return place
        return None

    def _has_header(self, cells: pl.DataFrame) -> bool:
        """Whether rows of text have names over the values of the row before them."""
        above, *rows = cells.drop(LINE).rows()
        names = (words for words in map(self._words, rows) if len(words) > 1)
        is_misfit = any(line in self._source.misfits for line in cells[LINE][1:])
        return is_misfit or any(_is_value(above[place]) for words in names for place in words)

    def _words(self, row: tuple[Any, ...]) -> list[int]:
        """The places of the cells that are not missing."""
        cells, codes = [str(cell or "").strip() for cell in row], self._dialect.missing_codes
        return [
            place
            for place, cell in enumerate(cells)
            if not MISSING.match(cell) and cell not in codes
        ]

    def _refuse_misfits(self, cells: pl.DataFrame) -> None:
        misfits = self._source.misfits
        if misfits and cells.height and min(misfits) <= cells[LINE][-1]:
            line = min(misfits)
            way_out = self.way_out(line)
            if self._source.names and line == self._source.first[LINE][0]:
                way_out += "; if the header lacks a name, pass --no-header and give positions"
            raise InputError(misfits[line], way_out)

    def refuse_units_in(self, keys: Iterable[str]) -> None:
        """Raise if what was taken for units may be data, since these columns are read as text."""
        units, line = self._source.units, self._source.units_line
        if any("".join(units[int(key) : int(key) + 1]) for key in keys):
            first, last = self._source.first[LINE][0], self._dialect.last_line or ""
            raise InputError(
                f"{self._source.line_word} {line} may be units or data; pass --lines "
                f"{first}-{last} to leave it out, or --lines {line}-{last} to read it"
            )

    def way_out(self, line: int) -> str:
        """Advice for a bad line, in case it is not part of the table."""
        first = self._source.first[LINE][:1].to_list()
        if not self._source.may_have_notes or not first:
            return ""
        if line == first[0]:
            last = self._dialect.last_line or ""
            return f"; if the data starts below it, pass --lines {line + 1}-{last}"
        return f"; if the data ends above it, pass --lines {self._dialect.skipped + 1}-{line - 1}"

    def _second_table(self, last: int, start: int) -> InputError:
        return InputError(
            f"another table starts on {self._source.line_word} {start}; pass --lines "
            f"{self._dialect.skipped + 1}-{last} for the first, or --lines {start}- for the next"
        )


def _has_gap(cells: pl.DataFrame) -> bool:
    """Whether some rows cover more lines of the file than one each."""
    return cells.height > 1 and bool(cells[LINE][-1] - cells[LINE][0] >= cells.height)


def _are_apart(pair: pl.DataFrame) -> bool:
    """Whether a line lies between two rows. A line break in a cell of the first is none."""
    breaks = sum(cell.count("\n") for cell in pair.row(0) if isinstance(cell, str))
    return bool(pair[LINE][1] > pair[LINE][0] + breaks + 1)


def _is_value(cell: Any) -> bool:
    return is_reading(cell.strip()) if isinstance(cell, str) else cell is not None
