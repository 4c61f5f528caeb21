"""A review's first screen, the links into its parts, and the revert of an acceptance."""

import pytest
from playwright.sync_api import expect

from portal import workflow
from tests.people import browser, person
from tests.portal.states import States

pytestmark = pytest.mark.slow


@pytest.fixture
def reviews(transactional_db, own_services):
    """They are made first, as Django will not query beside a running browser."""
    states = States(person("author"), person("reviewer"))
    wrong, accepted = states.wrong(), states.accepted()
    comment = workflow.comment(accepted.review, states.author, "Why this?", revision=accepted, path="kernel.py", line=3)
    return wrong.review_id, accepted.review_id, comment.pk, browser(states.reviewer).cookies["sessionid"].value


def test_the_answer_comes_first_links_land_and_a_revert_shows(reviews, live_server, page):
    wrong, accepted, comment, session = reviews
    page.context.add_cookies([{"name": "sessionid", "value": session, "url": live_server.url}])
    page.set_viewport_size({"width": 1280, "height": 800})
    for review in (wrong, accepted):
        page.goto(f"{live_server.url}/reviews/{review}/")
        expect(page.locator(".first")).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollHeight") < 1500
    expect(page.locator(".tried")).to_be_in_viewport()
    page.set_viewport_size({"width": 360, "height": 640})
    expect(page.get_by_role("link", name="Tried before").first).to_be_in_viewport(ratio=1)
    page.set_viewport_size({"width": 1280, "height": 800})

    page.set_viewport_size({"width": 390, "height": 844})
    page.goto(f"{live_server.url}/reviews/{wrong}/")
    for part in ("#answer", ".factors", "#box-title"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    ceiling = page.locator(".factors dfn", has_text="Ceiling")
    ceiling.click()
    assert "Amdahl" in ceiling.evaluate("term => getComputedStyle(term, '::after').content")
    page.set_viewport_size({"width": 1280, "height": 800})

    plain = page.context.browser.new_page(java_script_enabled=False)
    for anchor in (
        f"{accepted}/#comment-{comment}",
        f"{wrong}/#rejection",
        f"{accepted}/#source",
        f"{wrong}/#checklist",
    ):
        for each in (page, plain):
            each.goto(f"{live_server.url}/reviews/{anchor}")
            expect(each.locator(":target")).to_be_visible()
            expect(each.locator(":target")).to_be_in_viewport()

    page.goto(f"{live_server.url}/reviews/{accepted}/")
    page.get_by_role("link", name="Revert it").click()
    page.get_by_label("Reason").fill("It is wrong on long prompts.")
    with page.expect_navigation():
        page.get_by_role("button", name="Revert").click()
    page.goto(f"{live_server.url}/?state=all")
    page.get_by_role("navigation", name="States").get_by_role("link", name="Reverted").click()
    page.locator(".rows .title").click()
    expect(page.locator("h1 + .meta")).to_contain_text(f"#{accepted} · reverted")
    expect(page.locator("#verdict")).to_have_text("Reverted")
    page.get_by_role("link", name="Reopen it").click()
    page.get_by_role("button", name="Reopen").click()
    expect(page.locator("#box")).to_contain_text("can send a new revision")
