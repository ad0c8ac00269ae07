"""What was dropped, assumed or doubted while a table's rows went by."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl

from nearfit.cli.console import counted, listed
from nearfit.cli.reading.cells import BadCell, Labels, Numbers, Vectors
from nearfit.cli.reading.dates import COMPACT_DATE, Dates
from nearfit.cli.reading.layout import fold
from nearfit.cli.reading.source import LINE

Parsers = Mapping[str, Numbers | Dates | Labels | Vectors]
"""How to read each column in use, by its key."""

_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|average|mean)\W*")
_MISSING_CODE = re.compile(r"-(999+(\.0|\.9+)|99\.9+|9\.99+)")
_SPREADSHEET_DAYS = (20_000, 60_000)  # 1954 to 2064
_SHOWN = 5


class Tally:
    """Counts rows, drops those that lack a value or sum up the others, and reports on it."""

    def __init__(self, names: Mapping[str, str], parsers: Parsers, place: str) -> None:
        self.rows = self.comments = 0
        self._names, self._parsers, self._place = names, parsers, place
        self._numeric = [key for key, parser in parsers.items() if isinstance(parser, Numbers)]
        self._sums: dict[str, float] = dict.fromkeys(self._numeric, 0.0)
        self._gaps: Counter[str] = Counter()
        self._dropped = 0
        self._dropped_lines: list[int] = []
        self._doubts: dict[Any, str] = {}

    def without_total(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Unparsed cells, less a last row that is called a total or mean and is one."""
        last = cells.row(-1) if cells.height > 1 and self._numeric else ()
        label = next((cell for cell in last if isinstance(cell, str) and cell.strip()), "")
        if not _TOTAL.fullmatch(fold(label)):
            return cells
        where = f"{self._place} {last[-1]}"
        if any(self._ends_in_total(cells[key]) for key in self._numeric):
            self._doubts[where] = f"left out {where}, which sums up the rows above it"
            return cells[:-1]
        self._doubts[where] = f"{where} is called {label!r} but was read as data"
        return cells

    def _ends_in_total(self, cells: pl.Series) -> bool:
        with suppress(BadCell):
            values = replace(self._parsers[cells.name])(cells)
            total = self._sums[cells.name] + float(values[:-1].sum())
            count = self.rows - self._gaps[cells.name] + values[:-1].count()
            return values[-1] is not None and any(
                math.isclose(values[-1], summary, rel_tol=1e-3)
                for summary in (total, total / max(count, 1))
            )
        return False

    def complete(self, batch: pl.DataFrame, required: Sequence[str]) -> pl.DataFrame:
        """The rows of a parsed batch that have a value in every `required` column."""
        self.rows += batch.height
        for key in self._parsers:
            self._gaps[key] += batch[key].null_count()
            if key in self._sums:
                self._sums[key] += float(batch[key].sum())
                self._doubt_numbers(key, batch[key])
            elif batch[key].dtype == pl.String and self._numeric:
                self._doubt_labels(key, batch[key])
        if not (gappy := [key for key in required if batch[key].has_nulls()]):
            return batch
        lacks = batch.select(pl.any_horizontal(pl.col(gappy).is_null())).to_series()
        self._dropped += int(lacks.sum())
        self._dropped_lines = [*self._dropped_lines, *batch[LINE].filter(lacks)[: _SHOWN + 1]][
            : _SHOWN + 1
        ]
        return batch.filter(~lacks)

    def _doubt_numbers(self, key: str, values: pl.Series) -> None:
        least: Any = values.min()
        name = self._names[key]
        if least is None:
            return
        if _MISSING_CODE.fullmatch(str(least)):
            advice = f"if that means missing, pass --na {least:g}"
            self._doubts[key] = f"column {name!r} holds {least:g}; {advice}"
        elif re.search(r"\bdate\b", fold(name)) and values.is_between(*_SPREADSHEET_DAYS).all():
            advice = "if they are a spreadsheet's dates, format them as dates there"
            self._doubts[key] = f"column {name!r} was read as plain numbers; {advice}"
        elif least > 1e7 and all(
            COMPACT_DATE.match(f"{value:.15g}") for value in values.drop_nulls()[:100]
        ):
            self._doubts[key] = f"column {name!r} was read as numbers; for dates, pass --dates ymd"

    def _doubt_labels(self, key: str, labels: pl.Series) -> None:
        spellings = labels.unique().drop_nulls().sort()
        bare = spellings.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
        if (repeats := bare.is_duplicated()).any():
            one, other = spellings.filter(bare == bare.filter(repeats)[0])[:2]
            self._doubts[key] = (
                f"{one!r} and {other!r} in column {self._names[key]!r} count as different "
                "groups; spell them alike if they are one"
            )

    def require_rows(self) -> None:
        """Raise if no row was kept."""
        if not self.rows:
            raise ValueError("it has no data rows")
        if self._dropped == self.rows:
            raise ValueError(f"every row lacks a value in {self._gappy_columns()}")

    def _gappy_columns(self) -> str:
        return listed([repr(self._names[key]) for key, gaps in self._gaps.items() if gaps], _SHOWN)

    def remarks(self) -> list[str]:
        """What a user should know about the rows that were read."""
        remarks = []
        for key, parser in self._parsers.items():
            if isinstance(parser, Numbers) and parser.mark == ",":
                remarks.append("read commas as decimal marks")
            elif isinstance(parser, Dates) and parser.order in ("dmy", "mdy"):
                first = "day" if parser.order == "dmy" else "month"
                remarks.append(f"read the dates in {self._names[key]!r} with the {first} first")
        if self.comments:
            remarks.append(f"skipped {counted(self.comments, 'comment')} (#) among the rows")
        if self._dropped:
            lines = listed([str(line) for line in self._dropped_lines], _SHOWN)
            remarks.append(
                f"dropped {self._dropped:,} of {counted(self.rows, 'row')} for a missing value in "
                f"{self._gappy_columns()} ({self._place}{'s' * (self._dropped > 1)} {lines})"
            )
        elif gaps := self._gaps.total():
            remarks.append(f"left out {counted(gaps, 'missing value')} in {self._gappy_columns()}")
        return [*dict.fromkeys(remarks), *self._doubts.values()]
