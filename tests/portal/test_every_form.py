"""What holds for every form: it takes effect once, and a lapsed sign-in loses none of it."""

import html
import re
from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.utils import timezone

from portal import workflow
from portal.people.models import Invitation, KeptForm, Token
from portal.people.roles import Role
from portal.reviews.models import Comment, Review
from portal.site.forms import kept
from portal.site.models import Receipt
from portal.site.tasks import remove_expired_forms
from tests.kernels import example
from tests.people import PASSWORD, person

KERNEL = example("rms_norm/c")


class Browser(Client):
    def __init__(self):
        super().__init__(enforce_csrf_checks=True, headers={"Accept": "text/html"})

    def stamps(self, path="/settings/"):
        """The hidden fields that every form of a page has."""
        return dict(re.findall(r'name="(csrfmiddlewaretoken|shown_to)" value="(.*?)"', self.get(path).text))

    def sign_in(self, name, url="/accounts/login/"):
        return self.post(url, self.stamps(url) | {"username": name, "password": PASSWORD}, follow=True)

    def send_kept(self, page):
        form = re.search(r'<form class="card".*?</form>', page.text, re.S)[0]
        fields = re.findall(r'name="([^"]*)"(?: value="|[^<>]*>\n)([^"<]*)', form)
        return self.post(re.search('action="(.*?)"', form)[1], {name: html.unescape(each) for name, each in fields})


def account(name):
    user = person(name, Role.ADMIN)
    user.set_password(PASSWORD)
    user.save()
    return user


def upload():
    return {"upload": SimpleUploadedFile("kernel.zip", KERNEL.to_zip("k"))}


@pytest.fixture
def browser():
    account("ann")
    browser = Browser()
    browser.sign_in("ann")
    return browser


def test_a_form_that_is_sent_twice_takes_effect_once_and_ends_in_the_same_place(browser):
    stamps, archive = browser.stamps(), KERNEL.to_zip("k")
    sent = [browser.post("/reviews/new/", stamps | {"upload": SimpleUploadedFile("k.zip", archive)}) for _ in range(2)]
    assert [each["Location"] for each in sent] == ["/reviews/1/"] * 2
    for path, fields in [("comments", {"body": "A"}), ("comments", {"body": "B"}), ("withdraw", {"reason": "No."})]:
        first, second = (browser.post(f"/reviews/1/{path}", stamps | fields) for _ in range(2))
        assert (second.status_code, second["Location"]) == (302, first["Location"])
    assert [each.body for each in Comment.objects.all()] == ["A", "B"]
    assert Review.objects.get().state == "withdrawn"


def test_an_autosave_that_ends_between_two_clicks_does_not_make_the_second_fail(browser, revision):
    fields = browser.stamps() | {"action": "reject", "conclusion": "No."}
    for seen in ('{"conclusion": ["", "No."]}', '{"conclusion": ["No."]}'):
        assert browser.post("/reviews/1/1/checklist", fields | {"seen": seen}).status_code == 302
    assert revision.decisions.count() == 1


def test_the_same_form_works_again_after_a_refusal_another_form_a_new_page_or_a_minute(browser, revision):
    stamps = browser.stamps()
    browser.post("/reviews/1/reopen", stamps)
    workflow.withdraw(revision.review, revision.author)
    for path, state in [("reopen", "open"), ("withdraw", "withdrawn"), ("reopen", "open")]:
        browser.post(f"/reviews/1/{path}", stamps)
        assert Review.objects.get().state == state
    for each in (browser.stamps(), stamps):
        browser.post("/reviews/1/comments", each | {"body": "+1"})
    Receipt.objects.update(created_at=timezone.now() - timedelta(seconds=61))
    browser.post("/reviews/1/comments", stamps | {"body": "+1"})
    assert Comment.objects.count() == 3


@pytest.mark.parametrize(
    ("path", "fields", "model", "pattern"),
    [
        ("/settings/tokens/", {"name": "CI"}, Token, r"hr_[\w-]{43}"),
        ("/people/", {"role": Role.READER.value}, Invitation, r"/accounts/join/[\w-]+"),
    ],
)
def test_a_secret_is_made_once_shown_to_both_clicks_and_to_nobody_else(browser, path, fields, model, pattern):
    fields = fields | browser.stamps()
    first, second = (browser.post(path, fields) for _ in range(2))
    secret = re.search(pattern, first.text)[0]
    assert (second.text, second["Cache-Control"], model.objects.count()) == (first.text, first["Cache-Control"], 1)
    assert secret not in str(list(Receipt.objects.values()))
    assert secret not in Browser().post(path, fields).text


