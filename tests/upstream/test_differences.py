from pathlib import Path

import pytest

from tests.upstream.differences import DIFFERENCES

DOCS = Path(__file__).parents[2] / "docs/drop-ins"


@pytest.mark.parametrize("row", DIFFERENCES)
def test_each_expected_failure_is_a_row_of_the_manual(row):
    pages = ((DOCS / page).read_text("utf-8") for page in ("scikit-learn.md", "scipy.md"))
    assert any(f"\n| {row} |" in page for page in pages)
