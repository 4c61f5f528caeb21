"""Pages say "checks" and "baseline", and explain the other terms of Headroom's where they use them."""

import re
from html.parser import HTMLParser
from pathlib import Path

from portal.core.terms import MEANINGS, explained, term
from runner.results.evidence import Table
from tests.people import browser
from tests.portal.route_objects import World
from tests.portal.test_access import RULES

RETIRED = re.compile(
    r"\b(rungs?|ladders?|(the|a|its|this|current|target's) head(?! (dim|size))|(?<!LM )head \d)\b", re.I
)
# The other terms are also ordinary words, as in "share a link".
JARGON = ["ceiling", "checked range", "eligible", "envelope", "fidelity", "guard", "seat", "survey"]
# These define their words at length, or name the API's fields.
MANUALS = ("/api/", "/admin/", "/knowledge/", "/figures/")
CODE = ("code", "pre", "textarea", "script")
# These cannot hold a term, which takes the focus. What they lead to explains it.
LABELS = ("a", "button", "option", "summary", "svg")


class Page(HTMLParser):
    """The words of a page's content, and the meanings that it offers."""

    def __init__(self, markup):
        super().__init__()
        self.text, self.prose, self.meanings, self._code, self._labels = "", "", set(), 0, 0
        self.feed(markup[markup.find("<main") :].partition("</main>")[0])
        self.text, self.prose = " ".join(self.text.split()), " ".join(self.prose.split())

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        self._code += tag in CODE
        self._labels += tag in LABELS
        self.prose += " "
        self.meanings.add(attrs.get("aria-description"))
        self.text += " ".join(["", *(attrs.get(name) or "" for name in ("title", "aria-label", "placeholder"))])

    def handle_endtag(self, tag):
        self._code -= tag in CODE
        self._labels -= tag in LABELS

    def handle_data(self, data):
        self.text += "" if self._code else data
        self.prose += "" if self._code or self._labels else data

    def faults(self):
        unexplained = [rf"\b{name}s?\b" for name in JARGON if MEANINGS[name] not in self.meanings]
        found = [RETIRED.search(self.text), *(re.search(each, self.prose, re.I) for each in unexplained)]
        return [each.string[max(0, each.start() - 40) : each.end() + 40] for each in found if each]


def test_no_page_uses_a_retired_word_or_leaves_a_term_unexplained(db):
    world = World()
    routes = [route for route, rule in RULES.items() if "GET" in rule and not route.startswith(MANUALS)]
    paths = {f"{world.address(route, RULES[route].get('about'))}?{RULES[route].get('query', '')}" for route in routes}
    paths |= {each.get_absolute_url() for each in (world.revisions["closed"], world.revisions["held"], world.draft)}
    client = browser(world.people["admin"])
    pages = {path: client.get(path) for path in sorted({*paths, "/?state=all"})}
    read = {path: Page(page.text) for path, page in pages.items() if page.get("Content-Type", "")[:9] == "text/html"}
    assert sum(bool(page.text) for page in read.values()) > 50
    faults = [f"{path}: {fault}" for path, page in read.items() for fault in page.faults()]
    assert not faults, "\n".join(faults)


def test_the_crawl_sees_both_faults_and_spares_code_and_attention():
    assert len(Page("<main><p>It beats the head in its seat.</p></main>").faults()) == 2
    assert not Page(f"<main>The head size of a {term('seat')}: <code>--through RUNG</code></main>").faults()


def test_a_sentence_explains_each_term_once_and_stays_text():
    marked = explained("Seats <b>differ</b>: a seat is no seatbelt, nor an envelope that heads share.")
    assert re.findall(r"<dfn[^>]*>([^<]+)</dfn>", marked) == ["Seats", "envelope"]
    assert "&lt;b&gt;differ" in marked
    assert Page(f"<main>{marked}</main>").meanings >= {MEANINGS["seat"], MEANINGS["envelope"]}


def test_an_older_table_says_baseline_but_keeps_its_attention_heads():
    older = Table(title="", columns=["Head µs", "The head's", "Head size"], rows=[["the head", "LM head", "64"]])
    assert older.reworded.columns == ["Baseline µs", "The baseline's", "Head size"]
    assert older.reworded.rows == [["the baseline", "LM head", "64"]]


def test_the_glossary_defines_every_term():
    glossary = (Path(__file__).parents[2] / "docs" / "glossary.md").read_text().lower()
    assert [name for name in MEANINGS if f"## {name}" not in glossary and f"*{name}*" not in glossary] == []
