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


def test_the_same_holds_without_fma_and_so_do_fits():
    generic = {"NUMBA_CPU_NAME": "generic", "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-FMA4,-AVX2"}
    subprocess.run([sys.executable, "-m", __spec__.name], env=os.environ | generic, check=True)


if __name__ == "__main__":
    test_products_are_exact_up_to_the_largest_float()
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
