import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference_data():
    """The folder of other people's data (NIST, R, publishers' files), which is not shipped."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("NEARFIT_REFERENCE_DATA", default))
    if not folder.is_dir():
        pytest.skip("no reference data: set NEARFIT_REFERENCE_DATA to its folder")
    return folder
