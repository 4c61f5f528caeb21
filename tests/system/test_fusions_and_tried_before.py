"""A fusion under each of its parts, and "tried before" while a claim is typed, in a real browser."""

import pytest
from playwright.sync_api import expect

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
        field, dock = hypothesis.bounding_box(), page.locator(".dock").bounding_box()
        assert field["y"] >= 0
        assert field["y"] + field["height"] <= dock["y"]
        assert dock["height"] < height / 4
        expect(fusion).to_be_hidden()
        page.get_by_role("button", name="Show all 2").click()
        expect(fusion).to_be_in_viewport()
