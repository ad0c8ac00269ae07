import gc

import numba
import numpy as np
import pytest

from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import primitive


def test_a_users_function_is_compiled_as_ever_between_kernels():
    def settings():
        return {name: value for name, value in vars(numba.config).items() if name.isupper()}

    def least(values):
        return min(values[0], values[1]) + values[2]

    before, values = settings(), np.array([3.0, 2.0, 5.0])
    assert kernel(lambda values: min(values[0], values[1]))(values) == 2
    theirs = numba.njit(lambda values: (values * 2 + min(values[0], values[1]))[1:])
    assert list(theirs(values)) == [6, 12]
    assert numba.njit(fastmath=True)(least)(values) == 7
    ours = kernel(least)
    assert ours(values) == 7
    assert "fadd fast" not in ours.inspect_llvm(ours.signatures[0])
    assert settings() == before


@pytest.mark.parametrize("is_running", [True, False])
def test_the_collector_is_left_as_it_was_even_by_a_failure(is_running):
    (gc.enable if is_running else gc.disable)()
    try:
        assert kernel(lambda: 1)() == 1
        with pytest.raises(numba.TypingError):
            kernel(lambda: (1).missing)()
        assert gc.isenabled() == is_running
    finally:
        gc.enable()


def test_helpers_may_raise_and_hold_closures():
    @inline
    def checked(value):
        def doubled():
            return 2 * value

        if value < 0:
            raise ValueError("negative")
        return doubled()

    entry = kernel(lambda value: checked(value) + 1)
    assert entry(3) == 7
    with pytest.raises(ValueError, match="negative"):
        entry(-1)


def test_a_helper_can_print(capsys):
    @inline
    def shown(value):
        print(value)

    for step in 1, 2:
        kernel(lambda value, step: shown(value + step))(1.5, step)
    assert capsys.readouterr().out == "2.5\n3.5\n"


def test_variants_are_named_after_all_that_they_hold():
    def adding(step):
        def formula():
            return step

        @primitive
        def operation(typing):
            return numba.int64(), lambda context, *_: context.get_constant(numba.int64, formula())

        operations = (operation,)
        return inline(lambda: operations).py_func.__qualname__

    assert adding(1) == adding(1) != adding(2)
