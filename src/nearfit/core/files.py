"""Writing a file so that it appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]


def _descriptor_named(path: Path) -> int | None:
    """The open stream that a path such as /dev/stdout stands for, if any."""
    for _ in range(8):  # follow a few links; they might form a loop
        if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


@contextmanager
def atomic_writer(path: PathLike, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` once the block has ended without an error.

    Unless it is `durable`, a power cut may leave the file damaged.
    """
    if (descriptor := _descriptor_named(Path(path))) is not None:
        with os.fdopen(os.dup(descriptor), "wb") as file:  # goes on from where the stream stands
            yield file
        return
    if Path(path).exists() and not Path(path).is_file():  # a pipe or device cannot be replaced
        with Path(path).open("wb") as file:
            yield file
        return
    target = Path(path).resolve()
    draft = target.with_name(f".nearfit-{os.urandom(6).hex()}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(draft)):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        if draft.exists():
            draft.unlink()
