"""Reading `by` and `query_by` as codes that are equal where the labels are."""

from typing import Any

import numpy as np

from nearfit.core.arrays import Ints
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.factorize import shared_codes
from nearfit.neighbours.collector.constraints import as_labels


def read_labels(by: Any, query_by: Any, ids: int, queries: int) -> tuple[Ints, Ints]:
    """Codes from 0 up, or MISSING, for the points and for the queries."""
    is_one = isinstance(query_by, str | bytes) or not hasattr(query_by, "__len__")
    codes, theirs = shared_codes(by=as_labels(by), query_by=as_labels(query_by))
    theirs = np.repeat(theirs, queries) if is_one else theirs
    for name, coded, count in (("by", codes, ids), ("query_by", theirs, queries)):
        if len(coded) != count:
            raise InputError(Name(name), f" must hold {count} labels, one a row, not {len(coded)}")
    return codes, theirs
