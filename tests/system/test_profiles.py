"""A large profile through a real portal and browser."""

import os
import re
import subprocess

import pytest
from playwright.sync_api import expect

from benchmarks import large_trace, portal
from tests.system.test_browser import MINUTES, sign_in

pytestmark = pytest.mark.slow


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
            page.get_by_text("Kernels", exact=True).click()
            assert page.evaluate("document.querySelector('main').scrollWidth") == 360
            page.get_by_role("link", name="Start a claim on rms_norm").click()
            expect(page).to_have_url(re.compile(r"/reviews/new/\?operator=rms_norm&share=0\.\d+&evidence="))
        finally:
            again.terminate()
    assert not list(home.glob("profiles/*"))
