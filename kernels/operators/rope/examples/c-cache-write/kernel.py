from ctypes import CDLL, Structure, c_int64, c_void_p
from pathlib import Path

import torch


class Heads(Structure):
    _fields_ = (("data", c_void_p), ("by", c_int64), ("by_offset", c_int64), ("by_head", c_int64))


library = CDLL(Path(__file__).with_name("libkernel.so"))
library.rope_and_append.argtypes = [*[Heads] * 6, *[c_void_p] * 3, *[c_int64] * 5]


def rope_and_append(q, k, positions, cos_sin, v, k_cache, v_cache, slots) -> torch.Tensor:
    (tokens, q_heads, head_dim), (_, block_size, kv_heads, _) = q.shape, k_cache.shape
    new_q = q.new_empty(q.shape)
    tensors = q, k, v, new_q, k_cache, v_cache
    if any(x.dtype != torch.float32 or (x.numel() and x.stride(-1) != 1) for x in tensors):
        raise ValueError("each head must be dense float32")
    library.rope_and_append(
        *(Heads(x.data_ptr(), x.stride(0), x.stride(1), x.stride(-2)) for x in tensors),
        *(positions.data_ptr(), cos_sin.data_ptr(), slots.data_ptr()),
        *(tokens, q_heads, kv_heads, head_dim // 2, block_size),
    )
    return new_q
