from functools import cache

import tilelang
import tilelang.language as T
import torch

THREADS = 256


@cache
def compiled(dtype):
    """y = gate * sigmoid(gate) * up, for any count of elements."""
    count = T.dynamic("count", "int64")

    @T.prim_func
    def swiglu(gate: T.Tensor((count,), dtype), up: T.Tensor((count,), dtype), y: T.Tensor((count,), dtype)):
        with T.Kernel(T.ceildiv(count, THREADS), threads=THREADS) as block:
            at = T.cast(block, "int64") * THREADS + T.get_thread_binding()
            if at < count:
                value = T.cast(gate[at], "float32")
                y[at] = value / (1 + T.exp(-value)) * T.cast(up[at], "float32")

    return tilelang.compile(swiglu)


def silu_mul(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    y = gate.new_empty(gate.shape)
    if y.numel():
        compiled(str(y.dtype).removeprefix("torch."))(*(each.contiguous().view(-1) for each in (gate, up, y)))
    return y
