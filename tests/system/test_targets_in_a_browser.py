"""A real portal and browser. The test plays the runner, with made-up results, so that no timing decides it."""

import pytest
from playwright.sync_api import expect

from benchmarks import portal
from kernels.heads import Head
from kernels.model_config import write_config
from kernels.targets import TINY
from tests.kernels import example
from tests.system.test_browser import SELF_REVIEW, answer_yes, sign_in

pytestmark = pytest.mark.slow

TRACE = "Timestamp;Request tokens;Response tokens\n" + "".join(f"{n};{20 + n};6\n" for n in range(30))
KERNELS = [example(f"{operator}/c", ("tiny-cpu", "chat")) for operator in ("rms_norm", "silu_mul")]


@pytest.fixture
def site(tmp_path):
    with portal.running(tmp_path / "home", "--no-examples", "--no-runner", environment=SELF_REVIEW) as site:
        yield site


def accept(page):
    answer_yes(page)
    page.get_by_role("button", name="Accept").click()
    expect(page.locator("#verdict")).to_have_text("Accepted")


def as_file(name, text):
    return {"name": name, "mimeType": "text/plain", "buffer": text.encode("utf-8-sig")}


def test_from_a_new_target_through_two_acceptances_to_a_revert(page, site, work):
    page.goto(site.url)
    page.get_by_role("link", name="Targets").click()
    page.get_by_role("link", name="Make a target").click()
    sign_in(page, site)
    page.get_by_label("Name", exact=True).fill("tiny-cpu")
    page.get_by_label("Or its config.json").set_input_files(as_file("config.json", write_config(TINY)))
    page.get_by_label("Request trace").set_input_files(as_file("monday.csv", TRACE))
    page.get_by_label("Hardware").select_option("CPU")
    page.get_by_role("button", name="Make the target").click()
    expect(page.get_by_role("alert")).to_contain_text("is taken")
    page.get_by_label("Name", exact=True).fill("chat")
    page.get_by_role("button", name="Make the target").click()
    expect(page.locator(".facts")).to_contain_text("16 requests in 15 s, from monday.csv")

    page.get_by_role("link", name="Where the time goes").click()
    expect(page.locator("#survey")).to_contain_text("Queued")
    work()
    page.get_by_role("link", name="Start a claim on rms_norm").click()  # It arrives with no reload.
    expect(page.get_by_label("Target", exact=True)).to_have_value("chat")
    expect(page.locator("#ceiling b")).to_have_text("1.176×")

    first, second = (f"{site.url}/reviews/{site.submit(kernel)}/" for kernel in KERNELS)
    work()
    page.goto(first)
    accept(page)
    page.goto(second)
    expect(page.locator("#verdict")).to_have_text("Stale")
    page.get_by_role("button", name="Measure again").click()
    expect(page.locator("#verdict")).to_have_text("Stale, queued")
    work()
    expect(page.locator("#verdict")).to_have_text("Eligible")
    accept(page)

    page.get_by_role("link", name="chat", exact=True).click()
    expect(page.locator(".history li").first).to_contain_text("1.440×")
    page.get_by_role("link", name="Revert #1").click()
    page.get_by_label("Reason").fill("It is wrong on long prompts.")
    page.get_by_role("button", name="Revert").click()
    page.get_by_role("link", name="Baseline 3").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="chat@3.json").click()
    assert download.value.suggested_filename == "chat@3.json"
    assert Head.model_validate_json(download.value.path().read_text()).submissions == KERNELS[1:]

    page.set_viewport_size({"width": 360, "height": 700})
    for path in ("", "new/?like=chat", "chat/", "chat/heads/1/", "chat/heads/2/revert/"):
        page.goto(f"{site.url}/targets/{path}")
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
