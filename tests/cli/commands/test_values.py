import numpy as np
import pytest

import nearfit as nf
from nearfit.cli.commands.values import number_or_duration


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2.5", 2.5),
        ("1e3", 1000.0),
        ("7d", np.timedelta64(7, "D")),
        ("7 D", np.timedelta64(7, "D")),
        ("1h30min", np.timedelta64(90, "m")),
        ("0.1s", np.timedelta64(100, "ms")),
        ("100d1ns", np.timedelta64(100 * 86400 * 10**9 + 1, "ns")),
        ("52000w", np.timedelta64(52000, "W")),
    ],
)
def test_what_is_read(text, expected):
    found = number_or_duration(text, "--radius")
    assert found == expected and type(found) is type(expected)


@pytest.mark.parametrize("text", ["", "d", "5m", "1MS", "1y", "-7d", "7d3", "7,5d", "9" * 20 + "w"])
def test_what_is_refused(text):
    with pytest.raises(nf.InputError, match="--radius"):
        number_or_duration(text, "--radius")
