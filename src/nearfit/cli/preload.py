"""Importing the library while Polars parses a file, which needs no GIL."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import nearfit as nf

_SWITCH_INTERVAL = 1e-4  # seconds; by default, each call of Polars would wait 5 ms to return


@contextmanager
def preloading(name: str) -> Iterator[None]:
    """Load one of nearfit's public names during a block that must not itself import Numba."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL)
    try:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(getattr, nf, name)
            yield
    finally:
        sys.setswitchinterval(interval)
