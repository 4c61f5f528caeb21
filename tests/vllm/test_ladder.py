"""Kernels judged in real vLLM, on the CPU."""

import subprocess
from contextlib import closing
from dataclasses import replace

import pytest

from kernels.heads import Head
from kernels.submission import Submission
from kernels.targets import TARGETS
from runner.engine.vllm import installation, server
from runner.ladder import survey
from runner.ladder.engines.vllm import servers
from runner.ladder.run import run_ladder
from runner.results.evidence import Status
from runner.sandbox import confinement
from runner.sandbox.children import Children
from tests.kernels import as_one_change, example, wrapped

TINY = TARGETS["tiny-vllm-cpu"]
# Fewer blocks are enough, since no test here asks for a precise gain.
TARGET = replace(TINY, workload=replace(TINY.workload, blocks=16), guards=(replace(TINY.guards[0], blocks=16),))
TARGET = replace(TARGET, sampling_seconds=1, slowdown_bound=0.5)
pytestmark = pytest.mark.usefixtures("home_with_vllm")


def judged(kernel, **options):
    return {record.rung: record for record in run_ladder(kernel, TARGET, seed=1, **options)}


def in_vllm(body):
    """Right, with a kernel of its own, wherever the checks call it."""
    code = f"def entry(x, w, eps):\n    return {body} if 'vllm' in sys.modules else right(x, w, eps)"
    return wrapped("rms_norm/c", code)


def test_a_right_kernel_reaches_a_serving_result(monkeypatch):
    monkeypatch.setattr(servers, "SLOWED_BY_A_PROFILE", ("cpu",))  # As on a GPU, new servers are timed.
    doings = []
    evidence = judged(example("rms_norm/c"), progress=doings.append)
    assert doings.count("starting vLLM") == 2
    serving = evidence.pop("serving")
    assert {record.status for record in evidence.values()} == {Status.PASS}, evidence
    assert serving.gain, serving.failure
    assert 0.3 < serving.gain.value < 3
    assert (serving.engine.name, serving.engine.version[:2]) == ("vllm", "0.")
    assert serving.engine.settings.startswith("eager")
    assert evidence["microbenchmark"].share.value > 0
    # The query's heads, which vLLM leaves inside the row of the fused QKV product.
    assert "256, 32, 1" in [strides for _, strides, _ in evidence["integration"].tables[0].rows]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("right(x, w, 1e-3)", "log-probabilities drift from the float32 reference"),
        ("plain(x, w, eps)", "Library code computes the result"),
    ],
)
def test_a_kernel_that_is_at_fault_only_in_the_model_fails_integration(body, words):
    evidence = judged(in_vllm(body))
    assert evidence["microbenchmark"].status is Status.PASS, evidence
    assert evidence["integration"].status is Status.FAIL, evidence["integration"].failure
    assert words in evidence["integration"].summary


def test_every_kernel_of_a_change_is_seated_and_watched_in_the_model():
    code = "def entry(gate, up):\n    return right(gate, up) * 1 if 'vllm' in sys.modules else right(gate, up)"
    second = example("silu_mul/c", ("kernel.py:silu_mul", "kernel.py:entry"), ("import torch", "import sys, torch"))
    second = Submission({**second.files, "kernel.py": f"{second.files['kernel.py']}\nright = silu_mul\n{code}\n"})
    evidence = judged(as_one_change(example("rms_norm/c"), second, target=TINY.name))
    assert evidence["microbenchmark"].status is Status.PASS, evidence
    assert evidence["integration"].status is Status.FAIL, evidence["integration"].failure
    assert "Library code" in evidence["integration"].summary
    assert "intermediate=" in evidence["integration"].failure.case


def test_two_servers_have_one_key_to_the_compile_cache(tmp_path):
    vllm, keys = installation.find("cpu"), set()
    for home in (tmp_path / "one", tmp_path / "another"):
        (home / "tmp").mkdir(parents=True)
        variables = confinement.environment(home, gpu=False) | server.variables(vllm, home / "site", home / "cache")
        code = "from vllm import envs; print(sorted(envs.compile_factors().items()))"
        keys.add(subprocess.check_output([vllm.python, "-c", code], env=variables, cwd=home).splitlines()[-1])
    assert len(keys) == 1


def test_a_survey_ranks_the_operators_of_vllms_own_step():
    found = survey.run(Head.first(TARGET))
    assert found.breakdown, found.problem
    shares = {each.operator: each.share.value for each in found.breakdown.operators}
    for operator in ("qkv_projection", "attention_decode", "output_projection", "gated_mlp", "lm_head", "sampling"):
        assert shares[operator] > 0
    assert [(phase.name, phase.steps) for phase in found.breakdown.phases] == [("prefill", 1), ("decode", 3)]
    assert "vLLM 0." in found.breakdown.notes[0]


def test_a_candidate_gets_the_heads_kernels_but_not_the_graphs_that_point_at_its_folder():
    vllm = installation.find("cpu")
    for name in ("triton/kernel", "vllm/torch_compile_cache/graph"):
        (file := servers.compiled_folder(TARGET, vllm) / name).parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    with closing(Children("cpu")) as children:
        copy = servers.VllmServers(Head.first(TARGET), example("rms_norm/c"), vllm, children, print)._plans[1].cache
        assert ((copy / "triton/kernel").exists(), (copy / "vllm/torch_compile_cache").exists()) == (True, False)
