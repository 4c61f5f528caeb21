from ctypes import CDLL, c_float, c_int64, c_void_p
from pathlib import Path

import torch

# The build check compiles the folder's .c files into libkernel.so.
library = CDLL(Path(__file__).with_name("libkernel.so"))
library.rms_norm.argtypes = [c_void_p, c_void_p, c_void_p, c_int64, c_int64, c_float]


def rms_norm(x: torch.Tensor, weight: torch.Tensor, eps: float) -> torch.Tensor:
    if x.dtype != torch.float32:
        raise TypeError("only float32 is supported")
    x, weight = x.contiguous(), weight.contiguous()
    y = torch.empty_like(x)
    hidden = x.shape[-1]
    library.rms_norm(x.data_ptr(), weight.data_ptr(), y.data_ptr(), x.numel() // hidden, hidden, eps)
    return y
