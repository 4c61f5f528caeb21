import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

BLOCK = 1024


@triton.jit
def silu_mul_tiles(gate, up, y, gate_stride, up_stride, width, BLOCK: tl.constexpr):
    """y = gate * sigmoid(gate) * up. Neighbouring programs read neighbouring memory."""
    gdc_launch_dependents()  # The next kernel may start, and wait as this one does.
    tiles = tl.cdiv(width, BLOCK)
    row = (tl.program_id(0) // tiles).to(tl.int64)
    column = tl.program_id(0) % tiles * BLOCK + tl.arange(0, BLOCK)
    gdc_wait()  # Until here the kernel before may still be running, so no tensor is touched.
    gates = tl.load(gate + row * gate_stride + column, column < width).to(tl.float32)
    ups = tl.load(up + row * up_stride + column, column < width).to(tl.float32)
    tl.store(y + row * width + column, gates * tl.sigmoid(gates) * ups, column < width)


def silu_mul(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    tokens, width = gate.shape
    y = gate.new_empty(gate.shape)
    if tokens:
        gate, up = (each if each.stride(1) == 1 else each.contiguous() for each in (gate, up))
        silu_mul_tiles[(tokens * triton.cdiv(width, BLOCK),)](
            gate, up, y, gate.stride(0), up.stride(0), width, BLOCK, launch_pdl=True
        )
    return y
