"""Profiles through a real portal and browser."""

import os
import re
import subprocess
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from benchmarks import large_trace, portal
from tests.system.test_browser import MINUTES, sign_in
from tests.system.test_search_in_a_browser import assert_accessible
from tests.traces import kernel_sum

pytestmark = pytest.mark.slow


def test_from_an_upload_through_an_assignment_to_the_claim(live_server, admin_user, page, settings, tmp_path):
    settings.HOME = tmp_path
    (report := tmp_path / "kernels.csv").write_text(kernel_sum())
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{live_server.url}/profiles/new/")
    sign_in(page, SimpleNamespace(password="password"))
    page.get_by_label("Profile", exact=True).set_input_files(report)
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_text("80.0% of the kernel time is unmatched to an operator.")).to_be_in_viewport()

    page.get_by_role("link", name="Assign these kernels").click()
    unmatched = page.locator("#unmatched")
    for name, operator in ("nvjet", "lm_head"), ("my_fused_kernel", "moe_router"):
        unmatched.get_by_role("checkbox", name=name).check()
        unmatched.get_by_label("Count the ticked kernels as").select_option(operator)
        unmatched.get_by_role("button", name="Assign").click()
    page.get_by_role("row", name="nvjet").get_by_role("button", name="Undo").click()
    expect(page.get_by_text("30.0% of the kernel time is unmatched to an operator.")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert_accessible(page)

    page.get_by_role("link", name="Claim moe_router").click()
    for field, value in {"operator": "moe_router", "target": "qwen3-30b-a3b-vllm-h100", "share": "0.5"}.items():
        expect(page.locator(f"#id_{field}")).to_have_value(value)
    expect(page.locator("#id_local_speedup")).to_be_empty()
    expect(page.locator("#id_evidence")).to_have_value(re.compile("upper bound.*A person's assignment"))


def test_a_large_upload_shows_progress_survives_a_restart_and_starts_a_claim(page, tmp_path):
    trace, home = tmp_path / "trace.json", tmp_path / "home"
    large_trace.write(trace, 150)
    with portal.running(home, "--no-examples", "--no-runner") as site:
        page.goto(site.url)
        page.get_by_role("link", name="Profiles").click()
        page.get_by_role("link", name="Upload a profile").click()
        sign_in(page, site)
        page.get_by_label("Profile", exact=True).set_input_files(trace)
        page.get_by_role("button", name="Upload").click()
        expect(page.get_by_label("Read so far")).to_have_attribute("value", re.compile("^[1-9]"), timeout=MINUTES)
        site.process.kill()

    # The open page finds the new portal by itself.
    command = [*portal.MANAGE, "up", "--no-examples", "--no-runner", "--port", site.url.rpartition(":")[2]]
    with subprocess.Popen(command, env={**os.environ, "HEADROOM_HOME": str(home)}) as again:
        try:
            expect(page.get_by_role("heading", name="Is it a kernel problem? Yes")).to_be_visible(timeout=2 * MINUTES)
            page.set_viewport_size({"width": 360, "height": 700})
            page.get_by_text("Matched by Headroom").click()
            assert page.evaluate("document.querySelector('main').scrollWidth") == 360
            page.get_by_role("link", name="Start a claim on rms_norm").click()
            expect(page).to_have_url(re.compile(r"/reviews/claim/\?operator=rms_norm&share=0\.\d+&evidence="))
        finally:
            again.terminate()
    assert not list(home.glob("profiles/*"))
