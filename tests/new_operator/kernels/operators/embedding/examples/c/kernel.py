from ctypes import CDLL, c_int64, c_void_p
from pathlib import Path

import torch

library = CDLL(Path(__file__).with_name("libkernel.so"))
library.embedding.argtypes = [c_void_p, c_void_p, c_void_p, c_int64, c_int64]


def embedding(ids: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    if weight.dtype != torch.float32:
        raise TypeError("only float32 is supported")
    ids, weight = ids.contiguous(), weight.contiguous()
    y = weight.new_empty(len(ids), weight.shape[1])
    library.embedding(ids.data_ptr(), weight.data_ptr(), y.data_ptr(), *y.shape)
    return y
