import numpy as np
import pytest

from nearfit import InputError
from nearfit.core.inputs.checks import whole_number


@pytest.mark.parametrize("value", [3, np.uint8(3), np.array(3)])
def test_any_integer_is_a_whole_number(value):
    assert repr(whole_number(value, "k", 1)) == "3"


@pytest.mark.parametrize("value", [0, 2.0, "2", None, True, np.True_, np.array(2.5), np.array([2])])
def test_nothing_else_is(value):
    with pytest.raises(InputError, match="k must be a whole number of at least 1"):
        whole_number(value, "k", 1)
