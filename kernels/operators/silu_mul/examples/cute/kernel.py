import cutlass
import torch
from cuda.bindings.driver import CUstream
from cutlass import cute
from cutlass.cute.runtime import from_dlpack

THREADS = 256
COMPILED = {}


@cute.kernel
def swiglu(gate: cute.Tensor, up: cute.Tensor, y: cute.Tensor):
    """y = gate * sigmoid(gate) * up, with one block for each row."""
    row = cutlass.Int64(cute.arch.block_idx()[0])
    for column in range(cute.arch.thread_idx()[0], y.shape[1], THREADS):
        value = gate[row, column].to(cutlass.Float32)
        product = value / (1 + cute.math.exp(-value)) * up[row, column].to(cutlass.Float32)
        y[row, column] = product.to(y.element_type)


@cute.jit
def launch(gate: cute.Tensor, up: cute.Tensor, y: cute.Tensor, stream: CUstream):
    swiglu(gate, up, y).launch(grid=(y.shape[0], 1, 1), block=(THREADS, 1, 1), stream=stream)


def silu_mul(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    y = gate.new_empty(gate.shape)
    if y.numel():
        rows = (each.contiguous().view(-1).view(-1, y.shape[-1]) for each in (gate, up, y))
        tensors = [from_dlpack(each).mark_layout_dynamic(leading_dim=1) for each in rows]
        stream = CUstream(torch.cuda.current_stream().cuda_stream)
        if y.dtype not in COMPILED:
            COMPILED[y.dtype] = cute.compile(launch, *tensors, stream)
        COMPILED[y.dtype](*tensors, stream)
    return y
