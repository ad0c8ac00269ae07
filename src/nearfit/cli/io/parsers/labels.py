"""Names of groups, and words."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from nearfit.cli.io.parsers.cells import MISSING, blanked
from nearfit.cli.io.text import flat, is_foreign

_WHOLE = r"^(-?\d+)(\.0+)?$"


@dataclass
class LabelParser:
    """Reads the labels of groups, or text to compare if `are_words`. NA is an ordinary label.

    The labels 1 and 1.0 are one group. All whole numbers get the spelling of the first, with or
    without its .0.
    """

    codes: Sequence[str] = ()
    are_words: bool = False
    as_text: bool = False  # spell typed cells as text too, so that two files can be compared
    are_numbers: bool = False  # the labels are numeric codes, so NA and its like are gaps
    _zeros: str | None = None

    def __call__(self, cells: pl.Series) -> pl.Series:
        cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
        is_text = cells.dtype == pl.String or isinstance(cells.dtype, pl.Categorical | pl.Enum)
        if not (is_text or self.as_text or self.are_words or is_foreign(cells)):
            return cells
        text = flat(cells).cast(pl.String)
        spellings = text.unique(maintain_order=True).drop_nulls()
        labels = spellings.str.normalize("NFC").str.replace_many(["\xa0", "\0"], [" ", ""])
        labels = labels.str.strip_chars()
        labels = labels.set(labels.is_in(["", r"\N", *self.codes]), None)
        if self.are_numbers:
            labels = blanked(labels, labels.str.contains(MISSING.pattern))
        if not self.are_words and len(whole := labels.filter(labels.str.contains(_WHOLE))):
            self._zeros = whole[0].lstrip("-0123456789") if self._zeros is None else self._zeros
            labels = labels.str.replace(_WHOLE, "${1}" + self._zeros)
        return text if labels.equals(spellings) else text.replace(spellings, labels)
