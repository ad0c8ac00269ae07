"""What a parser raises for a cell. The table adds its place in the file."""

import polars as pl


class BadCell(Exception):
    """What is wrong with the cell in a batch's `row`, in words that follow its value."""

    def __init__(self, row: int, problem: str) -> None:
        self.row, self.problem = row, problem


class AmbiguousCell(BadCell):
    """A cell that can be read in two ways, unless later rows settle it."""


def first_row(mask: pl.Series) -> int:
    """The first row where `mask`, which holds somewhere, is true."""
    return int(mask.arg_true()[0])


def refuse_cells(mask: pl.Series, problem: str, fault: type[BadCell] = BadCell) -> None:
    """Raise for the first cell where `mask` holds, if there is one."""
    if mask.any():
        raise fault(first_row(mask), problem)


def refuse_values(mask: pl.Series, problem: str) -> None:
    """The same, for a cell that --na could drop."""
    refuse_cells(mask, f"{problem}; correct it, or count it as missing with --na")
