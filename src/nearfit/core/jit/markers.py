"""Remembering, beside the compiled code, that this machine has needed some code before."""

from functools import cache

from nearfit.core.jit.cache import KernelFiles, source_digest


class Marker:
    """A flag that outlasts the process, wherever the cache can be written."""

    def __init__(self, key: object) -> None:
        self._files, self._key, self._is_set = KernelFiles("needed"), key, False

    def is_set(self) -> bool:
        self._is_set = self._is_set or self._files.read(self._key) is not None
        return self._is_set

    def set(self) -> bool:
        """Set the flag, and return whether it was set already."""
        if not (was_set := self.is_set()):
            self._is_set = True
            self._files.write(self._key, b"")
        return was_set


@cache
def marker(module: str, variant: object) -> Marker:
    """The flag for one variant of a module's kernels. It is cleared when they are outdated."""
    return Marker((source_digest(module), variant))
