"""A fusion with the cache write changes where vLLM splits its graph, so the baseline must get that setting too."""

import json
import os
import subprocess
from types import SimpleNamespace

import pytest

from kernels.heads import Head
from kernels.targets import TARGETS
from runner.ladder.engines.vllm import servers
from tests.kernels import example

FIRST = Head.first(TARGETS["qwen3-8b-vllm-h100"])
FUSION, PLAIN = example("rope/triton-cache-write"), example("kv_cache_append/triton")
START_A_WORKER = """
from types import SimpleNamespace
from vllm.config import CompilationConfig, CompilationMode, VllmConfig
from vllm.v1.worker.worker_base import WorkerWrapperBase
import headroom_probe

config = VllmConfig()
config.compilation_config = CompilationConfig(mode=CompilationMode.VLLM_COMPILE)
config.compilation_config.set_splitting_ops_for_v1("naive")
before = set(config.compilation_config.splitting_ops)
wrapper = WorkerWrapperBase()
wrapper.vllm_config, wrapper.worker = config, SimpleNamespace(vllm_config=config, init_device=lambda: None)
wrapper.init_device()
print("REMOVED", *before - set(config.compilation_config.splitting_ops))
"""


@pytest.fixture
def sites(tmp_path, monkeypatch):
    """Gives the folders that the two servers of a review would be started with."""
    monkeypatch.setenv("HEADROOM_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(servers.server, "command", lambda *arguments: [])
    monkeypatch.setattr(servers.server, "variables", lambda *arguments: {})

    def folder():
        (made := tmp_path / str(len(list(tmp_path.iterdir())))).mkdir()
        return made

    def sites(head, submission):
        installed = SimpleNamespace(build=SimpleNamespace(version="0.26.0"), visible=[])
        children = SimpleNamespace(
            folder=folder, spawn=lambda *args, **options: SimpleNamespace(scratch=folder(), send=lambda *a, **k: None)
        )
        return [
            host.scratch / "site" for host in servers.VllmServers(head, submission, installed, children, print).hosts
        ]

    return sites


@pytest.mark.parametrize(
    ("head", "submission", "keeps"),
    [(FIRST, FUSION, True), (FIRST.accepting(FUSION), PLAIN, True), (FIRST, PLAIN, False)],
    ids=["submitted", "accepted", "neither"],
)
def test_both_servers_get_the_setting_if_either_wheel_needs_it(sites, head, submission, keeps):
    settings = [json.loads((site / "probe.json").read_text()) for site in sites(head, submission)]
    assert [each["keeps_cache_write_in_graph"] for each in settings] == [keeps, keeps]


def test_a_baseline_with_no_kernels_loses_that_split_and_no_other(sites, vllm_python):
    baseline, _ = sites(FIRST, FUSION)
    (baseline / "go").touch()
    variables = os.environ | {"PYTHONPATH": str(baseline), "VLLM_PLUGINS": ""}
    done = subprocess.run([vllm_python, "-P", "-c", START_A_WORKER], env=variables, capture_output=True, text=True)
    assert "REMOVED vllm::unified_kv_cache_update\n" in done.stdout, done.stdout + done.stderr
