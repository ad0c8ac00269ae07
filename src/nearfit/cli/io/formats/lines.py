"""Reading text in blocks of whole lines, so that memory does not grow with the file."""

import codecs
import io
import re
from collections import deque
from collections.abc import Sequence
from typing import BinaryIO

from nearfit.cli.io.dialect import Dialect
from nearfit.cli.io.parsers.appearance import HEAD_ROWS
from nearfit.core.errors import InputError

FIRST_BLOCK = 1 << 18
LONGEST_ROW = 1 << 23
"""Bytes. A longer line is refused, since it is more likely not a table at all."""

QUOTED = r'(?<![^\s,;|])"(?:[^"]++|"")*+"'
"""A cell in quotes. A quote inside a word, as in 5" pipe, opens none."""

_COMMENT = re.compile(r"(%|//|!|;|\*)(\s|\1|$)")


def read_block(stream: BinaryIO, size: int) -> bytes:
    """About `size` bytes of whole lines, which do not end inside quotes."""
    parts = [stream.read(size), stream.readline(LONGEST_ROW)]
    if len(parts[1]) == LONGEST_ROW:
        if b"\r" not in parts[1]:
            raise InputError(f"it has a line of over {LONGEST_ROW >> 20} MiB; give each row a line")
        parts.append(stream.readline())  # these lines end in a carriage return alone
    quotes = sum(part.count(b'"') for part in parts if b'"' in part)
    room = LONGEST_ROW
    while quotes % 2 and room > 0 and (line := stream.readline(LONGEST_ROW)):
        parts.append(line)
        quotes += line.count(b'"')
        room -= len(line)
    block = b"".join(parts)
    if b"\r" not in block or block.count(b"\r") == block.count(b"\r\n"):
        return block
    return re.sub(rf"({QUOTED})|\r+\n|\r".encode(), lambda found: found[1] or b"\n", block)


class TextLines:
    """The lines that --skip and --lines leave, with the mark of every comment changed to #.

    `head` holds the first of them, and `read` gives the rest. `above` holds the last of the skipped
    lines that might be a header with the `wanted` columns.
    """

    def __init__(self, stream: BinaryIO, wanted: Sequence[str], dialect: Dialect) -> None:
        self._stream, self._left, self._mark = stream, dialect.last_line, ""
        self.above = deque[str](maxlen=HEAD_ROWS)
        names = [name.strip().casefold() for name in ",".join(wanted).split(",")]
        name = next((name for name in names if not name.isdecimal()), "")
        head, to_skip = list[bytes](), dialect.skipped
        block = self.read(FIRST_BLOCK).removeprefix(codecs.BOM_UTF8)
        while block:
            lines = io.BytesIO(block).readlines()
            skipped = (line.decode(errors="replace") for line in lines[:to_skip])
            self.above.extend(line for line in skipped if name in line.casefold())
            head += lines[to_skip:]
            to_skip = max(to_skip - len(lines), 0)
            block = self.read(FIRST_BLOCK) if len(head) < HEAD_ROWS else b""
        self._mark = dialect.comment or _leading_mark(head)
        self.head = io.StringIO(self._with_hashes(b"".join(head)).decode()).readlines()

    def read(self, size: int) -> bytes:
        """About `size` bytes of the next lines, or none at the end."""
        if self._left is None:
            return self._with_hashes(read_block(self._stream, size))
        block = read_block(self._stream, size) if self._left > 0 else b""
        self._left -= (count := block.count(b"\n"))
        if self._left <= 0:
            block = b"".join(io.BytesIO(block).readlines()[: self._left + count])
        return self._with_hashes(block)

    def _with_hashes(self, block: bytes) -> bytes:
        if not self._mark or self._mark.encode() not in block:
            return block
        comment = rf"(?m)({QUOTED})|^ *(?:{re.escape(self._mark)})+ ?(.*)".encode()
        # The text keeps its place, since names in a comment may stand over their columns.
        return re.sub(
            comment, lambda it: it[1] or b"# ".ljust(it.start(2) - it.start()) + it[2], block
        )


def _leading_mark(head: list[bytes]) -> str:
    """The mark of a block of comments that opens the file, if it is a usual one."""
    found = (_COMMENT.match(line.decode(errors="replace")) for line in head[:10_000])
    marks = [each[1] if each else "" for each in found]
    # One such line may be a header, as in "% change,year", and a file of them is a table.
    return marks[0] if len(marks) > 2 and marks[0] == marks[1] and "" in marks else ""
