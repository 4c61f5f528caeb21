"""The whole path: a real portal, broker, runner and browser."""

import re
import shlex
import subprocess
import zipfile

import pytest
from playwright.sync_api import expect

from benchmarks import portal
from benchmarks.portal import MANAGE
from kernels import operators
from tests.kernels import wrapped
from tests.system.live_figures import assert_pages_give_the_evidence

MINUTES = 60_000
SELF_REVIEW = {"HEADROOM_ALLOW_SELF_REVIEW": "1"}


def open_part(page, name):
    page.get_by_role("navigation", name="This review").get_by_role("link", name=name).click()


def answer_yes(page):
    open_part(page, "Checklist")
    for yes in page.get_by_label("Yes", exact=True).all():
        yes.check()


def sign_in(page, site):
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(site.password)
    page.keyboard.press("Enter")


@pytest.mark.slow
@pytest.mark.alone
def test_from_an_operators_page_to_an_accepted_kernel(page, tmp_path, share_the_machine):
    with portal.running(tmp_path / "home", "--no-examples", environment=SELF_REVIEW) as site:
        page.goto(site.url)
        page.get_by_role("link", name="Operators", exact=True).click()
        page.get_by_role("link", name="RMSNorm", exact=True).first.click()
        page.get_by_role("link", name="Start from the C example").click()
        sign_in(page, site)

        page.get_by_label("Share of the critical path").fill("80%")
        page.get_by_label("Local speedup").fill("4")
        expect(page.locator("#ceiling b")).to_have_text("2.500×")
        page.get_by_role("button", name="Submit for review").click()

        # Evidence arrives rung by rung, with no reload and without disturbing what is being typed.
        open_part(page, "Checklist")
        page.get_by_label("Conclusion").fill("One call in place of eight.")
        expect(page.locator("#parity .status")).to_have_text("pass", timeout=2 * MINUTES)
        expect(page.locator("#serving .status")).to_have_text("waiting")
        finished = re.compile("Eligible|Incomplete|Rejected|Invalid")
        expect(page.locator("#verdict")).to_have_text(finished, timeout=10 * MINUTES)
        expect(page.get_by_label("Conclusion")).to_have_value("One call in place of eight.")

        for _ in range(4):  # On a noisy machine one run may not tell.
            if "Incomplete" in page.locator("#verdict").inner_text():
                with page.expect_navigation():
                    page.get_by_role("button", name="Run again").click()
                expect(page.locator("#verdict")).to_have_text(finished, timeout=10 * MINUTES)
        assert "Eligible" in page.locator("#verdict").inner_text(), page.locator("#serving").text_content()
        share_the_machine()
        expect(page.locator(".ladder .status")).to_have_text(["pass"] * 11)
        expect(page.locator(".chart b")).to_have_text(["2.500×", re.compile(r"\d×"), re.compile(r"\d×")])
        expect(page.locator(".why")).to_contain_text("The claim is too high")

        assert page.locator("#in-service circle").count() == 3
        replayed = sum(16 for each in site.evidence(1)["evidence"] if each["rung"] == "serving" and each["replay"])
        expect(page.locator("#in-service")).to_contain_text(f"{replayed} of {replayed}")  # Runs are pooled.
        rival = site.submit(wrapped("rms_norm/c", "entry = lambda *a: time.sleep(0.001) or right(*a)"))
        assert site.wait(rival)["verdict"] == "rejected"

        page.get_by_role("button", name="Accept").click()
        expect(page.get_by_role("alert")).to_contain_text("must complete the checklist")
        answer_yes(page)
        page.get_by_role("button", name="Accept").click()
        expect(page.locator("#verdict")).to_have_text("Accepted")

        # The head has moved. It is surveyed, and what was timed on the old one can be timed again.
        page.locator("#answer").get_by_role("link", name="baseline 1").click()
        page.get_by_role("link", name="Start a claim on attention_decode").click(timeout=10 * MINUTES)
        expect(page.get_by_label("Operator", exact=True)).to_have_value("attention_decode")
        page.goto(f"{site.url}/reviews/{rival}/")
        with page.expect_navigation():
            page.get_by_role("button", name="Measure again").click()
        again = [each for each in site.wait(rival)["evidence"] if each["head"] == "tiny-cpu@1"]
        assert [(each["rung"], each["status"]) for each in again][:1] == [("microbenchmark", "fail")]

        assert_pages_give_the_evidence(page, site, accepted=1, rejected=rival)

        page.set_viewport_size({"width": 360, "height": 700})
        for path in (
            "/reviews/1/",
            "/",
            "/reviews/new/",
            "/operators/rms_norm/",
            "/knowledge/rms-norm/",
            "/rejections/",
            "/targets/tiny-cpu/",
        ):
            page.goto(site.url + path)
            assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_from_an_upload_to_a_rejection_that_can_be_reproduced_and_found(page, tmp_path):
    with portal.running(tmp_path / "home", "--no-examples") as site:
        page.goto(f"{site.url}/reviews/new/")
        sign_in(page, site)
        page.get_by_label("Upload").set_input_files(
            list(operators.examples("rms_norm")["c-eps-outside-root"].glob("kernel.*"))
        )
        expect(page.get_by_label("Title")).to_have_value(re.compile("eps added after the root"))
        page.get_by_label("Title").press("Enter")
        expect(page.locator("#verdict")).to_have_text("Rejected", timeout=3 * MINUTES)

        page.get_by_role("link", name="Reproduce it").click()
        failure = page.locator(".ladder details[open] .facts")
        with page.expect_download() as download:
            failure.get_by_role("link").click()
        zipfile.ZipFile(download.value.path()).extractall(tmp_path)
        command = shlex.split(failure.locator("pre:not(.picture)").inner_text())[1:]
        again = subprocess.run([*MANAGE, *command], cwd=tmp_path, capture_output=True, text=True, check=False)
        facts = failure.locator("dd > code").all_inner_texts()
        assert (again.returncode, len(facts)) == (1, 5)
        assert all(fact in again.stdout for fact in facts)

        open_part(page, "Checklist")
        page.get_by_label("Conclusion").fill("The epsilon belongs under the root.")
        page.get_by_role("button", name="Reject").click()
        page.get_by_role("link", name="Rejections").click()
        page.get_by_role("searchbox").fill("rms norm epsilon")
        page.keyboard.press("Enter")
        expect(page.locator(".rows li")).to_contain_text(["belongs under the root"])
