import torch
from torch import Tensor

from kernels.baseline import Engine, Pair


def run(engine: Engine, logits: Tensor, k: int, renormalize: bool) -> Pair:
    weights, experts = logits.softmax(-1, dtype=torch.float32).topk(k)
    return weights / weights.sum(-1, keepdim=True) if renormalize else weights, experts
