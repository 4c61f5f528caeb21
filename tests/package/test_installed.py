"""Heads as wheels: made by the command, installed by pip, and used on real transformers models."""

import os
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from kernels import operators
from kernels.heads import Head
from kernels.targets import TARGETS
from runner import cli
from runner.export.wheel import package_of
from tests.kernels import HAS_HOPPER, example, in_pytorch

OVERWRITES = """
import torch
from torch.nn import functional

def dense(*tensors):
    assert all(each.is_contiguous() for each in tensors)

def norm(x, weight, eps):
    return functional.rms_norm(x, weight.shape, weight, eps)

def rms_norm(x, weight, eps):
    dense(x)
    return x.copy_(norm(x, weight, eps))

def add_rms_norm(x, residual, weight, eps):
    return x.copy_(norm(residual.add_(x), weight, eps)), residual

def silu_mul(gate, up):
    dense(gate, up)
    return functional.silu(gate, inplace=True).mul_(up)

def qk_norm_rope(q, k, q_weight, k_weight, eps, positions, cos_sin):
    cos, sin = cos_sin[positions, None].chunk(2, -1)
    for x, weight in ((q, q_weight), (k, k_weight)):
        a, b = norm(x, weight, eps).chunk(2, -1)
        x.copy_(torch.cat([a * cos - b * sin, b * cos + a * sin], -1))
    return q, k
"""


def marking(mark, **envelope):
    code = "from helper import MARK\ndef rms_norm(x, weight, eps):\n    return x * MARK\n"
    return in_pytorch("rms_norm", {"kernel.py": code, "helper.py": f"MARK = {mark}"}, **envelope)


def in_triton(*names):
    return [example(f"{name}/triton") for name in names if "triton" in operators.examples(name)]


def heads():
    overwriting = ("rms_norm", "add_rms_norm", "silu_mul", "qk_norm_rope")
    return {
        "everything": in_triton(*operators.names()),
        "parts": in_triton("rms_norm", "qk_norm", "rope", "silu_mul"),
        "attention": in_triton("rope", "attention_prefill", "attention_decode", "kv_cache_append"),
        "sampler": in_triton("topk", "sampling"),
        "native": [example("rms_norm/c"), example("silu_mul/c")],
        "cuda": [example("rms_norm/cuda")],
        "broken": [example("rms_norm/c", files={"more.c": "not C"})],
        "wrong": [marking(2)],
        "gemma": [marking(2, variants={"one_plus_weight": True})],
        "layered": [marking(1, dims={"tokens": {"max": 8}}), marking(2, dims={"tokens": {"max": 4, "multiple_of": 2}})],
        "greedy": [
            in_pytorch(each, {"kernel.py": OVERWRITES}, mutates=operators.spec(each).mutable) for each in overwriting
        ],
    }


def head_of(kernels, name="tiny-cpu"):
    target = replace(TARGETS["tiny-cpu"], name=name)
    return Head(target=target, number=len(kernels), kernels=tuple(dict(each.files) for each in kernels))


def run(*arguments, **options):
    done = subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check_installed(folder, **environment):
    for name, kernels in heads().items():
        (file := folder / "head.json").write_text(head_of(kernels, name).model_dump_json(), encoding="utf-8-sig")
        assert cli.main("headroom", ["package", str(file), "--into", str(folder / "wheels")]) == 0
    run("pip", "install", "--no-index", "--no-deps", "--target", folder / "site", *(folder / "wheels").iterdir())
    shutil.copy(Path(__file__).with_name("installed.py"), folder / "test_it.py")
    ours = {name: value for name, value in os.environ.items() if not name.startswith(("DJANGO", "PYTEST", "TRITON_I"))}
    environment = ours | {"PYTHONPATH": str(folder / "site"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **environment}
    return run("pytest", "-q", "--tb=short", "test_it.py", cwd=folder, env=environment)


@pytest.mark.slow
def test_installed_packages_patch_models_on_a_cpu(tmp_path):
    assert " passed, 3 skipped" in check_installed(tmp_path, DEVICE="cpu", TRITON_INTERPRET="1", OMP_NUM_THREADS="1")


@pytest.mark.skipif(not HAS_HOPPER, reason="needs an H100 or H200")
def test_installed_packages_patch_models_on_a_gpu(tmp_path):
    assert f"{7 + bool(shutil.which('nvcc'))} passed" in check_installed(tmp_path, DEVICE="cuda")


def test_the_readme_says_where_each_kernel_sits_or_why_it_does_not(tmp_path):
    package = package_of(head_of(in_triton("rms_norm", "all_reduce")))
    (tmp_path / "wheel").write_bytes(package.wheel())
    with zipfile.ZipFile(tmp_path / "wheel") as archive:
        readme = archive.read("head_tiny_cpu/README.md").decode()
        metadata = archive.read(f"head_tiny_cpu-{package.version}.dist-info/METADATA").decode()
    assert all(words in readme for words in ("head_tiny_cpu.patch(model)", "every RMSNorm", "**None:** a model on one"))
    requires = [line.split()[1].partition(">")[0] for line in metadata.splitlines() if line.startswith("Requires-Dist")]
    assert requires == ["torch", "transformers", "triton"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (lambda: "{}", "is not a baseline"),
        (lambda: head_of([]).model_copy(update={"kernels": ({"../x.py": ""},)}).model_dump_json(), "not a usable file"),
    ],
)
def test_what_cannot_be_a_package_is_refused_with_the_cause(tmp_path, capsys, text, words):
    (tmp_path / "head.json").write_text(text())
    assert cli.main("headroom", ["package", str(tmp_path / "head.json"), "--into", str(tmp_path)]) == 2
    assert words in capsys.readouterr().err
    assert not list(tmp_path.glob("*.whl"))
