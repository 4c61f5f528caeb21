from torch import Tensor

from kernels.baseline import Engine, Pair


def run(engine: Engine, logits: Tensor, k: int) -> Pair:
    values, indices = logits.topk(k)
    return values, indices
