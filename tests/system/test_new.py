import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import torch

from kernels import cases, operators, target_file
from kernels.contract import outputs_of
from kernels.default_target import default_target
from kernels.manifest import parse_manifest
from kernels.planner import Planner
from kernels.targets import TARGETS
from runner import cli
from runner.correctness.oracle import Oracle
from tests.libraries import LIBRARY, write

FUNCTIONS = """
import torch

def forward(X, W, epsilon, offset, mode):
    return Y.view(-1), X, rstd

def swiglu(a, b):
    return a, b, c.view(-1)

def fused(hidden_states, r, gamma, eps=1e-5, *, fast=False):
    return X, y, total, rstd

def attend(q, k, v, out, cu_seqlens_q, seqused_k, softmax_scale, causal, block_table): ...

def rms_norm(x, weight, eps): return y

class Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, X, offset=1.0, W=None, eps=1e-6, mode="llama"):
        return y

class Layer(torch.nn.Module): ...

compiled = torch.ops.lib.norm
"""


@pytest.fixture
def new(tmp_path, monkeypatch, capsys):
    site = write(tmp_path / "site", LIBRARY | {"lib/__init__.py": "from .ops import *\n", "lib/ops.py": FUNCTIONS})
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("HEADROOM_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)

    def new(*arguments):
        status = cli.main("headroom", ["new", *arguments])
        return status, "".join(capsys.readouterr())

    return new


@pytest.mark.parametrize("name", [*operators.names(), *operators.fusions()])
def test_an_outline_has_the_contracts_signature_and_outputs(new, tmp_path, monkeypatch, name):
    assert new(name, "--out", "k")[0] == 0
    manifest = parse_manifest((tmp_path / "k/kernel.toml").read_text(), needs_claim=False)
    spec, target, module = manifest.spec, default_target(manifest), {}
    for triton in ("triton", "triton.language"):
        monkeypatch.setitem(sys.modules, triton, MagicMock())
    exec((tmp_path / "k/kernel.py").read_text(), module)
    entry = module[manifest.entry.partition(":")[2]]
    assert entry.__code__.co_varnames[: entry.__code__.co_argcount] == spec.arguments
    if not spec.transport:
        oracle = Oracle(operators.contract(name, manifest.envelope.variants), "cpu", 0)
        case = cases.Case("", Planner(spec, manifest.envelope, target, cases.CPU, 0).nearest({"tokens": 7}), "bfloat16")
        made = outputs_of(spec, entry(*oracle.request(case)[0].bind(oracle.inputs(case))), oracle.inputs(case))
        assert [(each.shape, each.dtype) for each in made] == [(each.shape, each.dtype) for each in oracle.plain(case)]


@pytest.mark.parametrize(
    ("operator", "function", "body"),
    [
        ("rms_norm", "lib.ops:forward", "return forward(X=x, W=weight, epsilon=eps, offset=1.0, mode='llama')[0]"),
        ("silu_mul", "lib:swiglu", "return swiglu(a=gate, b=up)[2]"),
        ("add_rms_norm", "lib:fused", "= fused(hidden_states=x, r=residual, gamma=weight, eps=eps)\n    return y, sum"),
        ("rms_norm", "lib.ops:Norm", "return Norm.apply(x, 1.0, weight, eps)"),
        ("rms_norm", "lib.ops:Norm.apply", "return Norm.apply(x, 1.0, weight, eps)"),
        ("rms_norm", "lib.ops:rms_norm", "return their_rms_norm(x=x, weight=weight, eps=eps)"),
        ("rms_norm", "lib.ops:compiled", "check their order.\n    return compiled(x, weight, eps)"),
        (
            "attention",
            "lib.ops:attend",
            "q=q, k=k_cache, v=v_cache, out=o, cu_seqlens_q=cu_seqlens_q, seqused_k=seq_lens",
        ),
        ("attention", "lib.ops:attend", "# Replace TODO with a value for causal."),
    ],
)
def test_an_adapter_matches_the_arguments_and_keeps_the_results(new, tmp_path, operator, function, body):
    assert new(operator, "--from", function)[0] == 0
    code = (tmp_path / operator / "adapter.py").read_text()
    assert body in code
    compile(code, "adapter.py", "exec")
    assert parse_manifest((tmp_path / operator / "kernel.toml").read_text(), needs_claim=False).source.packages == (
        "lib",
    )


def test_a_file_is_copied_beside_its_adapter(new, tmp_path):
    write(tmp_path, {"mine.py": b"\xef\xbb\xbfdef norm(w, x, eps):\r\n    return x * w\r\n"})
    assert new("RMS-Norm", "--from", "mine.py:norm")[0] == 0
    assert {each.name for each in (tmp_path / "rms_norm").iterdir()} == {"kernel.toml", "adapter.py", "mine.py"}
    code = "from adapter import rms_norm; print(rms_norm('ab', 2, 0))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd="rms_norm", text=True) == "abab\n"


def test_a_target_decides_the_variant_and_is_named(new, tmp_path):
    assert new("rms_norm", "--target", "gemma-3-1b-vllm-h100")[0] == 0
    manifest = parse_manifest((tmp_path / "rms_norm/kernel.toml").read_text(), needs_claim=False)
    assert (manifest.claim.target, manifest.envelope.variants.one_plus_weight) == ("gemma-3-1b-vllm-h100", True)


def test_a_target_from_a_file_travels_with_the_folder(new, tmp_path):
    (tmp_path / "mine.json").write_text(target_file.text_of(replace(TARGETS["tiny-cpu"], name="mine")))
    assert new("rms_norm", "--target", "mine.json")[0] == 0
    assert "that mine serves" in verify("rms_norm", "--through", "manifest")[1]["manifest"]["summary"]


def test_the_claim_in_comments_is_whole(new, tmp_path):
    new("rms_norm")
    head, _, claim = (tmp_path / "rms_norm/kernel.toml").read_text().partition("# [claim]")
    assert parse_manifest(f"{head}[claim]" + claim.replace("\n# ", "\n")).claim.target == "qwen3-8b-vllm-h100"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["layer_norm"], "rms_norm"),
        (["rope+sampling"], "rope"),
        (["rms_norm", "--from", "lib.ops.forward"], "package.module:function"),
        (["rms_norm", "--from", "nowhere.ops:f"], "nowhere is missing"),
        (["rms_norm", "--from", "lib.nothing:f"], "no module lib.nothing"),
        (["rms_norm", "--from", "lib.ops:froward"], "It has forward, swiglu"),
        (["rms_norm", "--from", "lib.ops:Layer"], "is a class"),
        (["rms_norm", "--from", "gone.py:f"], "is no file"),
        (["rms_norm", "--from", "torch.nn.functional:rms_norm"], "not a kernel of your own"),
        (["rms_norm", "--out", "site"], "not an empty folder"),
        (["moe_layer", "--target", "qwen3-8b-vllm-h100"], "never calls moe_layer"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(new, tmp_path, arguments, words):
    before = set(tmp_path.rglob("*"))
    status, output = new(*arguments)
    assert (status, words in output) == (2, True), output
    assert set(tmp_path.rglob("*")) == before


def verify(*arguments):
    command = [sys.executable, "-m", "runner", "headroom", "verify", "--json", *arguments]
    root = Path(__file__).parents[2]
    environment = os.environ | {"PYTHONPATH": f"{os.environ['PYTHONPATH']}:{root}"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    return done.returncode, {rung["name"]: rung for rung in json.loads(done.stdout)["rungs"]}


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="the dtypes that fail differ on a GPU")
def test_from_a_function_to_an_answer_and_an_envelope_that_holds(new, tmp_path):
    rows = "normlib/ops/impl/rows.py"
    write(tmp_path / "site", {rows: LIBRARY[rows].replace("MAX_HIDDEN = 16384", "MAX_HIDDEN = 4096")})
    assert new("rms_norm", "--from", "normlib.ops:norm")[0] == 0
    status, rungs = verify("rms_norm", "--through", "boundaries", "--narrow")
    assert (status, rungs["parity"]["status"], rungs["boundaries"]["status"]) == (1, "pass", "fail")
    written = (tmp_path / "rms_norm/kernel.toml").read_text()
    assert rungs["boundaries"]["proposal"]["toml"] in written
    assert "hidden = { max = 4096 }" in written
    assert "# falsifier" in written
