"""Double clicks, lapsed sign-ins, older tabs and second forms, in a real browser."""

import threading

import pytest
from django.contrib.sessions.models import Session
from django.core.handlers.wsgi import WSGIHandler
from playwright.sync_api import expect

from portal import workflow
from portal.jobs.models import Job
from portal.people.models import Token
from portal.people.roles import Role
from portal.reviews.models import Checklist, Comment, Decision, Review
from portal.workflow import jobs
from tests.evidence import ladder_records
from tests.kernels import example
from tests.people import PASSWORD, person
from tests.portal.reviewing import ALL_YES, claim, report, revise
from tests.system.test_reviewing_in_a_browser import press

pytestmark = pytest.mark.slow


@pytest.fixture
def ann(live_server, own_services, settings, monkeypatch):
    """The server's threads share SQLite's one connection with the test, so they take turns."""
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")  # Playwright keeps an event loop in this thread.
    turn, answer = threading.Lock(), WSGIHandler.get_response

    def in_turn(handler, request):
        with turn:
            return answer(handler, request)

    monkeypatch.setattr(WSGIHandler, "get_response", in_turn)
    settings.ALLOW_SELF_REVIEW = True
    user = person("ann", Role.ADMIN)
    user.set_password(PASSWORD)
    user.save()
    return user


def sign_in(page):
    page.get_by_label("Username").fill("ann")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")


def send_twice(page, name):
    """As on a slow line: the first click reaches the server, and the second is made before its answer is back."""
    button = page.get_by_role("button", name=name, exact=True)
    button.evaluate(
        "(it) => fetch(it.form.getAttribute('action') ?? '', {method: 'POST', body: new FormData(it.form, it)})"
    )
    with page.expect_navigation():
        button.dblclick()
    expect(page.get_by_role("alert")).to_have_count(0)


def eligible(revision):
    attempt = claim(jobs.register("tester")[0], "cpu")
    report(attempt, ladder_records(head=attempt.job.head, submission=revision.submission_id))
    workflow.save_checklist(revision, revision.author, ALL_YES | {"one_hypothesis": "yes"})


def test_nothing_is_doubled_and_nothing_typed_is_lost(ann, live_server, page, tmp_path):
    page.goto(f"{live_server.url}/reviews/claim/?operator=moe_router")
    sign_in(page)
    expect(page.get_by_label("Target", exact=True)).to_have_value("qwen3-30b-a3b-vllm-h100")
    page.get_by_label("Operator", exact=True).select_option("gelu_mul")
    expect(page.get_by_label("Target", exact=True)).to_have_value("gemma-3-1b-vllm-h100")

    page.goto(f"{live_server.url}/reviews/new/")
    page.get_by_label("Title").fill("My own title")
    page.get_by_label("Example").select_option("rms_norm/c")
    press(page, "Start from it")
    send_twice(page, "Submit for review")
    assert Review.objects.get().title == "My own title"

    page.goto(f"{live_server.url}/reviews/1/#source")
    page.get_by_role("link", name="Comment on line 3 of kernel.py", exact=True).click()
    page.get_by_label("Your comment on this line").fill("Half a thought")
    page.route("**/comments", lambda route: route.fulfill(status=502, body="The portal is restarting."), times=1)
    press(page, "Comment")
    page.goto(f"{live_server.url}/reviews/1/#discussion")
    page.get_by_label("Your comment", exact=True).fill("A general remark")
    with page.expect_navigation():
        page.locator("#discussion").get_by_role("button", name="Comment").dblclick()
    expect(page.get_by_label("Your comment on this line")).to_have_value("Half a thought")
    expect(page.get_by_label("Your comment", exact=True)).to_be_empty()

    page.context.clear_cookies()
    press(page, "Comment")
    sign_in(page)
    expect(page.get_by_label("Comment")).to_have_value("Half a thought")
    send_twice(page, "Send it now")
    assert list(Comment.objects.values_list("body", "line")) == [("A general remark", None), ("Half a thought", 3)]

    page.goto(f"{live_server.url}/settings/tokens/")
    page.get_by_label("What it is for").fill("CI")
    send_twice(page, "Make a token")
    expect(page.locator("main")).to_contain_text("hr_")
    assert Token.objects.count() == 1

    page.get_by_label("What it is for").fill("Never sent")
    with page.expect_popup() as opened:
        page.evaluate("open('/settings/')")
    opened.value.get_by_role("button", name="ann").click()
    press(opened.value, "Sign out")
    page.wait_for_function("() => !JSON.stringify(sessionStorage).includes('Never sent')")

    (small := tmp_path / "small.json").write_text("{}")
    (large := tmp_path / "large.json").write_bytes(b" " * 9 * 2**20)
    page.goto(f"{live_server.url}/profiles/new/")
    sign_in(page)
    page.locator("[type=file]").set_input_files(small)
    page.wait_for_function("() => JSON.stringify(sessionStorage).includes('small.json')")
    page.reload()
    assert page.locator("[type=file]").evaluate("(it) => it.files[0].text()") == "{}"
    page.locator("[type=file]").set_input_files(large)
    Session.objects.all().delete()
    page.get_by_role("button", name="Upload").click()
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Sign in again in a new tab").click()
    sign_in(opened.value)
    with page.expect_response(lambda response: response.request.method == "POST") as uploaded:
        page.get_by_role("button", name="Upload").click()
    assert "/accounts/" not in uploaded.value.headers.get("location", "")
    assert uploaded.value.status in (200, 302)


