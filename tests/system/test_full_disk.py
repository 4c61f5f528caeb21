"""On a small file system of the test's own, which is really filled."""

import json
import shutil
import subprocess
from pathlib import Path

import httpx
import psutil
import pytest

from benchmarks import portal
from benchmarks.fleet.rig import until
from tests.kernels import example, wrapped

UNSHARE = ["unshare", "--map-root-user", "--mount"]
EMBEDDED = {"HEADROOM_DATABASE_URL": "", "HEADROOM_BROKER_URL": ""}

pytestmark = pytest.mark.skipif(
    not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"], capture_output=True).returncode != 0,
    reason="needs a mount namespace",
)


def on_a_small_disk(folder):
    folder.mkdir(parents=True)
    return [*UNSHARE, "sh", "-c", 'mount -t tmpfs -o size=256m small "$0" && exec "$@"', str(folder), *portal.MANAGE]


def inside(process, path):
    return Path(f"/proc/{process.pid}/root{path}")


def fill(path):
    with pytest.raises(OSError, match="No space left"):
        path.write_bytes(bytes(256 * 2**20))


def test_the_portal_says_that_its_disk_is_full_and_carries_on_afterwards(tmp_path):
    home, options = tmp_path / "home", ("--no-examples", "--no-runner")
    with portal.running(home, *options, command=on_a_small_disk(home), environment=EMBEDDED) as site:
        token = json.loads(inside(site.process, home / "portal.json").read_text())["token"]
        with httpx.Client(base_url=site.url, headers={"Authorization": f"Bearer {token}"}, trust_env=False) as http:

            def submit(size):
                files = example("rms_norm/c", files={"padding.py": "# ...\n" * size}).files
                return http.post("/api/v1/reviews", json={"files": dict(files)})

            assert submit(1).status_code == 201
            fill(ballast := inside(site.process, home / "ballast"))
            # SQLite can still use the room that its log already has.
            answers = []
            while not answers or answers[-1].status_code == 201:
                answers.append(submit(10_000 + len(answers)))
            assert (answers[-1].status_code, answers[-1].json()["code"]) == (507, "disk_full")
            assert http.get("/reviews/1/").status_code == 200
            ballast.unlink()
            assert submit(2).json()["id"] == len(answers) + 1


def test_a_runner_s_full_disk_rejects_no_kernel(tmp_path):
    home = tmp_path / "home"
    needs_room = wrapped(
        "rms_norm/c", "time.sleep(3)\nwith open('cache', 'w') as f: f.write('x' * 2**20)\nentry = plain"
    )
    # `up` empties this folder, and gives it to its runner.
    with portal.running(home, "--no-examples", command=on_a_small_disk(home / "scratch")) as site:
        site.submit(needs_room)
        until(lambda: list(inside(site.process, home).glob("scratch/*/*/submission/wrapper.py")))
        until(lambda: len(psutil.Process(site.process.pid).children(recursive=True)) > 3)
        fill(ballast := inside(site.process, home / "scratch" / "ballast"))
        until(lambda: "disk is full" in httpx.get(f"{site.url}/runners/", trust_env=False).text)
        found = site.evidence(1)
        assert (found["verdict"], found["activity"]) == ("invalid", "Queued")
        assert "disk is full" in found["evidence"][1]["summary"]
        ballast.unlink()
        assert [each["rung"] for each in site.wait(1)["evidence"] if each["status"] == "fail"] == ["dispatch"]
