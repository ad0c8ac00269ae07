"""The array types of annotations, arrays as kernels want them, and offsets into arrays."""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Array = NDArray[Any]

_CACHE_LINE = 64  # bytes


def read_only(array: Array) -> Array:
    """A view that cannot be written to.

    Numba compiles a kernel anew for read-only input, which frames and mapped files give. Passing
    all input this way keeps to one compilation.
    """
    view = array.view()
    view.setflags(write=False)
    return view


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    return _aligned(np.zeros, shape, dtype)


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Like `aligned_zeros`, for an array that will be written before it is read."""
    return _aligned(np.empty, shape, dtype)


def _aligned(allocate: Callable[..., Array], shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = allocate(size + _CACHE_LINE, np.uint8)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % _CACHE_LINE
    return np.ndarray(shape, dtype, memory, start)


def offsets_of(counts: Array | list[int]) -> Ints:
    """Where each of a series of runs starts, and where the last one ends."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.add.accumulate(counts, out=offsets[1:])
    return offsets


def concatenated_ranges(starts: Ints, lengths: Ints) -> Ints:
    """`range(start, start + length)` for each start and length, one after another."""
    positions: Ints = (starts + lengths - lengths.cumsum()).repeat(lengths)
    positions += np.arange(len(positions))
    return positions


def ordinals(values: Array) -> Ints:
    """Integers in the order of int64 or float64 values. Adjacent floats differ by 1."""
    if values.dtype.kind != "f":
        return values
    bits: Ints = values.view(np.int64)
    return np.where(bits < 0, -(bits & (2**63 - 1)), bits)
