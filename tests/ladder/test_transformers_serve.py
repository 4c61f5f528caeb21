"""The shipped definition of `transformers serve`, on a repository made from the installed source."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import transformers

from runner.ladder.run import run_ladder
from runner.results.evidence import Status
from runner.sandbox import confinement
from tests.patches import committed, git, patch, toy_target

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not confinement.has_bubblewrap(), reason="engines run only under bubblewrap"),
]

TEST = """\
import torch
from transformers.models.qwen3.modeling_qwen3 import Qwen3RMSNorm


def test_norm():
    assert Qwen3RMSNorm(2, eps=0)(torch.tensor([3.0, -3.0])).tolist() == [1, -1]
"""


@pytest.fixture
def patched(optional_python, tmp_path, monkeypatch):
    """Makes a patch that changes how Qwen3's norm takes its mean of squares, and returns it with its target."""
    repository, source = tmp_path / "repository", tmp_path / "repository/src/transformers"
    shutil.copytree(Path(transformers.__file__).parent, source, ignore=shutil.ignore_patterns("__pycache__"))
    (repository / "tests").mkdir()
    (repository / "tests/test_norm.py").write_text(TEST)
    target = replace(toy_target(committed(repository)), engine="serve")
    model = source / "models/qwen3/modeling_qwen3.py"
    stock = model.read_text()

    def patched(squares):
        model.write_text(stock.replace("hidden_states.pow(2).mean", f"{squares}.mean"))
        return patch(git(repository, "diff"), target.commit, kernels=["aten::square"], replaces=["aten::pow"]), target

    monkeypatch.setenv("HEADROOM_HOME", str(tmp_path / "home"))
    (tmp_path / "home/engines").mkdir(parents=True)
    (tmp_path / "home/engines/serve.toml").write_text(
        f"like = 'transformers'\nrepository = '{repository}'\nenvironment.PYTEST_DISABLE_PLUGIN_AUTOLOAD = '1'\n"
        f"python = '{optional_python}'\n"
        "test = ['{python}', '-m', 'pytest', 'tests', '--junitxml={report}']\n"
    )
    return patched


def test_a_patched_norm_is_held_to_the_contract(patched):
    wrong = next(run_ladder(*patched("hidden_states.half().square().float()"), first="numerics"))
    assert (wrong.status, "differs from the reference" in wrong.summary) == (Status.FAIL, True), wrong.summary


def test_a_patched_server_is_profiled_and_keeps_fidelity(patched):
    submission, target = patched("hidden_states.square()")
    micro, integration, _ = run_ladder(submission, target, first="microbenchmark", through="integration")
    assert (micro.status, integration.status) == (Status.PASS, Status.PASS), (micro.failure, integration.failure)
    assert 0 < micro.share.value < 0.5
    assert "greedy tokens" in integration.summary
    assert "no log-probabilities" in integration.unjudged[0]
