"""The package, installed from a git URL and run from another folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from benchmarks import portal
from tests.kernels import example

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(not (ROOT / ".git").exists() or not shutil.which("git"), reason="needs a git checkout")
def test_the_installed_command_serves_pages_and_judges_a_kernel(tmp_path):
    site = tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, f"git+{ROOT.as_uri()}"]
    subprocess.run(install, check=True)
    command, environment = [site / "bin" / "headroom"], {"PYTHONPATH": str(site)}
    with portal.running(tmp_path / "home", "--no-examples", command=command, environment=environment) as running:
        for path in (
            "/",
            "/llms.txt",
            "/static/base.css",
            "/operators/rms_norm/",
            "/knowledge/rms-norm/",
            "/knowledge/skill.zip",
        ):
            assert httpx.get(running.url + path, trust_env=False).status_code == 200
        found = running.wait(running.submit(example("rms_norm/c-eps-outside-root")))
    assert [record["rung"] for record in found["evidence"] if record["status"] == "fail"] == ["boundaries"]
    data = [path.relative_to(ROOT) for path in (*ROOT.glob("knowledge/figures/*"), ROOT / "kernels/gpus.yaml")]
    assert [path for path in data if not (site / path).is_file()] == []
    shipped = site / "kernels" / "operators" / "silu_mul" / "examples" / "c"
    subprocess.run(
        [*command, "verify", shipped, "--through", "parity"], cwd=tmp_path, env=os.environ | environment, check=True
    )
