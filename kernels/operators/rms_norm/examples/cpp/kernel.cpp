#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include <cmath>

// y = x * rsqrt(mean(x^2) + eps) * weight, on dense rows. data_ptr raises on any dtype but float32.
at::Tensor rms_norm(const at::Tensor &x, const at::Tensor &weight, double eps)
{
    at::Tensor y = x.new_empty(x.sizes());
    const float *from = x.data_ptr<float>(), *scales = weight.data_ptr<float>();
    float *to = y.data_ptr<float>();
    const int64_t hidden = weight.numel();
    for (int64_t start = 0; start < x.numel(); start += hidden) {
        double squares = 0;
        for (int64_t i = 0; i < hidden; i++)
            squares += double(from[start + i]) * from[start + i];
        const float inverse_rms = 1 / std::sqrt(squares / hidden + eps);
        for (int64_t i = 0; i < hidden; i++)
            to[start + i] = from[start + i] * inverse_rms * scales[i];
    }
    return y;
}

TORCH_LIBRARY(norms, library) { library.def("rms_norm(Tensor x, Tensor weight, float eps) -> Tensor"); }
TORCH_LIBRARY_IMPL(norms, CPU, library) { library.impl("rms_norm", &rms_norm); }
