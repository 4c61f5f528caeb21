"""Search, rejections and "tried before", as a new user meets them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from benchmarks import portal
from knowledge import catalog
from tests.kernels import example
from tests.system.test_browser import MINUTES, sign_in

pytestmark = pytest.mark.slow

COMMAND = (sys.executable, "-c", "from portal.cli import main; main()")
ROOT = {"PYTHONPATH": str(Path(portal.MANAGE[1]).parent)}


def assert_accessible(page):
    found = Axe().run(page).response["violations"]
    assert [(each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")] == []


def test_the_command_searches_a_fresh_home(tmp_path):
    environment = os.environ | ROOT | {"HEADROOM_HOME": str(tmp_path)}
    printed = subprocess.check_output([*COMMAND, "search", "rmsnrom", "--json"], env=environment)
    first = json.loads(printed)[0]
    assert (first["kind"], first["url"]) == ("article", "/knowledge/rms-norm/")
    assert "rms_norm" in first["operators"]


def test_the_catalog_is_accessible_and_fits_a_phone(page, tmp_path):
    with portal.running(tmp_path, "--no-examples", "--no-runner", command=COMMAND, environment=ROOT) as site:
        page.set_viewport_size({"width": 360, "height": 700})
        for path in ("", "attention/", "hopper/"):
            page.goto(f"{site.url}/knowledge/{path}")
            assert_accessible(page)
        for path in ("", *(f"{slug}/" for slug in catalog.articles())):
            page.goto(f"{site.url}/knowledge/{path}")
            assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_a_rejection_is_concluded_found_and_recognised(page, tmp_path):
    with portal.running(tmp_path / "home", "--no-examples", command=COMMAND, environment=ROOT) as site:
        page.goto(f"{site.url}/reviews/new/?example=rms_norm/triton")
        sign_in(page, site)
        source = page.locator("[name=form-0-text]")
        wrong = source.input_value().replace("tl.rsqrt", "tl.sqrt")
        source.fill(wrong)
        page.get_by_role("button", name="Submit for review").click()

        # The draft arrives with the verdict, without a reload.
        expect(page.locator("#rejection")).to_contain_text("Wrong result", timeout=5 * MINUTES)
        assert_accessible(page)
        page.get_by_role("heading", name="Conclusion").click()
        page.get_by_role("link", name="Edit the conclusion").click()
        page.get_by_label("Conclusion").fill("It multiplies by the root where it should divide.")
        assert_accessible(page)
        page.get_by_role("button", name="Save").click()
        expect(page.locator("#rejection")).to_contain_text("Concluded by admin")
        page.get_by_role("button", name="Pin as a lesson").click()
        page.locator("#rejection").get_by_role("link", name="rms_norm").click()
        expect(page.locator(".lessons")).to_contain_text("should divide")
        page.get_by_text("What to read").click()
        page.get_by_label("on", exact=True).select_option("Hopper")
        page.get_by_role("button", name="Get a reading list").click()
        expect(page.get_by_role("heading", name="Before you work on rms_norm on Hopper")).to_be_visible()
        assert_accessible(page)

        page.get_by_role("link", name="Rejections", exact=True).click()
        page.get_by_label("Words to find").fill("did anyone multiply in rmsnrom?")
        page.get_by_text("Filters").click()
        page.get_by_label("Hardware").select_option("H100")
        page.get_by_role("button", name="Apply").click()
        expect(page.locator(".hits mark").first).to_have_text("multiplies")
        assert_accessible(page)
        with page.expect_download() as download:
            page.get_by_role("link", name="Export CSV").click()
        assert "should divide" in download.value.path().read_text()

        page.goto(f"{site.url}/reviews/new/?example=rms_norm/triton")
        expect(page.locator(".hits")).to_contain_text("Similar code")
        source.fill(wrong.replace("values", "loaded"))
        expect(page.locator(".hits")).to_contain_text("Same code")
        assert_accessible(page)
        site.submit(example("rope/triton"))  # It keeps the runner busy, which would else reject the copy on the CPU.
        page.get_by_role("button", name="Submit for review").click()
        expect(page.locator("#hold")).to_contain_text("should divide")
        assert_accessible(page)
        page.get_by_label("Why is it worth running anyway?").fill("To see the errors on a GPU.")
        page.get_by_role("button", name="Run it anyway").click()
        expect(page.locator("#hold")).to_contain_text("admin chose to run it anyway")

        hubs = ("/operators/", "/operators/rms_norm/", "/hardware/hopper/", "/models/gemma/", "/reading-list/")
        for path in ("/", "/insights/", "/search/?q=rope", "/rejections/new/", *hubs):
            page.goto(site.url + path)
            assert_accessible(page)
            page.set_viewport_size({"width": 360, "height": 700})
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
