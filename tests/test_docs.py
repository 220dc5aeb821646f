"""Every `python` block of the manual runs, in the order of its page."""

import re

import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def find_python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [*filter(find_python_blocks, PAGES)], ids=lambda page: str(page.relative_to(ROOT))
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "saved_models").symlink_to(ROOT / "saved_models")
    # A file, since tf.function reads the source of what it traces.
    (script := tmp_path / "example.py").write_text("\n".join(find_python_blocks(page)))
    exec(compile(script.read_text(), script, "exec"), {"__name__": "example"})


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def find_relative_links(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    return re.findall(r"\]\(([^):#]*)#?([^):]*)\)", prose)


def test_every_relative_link_resolves():
    links = [(page, *link) for page in [*PAGES, ROOT / "CHANGELOG.md"] for link in find_relative_links(page)]
    assert links
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), f"{page.name} links to the missing file {path}"
        assert not anchor or anchor in list_anchors(target), f"{target.name} has no heading #{anchor}"
