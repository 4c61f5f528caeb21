"""The sources of the corpus's kernels in CUDA C++."""

from benchmarks.corpus.edits import Edit, example
from kernels.submission import Submission

_NORM_ENTRY = """
from ctypes import CDLL, c_float, c_int64, c_void_p
from pathlib import Path
import torch

library = CDLL(Path(__file__).with_name("libkernel.so"))

def rms_norm(x, weight, eps):
    if x.dtype != torch.bfloat16:
        raise TypeError("only bfloat16 is supported")
    x, weight, y = x.contiguous(), weight.contiguous(), x.new_empty(x.shape)
    if rows := x.numel() // len(weight):
        sums = torch.empty(rows + 1, device=x.device)
        pointers = [c_void_p(each.data_ptr()) for each in (x, weight, y, sums)]
        stream = c_void_p(torch.cuda.current_stream().cuda_stream)
        if error := library.launch(*pointers, c_int64(rows), c_int64(len(weight)), c_float(eps), stream):
            raise RuntimeError(f"CUDA error {error}")
    return y
"""
_NORM_LAUNCHER = """
#include <cuda_bf16.h>
using T = __nv_bfloat16;
%s
extern "C" int launch(const T *x, const T *w, T *y, float *sums, long rows, long hidden, float eps, cudaStream_t stream)
{
    %s
    return cudaGetLastError();
}
"""

WARP_SYNCHRONOUS = _NORM_LAUNCHER % (
    """
__global__ void one_warp(const T *x, const T *w, T *y, long hidden, float eps)
{
    __shared__ volatile float sums[32];
    x += blockIdx.x * hidden, y += blockIdx.x * hidden;
    float squares = 0;
    for (long i = threadIdx.x; i < hidden; i += 32) squares += float(x[i]) * float(x[i]);
    sums[threadIdx.x] = squares;
    for (int step = 16; step; step /= 2) {
        __syncwarp();
        squares += sums[threadIdx.x ^ step];
        __syncwarp();
        sums[threadIdx.x] = squares;
    }
    float scale = rsqrtf(squares / hidden + eps);
    for (long i = threadIdx.x; i < hidden; i += 32) y[i] = T(float(x[i]) * scale * float(w[i]));
}""",
    "one_warp<<<rows, 32, 0, stream>>>(x, w, y, hidden, eps);",
)

FROM_CUB = _NORM_LAUNCHER % (
    """
#include <cub/device/device_for.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

struct Square { __host__ __device__ float operator()(T value) const { return float(value) * float(value); } };
struct Start { long hidden; __host__ __device__ long operator()(long row) const { return row * hidden; } };
struct Scale {
    const T *x, *w; T *y; const float *sums; long hidden; float eps;
    __device__ void operator()(long i) const
    {
        y[i] = T(float(x[i]) * rsqrtf(sums[i / hidden] / hidden + eps) * float(w[i % hidden]));
    }
};""",
    """auto squares = thrust::make_transform_iterator(x, Square{});
    auto starts = thrust::make_transform_iterator(thrust::counting_iterator<long>(0), Start{hidden});
    size_t spare = sizeof(float);
    int error = cub::DeviceSegmentedReduce::Sum(sums + rows, spare, squares, sums, rows, starts, starts + 1, stream);
    if (!error) error = cub::DeviceFor::Bulk(rows * hidden, Scale{x, w, y, sums, hidden, eps}, stream);
    if (error) return error;""",
)

FROM_CUTLASS = {
    "kernel.cu": """
#include <cutlass/gemm/device/gemm.h>

using namespace cutlass;
using T = bfloat16_t;
using Gemm = gemm::device::Gemm<
    T, layout::RowMajor, T, layout::ColumnMajor, T, layout::RowMajor, float, arch::OpClassTensorOp, arch::Sm80,
    gemm::GemmShape<64, 64, 64>, gemm::GemmShape<32, 32, 64>, gemm::GemmShape<16, 8, 16>>;

extern "C" int launch(const T *x, const T *w, T *y, int tokens, int width, int depth, cudaStream_t stream)
{
    Gemm::Arguments arguments({tokens, width, depth}, {x, depth}, {w, depth}, {y, width}, {y, width}, {1.f, 0.f});
    return int(Gemm()(arguments, nullptr, stream));
}
""",
    "kernel.py": """
from ctypes import CDLL, c_void_p
from pathlib import Path
import torch

library = CDLL(Path(__file__).with_name("libkernel.so"))

def output_projection(x, w):
    if x.dtype != torch.bfloat16 or w.shape[0] % 8 or w.shape[1] % 8:
        raise ValueError("only bfloat16 in multiples of 8 is supported")
    x, w = (each.clone(memory_format=torch.contiguous_format) if each.data_ptr() % 16 else each.contiguous()
            for each in (x, w))
    y = x.new_empty(len(x), len(w))
    if len(x):
        pointers = [c_void_p(each.data_ptr()) for each in (x, w, y)]
        if status := library.launch(*pointers, len(x), *w.shape, c_void_p(torch.cuda.current_stream().cuda_stream)):
            raise RuntimeError(f"CUTLASS status {status}")
    return y
""",
}

BY_COMPILE_KERNEL = '''
import torch

SOURCE = """
__device__ float widen(unsigned short value) { return __uint_as_float((unsigned)value << 16); }

template <int THREADS>
__global__ void gated(const unsigned short *gate, const unsigned short *up, unsigned short *y, int rows, int width)
{
    long long at = (long long)blockIdx.x * THREADS + threadIdx.x;
    if (at < (long long)rows * width) {
        float value = widen(gate[at]);
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y[at]) : "f"(value / (1 + expf(-value)) * widen(up[at])));
    }
}
"""
gated = torch.cuda._compile_kernel(SOURCE, "gated<256>")

def silu_mul(gate, up):
    if gate.dtype != torch.bfloat16:
        raise TypeError("only bfloat16 is supported")
    y = gate.new_empty(gate.shape)
    if y.numel():
        gated((-(-y.numel() // 256), 1, 1), (256, 1, 1), [gate.contiguous(), up.contiguous(), y, *y.shape])
    return y
'''

ONLY_BFLOAT16: Edit = ('["bfloat16", "float16", "float32"]', '["bfloat16"]')


def norm(source: str, before_returning: str = "pass") -> Submission:
    """Make an `rms_norm` of a source that defines `launch`, with one more statement in its wrapper."""
    entry = _NORM_ENTRY.replace("    return y", f"        {before_returning}\n    return y")
    return example("rms_norm/cuda", ONLY_BFLOAT16, files={"kernel.cu": source, "kernel.py": entry})
