from ctypes import CDLL, c_float, c_int64, c_void_p
from pathlib import Path

import torch

GROUP = 128

library = CDLL(Path(__file__).with_name("libkernel.so"))
library.norm_and_quantize.argtypes = [*[c_void_p] * 6, c_int64, c_int64, c_float]


def norm_and_quantize(x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor, eps: float):
    if x.dtype != torch.float32:
        raise TypeError("only float32 is supported")
    tokens, hidden = x.shape
    inputs = x.contiguous(), residual.contiguous(), weight.contiguous()
    outputs = (
        x.new_empty(x.shape, dtype=torch.float8_e4m3fn),
        x.new_empty(tokens, hidden // GROUP),
        x.new_empty(x.shape),
    )
    library.norm_and_quantize(*(each.data_ptr() for each in (*inputs, *outputs)), tokens, hidden, eps)
    return outputs
