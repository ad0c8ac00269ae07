"""Checks of a table's values as its rows go by, and notes on what was dropped or assumed."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from nearfit.cli.io.bundles import rows_where
from nearfit.cli.io.parsers.batch import Parsers, assumed
from nearfit.cli.io.parsers.numbers import NumberParser
from nearfit.cli.io.source import LINE
from nearfit.cli.terminal.console import counted, listed
from nearfit.core.errors import InputError

_NINES = re.compile(r"-(999+(\.9+|\.25)?|99\.9+|9\.99+)")
# Usual codes for missing: -999.25 of well logs, runs of nines, a negative round number or repeated
# digit, the limits of integer types, and huge fill values.
_CODE_LIKE = re.compile(
    r"-999\.25|-?(99+(\.9+)?|9\.9+|(77|88)[78]+)|-([19]|[1-9]00+|(?P<digit>[1-8])(?P=digit){2,})"
    r"|-?(3276[78]|214748364[78])|65535|-?[\d.]+e\+?[2-9]\d+"
)
_MOST_CODES = 4  # at each end of a batch's values
_SHOWN = 5


class LineCount:
    """A count of a file's lines, which names the first few."""

    def __init__(self, line_word: str) -> None:
        self.count, self._line_word, self._first = 0, line_word, list[str]()

    def add(self, lines: pl.Series) -> None:
        self.count += len(lines)
        self._first += map(str, lines[: _SHOWN + 1 - len(self._first)])

    def __str__(self) -> str:
        return f"{self._line_word}{'s' * (self.count > 1)} {listed(self._first, _SHOWN)}"


def _spelled(number: Any) -> str:
    return str(number).removesuffix(".0")


@dataclass
class _Extremes:
    """A column's extreme values that look like codes for missing, and the range of the others."""

    codes: Counter[str] = field(default_factory=Counter)
    low: float = float("inf")
    high: float = -float("inf")
    others: int = 0

    def add(self, values: pl.Series) -> None:
        for _ in range(_MOST_CODES):
            numbers = (values.drop_nulls() if values.has_nulls() else values).to_numpy()
            if not len(numbers):
                return
            ends = numbers.min(), numbers.max()
            if not (codes := {end for end in ends if _CODE_LIKE.fullmatch(_spelled(end))}):
                break
            self.codes.update({_spelled(code): int((numbers == code).sum()) for code in codes})
            values = pl.Series(numbers[~np.isin(numbers, list(codes))])
        self.low, self.high = min(self.low, float(ends[0])), max(self.high, float(ends[1]))
        self.others += len(numbers)

    def is_suspect(self, code: str, may_be_lone: bool) -> bool:
        """Whether a code-like value is far from all the others, and frequent enough to refuse."""
        value, span = float(code), self.high - self.low
        gap = max(self.low - value, value - self.high)
        is_only_negative = value <= -9 and self.low >= 0
        if _NINES.fullmatch(code) and self.others > 1:  # hardly ever data, so once is enough
            return (self.codes[code] > 1 or may_be_lone) and (gap > 3 * span or is_only_negative)
        if self.codes[code] < 2 or self.others < 3 or not span:
            return False
        return gap > 3 * span or (is_only_negative and gap > 20 * span / self.others)


class DataChecks:
    """Counts rows, drops those that lack a value, and looks out for codes for missing."""

    def __init__(self, names: Mapping[str, str], parsers: Parsers, line_word: str) -> None:
        self.rows = 0
        self.comments, self._dropped = LineCount(line_word), LineCount(line_word)
        self._names, self._parsers = names, parsers
        self._gaps: Counter[str] = Counter()
        self._extremes: dict[str, _Extremes] = defaultdict(_Extremes)
        self._spellings: dict[str, str] = {}

    def complete(self, batch: pl.DataFrame, required: Sequence[str]) -> pl.DataFrame:
        """The rows of a parsed batch that have a value in every `required` column."""
        self.rows += batch.height
        columns = {key: batch.get_column(key) for key in self._parsers}
        self._gaps.update({key: column.null_count() for key, column in columns.items()})
        if gappy := [columns[key] for key in required if columns[key].has_nulls()]:
            lacks = rows_where(gappy, pl.Series.is_null)
            self._dropped.add(batch[LINE].filter(lacks))
            batch = batch.filter(~lacks)
            columns = batch.to_dict()
        for key, parser in self._parsers.items():
            if isinstance(parser, NumberParser) and columns[key].dtype.is_numeric():
                self._extremes[key].add(columns[key])
            elif columns[key].dtype == pl.String and len(self._parsers) > 1:
                self._compare_spellings(key, columns[key])
        return batch

    def look_for_codes(self, values: Mapping[str, pl.Series]) -> None:
        """Also watch the columns that a --let computes with, since its result would hide a code."""
        for key, column in values.items():
            if key not in self._parsers and column.dtype.is_numeric():
                self._extremes[key].add(column)

    def _compare_spellings(self, key: str, labels: pl.Series) -> None:
        spellings = labels.unique().drop_nulls().sort()
        bare = spellings.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
        if (repeats := bare.is_duplicated()).any():
            one, other = spellings.filter(bare == bare.filter(repeats)[0])[:2]
            self._spellings[key] = (
                f"{one!r} and {other!r} in column {self._names[key]!r} count as different "
                "groups; spell them alike if they are one"
            )

    def require_rows(self, in_file: int, flag: str, empty_advice: str) -> None:
        """Raise if no row is left of those `in_file`. `flag` is the option that selected them."""
        if not self.rows:
            raise InputError(
                f"none of its {in_file:,} rows passes {flag}" if in_file else "it has no data rows"
            )
        if self._dropped.count == self.rows:
            fault = f"every row lacks a value in {self._gappy_columns()}"
            raise InputError(f"{fault}; {empty_advice}" if empty_advice else fault)

    def refuse_codes(self, genuine: Sequence[float], is_robust: bool) -> None:
        """Raise for a likely code for missing. A robust fit sheds a lone one by itself."""
        for key, extremes in self._extremes.items():
            for code, count in extremes.codes.items():
                if float(code) not in genuine and extremes.is_suspect(code, not is_robust):
                    raise InputError(
                        f"column {self._names[key]!r} has {code} in {counted(count, 'row')}, far "
                        f"from its other values; if that means missing, pass --na {code}, and if "
                        f"it is data, pass --not-na {code}"
                    )

    def _gappy_columns(self) -> str:
        return listed([repr(self._names[key]) for key, gaps in self._gaps.items() if gaps], _SHOWN)

    def remarks(self, keeps_gaps: bool = False) -> list[str]:
        """What a user should know about the rows that were read."""
        remarks = assumed(self._parsers, self._names)
        if self.comments.count:
            remarks.append(f"skipped {counted(self.comments.count, 'comment')} ({self.comments})")
        if self._dropped.count:
            remarks.append(
                f"dropped {self._dropped.count:,} of {counted(self.rows, 'row')} for a missing "
                f"value in {self._gappy_columns()} ({self._dropped})"
            )
        elif gaps := self._gaps.total():
            verb = "kept the rows with" if keeps_gaps else "left out"
            remarks.append(f"{verb} {counted(gaps, 'missing value')} in {self._gappy_columns()}")
        return [*remarks, *self._spellings.values()]
