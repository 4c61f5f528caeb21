"""A review from its claim to its acceptance, in a real portal and browser."""

import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from benchmarks import portal
from tests.kernels import example
from tests.portal.test_decisions import COMPLETE
from tests.system.test_browser import SELF_REVIEW, answer_yes, open_part, sign_in

pytestmark = pytest.mark.slow

CLAIM = {
    "Title": "RMSNorm in one call",
    "Hypothesis": "One call replaces eight",
    "Evidence": "A survey of the head",
    "Share of the critical path": "20%",
    "Local speedup": "5",
    "Risks": "The sum may lose precision",
    "Falsifier": "Under 2x alone",
}


@pytest.fixture
def site(tmp_path):
    with portal.running(tmp_path / "home", "--no-examples", "--no-runner", environment=SELF_REVIEW) as site:
        yield site


def inspect(page):
    """No serious finding, and nothing wider than a phone."""
    found = Axe().run(page).response["violations"]
    assert [(each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")] == []
    size = page.viewport_size
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.set_viewport_size(size)


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).first.click()


def comment_on(page, line, text):
    open_part(page, "Source")
    page.get_by_role("link", name=f"Comment on {line}", exact=True).click()
    page.get_by_label("Your comment on this line").fill(text)
    press(page, "Comment")


def test_from_a_claim_through_two_revisions_to_acceptance(page, site, work):
    page.goto(f"{site.url}/reviews/new/")
    sign_in(page, site)
    page.get_by_role("link", name="File the claim first").click()
    page.get_by_label("Target", exact=True).select_option("tiny-cpu")
    for label, value in CLAIM.items():
        page.get_by_label(label).fill(value)
    expect(page.locator("#ceiling b")).to_have_text("1.190×")
    inspect(page)
    press(page, "File the claim")
    expect(page.locator("#verdict")).to_have_text("Draft")
    inspect(page)

    page.get_by_role("link", name="Add the code").click()
    press(page, "Start from it")
    press(page, "Submit for review")
    expect(page.locator("#about")).to_contain_text(re.compile(r"before any code\s+Code"))
    page.get_by_role("heading", name="Attempts").click()
    press(page, "Cancel the run")
    press(page, "Run again")
    work()
    expect(page.locator("#box")).to_contain_text("Fill the checklist")  # With no reload.
    expect(page.locator("#on-eps")).to_contain_text("numerics: pass")

    comment_on(page, "line 3 of kernel.py", "Is `eps` **inside** the root?")
    expect(page.locator(".lines .thread strong")).to_have_text("inside")
    answer_yes(page)
    page.get_by_label("Note", exact=True).first.fill("I read the C.")
    page.keyboard.press("Tab")
    expect(page.locator("#box")).to_contain_text("The checklist is complete")
    press(page, "Accept")
    expect(page.get_by_role("alert")).to_have_text("It was not accepted. Resolve the open thread.")
    inspect(page)

    page.get_by_role("link", name="New revision").click()
    source = page.get_by_label("Source").first
    source.fill(source.input_value().replace("import torch", "import torch  # eps is under the root"))
    press(page, "Submit for review")
    work()
    open_part(page, "Source")
    page.get_by_role("link", name="Against revision 1").click()
    expect(page.locator(".added")).to_contain_text(["eps is under the root"])
    page.get_by_label("Your reply").fill("It is, and now it says so.")
    inspect(page)
    press(page, "Resolve")
    page.get_by_label("From").select_option("The baseline")
    press(page, "Compare")
    expect(page.locator(".lead")).to_contain_text("tiny-cpu@0 runs the code of transformers itself")
    expect(page.locator(".added")).to_contain_text(["eps is under the root"])
    expect(page.locator(".removed")).to_have_count(0)
    inspect(page)

    page.get_by_role("link", name="#1 RMSNorm in one call").click()
    expect(page.locator("#checklists")).to_contain_text("Stale, on revision 1")
    open_part(page, "Checklist")
    inspect(page)
    press(page, "Confirm them for this revision")
    expect(page.get_by_label("Note", exact=True).first).to_have_value("I read the C.")
    expect(page.locator("#box h2")).to_have_text("Next Ready to accept")
    press(page, "Accept")
    expect(page.locator("#verdict")).to_have_text("Accepted")
    inspect(page)


def test_answers_outlast_a_reload_and_a_failure_to_save_is_told(page, site):
    page.goto(f"{site.url}/accounts/login/?next=/reviews/{site.submit(example('rms_norm/c'))}/")
    sign_in(page, site)
    open_part(page, "Checklist")
    first, second = (page.get_by_label("No", exact=True).nth(index) for index in range(2))
    page.route("**/checklist", lambda route: route.abort())
    first.check()
    expect(page.locator("#saving")).to_contain_text("Not saved")
    page.unroute("**/checklist")
    second.check()
    expect(page.locator("#saving")).to_contain_text("2 with no")
    page.reload()
    expect(first).to_be_checked()


def test_comments_and_answers_need_no_script(page, site):
    page = page.context.browser.new_page(java_script_enabled=False)
    page.goto(f"{site.url}/accounts/login/?next=/reviews/{site.submit(example('rms_norm/c'))}/")
    sign_in(page, site)
    comment_on(page, "line 3 of kernel.py", "Why this?")
    expect(page.locator("#box")).to_contain_text("kernel.py:3")
    open_part(page, "Checklist")
    page.get_by_label("Yes", exact=True).first.check()
    press(page, "Save answers")
    expect(page.locator("#readiness")).to_contain_text("Your checklist: 1 of")


def test_of_acceptances_at_the_same_moment_one_moves_the_head(page, site, work):
    reviews = [site.submit(example(f"{operator}/c")) for operator in ("rms_norm", "silu_mul")]
    work()
    page.goto(f"{site.url}/accounts/login/")
    with page.expect_navigation():
        sign_in(page, site)
    cookies = {cookie["name"]: cookie["value"] for cookie in page.context.cookies()}
    form = COMPLETE | {"action": "accept", "csrfmiddlewaretoken": cookies["csrftoken"]}

    def accept(review):
        with httpx.Client(cookies=cookies, trust_env=False, timeout=60) as http:
            return http.post(f"{site.url}/reviews/{review}/1/checklist", data=form).status_code

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(accept, reviews * 2)) == [302, 400, 400, 400]


def test_a_comment_on_a_line_is_edited_and_then_deleted(page, site):
    site.submit(example("rms_norm/c"))
    page.goto(f"{site.url}/accounts/login/?next=/reviews/1/")
    sign_in(page, site)
    comment_on(page, "line 1 of kernel.py", "Is this *wrong*?")
    page.get_by_role("link", name="Edit", exact=True).click()
    expect(page.get_by_label("Comment, in Markdown")).to_have_value("Is this *wrong*?")
    inspect(page)
    page.get_by_label("Comment, in Markdown").fill("Is this *right*?")
    press(page, "Save")
    expect(page.locator(".comment:target em")).to_have_text("right")
    inspect(page)

    page.get_by_role("link", name="Delete", exact=True).click()
    inspect(page)
    press(page, "Delete")
    expect(page.locator(".comment")).to_have_count(0)
    expect(page.locator("#timeline")).to_contain_text("deleted a comment")