def test_signing_in_twice_gives_one_session_whichever_cookies_the_second_click_has():
    account("ann")
    browser, other = Browser(), Browser()
    fields = browser.stamps("/accounts/login/") | {"username": "ann", "password": PASSWORD}
    other.cookies.load(browser.cookies.output(header="", attrs=[]))
    for each in (browser, browser, other):
        assert each.post("/accounts/login/", fields)["Location"] == "/"
        assert each.cookies["sessionid"].value == Session.objects.get().pk


@pytest.mark.parametrize("lapse", ["session", "cookies", "private", "signed in again"])
def test_text_and_files_outlast_a_lapsed_sign_in(browser, settings, lapse):
    fields = browser.stamps() | upload() | {"pull_request": "https://example.org/1?a=1&b=2", "risks": "It may <fail>."}
    fields |= {"form-9-name": "other.py", "form-9-text": "import torch"}
    Session.objects.all().delete()
    settings.IS_PRIVATE = lapse == "private"
    if lapse == "cookies":
        browser.cookies.clear()
    if lapse == "signed in again":
        browser.sign_in("ann")
    page = browser.post("/reviews/new/", fields, follow=True)
    if lapse != "signed in again":
        assert "What you sent is kept" in page.text
        page = browser.sign_in("ann", page.redirect_chain[-1][0])
    for text in ("It may &lt;fail&gt;.", "goes to <code>/reviews/new/", ">other.py</label>"):
        assert text in page.text
    assert not Review.objects.exists()
    assert browser.send_kept(page)["Location"] == "/reviews/1/"
    review = Review.objects.get()
    assert (review.latest().submission_id, review.pull_request) == (KERNEL.digest, fields["pull_request"])
    assert not KeptForm.objects.exists()


def test_what_one_person_typed_is_neither_shown_to_another_nor_sent_as_theirs(browser, revision):
    account("bob")
    stamps = browser.stamps()
    browser.sign_in("bob")
    page = browser.post("/reviews/1/comments", stamps | {"body": "Private words"}, follow=True)
    assert (page.status_code, "Private words" in page.text, Comment.objects.exists()) == (404, False, False)
    browser.send_kept(browser.sign_in("ann"))
    assert Comment.objects.values_list("author__username", "body").get() == ("ann", "Private words")


def test_passwords_and_forms_from_other_sites_are_not_kept(browser):
    stamps = browser.stamps()
    browser.cookies.clear()
    page = browser.post("/settings/password/", stamps | {"old_password": PASSWORD}, follow=True)
    assert "Passwords are never kept" in page.text
    for fields, origin in [(stamps, "https://example.org"), (stamps | {"shown_to": "1:a:b"}, "http://testserver")]:
        assert browser.post("/settings/tokens/", fields, headers={"Origin": origin}).status_code == 403
    assert not KeptForm.objects.exists()


def test_kept_forms_are_few_and_expire(browser):
    stamps = browser.stamps()
    Session.objects.all().delete()
    for number in range(kept.MOST_A_PERSON + 1):
        browser.post("/settings/tokens/", stamps | {"name": str(number)})
    assert KeptForm.objects.count() == kept.MOST_A_PERSON
    for model in (KeptForm, Receipt):
        model.objects.update(created_at=timezone.now() - timedelta(days=2))
    remove_expired_forms()
    assert (KeptForm.objects.count(), Receipt.objects.count()) == (0, 0)


def test_an_upload_over_the_rate_limit_can_be_sent_again_from_its_refusal(browser, settings):
    settings.SUBMISSIONS_AN_HOUR = 0
    page = browser.post("/reviews/new/", browser.stamps() | upload())
    settings.SUBMISSIONS_AN_HOUR = 9
    fields = dict(re.findall(r'name="(\w+)" value="(.*?)"', page.text))
    assert (page.status_code, browser.post("/reviews/new/", fields).status_code) == (429, 302)
