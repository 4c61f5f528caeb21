"""Downloading a head as a wheel."""

import io
import json
import re
import subprocess
import sys
import zipfile

from portal import workflow
from tests.people import program
from tests.portal.reviewing import ALL_YES


def test_the_page_the_api_and_the_command_give_one_wheel_that_pip_installs(
    revision, user, run, live_server, client, tmp_path
):
    run()
    workflow.save_checklist(revision, user, ALL_YES)
    workflow.accept(revision, user)
    link = re.search(r'href="([^"]+\.whl)"', client.get("/targets/tiny-cpu/heads/1/").text)[1]
    (tmp_path / "head.json").write_bytes(client.get("/targets/tiny-cpu/heads/1/head.json").content)
    for arguments in (
        ["portal.cli", "package", tmp_path / "head.json", "--into", tmp_path],
        ["pip", "install", "--no-index", "--no-deps", "--no-cache-dir", "--target", tmp_path, live_server.url + link],
    ):
        subprocess.run([sys.executable, "-m", *arguments], check=True, timeout=120)

    [made] = tmp_path.glob("*.whl")
    answer = program().get("targets/tiny-cpu/heads/1/package", headers={"Accept": "application/zip"})
    assert made.read_bytes() == client.get(link).content == answer.content
    assert made.name in answer["Content-Disposition"]
    assert (tmp_path / "head_tiny_cpu/kernels/01_rms_norm/kernel.c").read_text() == revision.submission.files[
        "kernel.c"
    ]


def test_a_head_with_no_kernels_has_a_wheel_that_its_page_does_not_offer(client):
    assert ".whl" not in client.get("/targets/tiny-cpu/heads/0/").text
    with zipfile.ZipFile(io.BytesIO(client.get("/targets/tiny-cpu/heads/0/package.whl").content)) as wheel:
        assert json.loads(wheel.read("head_tiny_cpu/head.json"))["kernels"] == []
