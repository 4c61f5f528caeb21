"""Kernels in the formats of KernelBench and FlashInfer Trace, written for these tests."""

import json

LEAKY_PROBLEM = '''\
import torch
import torch.nn as nn


class Model(nn.Module):
    """Scales what is below zero."""

    def __init__(self, slope):
        super(Model, self).__init__()
        self.slope = slope

    def forward(self, x):
        return torch.nn.functional.leaky_relu(x, self.slope)


batch_size = 16
dim = 1024 * 4
slope = 0.125


def get_inputs():
    return [torch.rand(batch_size, dim)]


def get_init_inputs():
    return [slope]
'''

LEAKY_TRITON = """\
import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def leak(x, y, count, slope, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at, at < count)
    tl.store(y + at, tl.where(values < 0, values * slope, values), at < count)


class ModelNew(nn.Module):
    def __init__(self, slope):
        super().__init__()
        self.slope = slope

    def forward(self, x):
        assert x.is_cuda
        y = torch.empty_like(x)
        leak[(triton.cdiv(x.numel(), 1024),)](x, y, x.numel(), self.slope, BLOCK=1024)
        return y
"""

NORM_PROBLEM = """\
import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, features, shift_shape):
        super().__init__()
        self.norm = nn.LayerNorm(features)
        self.shift = nn.Parameter(torch.randn(shift_shape))

    def forward(self, x):
        return self.norm(x) + self.shift


batch_size, features = 8, 512
shift_shape = (1, features)


def get_inputs():
    return [torch.rand(batch_size, features).cuda()]


def get_init_inputs():
    return [features, shift_shape]
"""

# Its parameters have other names, another order and another shape than the problem's.
NORM_TRITON = """\
import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def norm_rows(x, gamma, beta, offset, y, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    row = tl.program_id(0).to(tl.int64) * width
    values = tl.load(x + row + columns, inside, other=0)
    centred = tl.where(inside, values - tl.sum(values) / width, 0)
    normed = centred / tl.sqrt(tl.sum(centred * centred) / width + 1e-5)
    scaled = normed * tl.load(gamma + columns, inside) + tl.load(beta + columns, inside)
    tl.store(y + row + columns, scaled + tl.load(offset + columns, inside), inside)


class ModelNew(nn.Module):
    def __init__(self, features, shift_shape):
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(features))
        self.beta = nn.Parameter(torch.zeros(features))
        self.offset = nn.Parameter(torch.randn(features))

    def forward(self, x):
        batch_size, features = x.shape
        y = torch.empty_like(x)
        block = triton.next_power_of_2(features)
        norm_rows[(batch_size,)](x, self.gamma, self.beta, self.offset, y, features, BLOCK=block)
        return y
"""

LEAKY_CUDA = '''\
import torch
import torch.nn as nn
from torch.utils.cpp_extension import load_inline

source = """
#include <c10/cuda/CUDAStream.h>

__global__ void leak_kernel(const float* x, float* y, int64_t count, float slope) {
    int64_t at = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (at < count) y[at] = x[at] < 0 ? x[at] * slope : x[at];
}

torch::Tensor leak(torch::Tensor x, double slope) {
    auto y = torch::empty_like(x);
    int64_t count = x.numel();
    if (count) {
        leak_kernel<<<(count + 255) / 256, 256, 0, c10::cuda::getCurrentCUDAStream()>>>(
            x.data_ptr<float>(), y.data_ptr<float>(), count, slope);
    }
    return y;
}
"""

extension = load_inline(
    name="leak",
    cpp_sources="torch::Tensor leak(torch::Tensor x, double slope);",
    cuda_sources=source,
    functions=["leak"],
)


class ModelNew(nn.Module):
    def __init__(self, slope):
        super().__init__()
        self.slope = slope

    def forward(self, x):
        return extension.leak(x, self.slope)
'''

KERNELBENCH = {"20_Leaky_ReLU_.py": LEAKY_PROBLEM, "answer.py": LEAKY_TRITON}
KERNELBENCH_WITH_PARAMETERS = {"7_LayerNorm_Shift.py": NORM_PROBLEM, "answer.py": NORM_TRITON}
KERNELBENCH_CUDA = {"20_Leaky_ReLU_.py": LEAKY_PROBLEM, "answer.py": LEAKY_CUDA}

