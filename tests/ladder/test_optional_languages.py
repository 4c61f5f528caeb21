"""Languages that a runner offers only if it has them."""

import importlib
import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

from kernels.languages import LANGUAGES
from runner.child import authorship, source
from runner.hardware import machine
from runner.results.evidence import Status
from runner.sandbox import confinement
from tests.kernels import example, run_rungs

TILELANG = """
import functools
import tilelang
import tilelang.language as T

@functools.cache
def compiled(count, dtype):
    @T.prim_func
    def gated(gate: T.Tensor((count,), dtype), up: T.Tensor((count,), dtype), y: T.Tensor((count,), dtype)):
        with T.Kernel(T.ceildiv(count, 256), threads=128) as block:
            for i in T.Parallel(256):
                value = T.cast(gate[block * 256 + i], "float32")
                y[block * 256 + i] = value / (1 + T.exp(-value)) * up[block * 256 + i]
    return tilelang.compile(gated, target={"kind": "cuda", "arch": "sm_90"})

def silu_mul(gate, up):
    y = gate.new_empty(gate.shape)
    if y.numel():
        compiled(y.numel(), str(y.dtype)[6:])(gate.contiguous().view(-1), up.contiguous().view(-1), y.view(-1))
    return y

def device_code():
    return compiled(512, "float32").get_kernel_source()
"""
CUTE = """
import cutlass
from cutlass import cute

@cute.kernel
def doubled(x: cute.Tensor):
    x[cute.arch.thread_idx()[0]] *= 2

@cute.jit
def launch(x: cute.Tensor):
    doubled(x).launch(grid=(1, 1, 1), block=(128, 1, 1))

def device_code():
    x = cute.runtime.make_fake_compact_tensor(cutlass.Float32, (128,))
    return cute.compile(launch, x, options="--gpu-arch sm_90 --keep-ptx").__ptx__
"""
TRACES = r"""
import re, sys
from kernels.languages import LANGUAGES
from runner.child.authorship import is_authors_kernel
from runner.hardware import machine
import compiled

name, launched = sys.argv[1], re.search(r"(?:__global__ void|\.entry) (\w+)", compiled.device_code())[1]
print(f"offered: {name in machine.languages()}, the author's: {is_authors_kernel(launched, LANGUAGES[name])}")
"""


def in_tilelang():
    return example("silu_mul/triton", ('language = "triton"', 'language = "tilelang"'), files={"kernel.py": TILELANG})


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports a module from the submission, or from a library."""
    monkeypatch.setattr(source, "FOLDER", tmp_path / "submission")
    monkeypatch.chdir(tmp_path)

    def load(folder, text):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / f"of_{folder}.py").write_text(text)
        monkeypatch.syspath_prepend(tmp_path / folder)
        return importlib.import_module(f"of_{folder}")

    yield load
    for name in ("of_submission", "of_library"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("name", "decorator", "launched"),
    [("tilelang", "T.prim_func", "{}_kernel"), ("cute", "cute.kernel", "kernel_cutlass_{}_tensorptrf32_0")],
)
def test_a_librarys_kernel_is_not_the_authors_even_beside_a_decoy_of_its_name(load, name, decorator, launched):
    def defining(*functions):
        kernels = "".join(f"    @{decorator}\n    def {each}(): pass\n" for each in functions)
        return f"def make():\n    import {LANGUAGES[name].package}\n{kernels}    def plain(): pass\n"

    load("submission", defining("own", "flash"))
    load("library", defining("flash", "gemm"))
    functions = ("own", "flash", "gemm", "plain")
    assert [each for each in functions if authorship.is_authors_kernel(launched.format(each), LANGUAGES[name])] == [
        "own"
    ]
    assert not authorship.is_authors_kernel("nvjet_tst_own_kernel", LANGUAGES[name])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "text"), [("tilelang", TILELANG), ("cute", CUTE)], ids=["tilelang", "cute"])
@pytest.mark.parametrize("folder", ["submission", "library"])
def test_the_name_that_the_real_compiler_gives_is_traced_to_its_module(optional_python, tmp_path, name, text, folder):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "compiled.py").write_text(text)
    environment = os.environ | {"HOME": str(tmp_path), "PYTHONPATH": f"{confinement.CODE}:{tmp_path / folder}"}
    answer = subprocess.check_output([optional_python, "-c", TRACES, name], cwd=tmp_path, env=environment, text=True)
    assert answer.splitlines()[-1] == f"offered: True, the author's: {folder == 'submission'}"


@pytest.mark.skipif(bool(find_spec("tilelang")), reason="is about runners that lack it")
def test_a_language_that_the_runner_lacks_waits_and_is_never_passed():
    assert machine.languages()[:4] == ["triton", "cuda", "ptx", "c"]
    assert "tilelang" not in machine.languages()
    first, *rest = run_rungs(in_tilelang(), through="serving").values()
    assert (first.status, {each.status for each in rest}) == (Status.PASS, {Status.SKIPPED})
    assert rest[0].summary == "Waits for a GPU runner that offers TileLang."
