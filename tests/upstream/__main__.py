"""Run scikit-learn's and SciPy's installed tests, with nearfit's classes in place of their own.

`python -m tests.upstream [sklearn] [scipy] [pytest's options]`
"""

import os
import sys
from pathlib import Path

import pytest

MODULES = {
    "sklearn": [
        "sklearn.neighbors.tests.test_neighbors",
        "sklearn.neighbors.tests.test_graph",
        "sklearn.neighbors.tests.test_neighbors_pipeline",
        "sklearn.neighbors.tests.test_lof",
        "sklearn.impute.tests.test_knn",
    ],
    "scipy": ["scipy.spatial.tests.test_kdtree"],
}

os.environ.setdefault("SKLEARN_RUN_FLOAT32_TESTS", "1")  # or a third of its tests are skipped
libraries = [word for word in sys.argv[1:] if word in MODULES] or MODULES
modules = [module for library in libraries for module in MODULES[library]]
options = [word for word in sys.argv[1:] if word not in MODULES]
sys.exit(pytest.main(["-c", str(Path(__file__).with_name("pytest.ini")), *modules, *options]))
