from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from portal import workflow
from portal.sharing.export import escape
from tests.kernels import example
from tests.people import person


def badge(client):
    return ElementTree.fromstring(client.get("/reviews/1/badge.svg").text).get("aria-label")


def test_the_export_and_the_badge_follow_the_review(client, revision, run):
    assert badge(client) == "Headroom: queued"
    run()
    assert badge(client) == "Headroom: eligible 1.200× over tiny-cpu@0 in Headroom's former decoder"
    workflow.reject(revision, person("reviewer"), "Hard to *maintain*.")
    assert badge(client) == "Headroom: rejected"
    markdown = client.get("/reviews/1/export.md").text
    assert "| End-to-end gain |  | 1.200× (1.199× to 1.201×) |" in markdown
    assert "| serving | pass |" in markdown
    assert r"**Rejected** by reviewer. Hard to \*maintain\*." in markdown


def test_a_draft_exports_its_claim(client, user):
    claim = example("rms_norm/c").manifest.claim
    workflow.file_claim(user, title="An idea", operator="rms_norm", claim=claim)
    assert escape(claim.falsifier) in client.get("/reviews/1/export.md").text
    assert badge(client) == "Headroom: draft"


@pytest.mark.parametrize(
    "text",
    [
        "<img src=x> &amp;",
        "![a](b) [c](d)",
        "a | b\n\n# c",
        "`a` **b** _c_ ~~d~~ e_f \\",
        "@team #12 https://a.example",
    ],
)
def test_what_people_wrote_stays_text(text):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(f"| a |\n| --- |\n| {escape(text)} |")
    [cell] = [token for token in tokens if token.type == "inline"][1].children
    assert cell.content.replace("\u2060", "") == " ".join(text.split())
    assert not any(live in cell.content for live in ("@t", "#1", "://"))
