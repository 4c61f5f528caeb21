#include <torch/csrc/utils/pybind.h>

void launch(const at::Tensor &gate, const at::Tensor &up, const at::Tensor &y);

at::Tensor forward(const at::Tensor &gate, const at::Tensor &up)
{
    at::Tensor y = gate.new_empty(gate.sizes());
    if (y.numel())
        launch(gate.contiguous(), up.contiguous(), y);
    return y;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("forward", &forward); }
