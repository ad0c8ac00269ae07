"""The on-disk cache of compiled kernels.

Numba's own cache keeps a kernel stale when a callee in another file changes, lets concurrent
writers mix up its index, and runs whatever a damaged file holds. This one keeps one checksummed
file for each compilation, named after everything that shaped its code.
"""

import hashlib
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import numba
import numpy as np

from nearfit import __version__
from nearfit.core.files import atomic_writer
from nearfit.core.jit.numba_private.machine import processor, user_cache_folder

_SOURCE_ROOT = Path(__file__).parents[3]
_CHECKSUM_BYTES = 32

# Parsing every module would slow start-up, so imports are found by a pattern. A test checks that it
# finds all that a parser does at the top level. An import inside a function can reach a kernel
# only through a closure, which is part of the kernel's name.
_OWN_IMPORT = re.compile(r"\n(?:from|import) (nearfit[\w.]*)(?: import (\([^)]*|.*))?")


def digest(*parts: object) -> str:
    """A short name that stands for `parts`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


@cache
def scan_module(module: str) -> tuple[bytes, list[str]]:
    """The checksum of a module's text, and the modules of nearfit that it may import."""
    place = _SOURCE_ROOT.joinpath(*module.split("."))
    path = place / "__init__.py" if place.is_dir() else place.with_suffix(".py")
    text = path.read_text("utf-8") if path.is_file() else ""
    imports = []
    for home, names in _OWN_IMPORT.findall(f"\n{text}"):
        if home != "nearfit":  # which holds only the version and the public names
            imports.append(home)
        if _SOURCE_ROOT.joinpath(*home.split(".")).is_dir():
            imports += [f"{home}.{name}" for name in re.findall(r"\w+", names)]
    return hashlib.sha256(text.encode()).digest(), imports


@cache
def source_digest(module: str) -> str:
    """A name that changes with `module`, and with all that it imports from nearfit at any depth."""
    reached, waiting = set(), [module]
    while waiting:
        if (name := waiting.pop()) not in reached:
            reached.add(name)
            waiting += scan_module(name)[1]
    return digest(module, [(name, scan_module(name)[0]) for name in sorted(reached)])


@cache
def package_digest() -> str:
    """A name that changes with any module of nearfit."""
    paths = sorted(_SOURCE_ROOT.joinpath("nearfit").rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def cache_folder() -> Path:
    """Where this version of nearfit keeps compiled code."""
    return Path(numba.config.CACHE_DIR or user_cache_folder("nearfit"), f"nearfit-{__version__}")


class KernelFiles:
    """The files of one kernel. What cannot be read or written is simply compiled again."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _folder(self) -> Path:
        return cache_folder() / f"{self._name}.{_setting()}"

    def _path(self, key: object) -> Path:
        return self._folder() / f"{digest(key)}.nbc"

    def read(self, key: object) -> bytes | None:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return payload if hashlib.sha256(payload).digest() == checksum else None

    def write(self, key: object, payload: bytes) -> None:
        path = self._path(key)
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_writer(path, durable=False) as file:
                file.write(hashlib.sha256(payload).digest() + payload)


class HelperFiles(KernelFiles):
    """The files of one inlined helper, which spare a kernel's next variant from typing it again.

    A helper may be given types, and so code, from modules that it does not import. So any change
    to nearfit makes its files stale.
    """

    def _folder(self) -> Path:
        return cache_folder() / f"helpers.{digest(package_digest(), _setting())}"

    def _path(self, key: object) -> Path:
        return self._folder() / f"{self._name}.{digest(key)}.nbc"


def _setting() -> str:
    """What shapes machine code, apart from its source."""
    versions = sys.version, numba.__version__, np.__version__
    return digest(versions, numba.config.BOUNDSCHECK, processor())
