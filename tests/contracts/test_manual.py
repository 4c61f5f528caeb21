"""The links of the README, the changelog and the manual."""

import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    """Yield the file and the anchor of each relative link and image."""
    for token in tokens(page):
        for child in token.children or ():
            if address := child.attrGet("href") or child.attrGet("src"):
                url = urlsplit(address)
                if not url.scheme:
                    yield (page.parent / url.path).resolve() if url.path else page, url.fragment


def anchors(page):
    """Return the anchors that GitHub gives the page's headings."""
    parsed = tokens(page)
    headings = [parsed[index + 1].content for index, token in enumerate(parsed) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def pages():
    return {page: anchors(page) for page in [README, ROOT / "CHANGELOG.md", *MANUAL]}


def test_every_relative_link_and_anchor_resolves(pages):
    dead = [
        f"{page.relative_to(ROOT)}: {file.name}#{anchor}"
        for page in pages
        for file, anchor in links(page)
        if not file.is_file() or (anchor and anchor not in pages[file])
    ]
    assert dead == []


def test_the_readme_lists_every_page():
    assert MANUAL
    assert set(MANUAL) <= {file for file, _ in links(README)}
