"""The manual's way from a pull request to a verdict, with its commands as they stand there."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from benchmarks import portal
from runner.sandbox import confinement
from tests.patches import FASTER, Toy, diff_of, git, patch
from tests.servers import Receiver, serving

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/how-to/judge-pull-requests.md"
[JUDGE] = re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL)
SAMPLE = ROOT / "tests/results/vllm.json"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (confinement.has_bubblewrap() and shutil.which("jq") and shutil.which("curl")),
        reason="needs bubblewrap, jq and curl",
    ),
]


class GitHub(Receiver):
    def answer(self, request, body):
        self.received.append((request.path, json.loads(body)))
        return 201, {}, {}


def test_ci_posts_each_verdict_back_and_keeps_to_one_review(tmp_path):
    toy, clone = Toy.make(tmp_path), tmp_path / "clone"
    git(tmp_path, "clone", "--quiet", toy.repository, clone)
    git(clone, "commit", "--quiet", "--allow-empty", "--message", "Upstream moves on")
    base = git(clone, "rev-parse", "HEAD")
    command = tmp_path / "headroom"
    command.write_text(f"#!{sys.executable}\nfrom portal.cli import main\nmain()\n")
    command.chmod(0o755)

    running = portal.running(toy.home, "--no-examples", command=[str(command)], environment={"PYTHONPATH": str(ROOT)})
    with running as site, serving(GitHub()) as github:
        variables = {
            "PATH": f"{tmp_path}:{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT),
            "HEADROOM_HOME": str(tmp_path / "ci"),
            "HEADROOM_URL": site.url,
            "HEADROOM_TOKEN": json.loads((toy.home / "portal.json").read_text())["token"],
            "GITHUB_API_URL": github.url,
            "GITHUB_REPOSITORY": "toy/toy",
            "GITHUB_TOKEN": "unused",
            "PR_NUMBER": "7",
            "PR_URL": f"{github.url}/toy/toy/pull/7",
            "PR_BASE": base,
        }

        def shell(script, **more):
            return subprocess.run(["sh", "-c", script], cwd=clone, env=variables | more, timeout=900, check=False)

        def push(edit, *, has_claim):
            git(clone, "switch", "--quiet", "--detach", base)
            submission = patch(diff_of(edit), "1234567", kind="fix")
            submission.write(clone / ".headroom")
            git(clone, "apply", ".headroom/change.diff")
            shutil.copy(SAMPLE, clone / ".headroom/before.json")
            if not has_claim:
                shutil.rmtree(clone / ".headroom")
            git(clone, "add", "--all")
            git(clone, "commit", "--quiet", "--message", "Change")
            head = git(clone, "rev-parse", "HEAD")
            git(clone, "switch", "--quiet", "--detach", base)
            status = shell(JUDGE, PR_HEAD=head).returncode
            (first, comment), (second, state) = github.received
            github.received.clear()
            assert (first, second) == ("/repos/toy/toy/issues/7/comments", f"/repos/toy/toy/statuses/{head}")
            return status, state["state"], comment["body"]

        target = {"like": "tiny-cpu", "values": {"name": "toy-cpu", "engine": "toy", "commit": toy.commit}}
        token = {"Authorization": f"Bearer {variables['HEADROOM_TOKEN']}"}
        httpx.post(f"{site.url}/api/v1/targets", json=target, headers=token, trust_env=False).raise_for_status()

        *result, comment = push(FASTER, has_claim=False)
        assert result == [4, "error"]
        assert f"[write it here]({site.url}/patches/1/)" in comment

        *result, comment = push(("checks/kernels.py", "np.zeros((0, 2))", "np.zeros((1, 2))[:1]"), has_claim=True)
        assert result == [4, "error"]
        assert f"lacks the commit {base}" in comment

        git(toy.repository, "pull", "--quiet", "--ff-only", clone, base)
        *result, comment = push(("toy/kernels.py", "import numpy", "# A remark.\nimport numpy"), has_claim=True)
        assert result == [1, "failure"]
        assert "**Rejected at manifest**" in comment

        *result, comment = push(FASTER, has_claim=False)  # The review has one by now.
        assert result == [0, "success"], comment
        for words in (
            "**Eligible",
            "review 1, revision 3",
            "read from a profile",
            f"its own base in toy at {base[:12]}",
        ):
            assert words in comment
