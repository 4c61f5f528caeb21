import torch
import triton
import triton.language as tl

BLOCK = 1024


@triton.jit
def embedding_lookup(ids, weight, y, id_stride, row_stride, column_stride, width, BLOCK: tl.constexpr):
    """y[t] = weight[ids[t]], with one program for each tile of a row."""
    token = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    row = weight + tl.load(ids + token * id_stride) * row_stride
    tl.store(y + token * width + columns, tl.load(row + columns * column_stride, columns < width), columns < width)


def embedding(ids: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    tokens, width = len(ids), weight.shape[1]
    y = weight.new_empty(tokens, width)
    if tokens:
        grid = (tokens, triton.cdiv(width, BLOCK))
        embedding_lookup[grid](ids, weight, y, *ids.stride(), *weight.stride(), width, BLOCK=BLOCK)
    return y
