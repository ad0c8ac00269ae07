"""Arrays and cells of types that are converted on the way in."""

import numpy as np
import pytest

from tests.cli.io.tables import read


@pytest.mark.parametrize("dtype", ["f2", "longdouble", "M8[D]", "M8[s]"])
def test_arrays_of_types_that_polars_lacks(dtype, nearfit):
    np.save("a.npy", np.array([0, 1, 3]).astype(dtype))
    step = 1 / 86_400 if dtype == "M8[s]" else 1
    assert nearfit("nearest a.npy").column("distance") == [step, step, 2 * step]


def test_an_array_that_is_no_table():
    np.save("a.npy", np.zeros((2, 2, 2)))
    with pytest.raises(ValueError, match=r"shape \(2, 2, 2\); save a table"):
        read("a.npy", "1")


def test_hashes_with_and_without_a_sign(nearfit, save):
    command = "nearest data.csv --metric hamming --metric-option packed=true"
    save(f"hash\n-1\n{2**64 - 2}\n1\n0\n")
    assert nearfit(command).column("row") == [1, 0, 3, 2]
    save("hash\n1\n2.5\n")
    assert "line 3: '2.5'" in nearfit(command).error
