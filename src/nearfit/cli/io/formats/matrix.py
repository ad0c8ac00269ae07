"""Sparse matrices, as `scipy.sparse.save_npz` writes them."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

from nearfit.core.errors import InputError

_MEMBERS = {"format.npy", "shape.npy", "data.npy"}


def is_matrix(path: str | None) -> bool:
    """Whether a file holds one. A pipe is not looked into, since that would empty it."""
    try:
        if path in (None, "-") or not Path(path).is_file():
            return False
        with zipfile.ZipFile(path) as archive:
            return set(archive.namelist()) >= _MEMBERS
    except (OSError, zipfile.BadZipFile):  # the reader of tables says what is wrong
        return False


def read_matrix(path: str) -> Any:
    from scipy import sparse

    try:
        matrix = sparse.load_npz(path)
        if hasattr(matrix, "check_format"):  # or a wrong index could crash a conversion
            matrix.check_format(full_check=True)
    except (ValueError, KeyError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is a damaged sparse matrix ({error}); save it again") from None
    return matrix if matrix.ndim > 1 else matrix.reshape((-1, 1))