def test_older_tabs_earlier_files_and_later_decisions(ann, live_server, page):
    first = workflow.submit(example("rms_norm/c"), ann)
    revise(first)
    page.goto(f"{live_server.url}/reviews/1/revise/")
    sign_in(page)
    page.get_by_label("Example or revision").select_option("1")
    press(page, "Start from it")
    press(page, "Submit for review")
    expect(page.locator("main")).to_contain_text("Revision 3 has the files of revision 1")
    eligible(third := first.review.latest())

    page.goto(f"{live_server.url}/reviews/1/3/#checklist")
    notes, (one, two, *_) = page.get_by_label("Note", exact=True), Checklist.objects.get().template.points
    workflow.save_checklist(third, ann, {}, {one: "Newer one", two: "Newer two"})
    notes.first.fill("Mine")
    expect(page.get_by_role("alert")).to_contain_text("Newer one")
    page.get_by_role("button", name="Save mine").click()
    expect(page.locator("#saving")).to_contain_text("Saved.")
    press(page, "Save answers")
    expect(page.get_by_role("alert")).to_contain_text("Newer two")
    expect(notes.nth(1)).to_have_value("Newer two")
    assert Checklist.objects.get().notes == {one: "Mine", two: "Newer two"}

    page.get_by_text("If you reject").click()
    page.get_by_label("Worth retrying when").fill("Rows are longer")
    press(page, "Save answers")
    expect(page.get_by_label("Worth retrying when")).to_have_value("Rows are longer")
    page.get_by_label("Conclusion", exact=True).fill("Too small a share.")
    with page.expect_navigation():
        page.get_by_role("button", name="Reject").dblclick()
    workflow.reopen(first.review, ann)
    page.goto(f"{live_server.url}/reviews/1/#checklist")
    press(page, "Accept")
    assert [each.conclusion for each in Decision.objects.order_by("pk")] == ["Too small a share.", ""]
    expect(page.locator("details.part", has=page.locator("#rejection"))).to_contain_text("Earlier rejection")

    eligible(workflow.submit(example("silu_mul/c"), ann))
    page.goto(f"{live_server.url}/reviews/2/#checklist")
    send_twice(page, "Accept")
    assert [job.head for job in Job.objects.filter(state__in=Job.PENDING)] == ["tiny-cpu@2"]


def test_logging_out_of_djangos_admin_ends_the_drafts_too(ann, live_server, page):
    page.goto(f"{live_server.url}/settings/tokens/")
    sign_in(page)
    page.get_by_label("What it is for").fill("Never sent")
    page.wait_for_function("() => JSON.stringify(sessionStorage).includes('Never sent')")
    page.goto(f"{live_server.url}/admin/")
    press(page, "Log out")
    assert "Never sent" not in page.evaluate("JSON.stringify(sessionStorage)")
