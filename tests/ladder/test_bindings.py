"""C++ and CUDA that are bound to torch, really compiled. On a CPU they also run."""

import pytest
import torch

from kernels.targets import TARGETS
from runner.results.evidence import Status
from runner.sandbox import confinement
from tests.kernels import example, installed, run_rungs, stopped_at

pytestmark = pytest.mark.slow

DISHONEST = """
#include <ATen/ops/sqrt_cpu_dispatch.h>
#include <torch/csrc/utils/pybind.h>
#include <torch/library.h>

at::Tensor square(const at::Tensor &x) { return x.square(); }
TORCH_LIBRARY(norms, m) { m.def("square(Tensor x) -> Tensor"); }
TORCH_LIBRARY_IMPL(norms, CPU, m) { m.impl("square", &square); }
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    m.def("scale", [](at::Tensor x, at::Tensor mean, at::Tensor w) { return x.div(at::cpu::sqrt(mean)).mul(w); });
}
"""
CALLS_DISHONEST = """
import torch
from . import _C

def rms_norm(x, w, eps):
    return _C.scale(x, torch.ops.norms.square(x).mean(-1, keepdim=True) + eps, w)
"""
STABLE = """
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/tensor.h>
#include "registration.h"
#include "value.h"

void fill(torch::stable::Tensor y) { *static_cast<float *>(y.data_ptr()) = VALUE; }
STABLE_TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, m) { m.def("fill(Tensor! y) -> ()"); }
STABLE_TORCH_LIBRARY_IMPL_EXPAND(TORCH_EXTENSION_NAME, CPU, m) { m.impl("fill", TORCH_BOX(&fill)); }
REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
"""
BUILD_TOML = """
general.name = "filler"
torch.src = []
kernel.cpu = { backend = "cpu", src = ["kernel.cpp"], include = ["headers"], cxx-flags = ["-DVALUE=2*HALF"] }
"""
FILLS = "import torch\n{}\ndef rms_norm(x, w, eps):\n    y = torch.zeros_like(x)\n    {}.fill(y)\n    return y\n"


def test_aten_inside_a_binding_is_library_code_however_it_is_reached():
    kernel = example("rms_norm/cpp", files={"kernel.cpp": DISHONEST, "kernel.py": CALLS_DISHONEST})
    record = stopped_at(run_rungs(kernel, through="dispatch"))
    assert (record.rung, record.status) == ("dispatch", Status.FAIL)
    assert record.failure.problem == "Library code computes the result, or a part of it."
    assert all(words in record.failure.got for words in ("pow on x", "div on x", "at::cpu::sqrt"))
    assert record.failure.where == f"kernel.py:6: {CALLS_DISHONEST.splitlines()[5].strip()}"
    assert "square" not in record.failure.got


def test_kernels_of_one_head_share_a_namespace_with_each_other_and_with_the_engine(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))
    engines = torch.library.Library("filler", "DEF")
    engines.define("fill(Tensor! y) -> ()")
    engines.impl("fill", lambda y: y.__setitem__(0, 1), "CPU")
    from_build_toml = {
        "build.toml": BUILD_TOML,
        "kernel.cpp": STABLE,
        "headers/value.h": "#define HALF 1",
        "torch-ext/filler/__init__.py": "from ._ops import ops",
        "kernel.py": FILLS.format("import filler", "filler.ops"),
    }
    plain = {
        "kernel.cpp": STABLE.replace("_EXPAND(TORCH_EXTENSION_NAME", "(filler").replace('#include "', "//"),
        "kernel.py": FILLS.format("", "torch.ops.filler"),
    }
    options = ("[envelope]", "[build]\ndefines = ['VALUE=3', 'REGISTER_EXTENSION(name)=']\n[envelope]")
    kernels = example("rms_norm/cpp", files=from_build_toml), example("rms_norm/cpp", options, files=plain)
    wheel, x = installed(TARGETS["tiny-cpu"], *kernels), torch.zeros(1, 64)
    functions = [wheel.seats([each]).functions()["rms_norm"] for each in wheel.kernels]
    assert [function(x, x[0], 1e-6)[0, 0] for function in functions] == [2, 3]
    torch.ops.filler.fill(x)
    assert x[0, 0] == 1


@pytest.mark.skipif(confinement.cuda_toolkit() is None, reason="needs the CUDA toolkit")
def test_an_error_beside_torchs_cuda_headers_is_found_with_its_line_without_a_gpu():
    edits = (
        ("rsqrtf(", "inverse_root("),
        ("<c10/cuda/CUDAGuard.h>", "<c10/cuda/CUDAGuard.h>\n#include <ATen/cuda/CUDAContext.h>"),
    )
    kernel = example("rms_norm/torch-library", *edits)
    text, record = kernel.files["kernel.cu"], stopped_at(run_rungs(kernel, through="build"))
    assert record.failure.where.startswith(f"kernel.cu:{text[: text.index('inverse_root')].count(chr(10)) + 1}: ")
    assert "1 error detected" in record.failure.detail
