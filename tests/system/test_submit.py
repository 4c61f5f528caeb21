"""`submit` against a real portal and runner."""

import json
import os
import subprocess
import sys

import pytest
import standardwebhooks

from benchmarks import portal
from kernels import operators
from runner.ladder.rungs import RUNGS
from tests.kernels import example
from tests.servers import Receiver, dead_port, mail_server, serving
from tests.system.homes import as_owner
from tests.system.test_up import until

pytestmark = pytest.mark.slow

EXAMPLES = operators.examples("rms_norm")
# Fails, should the command import either.
COMMAND = "import sys; sys.modules['torch'] = sys.modules['django'] = None; from portal.cli import main; main()"


def submit(home, *arguments, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("HEADROOM_")}
    environment = inherited | {"HEADROOM_HOME": str(home), **variables}
    command = [sys.executable, "-c", COMMAND, "submit", *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, check=False)


def test_a_rejection_reaches_the_command_a_webhook_and_a_mailbox(tmp_path):
    home, folder, kernel = tmp_path / "home", tmp_path / "kernel", example("rms_norm/c")
    kernel.write(folder)
    source = folder / kernel.manifest.entry.partition(":")[0]
    source.write_text("def broken(:\n")
    login = ("headroom", "p@ss wörd$")
    with mail_server("starttls", login) as mailbox, serving(Receiver()) as receiver, dead_port() as dead:
        smtp = {"HOST": "127.0.0.1", "PORT": str(mailbox.port), "USER": login[0], "PASSWORD": login[1]}
        smtp = {f"HEADROOM_SMTP_{name}": value for name, value in smtp.items()} | {"SSL_CERT_FILE": mailbox.authority}
        with portal.running(home, "--no-examples", environment=smtp) as site, as_owner(site, home) as api:
            address = "from django.contrib.auth.models import User; User.objects.update(email='admin@example.org')"
            shell = [sys.executable, "-m", "django", "shell", "--settings", "portal.site.settings", "-c", address]
            subprocess.run(shell, env=os.environ | {"HEADROOM_HOME": str(home)}, check=True)
            api.post("webhooks", json={"url": f"http://127.0.0.1:{dead}/"})
            secret = api.post("webhooks", json={"url": receiver.url, "kinds": ["run_finished"]}).json()["secret"]

            first = submit(home, folder)
            assert first.returncode == 1, first.stderr
            assert "Reproduce      headroom verify . --target tiny-cpu" in first.stdout
            assert first.stdout.endswith("Verdict: rejected\n")

            source.write_text("def still_broken(:\n")
            token = api.post("tokens", json={"name": "CI"}).json()["secret"]
            for _ in range(2):  # The same files again make no third revision.
                second = submit(tmp_path, folder, "--review", 1, "--json", HEADROOM_URL=site.url, HEADROOM_TOKEN=token)
                result = json.loads(second.stdout)
                assert (second.returncode, result["number"], result["verdict"]) == (1, 2, "rejected")
                assert tuple(rung["name"] for rung in result["rungs"]) == RUNGS
            until(lambda: len(receiver.received) == len(mailbox.received) == 2)
    headers, body = receiver.received[0]
    assert standardwebhooks.Webhook(secret).verify(body, headers)["data"]["details"]["verdict"] == "rejected"
    assert f"{site.url}/reviews/1/1/" in mailbox.received[0][1].get_content()


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    """A portal with no runner."""
    home = tmp_path_factory.mktemp("idle") / "home"
    with portal.running(home, "--no-examples", "--no-runner") as site:
        yield home, site


def test_without_a_verdict_it_exits_0_only_if_told_not_to_wait(idle):
    home, _ = idle
    queued = submit(home, EXAMPLES["c"], "--no-wait", "--json")
    assert (queued.returncode, json.loads(queued.stdout)["run"]) == (0, "queued")
    late = submit(home, EXAMPLES["c"], "--timeout", 1)
    assert (late.returncode, "No verdict after 1 s" in late.stdout) == (4, True)


def test_it_says_when_it_only_waits_for_a_gpu_and_ci_can_demand_more(idle):
    home, site = idle
    review = json.loads(submit(home, EXAMPLES["triton"], "--no-wait", "--json").stdout)["review"]
    with as_owner(site, home) as api:  # A repeat has no check on a CPU before it.
        for action in ("cancel", "repeat"):
            api.post(f"reviews/{review}/revisions/1/{action}", json={}).raise_for_status()
    waiting = submit(home, EXAMPLES["triton"], "--review", review)
    assert (waiting.returncode, "It waits for a GPU runner" in waiting.stdout) == (4, True)
    assert "No runner fits. None that is online offers hardware:h100" in waiting.stdout
    assert "Nothing was checked." in waiting.stdout
    assert submit(home, EXAMPLES["triton"], "--review", review, "--require", "eligible", "--timeout", 7).returncode == 4


def test_a_bad_manifest_is_rejected_as_verify_rejects_it(idle, tmp_path):
    (tmp_path / "kernel.toml").write_text("title = ")
    done = submit(idle[0], tmp_path, "--json")
    assert (done.returncode, json.loads(done.stdout)["rungs"][0]["status"]) == (1, "fail")


def test_mistakes_say_what_to_do_and_the_owners_token_stays_at_home(idle, tmp_path):
    home, _ = idle
    with serving(Receiver()) as other:
        for done, words in (
            (submit(home, tmp_path), "not a folder with a kernel.toml"),
            (submit(tmp_path, EXAMPLES["c"]), "Start one with `up`"),
            (submit(home, EXAMPLES["c"], HEADROOM_TOKEN="hr_old"), "revoked or expired"),
            (submit(home, EXAMPLES["c"], "--review", 999), "No Review"),
            (submit(home, EXAMPLES["c"], "--url", other.url), "Set HEADROOM_TOKEN"),
        ):
            assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert other.received == []
    assert (home / "portal.json").stat().st_mode & 0o077 == 0
