"""Every float16 is read exactly, with the processor's instruction and without."""

import os
import subprocess
import sys

import numpy as np

from nearfit.core.jit.decorators import kernel
from nearfit.core.simd import LANES, for_kernel, load, store, widen


@kernel
def read(halves, by_vector, by_item):
    for at in range(0, halves.size, LANES):
        store(by_vector, at, widen(load(halves, at)))
    for at in range(halves.size):
        by_item[at] = widen(halves[at])


def test_every_half():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    found = np.empty((2, 2**16))
    read(for_kernel(halves), *found)
    with np.errstate(invalid="ignore"):
        expected = np.float64([halves, halves])
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found), np.signbit(expected))


def test_every_half_on_a_plain_processor():
    script = "from tests.core.simd.test_halves import test_every_half; test_every_half()"
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
