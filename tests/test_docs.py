"""The manual's links and paths lead somewhere."""

import re

import pytest

from tests.graph import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"^(`{3,}).*?^\1$", "", page.read_text(), flags=re.S | re.M)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@each_page
def test_every_link_reaches_its_page_and_heading(page):
    def works(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not works(link)] == []


@each_page
def test_every_source_path_exists(page):
    roots = (ROOT, ROOT / "coa_core", ROOT / "coa_core" / "presets" / "support")
    paths = re.findall(r"`([\w/]+\.py|(?:coa_core|tests|infra)/[\w/.-]*)`", prose(page))
    assert [p for p in paths if not any((root / p).exists() for root in roots)] == []


def test_the_readme_lists_every_page():
    listed = PAGES[0].read_text()
    assert ROOT / "docs" / "params.md" in PAGES
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in listed] == []
