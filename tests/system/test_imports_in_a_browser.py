"""Imports, rejections from elsewhere, and what they leave in the audit log."""

import pytest
from django.db import transaction
from django.dispatch import Signal
from playwright.sync_api import expect

from kernels import imports
from portal import workflow
from portal.bundles import field, files
from portal.bundles.exporting import bundle_of
from portal.people.roles import Role
from tests.import_formats import KERNELBENCH
from tests.kernels import example
from tests.people import browser, person

pytestmark = pytest.mark.slow


@pytest.fixture
def bundles(transactional_db, own_services, tmp_path, monkeypatch):
    """Two exports of another portal. The later lacks the first review, so every other id would shift."""
    monkeypatch.setattr("portal.bundles.services.imported", Signal())  # Rendering an import's pages takes seconds.
    with transaction.atomic():
        ada, reviewer = person("ada"), person("reviewer")
        workflow.submit(example("rms_norm/c"), ada)
        rejected = workflow.submit(imports.convert(KERNELBENCH), ada)
        workflow.reject(rejected, reviewer, "The zeppelin hides it.")
        for name, numbers in (("earlier", []), ("later", [rejected.review_id])):
            (tmp_path / f"{name}.json.gz").write_bytes(files.dump(bundle_of(numbers, name="team")))
        transaction.set_rollback(True)
    return tmp_path / "earlier.json.gz", tmp_path / "later.json.gz"


@pytest.fixture
def session(bundles):
    """It is made first, as Django will not query beside a running browser."""
    field.load()
    return browser(person("root", Role.ADMIN)).cookies["sessionid"].value


def test_imports_keep_their_lessons_and_duplicates_can_be_deleted(bundles, session, live_server, page):
    page.context.add_cookies([{"name": "sessionid", "value": session, "url": live_server.url}])
    main = page.get_by_role("main")

    def click(name, role="button"):
        main.get_by_role(role, name=name).first.click()

    def upload(path):
        page.goto(f"{live_server.url}/reviews/imports/")
        page.get_by_label("Bundle", exact=True).set_input_files(path)
        page.wait_for_function("() => sessionStorage.length")
        click("Import")

    upload(bundles[0])
    page.goto(f"{live_server.url}/rejections/?source=imported")
    click("[imported]", "link")
    click("Pin as a lesson")
    expect(main.get_by_role("button", name="Unpin the lesson")).to_be_visible()
    address = page.url
    page.locator("#rejection a[href$='#lessons']").click()
    expect(page.locator(".lessons")).to_contain_text("The zeppelin hides it.")
    lessons = page.url

    upload(bundles[1])
    expect(main).to_contain_text("Another bundle was imported as team")
    page.get_by_label("Replace what was imported").check()  # The file is still chosen.
    click("Import")
    expect(main).to_contain_text("adds 0 and removes 1")
    click("Replace")
    expect(main).to_contain_text("Imported 1 review as team")
    click("Remove team")
    expect(main).to_contain_text("1 pinned lesson will go")
    click("Remove")
    expect(main).to_contain_text("Nothing has been imported")
    upload(bundles[0])
    expect(main).to_contain_text("Imported 2 reviews as team")
    page.goto(lessons)
    assert page.locator(".lessons a").first.evaluate("link => link.href").split("#")[0] == address.split("#")[0]

    page.goto(f"{live_server.url}/rejections/new/")
    page.get_by_label("Title").fill("Recorded twice")
    page.get_by_label("Link").fill(field.shipped()[0].link.replace("https://", "http://www.") + "/files")
    page.get_by_label("Operator").select_option("rope")
    page.get_by_label("Cause").select_option("other")
    page.get_by_label("Conclusion").fill("It did not help.")
    click("Save")
    expect(main.get_by_role("alert")).to_contain_text("This thread is already recorded")
    click("Save anyway")
    click("Delete", "link")
    click("Delete")
    expect(main).to_contain_text("“Recorded twice” is deleted")

    page.goto(f"{live_server.url}/settings/audit/")
    for verb in ("imported", "replaced", "removed"):
        expect(main).to_contain_text(f"root {verb} the bundle “team”")
    for verb in ("recorded", "deleted"):
        expect(main).to_contain_text(f"root {verb} the rejection of “Recorded twice”")
