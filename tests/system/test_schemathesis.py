"""Requests generated from the OpenAPI document, against a portal on this machine. FUZZ_TIMES and FUZZ_SEED apply."""

import socket
import subprocess
import sys

import pytest

from portal.people import tokens
from portal.site import throttle
from tests.portal.route_objects import World
from tests.portal.test_fuzzing import SEED, TIMES

pytestmark = pytest.mark.slow

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# Most requests name things that exist, or they would end at 404.
CONFIG = """\
[dictionaries.few]
values = [1, 2, 3, 4, 5]
[dictionaries.first]
values = [1]
[dictionaries.targets]
values = ["tiny-cpu", "qwen3-8b-h100"]
[dictionaries.people]
values = ["spare", "author"]
[parameters]
"path.review" = { dictionary = "few", probability = 0.9 }
"path.id" = { dictionary = "few", probability = 0.9 }
"path.number" = { dictionary = "first", probability = 0.9 }
"path.thread" = { dictionary = "first", probability = 0.9 }
"path.target" = { dictionary = "targets", probability = 0.9 }
"path.username" = { dictionary = "people", probability = 0.9 }
"""


def test_the_api_never_crashes_and_answers_as_its_document_says(
    django_db_reset_sequences, live_server, settings, monkeypatch, tmp_path
):
    # No sender runs here, so no webhook is called. Nor may a made-up model's name be looked up.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    resolve, elsewhere = socket.getaddrinfo, []
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda host, *more, **options: (
            resolve(host, *more, **options) if host == "127.0.0.1" else elsewhere.append(host)
        ),
    )
    settings.SUBMISSIONS_AN_HOUR = 10**6
    monkeypatch.setattr(throttle, "CHANGES_AN_HOUR", 10**6)
    world = World()
    token, secret = tokens.create(world.people["admin"], "schemathesis")
    monkeypatch.setattr(tokens, "owner_of", {secret: token.user}.get)  # The run may revoke its own token.
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{live_server.url}/api/v1/openapi.json"]
    command += ["--header", f"Authorization: Bearer {secret}", "--checks", CHECKS, "--seed", str(SEED)]
    command += ["--max-examples", str(3 * TIMES), "--phases", "fuzzing" if TIMES < 10 else "coverage,fuzzing"]
    command += ["--suppress-health-check", "all", "--no-shrink", "--generation-database", "none", "--no-color"]
    command += ["--request-timeout", "120", "--max-redirects", "0"]
    run = subprocess.run(command, cwd=tmp_path, env={"NO_PROXY": "*"}, capture_output=True, text=True)
    print(run.stdout[-3000:])
    assert run.returncode == 0, run.stdout + run.stderr
    assert elsewhere == []
