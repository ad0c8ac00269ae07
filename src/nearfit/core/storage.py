"""The file format of saved indexes, fits and smooths.

    magic (8 bytes) | format, header length (uint32 each) | header (JSON) | arrays | CRC-32

The header holds the object's kind, its state, and each array's type, shape and offset. Arrays start
on multiples of 64 bytes, so that they can be mapped. Numbers are little-endian. Nothing in a file
is ever run.
"""

import json
import mmap
import os
import struct
import zlib
from pathlib import Path
from typing import Any, Literal

import numpy as np

from nearfit.core.arrays import Array
from nearfit.core.errors import InputError
from nearfit.core.files import PathLike, atomic_writer

FORMAT = 2

State = dict[str, Any]
"""Nested dicts and lists of None, booleans, numbers, strings and plain NumPy arrays."""

MAGIC = b"\x89nearfit"
_PREFIX = struct.Struct("<8sII")
_CHECKSUM = struct.Struct("<I")
_ALIGNMENT = 64
_MAPPED_FROM = 1 << 20  # bytes; smaller files are read, so that they hold no file open
_BLOCK = 1 << 20


def _padding(size: int) -> bytes:
    return bytes(-size % _ALIGNMENT)


def write(path: PathLike, kind: str, state: State) -> None:
    """Save `state` under `path`, whole or not at all."""
    blocks: list[Any] = []
    size = 0

    def place(array: Any) -> Any:
        nonlocal size
        if isinstance(array, np.generic):
            return array.item()
        if not isinstance(array, np.ndarray) or array.dtype.hasobject:
            raise InputError(f"cannot save {type(array).__name__} objects as data; use pickle")
        array = array.astype(array.dtype.newbyteorder("<"), copy=False)
        order: Literal["C", "F"] = "F" if np.isfortran(array) else "C"
        offset, padding = size, _padding(array.nbytes)
        blocks.extend([array.ravel(order).view(np.uint8), padding])
        size += array.nbytes + len(padding)
        return {"$array": [array.dtype.str, array.shape, order, offset]}

    header = json.dumps({"kind": kind, "state": state}, default=place).encode()
    start = _PREFIX.pack(MAGIC, FORMAT, len(header)) + header
    with atomic_writer(path) as file:
        checksum = 0
        for block in [start, _padding(len(start)), *blocks]:
            file.write(block)
            checksum = zlib.crc32(block, checksum)
        file.write(_CHECKSUM.pack(checksum))


def read(path: PathLike) -> tuple[str, State, int]:
    """The kind, state and format of a file. Arrays are read-only, and mapped if they are large."""
    with Path(path).open("rb") as file:
        size = os.fstat(file.fileno()).st_size  # by now, `path` may name a newer file
        prefix = file.read(_PREFIX.size)
        if not MAGIC.startswith(prefix[: len(MAGIC)]):
            raise InputError(f"{path} is not a file saved by nearfit")
        damaged = InputError(f"{path} is cut short or damaged; restore it or save it again")
        if size < _PREFIX.size + _CHECKSUM.size:
            raise damaged
        _, version, header_size = _PREFIX.unpack(prefix)
        if version > FORMAT:
            raise InputError(
                f"{path} has format {version}, newer than this nearfit's {FORMAT}; upgrade nearfit"
            )
        checksum = zlib.crc32(prefix)
        while (left := size - _CHECKSUM.size - file.tell()) > 0:
            checksum = zlib.crc32(file.read(min(left, _BLOCK)), checksum)
        if file.read() != _CHECKSUM.pack(checksum):
            raise damaged
        file.seek(0)
        is_large = size >= _MAPPED_FROM
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if is_large else file.read()
    header_end = _PREFIX.size + header_size
    arrays_start = header_end + len(_padding(header_end))

    def restore(entry: dict[str, Any]) -> dict[str, Any] | Array:
        if entry.keys() != {"$array"}:
            return entry
        dtype, shape, order, offset = entry["$array"]
        if np.dtype(dtype).hasobject:
            raise damaged
        return np.ndarray(shape, dtype, content, arrays_start + offset, order=order)

    try:
        header = json.loads(content[_PREFIX.size : header_end], object_hook=restore)
        return header["kind"], header["state"], version
    except (ValueError, TypeError, KeyError) as error:
        raise damaged from error
