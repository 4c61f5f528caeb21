from torch import Tensor
from torch.nn import functional

from kernels.baseline import Engine


def run(engine: Engine, ids: Tensor, weight: Tensor) -> Tensor:
    return functional.embedding(ids, weight)
