#include <ATen/Dispatch.h>
#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/library.h>

#include <cub/block/block_reduce.cuh>

constexpr int THREADS = 256;

// y = x * rsqrt(mean(x^2) + eps) * weight. Each block takes a dense row, and CUB sums its squares.
template <typename T>
__global__ void normalise(const T *x, const T *weight, T *y, int64_t hidden, float eps)
{
    using Reduce = cub::BlockReduce<float, THREADS>;
    __shared__ typename Reduce::TempStorage storage;
    __shared__ float inverse_rms;
    const int64_t start = blockIdx.x * hidden;

    float squares = 0;
    for (int64_t i = threadIdx.x; i < hidden; i += THREADS)
        squares += float(x[start + i]) * float(x[start + i]);
    squares = Reduce(storage).Sum(squares);
    if (threadIdx.x == 0)
        inverse_rms = rsqrtf(squares / hidden + eps);
    __syncthreads();

    for (int64_t i = threadIdx.x; i < hidden; i += THREADS)
        y[start + i] = T(float(x[start + i]) * inverse_rms * float(weight[i]));
}

at::Tensor rms_norm(const at::Tensor &input, const at::Tensor &scales, double eps)
{
    const c10::cuda::CUDAGuard guard(input.device());
    const at::Tensor x = input.contiguous(), weight = scales.contiguous(), y = x.new_empty(x.sizes());
    if (!y.numel())
        return y;
    AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "rms_norm", [&] {
        normalise<<<x.numel() / weight.numel(), THREADS, 0, c10::cuda::getCurrentCUDAStream()>>>(
            x.data_ptr<scalar_t>(), weight.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), weight.numel(), eps);
    });
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    return y;
}

TORCH_LIBRARY(norms, library) { library.def("rms_norm(Tensor x, Tensor weight, float eps) -> Tensor"); }
TORCH_LIBRARY_IMPL(norms, CUDA, library) { library.impl("rms_norm", &rms_norm); }
