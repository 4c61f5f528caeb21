#include <ATen/Dispatch.h>
#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>

// y = gate * sigmoid(gate) * up, with one thread for each element. kernel.toml defines THREADS.
template <typename T>
__global__ void swiglu(const T *gate, const T *up, T *y, int64_t count)
{
    const int64_t at = int64_t(blockIdx.x) * THREADS + threadIdx.x;
    if (at < count)
        y[at] = T(float(gate[at]) / (1 + expf(-float(gate[at]))) * float(up[at]));
}

void launch(const at::Tensor &gate, const at::Tensor &up, const at::Tensor &y)
{
    AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, y.scalar_type(), "swiglu", [&] {
        swiglu<<<(y.numel() + THREADS - 1) / THREADS, THREADS, 0, c10::cuda::getCurrentCUDAStream()>>>(
            gate.data_ptr<scalar_t>(), up.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), y.numel());
    });
    C10_CUDA_KERNEL_LAUNCH_CHECK();
}
