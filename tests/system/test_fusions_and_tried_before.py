"""A fusion under each of its parts, the field's rejections, and "tried before" as a claim is typed, in a browser."""

import pytest
from playwright.sync_api import expect

from portal.bundles import field
from portal.people.roles import Role
from portal.rejections import services
from tests.people import browser
from tests.portal.past_reviews import elsewhere, person

pytestmark = pytest.mark.slow

HYPOTHESIS = "Thread block clusters share the table through distributed shared memory"


@pytest.fixture
def session(transactional_db, django_user_model):
    """Django will not query beside a running browser."""
    reviewer = person(django_user_model, Role.REVIEWER)
    fused = elsewhere(reviewer, "Rotate while appending", "rope", "The write waited for the rotation.")
    fused.operator = "rope+kv_cache_append"
    fused.save()
    services.pin(fused, reviewer)
    elsewhere(reviewer, "Clusters", "topk", hypothesis=HYPOTHESIS, hardware="NVIDIA H100 80GB HBM3")
    return browser(reviewer).cookies["sessionid"].value


def test_a_fusion_is_met_under_its_part_and_tried_before_needs_no_scrolling(session, live_server, page):
    page.context.add_cookies([{"name": "sessionid", "value": session, "url": live_server.url}])
    fusion = page.get_by_role("link", name="Rotate while appending").first
    page.goto(f"{live_server.url}/rejections/")
    page.get_by_text("Filters", exact=True).click()
    page.get_by_label("Operator").select_option("kv_cache_append")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator(".hits .title")).to_have_text(["Rotate while appending"])
    page.goto(f"{live_server.url}/operators/kv_cache_append/")
    expect(page.locator(".lessons")).to_contain_text("waited for the rotation")

    for path, width, height in (("new", 1280, 720), ("claim", 360, 640)):
        page.set_viewport_size({"width": width, "height": height})
        page.goto(f"{live_server.url}/reviews/{path}/?operator=kv_cache_append")
        expect(fusion).to_be_in_viewport()
        hypothesis = page.locator("[name=hypothesis]")
        hypothesis.fill("Use DSMEM, so that a cluster of CTAs shares the table")
        expect(page.get_by_role("link", name="Clusters")).to_be_in_viewport(ratio=1)
        typed, dock = hypothesis.bounding_box(), page.locator(".dock").bounding_box()
        assert typed["y"] >= 0
        assert typed["y"] + typed["height"] <= dock["y"]
        assert dock["height"] < height / 4
        expect(fusion).to_be_hidden()
        page.get_by_role("button", name="Show all 2").click()
        expect(fusion).to_be_in_viewport()


@pytest.fixture
def admin_session(transactional_db, django_user_model):
    field.load()
    return browser(person(django_user_model, Role.ADMIN)).cookies["sessionid"].value


def test_the_fields_rejections_are_met_with_their_labels_until_they_are_removed(admin_session, live_server, page):
    page.context.add_cookies([{"name": "sessionid", "value": admin_session, "url": live_server.url}])
    record = next(each for each in field.shipped() if each.title.startswith("Marlin's global reduction"))
    row, places = page.locator("li", has_text=record.title), ("search/?q=marlin", "operators/w4a16_gemm/")

    def assert_labelled():
        for text in ("Model-written", "reported by vLLM, not measured here", record.operator, record.hardware):
            expect(row).to_contain_text(text)
        expect(row.locator(f"a[href='{record.link}']")).to_have_count(1)

    for path in places:
        page.goto(f"{live_server.url}/{path}")
        assert_labelled()
    for text in (record.figures, record.retry_when):
        expect(row).to_contain_text(text)
    page.goto(f"{live_server.url}/reviews/claim/?operator=w4a16_gemm")
    page.locator("[name=hypothesis]").fill("Let Marlin keep its partial sums in fp16")
    expect(row).to_be_in_viewport()
    assert_labelled()

    page.goto(f"{live_server.url}/rejections/")
    everything, ours = (page.get_by_role("link", name=name, exact=True) for name in ("All", "This team"))
    assert everything.bounding_box()["x"] + everything.bounding_box()["width"] < ours.bounding_box()["x"] - 4
    page.get_by_role("link", name="Other projects").click()
    expect(page.locator(".hits .title").first).to_be_in_viewport()
    page.get_by_role("link", name="Remove or load them").click()
    page.get_by_role("button", name="Remove the field's rejections").click()
    page.get_by_role("button", name="Remove", exact=True).click()
    expect(page.get_by_role("main")).to_contain_text("are removed")
    for path in places:
        page.goto(f"{live_server.url}/{path}")
        expect(row).to_have_count(0)
