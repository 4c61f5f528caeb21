"""A head's wheel beside vLLM, under its compiler, with no runner."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

from kernels.checked import CheckedRange
from kernels.heads import Checks, Head
from kernels.submission import Submission
from kernels.targets import TARGETS
from runner.engine import model
from runner.engine.vllm import weights
from runner.export.wheel import package_of
from tests.kernels import as_one_change, example
from tests.package.torch_kernels import stand_in

HERE = Path(__file__).parent
TARGET = TARGETS["tiny-vllm-cpu"]
IN_THE_GRAPH = ("rms_norm", "qkv_projection", "output_projection", "qk_norm_rope", "add_rms_norm+gated_mlp")
LONG_RUNS = ("output_projection+add_rms_norm+gated_mlp", "add_rms_norm+qkv_projection+qk_norm_rope+kv_cache_append")
A_WHOLE_LAYER = (
    "gated_mlp+add_rms_norm",
    "qkv_projection+qk_norm_rope+kv_cache_append",
    "output_projection+add_rms_norm",
)


def install(head, site):
    package = package_of(head)
    (wheel := site.with_name(package.filename)).write_bytes(package.wheel())
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-index", "--target", site, wheel], check=True)


@dataclass
class Served:
    log: str

    @property
    def calls(self):
        return Counter(re.findall(r"CALLED (\w+) (\d+)", self.log.partition("SERVING")[2]))

    @property
    def readings(self):
        return [each for pair in json.loads(re.search("RESULT (.*)", self.log)[1]) for each in pair]


@pytest.fixture
def serve(tmp_path, vllm_python):
    site, cache, folder = tmp_path / "site", tmp_path / "cache", tmp_path / "model"
    weights.describe(TARGET, folder)
    weights.write(model.build(TARGET, "cpu", None), TARGET, folder)

    def serve(*how, **variables):
        variables |= {"PYTHONPATH": str(site), "VLLM_CACHE_ROOT": str(cache), "VLLM_ENABLE_V1_MULTIPROCESSING": "0"}
        variables |= {"VLLM_CPU_OMP_THREADS_BIND": "nobind", "OMP_NUM_THREADS": "1", "VLLM_NO_USAGE_STATS": "1"}
        variables |= {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1"}
        command = [vllm_python, "-P", HERE / "generate.py", folder, *how]
        done = subprocess.run(command, env=os.environ | variables, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return Served(done.stdout + done.stderr)

    return serve


def test_stock_then_the_wheel_then_the_wheel_turned_off_each_run_their_own_code_on_one_cache(tmp_path, serve):
    site, cache = tmp_path / "site", tmp_path / "cache"

    def generated():
        """Inductor names each file of C++ by the hash of its code."""
        return {path.relative_to(cache) for path in cache.rglob("*.main.cpp")}

    stock, stock_code = serve(), generated()
    # The first kernel ends where its envelope does, and the others where their checks did.
    head = Head.first(TARGET).accepting(Submission(stand_in(IN_THE_GRAPH[0])))
    for operator in IN_THE_GRAPH[1:]:
        head = head.accepting(Submission(stand_in(operator, 2**20)), Checks(range=CheckedRange(sizes={"tokens": 8})))
    install(head, site)
    seated, both_code = serve(), generated()
    off = serve(HEADROOM_KERNELS="off")

    assert not stock.calls
    assert not off.calls
    assert "turned off by HEADROOM_KERNELS" in off.log
    assert off.readings == stock.readings
    assert generated() == both_code

    # Three decode steps of two layers. The last norm and each layer's first are left to rms_norm.
    expected = {(operator.replace("+", "_"), "2"): 6 for operator in IN_THE_GRAPH}
    assert seated.calls == expected | {("rms_norm", "2"): 9}
    assert seated.readings == pytest.approx(stock.readings, abs=1e-4)
    assert all(f"tiny-vllm-cpu@5: {operator} " in seated.log for operator in IN_THE_GRAPH)
    assert "it was checked up to tokens = 8, and the call has 9" in seated.log
    # For the sizes that no kernel covers, Inductor wrote every one of stock vLLM's kernels again.
    assert stock_code
    assert {path.name for path in stock_code} <= {path.name for path in both_code - stock_code}


def test_fusions_that_end_in_the_cache_write_are_compiled_in_and_compute_what_vllm_does(tmp_path, serve):
    """The shipped Triton kernel takes the prompts, and two longer runs take the steps of decoding."""
    stock = serve("eager")
    rotating = example(
        "rope/triton-cache-write", ("[claim]", "[envelope.dims]\ntokens = { min = 9, max = 64 }\n[claim]")
    )
    head = Head.first(TARGET).accepting(rotating, Checks(range=CheckedRange()))
    for fusion in LONG_RUNS:
        head = head.accepting(Submission(stand_in(fusion)), Checks(range=CheckedRange()))
    install(head, tmp_path / "site")
    seated = serve("unpacked", TRITON_INTERPRET="1")

    assert seated.readings == pytest.approx(stock.readings, abs=1e-4)
    assert re.search("SPLITS .*vllm::unified_attention_with_output", seated.log)
    assert not re.search("SPLITS .*vllm::unified_kv_cache_update", seated.log)
    # In three steps of two layers, only the first layer's write is left to vLLM, as its norm has nothing to add.
    # vLLM writes none of the prompts' 40 tokens, and yet attends to them.
    into_the_mlp, into_the_cache = (fusion.replace("+", "_") for fusion in LONG_RUNS)
    assert seated.calls == {(into_the_mlp, "2"): 6, (into_the_cache, "2"): 3, ("vllms_cache_write", "2"): 3}

    # One change whose kernels follow each other round the whole layer, as those in benchmarks/decode do.
    change = as_one_change(*(Submission(stand_in(fusion)) for fusion in A_WHOLE_LAYER))
    unlimited = Checks(range=CheckedRange(parts=dict.fromkeys(A_WHOLE_LAYER, CheckedRange())))
    shutil.rmtree(tmp_path / "site")
    install(Head.first(TARGET).accepting(change, unlimited), tmp_path / "site")
    seated = serve("unpacked")

    assert seated.readings == pytest.approx(stock.readings, abs=1e-4)
    prompts = {("vllms_cache_write", "40"): 2}
    assert seated.calls == prompts | {(fusion.replace("+", "_"), "2"): 6 for fusion in A_WHOLE_LAYER}