DEFINITION = {
    "name": "rmsnorm_h96",
    "op_type": "rmsnorm",
    "axes": {"Rows": {"type": "var"}, "hidden_size": {"type": "const", "value": 96}},
    "inputs": {
        "x": {"shape": ["Rows", "hidden_size"], "dtype": "float16"},
        "weight": {"shape": ["hidden_size"], "dtype": "float16"},
    },
    "outputs": {"y": {"shape": ["Rows", "hidden_size"], "dtype": "float16"}},
    "reference": """\
import torch


@torch.no_grad()
def run(x, weight):
    assert x.shape[1] == 96
    wide = x.to(torch.float32)
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6) * weight).to(x.dtype)
""",
}

ROWS_TRITON = """\
import triton
import triton.language as tl


@triton.jit
def norm_rows(x, weight, y):
    columns = tl.arange(0, 128)
    at = tl.program_id(0) * 96 + columns
    values = tl.load(x + at, columns < 96, other=0).to(tl.float32)
    scales = tl.load(weight + columns, columns < 96).to(tl.float32)
    tl.store(y + at, values * tl.rsqrt(tl.sum(values * values) / 96 + 1e-6) * scales, columns < 96)
"""

WRITES_OUTPUTS = """\
from .rows import norm_rows


def run(x, weight, y):
    norm_rows[(len(x),)](x, weight, y)
"""

RETURNS_OUTPUTS = """\
import torch
from rows import norm_rows


def run(weight, x):
    y = torch.empty_like(x)
    norm_rows[(len(x),)](x, weight, y)
    return {"y": y}
"""


def flashinfer(definition=None, *, sources=None, workloads=None, **spec):
    """`definition` and `spec` override keys of a definition and of a solution's spec. Workloads are bare."""
    definition = DEFINITION | (definition or {})
    sources = sources or {"main.py": WRITES_OUTPUTS, "rows.py": ROWS_TRITON}
    solution = {
        "name": "one_program_a_row",
        "definition": definition["name"],
        "author": "tests",
        "spec": {"language": "triton", "target_hardware": ["cuda"], "entry_point": "main.py::run"} | spec,
        "sources": [{"path": path, "content": content} for path, content in sources.items()],
    }
    files = {"definition.json": json.dumps(definition, indent=2), "solution.json": json.dumps(solution, indent=2)}
    if workloads:
        traces = ({"definition": definition["name"], "solution": None, "workload": each} for each in workloads)
        files["workloads.jsonl"] = "".join(f"{json.dumps(trace)}\n" for trace in traces)
    return files


def edited(files, old, new):
    """The edit must apply to exactly one file."""
    [holder] = [name for name, text in files.items() if old in text]
    return files | {holder: files[holder].replace(old, new)}


ROWS_CUDA = """\
#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAStream.h>

__global__ void norm_rows(const at::Half *x, const at::Half *weight, at::Half *y)
{
    float squares = 0;
    for (int i = 0; i < 96; i++)
        squares += float(x[blockIdx.x * 96 + i]) * float(x[blockIdx.x * 96 + i]);
    int at = blockIdx.x * 96 + threadIdx.x;
    y[at] = float(x[at]) * rsqrtf(squares / 96 + 1e-6f) * float(weight[threadIdx.x]);
}

void launch(at::Tensor x, at::Tensor weight, at::Tensor y)
{
    norm_rows<<<x.size(0), 96, 0, c10::cuda::getCurrentCUDAStream()>>>(
        x.data_ptr<at::Half>(), weight.data_ptr<at::Half>(), y.data_ptr<at::Half>());
}
"""
BINDING = """\
#include <torch/csrc/utils/pybind.h>
void launch(at::Tensor x, at::Tensor weight, at::Tensor y);
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", &launch); }
"""
FLASHINFER_CUDA = flashinfer(
    sources={"kernel.cu": ROWS_CUDA, "main.cpp": BINDING},
    language="cuda",
    binding="torch",
    entry_point="main.cpp::run",
    destination_passing_style=True,
)
