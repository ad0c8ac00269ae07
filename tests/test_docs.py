"""The examples in the manual run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from importlib.metadata import metadata
from importlib.util import find_spec
from pathlib import Path

import pytest

import nearfit

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
INSTALLED = Path(nearfit.__file__).parent / "manual"
EXTRAS = "imblearn", "umap"


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", list(filter(examples, PAGES)), ids=lambda page: str(page.relative_to(ROOT))
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    namespace = {"__name__": "example"}
    for number, example in enumerate(examples(page), 1):
        if not any(f"from {package}" in example for package in EXTRAS):
            exec(compile(example, f"{page.name}, example {number}", "exec"), namespace)


@pytest.mark.parametrize("package", EXTRAS)
def test_recipes_that_need_another_package(package):
    """In a process of its own, where UMAP may run as Python rather than compile for a minute."""
    if not find_spec(package):
        pytest.skip(f"{package} comes with the extra `recipes`")
    imports, *recipes = examples(ROOT / "docs/recipes/neighbours.md")
    (recipe,) = (each for each in recipes if f"from {package}" in each)
    variables = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, "-c", imports + recipe], env=variables, check=True)


def relative_links(text):
    return re.findall(r"\]\((?!https?:)([^)#]+)", text)


def assert_links_lead_somewhere(pages):
    links = [(page, link) for page in pages for link in relative_links(page.read_text("utf-8"))]
    assert links and not [(page, link) for page, link in links if not (page.parent / link).exists()]


def test_links_lead_somewhere():
    assert_links_lead_somewhere(PAGES)


@pytest.mark.skipif(Path(nearfit.__file__).is_relative_to(ROOT / "src"), reason="not a built copy")
def test_a_built_package_has_the_manual_and_no_dead_link():
    assert_links_lead_somewhere(INSTALLED.rglob("*.md"))
    assert (INSTALLED / "docs/images/overview.png").is_file()
    description = metadata("nearfit")["Description"]
    assert "## Manual" in description and not relative_links(description)
