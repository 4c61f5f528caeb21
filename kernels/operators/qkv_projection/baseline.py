import torch
from torch import Tensor
from torch.nn import functional

from kernels.baseline import Engine


def run(engine: Engine, x: Tensor, weight: Tensor) -> Tensor | list[Tensor]:
    parts = [functional.linear(x, part) for part in torch.split(weight, engine.qkv_sizes)]
    return torch.cat(parts, 1) if engine.joins_qkv else parts
