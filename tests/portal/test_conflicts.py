"""Saving from a page that was opened before another change never erases that change unseen."""

import html
import json
import re

from portal import workflow
from portal.notifications.models import Webhook
from portal.people.roles import Role
from portal.rejections import services
from portal.reviews.models import Checklist, Review
from tests.kernels import example
from tests.people import browser, person, program
from tests.portal.test_decisions import post


def seen(page):
    return html.unescape(re.search(r'name="seen" value="(.*?)"', page.text)[1])


def assert_shows(page, *texts):
    conflict = page.text.partition('id="conflict"')[2].partition("The form has all")[0]
    assert [text for text in texts if text not in conflict] == []


def test_an_older_tab_decides_nothing_and_shows_both_notes_and_then_saves_the_merge(signed_in, user, revision, run):
    run()
    older = seen(signed_in.get(revision.get_absolute_url()))
    first, second, third = list(workflow.save_checklist(revision, user, {}).template.points)[:3]
    workflow.save_checklist(revision, user, {}, {first: "Newer one", second: "Newer two"})
    typed = {f"note-{first}": "", f"note-{second}": "Mine", f"note-{third}": "Only mine"}
    page = post(signed_in, revision, "accept", seen=older, **typed)
    assert (page.status_code, Review.objects.get().state) == (409, "open")
    assert Checklist.objects.get().notes == {first: "Newer one", second: "Newer two"}
    assert_shows(page, "Newer one", "Newer two", "Mine")

    shown = dict(re.findall(r'name="(note-\w+)" value="(.*?)"', page.text))
    post(signed_in, revision, "save", seen=seen(page), **shown)
    assert Checklist.objects.get().notes == {first: "Newer one", second: "Mine", third: "Only mine"}


def test_an_autosave_overwrites_what_its_own_page_sent_and_nothing_else(signed_in, revision):
    def autosave(text, *known):
        fields = {"action": "autosave", "conclusion": text, "seen": json.dumps({"conclusion": known})}
        return signed_in.post(f"{revision.get_absolute_url()}checklist", fields)

    assert [autosave("Too", "").status_code, autosave("Too slow", "", "Too").status_code] == [200, 200]
    assert_shows(autosave("Fine", ""), "Too slow", "Fine")
    assert Checklist.objects.get().conclusion == "Too slow"


def test_the_api_refuses_a_change_to_what_has_changed_since_it_was_read(user, revision):
    api, comment = program(user), workflow.comment(revision.review, user, "Newer")
    workflow.save_checklist(revision, user, {}, {"own_code": "Newer"})
    for read, status, problems in [("Older", 409, ["Newer"]), ("Newer", 200, [])]:
        notes = {"notes": {"own_code": "Mine"}, "seen": {"notes": {"own_code": read}}}
        for answer in (
            api.send("reviews/1/revisions/1/checklists/mine", notes, "patch"),
            api.send(f"reviews/1/comments/{comment.pk}", {"body": "Mine", "seen": read}, "patch"),
        ):
            assert (answer.status_code, list(answer.json().get("problems", {}).values())) == (status, problems)


def test_a_comment_a_claim_and_a_conclusion_show_a_conflict_once(signed_in, user, revision):
    claim = example("rms_norm/c").manifest.claim
    comment = workflow.comment(revision.review, user, "First")
    draft = workflow.file_claim(user, title="First", operator="rms_norm", claim=claim)
    workflow.reject(revision, user, "First")
    forms = {
        f"/reviews/1/comments/{comment.pk}/edit/": ("body", {}),
        f"/reviews/{draft.pk}/claim/": ("title", claim.model_dump()),
        "/rejections/1/conclude/": ("conclusion", services.form_for(revision.rejection).initial),
    }
    for path, (name, others) in forms.items():
        older = others | {"seen": seen(signed_in.get(path))}
        assert signed_in.post(path, older | {name: "Newer"}).status_code == 302
        page = signed_in.post(path, older | {name: "Mine"})
        assert_shows(page, "Newer", "Mine")
        assert "Newer" in seen(signed_in.get(path))
        assert signed_in.post(path, others | {name: "Both", "seen": seen(page)}).status_code == 302


def test_settings_and_webhooks_keep_the_newer_ticks_and_texts_of_another_tab():
    admin = browser(person("root", Role.ADMIN))
    webhook = Webhook.objects.create(url="https://example.org/old")
    forms = {
        "/settings/": ({"email": "old@example.org"}, {"email": "new@example.org"}, {"wants_email": "on"}, "Yes"),
        webhook.get_absolute_url(): (
            {"url": webhook.url},
            {"url": "https://example.org/new"},
            {"kinds": ["rejected", "accepted"]},
            "accepted, rejected",
        ),
    }
    for path, (old, new, ticks, ticks_in_words) in forms.items():
        admin.post(path, old)
        older = old | {"seen": seen(admin.get(path))}
        assert admin.post(path, older | ticks).status_code == 302
        page = admin.post(path, older | new)
        assert_shows(page, ticks_in_words)
        assert (page.status_code, page.text.count(" checked")) == (409, len(ticks_in_words.split()))
        assert admin.post(path, new | ticks | {"seen": seen(page)}).status_code == 302
