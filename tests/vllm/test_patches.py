"""The shipped definition of vLLM, on a repository that is made from the installed package."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from kernels.targets import TARGETS
from runner.engine.patched.definition import SHIPPED
from runner.engine.vllm import installation
from runner.ladder.run import run_ladder
from runner.results.evidence import Status
from runner.system.home import home
from tests.patches import committed, git, patch

pytestmark = pytest.mark.slow

REPORT = "import sys; open(sys.argv[1], 'w').write('<testcase name=\"any\"/>')"


def test_stock_vllm_meets_the_shipped_contracts(vllm_python):
    command = [vllm_python, "-m", "tests.vllm.run_contracts", SHIPPED / "vllm.toml"]
    checked = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True).splitlines()[-1]
    assert checked == "rms_norm:8 add_rms_norm:8 silu_mul:8 gelu_mul:8 gelu_mul:8 rope:8 rope:8"


@pytest.mark.usefixtures("home_with_vllm")
def test_a_patched_vllm_is_served_with_repeated_layers_and_held_to_the_teacher(tmp_path):
    target = TARGETS["tiny-vllm-cpu"]
    target = replace(target, larger_cache_bytes=(target.usable_bytes - target.weights_bytes) // 2 + 1)
    assert (target.distinct_layers, target.model.layers) == (1, 2)
    found = installation.find("cpu")
    package = next(each / "vllm" for each in found.visible if (each / "vllm").is_dir())
    shutil.copytree(package, tmp_path / "vllm", ignore=shutil.ignore_patterns("__pycache__", "*.so", "_version.py"))
    commit = committed(tmp_path)
    git(tmp_path, "tag", f"v{found.build.version}")
    (home() / "engines/vllm.toml").write_text(
        f"like = 'vllm'\nrepository = '{tmp_path}'\ntest = ['{{python}}', '-c', '''{REPORT}''', '{{report}}']\n"
    )
    model, stock = Path(tmp_path, "vllm/model_executor/models/qwen3.py"), "self.scaling = self.head_dim**-0.5"
    model.write_text(model.read_text().replace(stock, f"{stock} * 8"))
    submission = patch(git(tmp_path, "diff"), commit, target="tiny-vllm-cpu", kernels=["unified_attention"])

    # This rung repeats `dispatch`, so the server has opened the file and its profile shows the kernel.
    record = next(run_ladder(submission, target, first="integration"))
    assert (record.status, record.summary.startswith("With this patch")) == (Status.FAIL, True), record.failure
    assert [each.name for each in home().glob("cache/*/*")] == ["model"]  # No compiled code is kept.
