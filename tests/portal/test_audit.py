import re

import pytest
from django.contrib.auth.models import User
from django.db import transaction
from django.dispatch import Signal
from django.test import Client

from portal import cli, workflow
from portal.audit.models import Entry
from portal.bundles import samples
from portal.notifications.models import Webhook
from portal.people.models import Invitation
from portal.people.roles import Role
from portal.reviews.checklists.template import template_for
from tests.commands import command
from tests.people import PASSWORD, browser, person, program
from tests.portal.past_reviews import exported


@pytest.fixture
def admin():
    return person("root", Role.ADMIN)


def news():
    """The entries since the last call, oldest first, but for sign-ins."""
    found = [str(entry) for entry in Entry.objects.exclude(kind=Entry.Kind.SIGN_IN).order_by("pk")]
    Entry.objects.all().delete()
    return found


def test_every_decision_is_there_with_its_reason(admin, revision, run):
    run()
    workflow.save_checklist(revision, admin, dict.fromkeys(template_for(revision).points, "yes"))
    api, review = program(admin), f"reviews/{revision.review_id}"
    news()
    for action, body in (
        (f"{review}/withdraw", {}),
        (f"{review}/reopen", {}),
        (f"{review}/revisions/1/reject", {"conclusion": "Not <b>yet</b>."}),
        (f"{review}/reopen", {}),
        (f"{review}/revisions/1/accept", {}),
        ("targets/tiny-cpu/heads/1/revert", {"reason": "It broke."}),
    ):
        assert api.send(action, body).status_code == 200
    assert api.send(f"{review}/revisions/1/accept").status_code == 409
    assert "Not &lt;b&gt;yet" in browser(admin).get("/settings/audit/").text
    newest = api.get("audit?kind=decision&actor=root").json()["results"][0]
    assert (newest["detail"], newest["address"], newest["path"]) == ("It broke.", "127.0.0.1", f"/{review}/1/")
    it = f"review {revision.review_id}, revision 1"
    assert news() == [
        *(f"root {verb} {it}" for verb in ("withdrew", "reopened", "rejected", "reopened")),
        f"root accepted {it}, which made tiny-cpu@1",
        f"root reverted {it}, which made tiny-cpu@2",
    ]


def test_changes_of_access_are_there_from_pages_and_from_djangos_admin(admin):
    other, session = person("other", Role.READER), browser(admin)
    news()
    for role in (Role.REVIEWER, Role.ADMIN, ""):
        session.post(f"/people/{other.pk}/role", {"role": role})
    assert news() == [
        "root gave other the role of reviewer",
        "root made other an administrator",
        "root deactivated other",
    ]
    account, dates = f"/admin/auth/user/{other.pk}", {"date_joined_0": "2026-01-01", "date_joined_1": "00:00"}
    session.post(f"{account}/change/", {"username": "other", "is_active": "on", **dates})
    session.post(f"{account}/password/", {"password1": PASSWORD, "password2": PASSWORD, "usable_password": "true"})
    session.post(f"{account}/delete/", {"post": "yes"})
    assert sorted(news()) == [
        "root activated other",
        "root changed the e-mail address of other",
        "root changed the password of other",
        "root deleted the account other",
        "root took the role of administrator from other",
    ]


def test_tokens_invitations_webhooks_and_runners_are_there_without_their_secrets(admin):
    session, api = browser(admin), program(admin)
    news()
    made = api.send("tokens", {"name": "CI"}).json()
    api.delete(f"tokens/{made['token']['id']}")
    page = session.post("/people/", {"role": Role.READER, "email": "new@example.org"}).text
    link = re.search(r"/accounts/join/[\w-]+/", page)[0]
    used = Invitation.objects.get().pk
    Client().post(link, {"username": "new", "password1": PASSWORD, "password2": PASSWORD})
    hook = api.send("webhooks", {"url": "https://example.org/a-secret"}).json()["id"]
    signing = Webhook.objects.get().secret
    session.post(f"/settings/webhooks/{hook}/delete")
    printed = command("add_runner", "bench")
    whole = str(exported(session, "/settings/audit/"))
    secrets = [made["secret"], link.split("/")[-2], PASSWORD, "a-secret", signing, printed.strip()]
    assert [secret for secret in secrets if secret in whole] == []
    assert Entry.objects.filter(kind=Entry.Kind.SIGN_IN, actor="new").exists()
    assert news() == [
        "root made the token “CI” of root",
        "root revoked the token “CI” of root",
        f"root made invitation {used}, of new@example.org as reader",
        f"new used invitation {used}, of new@example.org as reader",
        "A visitor made the account new",
        "A visitor gave new the role of reader",
        f"root made webhook {hook}, to example.org",
        f"root deleted webhook {hook}, to example.org",
        "A command added the runner bench",
    ]


def test_what_is_rolled_back_leaves_no_entry():
    with transaction.atomic():
        User.objects.create_user("never")
        transaction.set_rollback(True)
    assert news() == []


def test_the_page_filters_and_names_a_bad_date(admin):
    session = browser(admin)
    assert [str(each) for each in session.get("/settings/audit/?kind=sign_in").context["page"]] == ["root signed in"]
    assert "No entry matches" in session.get("/settings/audit/?until=2001-01-01").text
    assert "YYYY-MM-DD" in session.get("/settings/audit/?since=soon").text


def test_every_command_that_changes_something_is_there(revision, run, user, tmp_path, monkeypatch):
    """`test_access.py` does the same for every route."""
    run()
    workflow.save_checklist(revision, user, dict.fromkeys(template_for(revision).points, "yes"))
    workflow.accept(revision, user)
    command("export_reviews", tmp_path / "samples.json.gz", "--name", "made-up")
    monkeypatch.setattr(samples, "FOLDER", tmp_path)
    monkeypatch.setattr("portal.bundles.services.imported", Signal())  # Rendering an import's pages takes seconds.
    monkeypatch.setattr("getpass.getpass", lambda prompt: PASSWORD)
    changing = {
        "add_runner": [["bench"]],
        "remove_runner": [["bench"]],
        "recheck": [[]],
        "import_reviews": [[tmp_path / "samples.json.gz", "--name", "team"]],
        "remove_import": [["team"]],
        "samples": [["load"], ["remove"]],
        "field_rejections": [["load"], ["remove"]],
        "changepassword": [["author"]],
    }
    # `restore` needs a home of its own, and `submit` changes things through the API.
    others = {"restore", "submit", "up", "migrate", "backup", "export_reviews", "search", "knowledge", "doctor"}
    offered = {name for section in cli.headroom.sections.values() for name in section} - set(cli.runner_cli.COMMANDS)
    assert offered - others - {"check", "help"} == set(changing)
    news()
    for name, calls in changing.items():
        for arguments in calls:
            command(name, *arguments)
            assert len(news()) == 1, (name, arguments)
