"""Numbers, whichever way they are written."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from nearfit.cli.io.bundles import Bundle
from nearfit.cli.io.parsers.cells import NUMBER, blanked, in_days, present
from nearfit.cli.io.parsers.durations import read_durations
from nearfit.cli.io.parsers.faults import (
    AmbiguousCell,
    BadCell,
    first_row,
    refuse_cells,
    refuse_values,
)
from nearfit.cli.io.parsers.units import stripped, with_minus
from nearfit.cli.io.text import is_foreign

_GROUPED = r"^[-+]?[1-9]\d{{0,2}}([{0}]\d{{3}})+([{1}]\d*)?$"
_EITHER_WAY = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_OTHER_MARK = {".": ",", ",": "."}


def decimal_marks(cells: pl.Series) -> set[str]:
    """The marks that are certainly decimal in some cell, as in 1,5 but not in 1,234."""
    telling = cells.filter(~cells.str.contains(_EITHER_WAY))
    return {mark for mark in ".," if telling.str.contains(rf"^[-+]?\d*[{mark}]\d+$").any()}


def _with_mark(text: pl.Series, mark: str) -> pl.Series:
    """The numbers that `text` spells if `mark` is the decimal mark, and null elsewhere."""
    thousands = _OTHER_MARK[mark] + r"\s'’"
    is_grouped = text.str.contains(_GROUPED.format(thousands, mark)).fill_null(False)
    if is_grouped.any():
        text = text.str.replace_all(f"[{thousands}]", "").zip_with(is_grouped, text)
    if mark == ",":
        text = text.str.replace_many([",", "."], [".", "?"])
    return text.cast(pl.Float64, strict=False)


@dataclass
class NumberParser:
    """Reads numbers, and durations as days. Integers that a float would round stay integers."""

    codes: Sequence[str] = ()
    mark: str | None = None  # the decimal mark, once it is known
    file_mark: str | None = None  # the one that the file as a whole suggests
    sign: Literal["positive", "zero or more"] | None = None
    keeps_durations: bool = False
    advice: str = ""  # added to the error for a cell that is not a number
    strip: Sequence[str] = ()  # what to ignore beside a number
    unit: str = ""  # a currency or %
    reads_durations: bool = False  # whether text spells durations, and not numbers
    clock: str | None = None
    _has_brackets: bool = False
    _has_commas: bool = False
    _has_durations: bool = False
    _has_words: bool = field(default=False, compare=False)  # such as NA
    _largest_unmarked: float = 0.0

    def __call__(self, cells: pl.Series, typed: pl.Series | None = None) -> pl.Series:
        """`typed` has the values of those cells that are numbers already, and no text."""
        if self.reads_durations and cells.dtype == pl.String:
            cells = read_durations(present(cells, self.codes), self.clock)
        if cells.dtype in (pl.Duration, pl.Time):
            if self.keeps_durations:
                return cells.cast(pl.Duration("ns")) if cells.dtype == pl.Time else cells
            values, self._has_durations = in_days(cells), True
        elif cells.dtype.is_float():
            values = cells
        elif cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
            values = cells.cast(pl.Float64)
            if cells.dtype.is_integer():
                self._takes_plainly("", _largest(cells))
        elif cells.dtype.is_nested():
            raise BadCell(
                0, "is not a number; choose another column, or save a record for each row"
            )
        elif cells.dtype.is_temporal() or is_foreign(cells):
            raise BadCell(0, "is not a number; choose another column")
        elif typed is None:
            values = self._from_text(cells.cast(pl.String))
        else:
            if self.unit == "%":  # a sheet's 5% is the number 0.05
                refuse_values(typed != 0, "is a number among percentages that are text")
            values = self._from_text(cells.set(typed.is_not_null(), None)).fill_null(typed)
        values = self._checked(values, may_be_infinite=not cells.dtype.is_integer())
        if not cells.dtype.is_float() and not self.sign and _largest(values) >= 2**53:
            for dtype in pl.Int64, pl.UInt64:
                whole = present(cells, ()).set(values.is_null(), None).cast(dtype, strict=False)
                if whole.null_count() == values.null_count():
                    return whole
        return values

    def _checked(self, values: pl.Series, may_be_infinite: bool) -> pl.Series:
        """The values with null for NaN and codes. An infinity or a wrong sign is refused."""
        if self.codes:
            codes = _with_mark(pl.Series(self.codes).str.replace(",", "."), ".").cast(values.dtype)
            values = blanked(values, values.is_in(codes.drop_nulls().to_list()))
        if may_be_infinite and not values.is_finite().all():
            refuse_values(values.is_infinite(), "is not finite")
            values = values.fill_nan(None)
        if self.sign:
            is_wrong = values <= 0 if self.sign == "positive" else values < 0
            refuse_values(is_wrong, f"must be {self.sign}")
        return values

    def remarks(self) -> list[str]:
        """What was assumed, with {} for the column's name."""
        remarks = {
            "read commas as decimal marks": self._has_commas,
            "the durations in {} count in days": self._has_durations,
            f"{{}} counts in {self.unit}": self.unit,
            "read the numbers in brackets in {} as negative": self._has_brackets,
        }
        return [remark for remark, holds in remarks.items() if holds]

    @property
    def plain_type(self) -> pl.DataType | None:
        """The type as which Polars may parse later cells, since it would read them alike."""
        if self.unit or self.reads_durations or self._has_words or self.mark == ",":
            return None
        return pl.Float64() if self.mark else pl.Int64()

    def _from_text(self, cells: pl.Series) -> pl.Series:
        values = cells.cast(pl.Float64, strict=False)
        unread = cells.filter(values.is_null())
        self._has_words = bool(unread.count())
        is_plain = self.mark != "," and self.unit != "%"
        if is_plain and (not unread.count() or not present(unread, self.codes).count()):
            if self.mark:
                return values
            has_point = cells.str.contains(".", literal=True).any()
            if self._takes_plainly("." * has_point, _largest(values)):
                return values
        text = self._bare(present(cells, self.codes).str.replace("−", "-", literal=True))
        mark = self.mark or self._settle(text)
        values = _with_mark(text, mark or ".")
        if (unread := values.is_null() & text.is_not_null()).any():
            if mark and _with_mark(text.filter(unread)[:1], _OTHER_MARK[mark]).count():
                refuse_cells(unread, f"does not use {mark!r} as its decimal mark; correct it")
            advice = self.advice or _strip_advice(text.filter(unread)[0])
            refuse_values(unread, f"is not a number{advice}")
        self.mark, self._has_commas = mark, mark == ","
        return values

    def _bare(self, text: pl.Series) -> pl.Series:
        """The cells without what is written round their numbers."""
        if self.unit == "%" and "%" not in self.strip:
            lacks_sign = text.str.contains(r"^[^%]*[1-9][^%]*$")
            refuse_values(lacks_sign, "has no %, unlike others (pass --strip % if it is one too)")
        text = stripped(stripped(text, self.strip), [self.unit])
        if text.str.starts_with("(").any():
            text, self._has_brackets = with_minus(text), True
        return text

    def _takes_plainly(self, mark: str, largest: float, is_telling: bool = False) -> bool:
        """Whether numbers with this decimal `mark`, or with none, can be taken as they are.

        If so, the parser remembers the mark or, without one, the `largest` number. `is_telling`
        says that some cell cannot be using the mark for thousands.
        """
        if not mark and not self.mark:
            self._largest_unmarked = max(self._largest_unmarked, largest)
            return True
        is_settled = mark == self.file_mark == "." or (mark == "," and is_telling)
        if not (mark in ("", self.mark) if self.mark else is_settled):
            return False
        self.mark = self.mark or mark
        self._has_commas = self.mark == ","
        return True

    def _settle(self, text: pl.Series) -> str | None:
        """The decimal mark that the cells show, or None if they have no marks at all."""
        is_marked = text.str.contains(r"^[-+]?[\d\s'’]*[.,][-+\d.,eE]*$")
        if not is_marked.any():
            return None
        marked = text.filter(is_marked)
        point, comma = (_with_mark(marked, mark).is_not_null().sum() for mark in ".,")
        has_lone_point = (marked.str.contains(_EITHER_WAY) & marked.str.contains(r"\.")).any()
        has_commas = marked.str.contains(",").any()
        # One 2,5 among values like 1.234 is as likely a slip, so only 1.234,5 settles that.
        if comma > point and (not has_lone_point or marked.str.contains(r"\..*[.,]").any()):
            return ","
        either_way = text.str.contains(_EITHER_WAY)
        if point > comma or not either_way.any():
            return "."
        # Now every mark is as in 1.234, so only the other cells and columns can tell.
        may_be_points = not has_commas and self.file_mark != ","
        if may_be_points and (self.file_mark or not self._may_be_thousands(text, is_marked)):
            return "."
        problem = "may have a decimal or a thousands mark; pass --decimal . or --decimal ,"
        raise AmbiguousCell(first_row(either_way), problem)

    def _may_be_thousands(self, text: pl.Series, is_marked: pl.Series) -> bool:
        """Whether the numbers without a point suggest thousands, as 900 beside 1.100 does."""
        unmarked = max(self._largest_unmarked, _largest(_with_mark(text.filter(~is_marked), ".")))
        marked = text.filter(is_marked)
        # Whoever writes a fraction with a last 0 writes whole numbers with a point too.
        is_padded = unmarked > 0 and marked.str.ends_with("0").any()
        return is_padded or unmarked >= max(100, _largest(_with_mark(marked, ".")))


