"""The examples and every Python snippet of the README and the manual run as they are written."""

import re
import runpy

import pytest
from helpers import ROOT, run_python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
LINK = re.compile(r"\]\((?!https?:)([^)#]+)")


def snippets(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a script in an empty folder, and return what it printed."""

    def run(script):
        if "LocalCluster" in script.read_text("utf-8"):  # its workers import the main module
            return run_python(script, cwd=tmp_path)
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("sys.argv", [str(script)])
        runpy.run_path(str(script), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("page", list(filter(snippets, PAGES)), ids=lambda page: page.name)
def test_the_snippets_of_a_page_run_in_order(page, run, tmp_path):
    script = tmp_path / "snippets.py"
    script.write_text("\n".join([*snippets(page), "print('the end')"]), "utf-8")
    assert run(script).endswith("the end\n")


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.stem)
def test_an_example_runs_and_reports(example, run):
    printed = run(example)
    assert printed.strip() and not re.search(r"\bnan\b", printed)
    assert any(example.name in page.read_text("utf-8") for page in PAGES)


def test_the_readme_links_to_every_page_and_to_nothing_missing():
    linked = {ROOT / target for target in LINK.findall(PAGES[0].read_text("utf-8"))}
    assert set(PAGES[1:]) <= linked
    assert [path for path in linked if not path.exists()] == []
