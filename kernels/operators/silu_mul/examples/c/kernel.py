from ctypes import CDLL, c_int64, c_void_p
from pathlib import Path

import torch

# The build check compiles the folder's .c files into libkernel.so.
library = CDLL(Path(__file__).with_name("libkernel.so"))
library.silu_mul.argtypes = [c_void_p, c_void_p, c_void_p, c_int64]


def silu_mul(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    if gate.dtype != torch.float32:
        raise TypeError("only float32 is supported")
    gate, up = gate.contiguous(), up.contiguous()
    y = torch.empty_like(gate)
    library.silu_mul(gate.data_ptr(), up.data_ptr(), y.data_ptr(), y.numel())
    return y
