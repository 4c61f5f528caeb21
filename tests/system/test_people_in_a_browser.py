import pytest
from playwright.sync_api import expect

from benchmarks import portal
from tests.people import PASSWORD
from tests.system.test_browser import sign_in

pytestmark = pytest.mark.slow


def test_an_invited_person_joins_a_private_portal_and_makes_a_token(page, tmp_path):
    def choose(name, item):
        page.get_by_role("button", name=name).click()
        page.locator("#account-menu").get_by_text(item).click()

    private = {"HEADROOM_READING": "private"}
    with portal.running(tmp_path / "home", "--no-examples", "--no-runner", environment=private) as site:
        page.set_viewport_size({"width": 360, "height": 700})
        page.goto(site.url)
        sign_in(page, site)
        choose("admin", "People")
        page.get_by_role("button", name="Invite").click()
        link = page.locator("#secret").inner_text()
        choose("admin", "Sign out")
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()

        page.goto(link)
        page.get_by_label("Username").fill("newcomer")
        for field in page.get_by_label("Password").all():
            field.fill(PASSWORD)
        page.get_by_role("button", name="Make my account").click()
        choose("newcomer", "Tokens")
        page.get_by_label("What it is for").fill("CI")
        page.get_by_role("button", name="Make a token").click()
        bearer = {"Authorization": f"Bearer {page.locator('#secret').inner_text()}"}
        page.context.clear_cookies()
        assert page.request.get(f"{site.url}/api/v1/home").status == 401
        assert page.request.get(f"{site.url}/api/v1/home", headers=bearer).json()["user"] == "newcomer"
