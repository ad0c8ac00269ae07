"""Opening a file of any format, which its first bytes tell, so that standard input works too."""

import codecs
import io
import re
from collections.abc import Sequence
from typing import Any

from nearfit.cli.io.dialect import Dialect
from nearfit.cli.io.formats import archives, binary, records
from nearfit.cli.io.formats.delimited import open_delimited, open_words
from nearfit.cli.io.source import TableSource
from nearfit.core.errors import InputError

_EXPORT = "export the table as CSV or Parquet"
_NOT_READ = {
    rb"\x89nearfit": "a saved index, fit or smooth; give the table that it was made from",
    rb"ply\r?\nformat ": f"a PLY point cloud; {_EXPORT}",
    rb"LASF.{0,4}\0": f"a LAS point cloud; {_EXPORT}",
    rb"<stata_dta>|[n-s][\x01\x02]\x01\0": f"a Stata file; {_EXPORT}",
    rb"\$FL[23]@": f"an SPSS file; {_EXPORT}",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": f"a SAS file; {_EXPORT}",
    rb"(RD[AX][23]\n)?X\n\0\0\0": f"one of R's own files; {_EXPORT}",
    rb"MATLAB \d\.\d MAT": f"a MATLAB file; {_EXPORT}",
    rb"\x89HDF|CDF[\x01\x02\x05]": f"an HDF5 or NetCDF file; {_EXPORT}",
    rb"SQLite format 3\0": f"an SQLite database or a GeoPackage; {_EXPORT}",
    rb"\0\0\x27\x0a": "a shapefile; export its points as GeoJSON or CSV",
    rb"\x80[\x02-\x05]": f"a Python pickle, which could run code; {_EXPORT}",
    rb'\s*\[\s*\[\s*[-\d"]': f"a list of lists, as in JSON; {_EXPORT}",
    rb"%PDF-\d": f"a PDF; {_EXPORT}",
    rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd": "a 7-Zip, RAR or Zstandard file; unpack it first",
    rb"(?s)(\xef\xbb\xbf)?\s*(<\?xml.*)?<gpx": "a GPX file; export its points as GeoJSON or CSV",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|kml|table)[ >]": f"XML or a web page; {_EXPORT}",
}


def open_source(stream: Any, wanted: Sequence[str], dialect: Dialect, words: bool) -> TableSource:
    """The table in a buffered binary `stream`. With `words`, text has one word to a line."""
    if (inner := archives.decompressed(stream)) is not None:
        return open_source(inner, wanted, dialect, words)
    start = stream.peek(512)
    if archives.is_archive(start) or start.startswith(b"\xd0\xcf\x11\xe0"):
        file = archives.with_random_access(stream)
        if archives.is_archive(start) and (member := archives.member(file, dialect.member)):
            source = open_source(member[0], wanted, dialect, words)
            source.assumptions.insert(0, f"the archive's {member[1]!r}")
            source.options_used = *source.options_used, "member"
            return source
        from nearfit.cli.io.formats.workbook import open_workbook

        file.seek(0)
        return open_workbook(file.read(), wanted, dialect)
    if start.startswith(b"PAR1"):
        return _whole(binary.open_parquet(archives.with_random_access(stream)), dialect)
    if start.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")):
        return _whole(binary.open_arrow(stream.read()), dialect)
    if start.startswith(b"\x93NUMPY"):
        return _whole(binary.open_array(stream.read()), dialect)
    for magic, what in _NOT_READ.items():
        if re.match(magic, start):
            raise InputError(f"it is {what}")
    is_utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if dialect.encoding or is_utf16:
        text = io.TextIOWrapper(stream, dialect.encoding or "utf-16")
        # A character takes at most 4 bytes in UTF-8.
        stream = archives.buffered(lambda size: text.read(size // 4).encode())
    source = open_words(stream, dialect) if words else _open_text(stream, wanted, dialect)
    source.options_used = *source.options_used, "encoding"
    return source


def _open_text(stream: Any, wanted: Sequence[str], dialect: Dialect) -> TableSource:
    text = stream.peek(4096)[:4096].removeprefix(codecs.BOM_UTF8)
    # JSON below a comment is still taken for JSON, so that the error names the comment's line.
    start = b"".join(re.sub(rb"\A(\s*(#|//|```).*\n)+", b"", text).split())
    if re.match(rb'\{(".*)?("type":"FeatureCollection"|"features":\[\{.*"geometry")', start):
        return _whole(records.open_features(stream.read()), dialect)
    if start.startswith(b'{"'):
        return _whole(records.open_objects(stream, wanted), dialect)
    if start.startswith(b'[{"'):
        return _whole(records.open_records(stream.read()), dialect)
    return open_delimited(stream, wanted, dialect)


def _whole(source: TableSource, dialect: Dialect) -> TableSource:
    if dialect.lines:
        raise InputError("--lines is for delimited text and workbooks; select rows with --where")
    return source
