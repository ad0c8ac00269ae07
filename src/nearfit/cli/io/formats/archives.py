"""Compressed files and archives, of which one file is the table."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import Any

from nearfit.cli.terminal.console import listed
from nearfit.core.errors import InputError

DAMAGE = (
    gzip.BadGzipFile,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
    EOFError,
)
"""What reading a damaged one raises."""

_COMPRESSIONS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d1AY&SY": bz2, rb"\xfd7zXZ": lzma}
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "content.xml"}
# Files that only accompany the data. One such as licences.csv may be the data itself.
_BESIDE_THE_DATA = re.compile(
    r"(?i)__MACOSX/|(.*/)?(\.[^/]*|(readme|licen[cs]e)[^/.]*(\.(txt|md|rst|pdf|html?|docx?))?)$"
)


def decompressed(stream: Any) -> Any | None:
    """A stream of the unpacked content, or None if `stream` is not compressed."""
    for magic, module in _COMPRESSIONS.items():
        if re.match(magic, stream.peek(16)):
            return buffered(module.open(stream).read)
    return None


def is_archive(start: bytes) -> bool:
    """Whether these first bytes are those of a zip or a tar. A workbook is a zip too."""
    return start.startswith(b"PK\x03\x04") or start[257:263] in (b"ustar\0", b"ustar ")


def with_random_access(stream: Any) -> Any:
    """A file that can seek. What comes through a pipe or a decompressor is read into memory."""
    is_file = isinstance(stream.raw, io.FileIO) and stream.seekable()
    return stream.raw if is_file else io.BytesIO(stream.read())


def member(file: Any, asked: str | None) -> tuple[Any, str] | None:
    """The only file in an archive, or the one `asked` for, and its name. None for a workbook."""
    file.seek(0)
    is_zip = file.read(2) == b"PK"
    file.seek(0)
    if not is_zip:
        tar: Any = tarfile.TarFile(fileobj=file)
        name = _chosen([each.name for each in tar if each.isfile()], asked)
        return buffered(tar.extractfile(name).read), name
    archive = zipfile.ZipFile(file)
    if _WORKBOOK_MEMBERS & set(archive.namelist()):
        return None
    name = _chosen([each.filename for each in archive.infolist() if not each.is_dir()], asked)
    try:
        return buffered(archive.open(name).read), name
    except RuntimeError as error:  # a password, or a method that Python lacks
        raise InputError(f"it cannot be unpacked here ({error}); unpack it first") from None


def _chosen(names: Sequence[str], asked: str | None) -> str:
    """The file that is asked for, with or without its folder and suffix, or else the only table."""
    matches = [n for n in names if asked in (n, PurePosixPath(n).name, PurePosixPath(n).stem)]
    tables = [name for name in names if not _BESIDE_THE_DATA.match(name)] or names
    for candidates in [name for name in names if name == asked], matches if asked else tables:
        if len(candidates) == 1:
            return candidates[0]
    choices = listed([repr(name) for name in tables], 10) or "no file"
    raise InputError(f"it is an archive of {choices}; name one with --member")


def buffered(read: Callable[[int], bytes]) -> Any:
    """A stream of what `read(size)` gives, whose first bytes can be looked at with `peek`."""
    return io.BufferedReader(_RawStream(read))


class _RawStream(io.RawIOBase):
    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            chunk = self._read(len(buffer))
        except OSError as error:  # bz2 has no narrower type
            raise InputError(f"it cannot be read ({error})") from None
        memoryview(buffer)[: len(chunk)] = chunk
        return len(chunk)
