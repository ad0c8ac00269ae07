"""Rows that come through a merge or a shuffle, and so are in another order each time."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from nearfit.core.errors import InputError, Name
from nearfit.dask.partitions import dimensions, is_lazy_frame, is_partitioned

_UNORDERED_SHUFFLE = re.compile("diskshuffle-|p2pshuffle-|hashjoinp2p-")


def refuse_separate_shuffles(columns: Mapping[str, Any]) -> None:
    """Refuse to pair shuffled rows by position with any that are not from the same shuffle.

    A frame's columns share one shuffle. An array made from a column gets a shuffle of its own.
    """
    per_row = {name: values for name, values in columns.items() if dimensions(values)}
    if all(map(is_lazy_frame, per_row.values())):
        return
    shuffles = {name: _shuffles(values) for name, values in per_row.items()}
    for (first, own), (second, other) in pairwise(shuffles.items()):
        if own != other:
            raise InputError(
                Name(second),
                " and ",
                Name(first),
                " come through separate shuffles, so their rows may not be in one order; pass the "
                "frame's columns without .values, .to_dask_array() or .compute(), or persist the "
                "frame first",
            )


def refuse_shuffled(arguments: Mapping[str, Any]) -> None:
    """Refuse shuffled rows where an answer is about their positions."""
    for name, values in arguments.items():
        if _shuffles(values):
            raise InputError(
                Name(name),
                " comes through a shuffle, so its rows have no lasting positions; persist the "
                "frame first, or write it to files and read those",
            )


def _shuffles(values: Any) -> set[str]:
    """The names of the shuffles behind a collection that give rows in the order they arrive."""
    if not is_partitioned(values):
        return set()
    names = {key[0] for key in values.__dask_graph__() if isinstance(key, tuple)}
    return {name for name in names if _UNORDERED_SHUFFLE.match(name)}
