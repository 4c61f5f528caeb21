"""The guess of which kernels an edit changes."""

import pytest

from kernels.changed_kernels import changed_in, kernels_in

TRITON = """
@triton.jit
def _load_row(x):
    return tl.load(x, other=1)

@triton.autotune(configs=[], key=[])
@triton.jit
def norm_kernel(x):
    return _load_row(x) * 2

@triton.jit(do_not_specialize=["x"])
def rope_kernel(x):
    return x * 3

def tiles():
    return 4

class Layer:
    def forward(self, x):
        rope_kernel[(tiles(),)](x)

    def native(self, x):
        torch.ops._C.silu_and_mul(x, 5)
"""
CUDA = """
#include "a.h"
#define LAUNCH(T) { norm_kernel<T><<<1, 1>>>(); }
namespace engine { namespace {
// __global__ void in_a_comment() {
__device__ __forceinline__ float square(float x) { return x * 1; }
template <typename T, T (*ACT)(const T&)>
__global__ void __launch_bounds__(MAX(256, 512)) norm_kernel(T* x) {
  if (x) { printf("}"); x[0] = square(x[0]) * 2; }
}
template <> __global__ std::enable_if_t<true> rope_kernel<float>(float* x) { x[0] = 3; }
} }
void rope(float* x) { engine::rope_kernel<float><<<4, 1>>>(x); }
TORCH_LIBRARY(ops, m) { m.def("rope", &rope); }
"""


@pytest.mark.parametrize(("path", "source"), [("ops.py", TRITON), ("csrc/ops.cu", CUDA)], ids=["triton", "cuda"])
def test_an_edit_points_to_the_kernel_that_holds_it_calls_it_or_is_launched_by_it(path, source):
    assert kernels_in(path, source) == ["norm_kernel", "rope_kernel"]
    edits = {"a helper": (" * 1;", "other=1"), "its body": ("* 2",), "the other": ("* 3", "= 3"), "a launch": ("4",)}
    found = {
        name: changed_in(path, source, source.replace(old, old[:-1] + "9" + old[-1]))
        for name, texts in edits.items()
        for old in texts
        if old in source
    }
    assert list(found.values()) == [["norm_kernel"], ["norm_kernel"], ["rope_kernel"], ["rope_kernel"]]


def test_an_operator_of_the_engine_counts_and_a_comment_does_not():
    assert changed_in("ops.py", TRITON, TRITON.replace("5", "6")) == ["silu_and_mul"]
    assert changed_in("ops.py", TRITON, TRITON.replace("* 3", "* 3  # Fast.")) == []
    assert changed_in("ops.cu", CUDA, CUDA.replace("x[0] = 3;", "x[0] = 3; /* Fast. */")) == []


def test_for_a_cpu_the_operators_are_named():
    source = "void rms_norm_impl(int n) { n += 1; }\nvoid rms_norm(int n) { rms_norm_impl(n); }\nvoid gelu_new() {}\n"
    assert changed_in("csrc/cpu/norm.cpp", source, source.replace("1", "2")) == ["rms_norm"]


@pytest.mark.parametrize("path", ["a.py", "a.cu", "a.md"])
def test_what_cannot_be_read_or_has_a_vague_name_gives_no_guess(path):
    assert changed_in(path, "", "def ({{{ \0") == []
    assert kernels_in(path, "@jit\ndef kernel(): pass" if path == "a.py" else "__global__ void kernel() {}") == []