def _strip_advice(cell: str) -> str:
    """How to read a number that has a flag or a unit beside it. A closing minus is neither."""
    found = re.fullmatch(rf"([$€£*]?)\s*(?:{NUMBER.pattern})\s*(?P<after>[^-−\d'()]{{0,8}})", cell)
    mark = found and (found["after"] or found[1])
    return f" (to ignore {mark!r}, pass --strip '{mark}')" if mark else ""


def plain_numbers(bundle: Bundle, parsers: Mapping[str, NumberParser]) -> dict[str, pl.Series]:
    """The values of those columns that hold nothing but numbers and gaps, all read at once.

    The parsers must have the same codes and no `sign`. Each is left in the state that calling it
    would leave.
    """
    cells, own = bundle.cells, [parsers[column.name] for column in bundle.columns]
    mark, is_text = own[0].mark or own[0].file_mark or ".", cells.dtype == pl.String
    if is_text:
        text = cells.str.replace_many([",", "."], [".", "?"]) if mark == "," else cells
        numbers = text.cast(pl.Float64, strict=False)
        # A code with a mark, such as 9,9, could hide a cell that the other mark would read.
        has_any_mark = cells.str.contains("[.,]").fill_null(False)
        is_gap = present(cells, own[0].codes).is_null() & ~has_any_mark
        is_odd = numbers.is_null() & ~is_gap
    else:
        numbers = cells if cells.dtype.is_float() else cells.cast(pl.Float64)
        is_odd = numbers.is_infinite()
    sizes = np.fmax.reduce(bundle.table(numbers.abs()), axis=1, initial=0).tolist()
    are_plain = [
        not odd and size < 2**53 for odd, size in zip(bundle.any(is_odd), sizes, strict=True)
    ]
    try:
        values = replace(own[0])(numbers)  # for the codes, and NaN
    except BadCell:
        return {}
    if is_text:
        is_marked = cells.str.contains(mark, literal=True)
        is_telling = is_marked & ~cells.str.contains(_EITHER_WAY) & values.is_not_null()
        facts = zip(
            own, are_plain, bundle.any(is_marked), sizes, bundle.any(is_telling), strict=True
        )
        are_plain = [
            is_plain and parser._takes_plainly(mark * has_mark, size, tells)
            for parser, is_plain, has_mark, size, tells in facts
        ]
    return bundle.split(values, are_plain)


def _largest(values: pl.Series) -> float:
    ends: Any = values.min() or 0, values.max() or 0
    return float(max(-ends[0], ends[1]))
