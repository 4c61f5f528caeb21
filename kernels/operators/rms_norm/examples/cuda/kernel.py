from ctypes import CDLL, c_float, c_void_p
from pathlib import Path

import torch

# The build check compiles the folder's .cu files into libkernel.so.
library = CDLL(Path(__file__).with_name("libkernel.so"))
LAUNCHERS = {
    torch.bfloat16: library.launch_bfloat16,
    torch.float16: library.launch_float16,
    torch.float32: library.launch_float32,
}


def rms_norm(x: torch.Tensor, weight: torch.Tensor, eps: float) -> torch.Tensor:
    x, weight, y = x.contiguous(), weight.contiguous(), x.new_empty(x.shape)
    if y.numel():
        pointers = (c_void_p(each.data_ptr()) for each in (x, weight, y))
        # On any other stream the launch would be left out of the engine's graphs.
        stream = c_void_p(torch.cuda.current_stream().cuda_stream)
        if error := LAUNCHERS[x.dtype](*pointers, x.numel() // len(weight), len(weight), c_float(eps), stream):
            raise RuntimeError(f"the launch failed with CUDA error {error}")
    return y
