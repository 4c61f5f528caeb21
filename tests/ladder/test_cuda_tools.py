"""What is read from NVIDIA's compilers and sanitizer, none of which needs a GPU."""

import ctypes
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from torch.cuda import _utils

from benchmarks.corpus import in_cuda
from kernels.languages import LANGUAGES
from runner.benchmark import regions
from runner.child import authorship, compilers, source
from runner.correctness.sanitizer import Sanitizer
from runner.sandbox import confinement
from runner.system.errors import Rejection

CUDA, RACECHECK = LANGUAGES["cuda"], Sanitizer("racecheck", None)
RACE = """\
========= {}: Race reported between Read access at one_warp(float *)+0x2a0 in /scratch/kernel.cu:14
=========     and Write access at one_warp(float *)+0x2d0 in /scratch/kernel.cu:16 [128 hazards]
"""
CLEAN = "========= COMPUTE-SANITIZER\n========= RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)\n"


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "FOLDER", tmp_path / "submission")
    monkeypatch.setattr(source, "files", lambda: {"kernel.cu": "__global__ void Kernel(), own_rows();"})
    monkeypatch.setattr(compilers, "_PTX_FOLDER", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("severity", ["Warning", "WARNING", "Error", "ERROR"])
def test_a_hazard_of_either_severity_fails_and_is_shown_with_its_line(severity):
    with pytest.raises(Rejection, match="race in shared memory") as caught:
        RACECHECK.judge(RACE.format(severity))
    assert (caught.value.failure.where, caught.value.failure.detail) == ("kernel.cu:14", RACE.format(severity))


@pytest.mark.parametrize(
    "line",
    ["RACECHECK SUMMARY: 2 hazards displayed (0 errors, 2 warnings)", "Potential invalid __shared__ read of size 4"],
    ids=["its report is cut off", "between the blocks of a cluster"],
)
def test_a_hazard_fails_in_its_other_forms(line):
    with pytest.raises(Rejection):
        RACECHECK.judge(f"========= {line}\n")


def test_a_warning_that_is_no_hazard_is_shown_and_does_not_fail():
    warning = "Warning: Detected overflow of tracked cuda::barrier structures."
    assert RACECHECK.judge(CLEAN) == []
    [shown] = RACECHECK.judge(f"========= {warning}\n{CLEAN}")
    assert warning in shown


def test_a_librarys_template_is_the_authors_only_where_the_authors_build_made_it(scratch):
    (scratch / "kernel.ptx").write_text(".visible .entry _ZN7cutlass6KernelI4MineEEvi(")
    own, theirs = "void cutlass::Kernel<Mine>(int)", "void cutlass::Kernel<Theirs>(int)"
    launched = [own, theirs, "own_rows(float*)", "rows(float*)"]
    assert [authorship.is_authors_kernel(name, CUDA) for name in launched] == [True, False, True, False]
    assert [regions.is_own(name, [authorship.short_name(own)]) for name in (own, theirs)] == [True, False]


@pytest.mark.slow
@pytest.mark.skipif(confinement.cuda_toolkit() is None, reason="needs the CUDA toolkit")
def test_cubs_kernels_are_found_in_a_cached_build_that_left_no_ptx(scratch):
    Path("kernel.cu").write_text(in_cuda.FROM_CUB)
    subprocess.run(
        ["nvcc", "-arch=sm_90", "-shared", "-Xcompiler=-fPIC", "--keep", "kernel.cu", "-o", "a.so"], check=True
    )
    entries = Path("kernel.ptx").read_text().split(".entry ")[1:]
    launched = [torch._C._demangle(entry.partition("(")[0]) for entry in entries]
    Path("kernel.ptx").unlink()
    assert any("DeviceSegmentedReduceKernel<" in name for name in launched)
    assert not any(authorship.is_authors_kernel(name, CUDA) for name in launched)
    ctypes.CDLL(scratch / "a.so")
    assert all(authorship.is_authors_kernel(name, CUDA) for name in launched)


def test_torchs_nvrtc_gets_its_cubin_and_the_build_its_ptx(scratch, monkeypatch):
    folders = find_spec("nvidia").submodule_search_locations if find_spec("nvidia") else []
    found = sorted(path for folder in folders for path in Path(folder).glob("*/lib/libnvrtc*.so.*"))
    found = [ctypes.CDLL(path) for path in found if ".alt." not in path.name]  # Its builtins come first.
    if not found:
        pytest.skip("needs the package nvidia-cuda-nvrtc")
    monkeypatch.setattr(_utils, "_get_nvrtc_library", lambda: found[-1])
    monkeypatch.setattr("torch.utils.cpp_extension.include_paths", lambda device: [])
    compilers.keep_nvrtc_output()
    cubin, name = _utils._nvrtc_compile(in_cuda.BY_COMPILE_KERNEL.split('"""')[1], "gated<256>", "90")
    [build] = compilers.describe_ptx(*compilers.kept_ptx(), "sm_90")
    assert (cubin[:4], "gated" in build.kernel) == (b"\x7fELF", True)
    assert authorship.is_authors_kernel(torch._C._demangle(name), CUDA)
