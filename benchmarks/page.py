"""Writing docs/benchmarks.md."""

import platform
import re
import textwrap
from functools import cache
from importlib.metadata import version
from pathlib import Path

from benchmarks.harness import THREADS

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
LIBRARIES = """numpy numba scipy scikit-learn scikit-learn-intelex faiss-cpu pykdtree napf rapidfuzz
pandas polars polars-ols statsmodels fastloess fastlowess scikit-misc vesin sp_matmul_rs
sparse_dot_topn symscan gower dtaidistance fpsim2 kdepy r2py-kernsmooth"""

INTRODUCTION = """# Benchmarks

This page is written by:

```sh
pip install ".[bench]"
python -m benchmarks --write    # about 40 minutes; name suites to run fewer
```

Each row times nearfit and its peers in one run, on the same seeded data and number of threads, and
checks that their answers agree. A time is the best of the runs that fit in about a second, after
two that load nearfit's compiled code; a peer that takes over five seconds runs once. The ratio
is the fastest peer's time over nearfit's, so below 1× is a loss.
"""


@cache
def setting():
    """The machine and the libraries, which are the same for every table of the page."""
    import numpy  # noqa: F401 (which loads its BLAS)
    from llvmlite.binding import get_host_cpu_features, get_host_cpu_name
    from threadpoolctl import threadpool_info

    features = get_host_cpu_features()
    vectors = "AVX-512" if features.get("avx512f") else "AVX2" if features.get("avx2") else "no AVX"
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    blas = f", with OpenBLAS's {' and '.join(sorted(kernels))} kernels" * bool(kernels)
    machine = f"{THREADS} threads of a {get_host_cpu_name()} processor ({vectors}){blas}"
    python = f"{platform.system()} and Python {platform.python_version()}"
    versions = ", ".join(f"{name} {version(name)}" for name in LIBRARIES.split())
    text = f"Measured on {machine}, under {python}, with {versions}."
    return textwrap.fill(text, 100, break_on_hyphens=False)


def sections():
    """The page's tables by suite, or none if they were measured in another setting."""
    head, *parts = re.split(r"<!-- (\w+) -->", PAGE.read_text("utf-8"))
    return dict(zip(parts[::2], parts[1::2], strict=True)) if setting() in head else {}


def _link(section):
    title = section.strip().partition("\n")[0].removeprefix("## ")
    anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
    return f"- [{title}](#{anchor})"


def update(name, section, order):
    """Replace one suite's section, and keep the others."""
    known = sections() | {name: section}
    names = [each for each in order if each in known]
    contents = "\n".join(_link(known[each]) for each in names)
    body = [f"<!-- {each} -->\n{known[each].strip()}" for each in names]
    PAGE.write_text("\n\n".join([INTRODUCTION.strip(), setting(), contents, *body]) + "\n", "utf-8")
