from torch import Tensor
from torch.nn import functional

from kernels.baseline import Engine


def run(engine: Engine, x: Tensor, weight: Tensor) -> Tensor:
    return functional.linear(x, weight)
