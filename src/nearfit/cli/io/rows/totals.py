"""Rows that sum up the others, such as a closing Total.

A row is left out only if it closes the table, its label is found nowhere above, and each of its
numbers in use is that statistic to its printed digits. One that only may be a summary is refused
until --totals says what to do.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from typing import Any, Literal

import numpy as np
import polars as pl

from nearfit.cli.io.bundles import bundles, names_where, text_columns
from nearfit.cli.io.parsers.batch import Parsers, parse, parse_plain
from nearfit.cli.io.parsers.cells import NUMBER, blanked
from nearfit.cli.io.parsers.dates import DateParser
from nearfit.cli.io.parsers.faults import BadCell
from nearfit.cli.io.parsers.labels import LabelParser
from nearfit.cli.io.parsers.numbers import NumberParser
from nearfit.cli.io.parsers.units import without_unit
from nearfit.cli.io.rows.checks import LineCount
from nearfit.cli.io.source import LINE
from nearfit.core.arrays import Array, Floats
from nearfit.core.errors import InputError

Verdict = Literal["yes", "maybe", "no"]

# The labels of each statistic, by the name of the Polars method that computes it.
_LABELS = {
    "sum": r"sum|summe|gesamt|(.* )?(sub)?totals?( .*)?",
    "mean": r"average|avg|mean",
    "median": r"median",
    "min": r"min(imum)?",
    "max": r"max(imum)?",
    "count": r"count",
    "std": r"sd|std?[. ]*(dev)?",
    "var": r"variance",
}
# Every label contains one of these.
_STEMS = b"sum gesamt total aver avg mean median min max count sd st vari".split()
_CLOSING_ROWS = 12
_SEARCHED_ROWS = 5000  # at the end of each batch, since labels are costly to look for
_MOST_CELLS = 2_000_000  # beyond these, only running sums are kept
_NEAR = 0.02  # a total of rounded parts may be off by this share


def _labels(cells: pl.DataFrame, pattern: str = "|".join(_LABELS.values())) -> pl.Series:
    """For each row, its first cell that names a statistic, in lower case; or null."""
    pattern = f"(?i)^ *({pattern})[ .:=]*$"
    labels = pl.Series(dtype=pl.String).clear(cells.height)
    labelled = names_where(text_columns(cells), lambda text: text.str.contains(pattern))
    for column in cells:
        if column.name in labelled:
            labels = labels.fill_null(blanked(column, ~column.str.contains(pattern)))
    return labels.str.to_lowercase().str.strip_chars(" .:=")


def _may_have_labels(cells: pl.DataFrame) -> bool:
    """A quick test that spares most batches the search for labels."""
    text = (bundle.cells.str.join(" ")[0] for bundle in bundles(text_columns(cells)))
    letters = (each.encode().translate(None, b"0123456789.,+- ").lower() for each in text)
    return any(stem in each for each in letters for stem in _STEMS)


def _half_unit(cell: Any, mark: str | None) -> float:
    """Half a unit in the last printed digit of a number."""
    text = (
        str(cell).removesuffix(".0") if isinstance(cell, float) else without_unit(str(cell).strip())
    )
    point = "," if mark == "," and isinstance(cell, str) else "."
    digits, _, exponent = text.lower().partition("e")
    decimals = len(digits.partition(point)[2])
    return float(f"0.5e{int(exponent or 0) - decimals}") if NUMBER.fullmatch(text) else 0.0


class SummaryRows:
    """Takes summaries out of a table's batches. `choice` is that of --totals."""

    def __init__(self, parsers: Parsers, choice: str | None, line_word: str) -> None:
        self.dropped = LineCount(line_word)
        self._parsers, self._choice, self._line_word = parsers, choice, line_word
        self._numeric = [key for key, each in parsers.items() if isinstance(each, NumberParser)]
        self._groups = [key for key, each in parsers.items() if isinstance(each, LabelParser)]
        self._is_wanted = bool(self._numeric) and choice != "keep"
        self._sums, self._counts = np.zeros((2, len(self._numeric)))
        self._history: list[pl.DataFrame] | None = []  # the numbers, unless they are too many
        self._seen: set[str] = set()  # the labels of the rows kept
        self._total_lines: list[int] = []  # of those that are called a total
        self._last_two = pl.DataFrame()

    def removed_from(self, batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """The unparsed batches without summaries. Each must be passed to `add` once parsed."""
        closing = pl.DataFrame()
        for cells in batches:
            if closing.height:
                cells = pl.concat([closing, cells], how="vertical_relaxed")
            start, foot = cells.height, cells.tail(_CLOSING_ROWS)
            if self._is_wanted and _may_have_labels(foot):
                is_labelled = _labels(foot).is_not_null()
                start -= int(is_labelled.cum_max().sum())  # the rows from the first label on
            closing = cells[start:]
            yield self._without_totals(cells[:start])
        if closing.height:
            yield self._without_totals(self._without_closing_summaries(closing))

    def watching(self, batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Pass unparsed batches through, and `add` each before --where drops some of its rows."""
        for batch in batches:
            if self._is_wanted:
                cells = batch.to_dict()
                numbers = {key: self._roughly(cells, key) for key in self._numeric}
                self.add(pl.DataFrame(cells | numbers))
            yield batch

    def _roughly(self, cells: dict[str, pl.Series], key: str) -> pl.Series:
        """A column's numbers, with null for a bad cell, since --where may yet drop its row."""
        try:
            return parse(copy(self._parsers[key]), cells, key)
        except BadCell:
            return cells[key].cast(pl.Float64, strict=False).fill_nan(None)

    def add(self, batch: pl.DataFrame) -> None:
        """Remember the numbers of a parsed batch."""
        if not self._is_wanted or not batch.height:
            return
        columns = list(map(batch.get_column, self._numeric))
        self._sums += list(map(_sum, columns))
        self._counts += [len(column) - column.null_count() for column in columns]
        searched = batch.tail(_SEARCHED_ROWS)
        labels = _labels(searched).drop_nulls().to_list() if _may_have_labels(searched) else []
        self._seen.update(labels)
        if self._history is None or self._counts.sum() > _MOST_CELLS:
            self._history = None
            return
        self._history.append(batch[[*self._numeric, LINE]])
        if labels:  # as a group of --by or --other, Total is apart from the rest anyway
            is_total = _labels(searched.drop(self._groups), _LABELS["sum"]).is_not_null()
            totals = searched.filter(is_total).drop_nulls(list(self._parsers))
            self._total_lines += totals[LINE].to_list()
        self._last_two = batch.tail(2)

    def refuse_remaining(self) -> None:
        """Raise for a subtotal, a leading total or a total without a label among the rows kept."""
        if not self._history:
            return
        rows = pl.concat(self._history, how="vertical_relaxed")
        values = np.nan_to_num(rows[self._numeric].to_numpy())
        totals = np.searchsorted(rows[LINE].to_numpy(), self._total_lines).tolist()
        for above, row, below in zip([-1, *totals], totals, [*totals[1:], None], strict=False):
            for block in values[above + 1 : row], values[row + 1 : below]:
                if len(block) > 1 and _are_sums(values[row], block, 1e-3).any():
                    raise self._ambiguity(rows[LINE][row], "pass --totals drop")
        self._refuse_unlabelled_total(values, rows[LINE][-1])

    def _refuse_unlabelled_total(self, values: Floats, line: int) -> None:
        # Sums also come by chance, as in 0, 1, 2, 3, so the table must have a column of names, and
        # either several rows or no name in the last.
        names = [each for each in self._last_two if each.dtype == pl.String and each[0] is not None]
        names = [each for each in names if not NUMBER.fullmatch(each[0].strip())]
        least = 3 if any(each[-1] is None for each in names) else 5
        may_be_total = names and len(values) >= least and len(self._numeric) > 1
        if may_be_total and _are_sums(values[-1], values[:-1], 1e-9).all():
            raise self._ambiguity(line, "delete it or call it Total")

    def _ambiguity(self, line: int, way_out: str) -> InputError:
        return InputError(
            f"{self._line_word} {line} may sum up other rows; if it does, {way_out}, and if it is "
            "data, pass --totals keep"
        )

    def _without_totals(self, cells: pl.DataFrame) -> pl.DataFrame:
        if self._choice != "drop":
            return cells
        return self._drop(cells, _labels(cells, _LABELS["sum"]).is_not_null())

    def _drop(self, cells: pl.DataFrame, is_summary: pl.Series) -> pl.DataFrame:
        self.dropped.add(cells[LINE].filter(is_summary))
        return cells.filter(~is_summary)

    def _without_closing_summaries(self, cells: pl.DataFrame) -> pl.DataFrame:
        labels, values = _labels(cells), self._numbers(cells)
        is_data = labels.is_null().to_numpy() & ~np.isnan(values).any(axis=1)
        last_data = max(np.flatnonzero(is_data), default=-1)
        closing = [row for row in labels.is_not_null().arg_true() if row > last_data]
        while closing:  # Max may be a name, so each labelled row is tried as the first summary
            start, above = closing[0], self._seen.union(labels[: closing[0]])
            verdicts = [
                "no"
                if labels[row] in above
                else self._is_summary(cells[row], values[row], values[:start], labels[row])
                for row in closing
            ]
            is_total = _statistic(labels[start]) in ("sum", "mean")
            if verdicts[0] != "no" and (is_total or "no" not in verdicts):
                is_certain = set(verdicts) == {"yes"} and (is_total or len(closing) > 1)
                if not is_certain and self._choice != "drop":
                    raise self._ambiguity(cells[LINE][start], "pass --totals drop")
                return self._drop(cells, pl.Series(range(cells.height)).is_in(closing))
            del closing[0]
        return cells

    def _numbers(self, cells: pl.DataFrame) -> Floats:
        """The numbers in use, with NaN for whatever is not one."""
        values = np.full((cells.height, len(self._numeric)), np.nan)
        for row, own in enumerate(each.to_dict() for each in cells.iter_slices(1)):
            parsers = {key: copy(self._parsers[key]) for key in self._numeric}
            plain = parse_plain(parsers, own)
            for place, (key, parser) in enumerate(parsers.items()):
                with suppress(BadCell):
                    value = plain[key] if key in plain else parse(parser, own, key)
                    values[row, place] = value.to_numpy()[0]
        return values

    def _is_summary(self, cells: pl.DataFrame, values: Floats, late: Floats, label: str) -> Verdict:
        """Whether a row's `values` are the statistic that its `label` names, of the rows above.

        Those are the rows given to `add`, and the `late` ones, which are in the row's own batch.
        """
        statistic, exact, near = _statistic(label), [], []
        if self._history is not None:
            earlier = (batch.drop(LINE).cast(pl.Float64).to_numpy() for batch in self._history)
            late_and_earlier = np.vstack([*earlier, late])
        for place in np.flatnonzero(~np.isnan(values)).tolist():
            key, own = self._numeric[place], _without_nan(late[:, place])
            if (count := self._counts[place] + len(own)) < 2:
                return "no"
            if self._history is not None:
                above = _without_nan(late_and_earlier[:, place])
                expected, spread = getattr(pl.Series(above), statistic)(), float(np.ptp(above))
            elif statistic in ("sum", "mean"):
                total = self._sums[place] + float(own.sum())
                expected, spread = total / (count if statistic == "mean" else 1), 0.0
            else:
                return "maybe"
            rounding = _half_unit(cells[key][0], getattr(self._parsers[key], "mark", None))
            miss = abs(values[place] - expected) - rounding - 1e-12 * abs(expected)
            exact.append(miss <= 0)
            near.append(miss <= _NEAR * (abs(expected) if statistic == "sum" else spread))
        dates = (key for key, each in self._parsers.items() if isinstance(each, DateParser))
        has_date = any(re.search(r"\d", str(cells[key][0])) for key in dates)
        if all(exact) and not has_date:
            return "yes"
        # A mean lies among the data, so unlike a sum it is easily hit by chance.
        is_near = any(near) if statistic == "sum" else all(near) and not has_date
        return "maybe" if is_near else "no"


def _without_nan(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def _sum(values: pl.Series) -> float:
    return float((values if values.dtype == pl.Float64 else values.cast(pl.Float64)).sum())


def _statistic(label: str) -> str:
    return next(name for name, pattern in _LABELS.items() if re.fullmatch(pattern, label))


def _are_sums(row: Floats, block: Floats, tolerance: float) -> Array:
    return np.asarray(np.isclose(row, block.sum(axis=0), rtol=tolerance, atol=0) & (row != 0))
