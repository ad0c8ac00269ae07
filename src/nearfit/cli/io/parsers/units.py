"""What is written round a number: a currency, a percent sign, or an accountant's brackets."""

import re
from collections import Counter
from collections.abc import Sequence

import polars as pl

_SIGNS = "$¢-¥₠-⃀"
UNIT = f"[A-Z]{{0,2}}[{_SIGNS}]|%"

_IN_BRACKETS = r"^\(([\d.,\s'’]+)\)$"
_MARKED = re.compile(f"[(%{_SIGNS}]")
_BESIDE = re.compile(rf"^([-+−(]?)(?!%)(?:{UNIT})\s?|\s?(?:{UNIT})(\)?)$")


def without_unit(cell: str) -> str:
    """A cell without its unit, and without brackets round it."""
    if not _MARKED.search(cell):
        return cell
    return re.sub(_IN_BRACKETS, r"\1", _BESIDE.sub(r"\1\2", cell, count=1))


def usual_unit(cells: Sequence[str]) -> str:
    """The unit that is commonest among some cells, if any has one."""
    units = Counter(re.findall(UNIT, " ".join(cell for cell in cells if _BESIDE.search(cell))))
    return max(units, key=units.__getitem__, default="")


def stripped(text: pl.Series, marks: Sequence[str]) -> pl.Series:
    """The cells without any of the `marks` that stand before or after their numbers."""
    marks = sorted(filter(None, map(str.strip, marks)), key=len, reverse=True)
    if not marks:
        return text
    run = f"(?:{'|'.join(map(pl.escape_regex, marks))})+"
    return text.str.replace(rf"^([-+(]?){run}\s*", "$1").str.replace(rf"\s*{run}(\)?)$", "$1")


def with_minus(text: pl.Series) -> pl.Series:
    """The cells with (2.5) as -2.5. Beside minus signs, brackets must mean something else."""
    return text if text.str.starts_with("-").any() else text.str.replace(_IN_BRACKETS, "-$1")
