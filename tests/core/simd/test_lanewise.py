"""What takes the place of instructions that a processor lacks."""

import os
import subprocess
import sys
from fractions import Fraction

import numpy as np

import nearfit as nf
from nearfit.core import doubledouble as dd
from nearfit.core import simd
from nearfit.core.jit.decorators import kernel
from tests.polynomial.oracles import ExactFit, powers
from tests.polynomial.problems import problem

LARGEST = np.finfo(float).max


@kernel
def apply(a, b, out):
    for i in range(0, len(a), simd.LANES):
        simd.store(out, (0, i), dd.two_product(simd.load(a, i), simd.load(b, i))[1])
        simd.store(out, (1, i), simd.rint(simd.load(a, i)))
    for i in range(len(a)):
        out[2, i] = simd.fma(a[i], b[i], -(a[i] * b[i]))


def test_products_are_exact_up_to_the_largest_float():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 4000)) * 2.0 ** rng.integers(-60, 60, (2, 4000))
    a[:8] = LARGEST, -LARGEST, 1 - 2**-53, 1e308, 2.5, -0.5, 1.5e-320, 2.0**52 + 1
    b[:8] = 1 - 2**-53, 0.3, LARGEST, 1.7, 1, 1, 1e300, 2.0**53 - 1
    out = np.empty((3, len(a)))
    apply(a, b, out)
    errors = [Fraction(u) * Fraction(v) - Fraction(u * v) for u, v in zip(a, b, strict=True)]
    assert list(map(Fraction, out[0])) == list(map(Fraction, out[2])) == errors
    assert out[1].tobytes() == np.rint(a).tobytes()


@kernel
def add_products(a, b, c, out):
    for i in range(len(a)):
        out[i] = simd.fma(a[i], b[i], c[i])


def test_fma_rounds_once_where_the_sum_cancels_only_the_leading_bits():
    rng = np.random.default_rng(0)
    a, b = 1 - rng.integers(1, 2 ** rng.integers(1, 30, (2, 2000))) * 2.0**-53  # long runs of ones
    c, out = 40 - (a * b + 40), np.empty(len(a))  # as in a running sum
    add_products(a, b, c, out)
    exact = (Fraction(u) * Fraction(v) + Fraction(w) for u, v, w in zip(a, b, c, strict=True))
    assert out.tolist() == list(map(float, exact))


def test_rows_on_a_line_through_zero_leave_nothing():
    x = np.random.default_rng(0).random((9, 500))
    fits = [nf.fit(column, -4 * column, 2) for column in x.T]
    assert {(*fit.coef, fit.rms) for fit in fits} == {(0, -4, 0, 0)}


def test_the_same_holds_without_fma_and_so_do_fits():
    generic = {"NUMBA_CPU_NAME": "generic", "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-FMA4,-AVX2"}
    subprocess.run([sys.executable, "-m", __spec__.name], env=os.environ | generic, check=True)


if __name__ == "__main__":
    test_products_are_exact_up_to_the_largest_float()
    test_fma_rounds_once_where_the_sum_cancels_only_the_leading_bits()
    test_rows_on_a_line_through_zero_leave_nothing()
    assert "fma" not in apply.inspect_asm(apply.signatures[0])
    for x, y, terms, errors in map(problem, range(60)):
        try:
            exact = ExactFit(x, y, terms, **errors)
        except ZeroDivisionError:
            continue
        exact.check_coefficients(
            (fit := nf.fit(x, y, terms=terms, **errors)).coef[list(map(fit.terms.index, terms))]
        )
    x, y = np.arange(6), np.array([0, 0, 1e-200, 0, 0, 1]) * LARGEST
    ExactFit(x, y, powers(1)).check_coefficients(nf.fit(x, y, 1).coef)
