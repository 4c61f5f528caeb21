import torch
from torch import Tensor
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from kernels.baseline import Engine
from kernels.targets import TEMPERATURE, TOP_K, TOP_P

_WARPERS = TemperatureLogitsWarper(TEMPERATURE), TopKLogitsWarper(TOP_K), TopPLogitsWarper(TOP_P)


def run(engine: Engine, logits: Tensor, *settings: Tensor) -> Tensor:
    """Sample as transformers does, with its own random numbers and one temperature, top-k and top-p for the batch."""
    (cooled, top_k, top_p), scores = _WARPERS, logits.float()
    if top := engine.seats.try_call("topk", logits, min(TOP_K, logits.shape[1])):
        scores = cooled(None, scores.masked_fill(scores < top[0][:, -1:], -torch.inf))
    else:
        scores = top_k(None, cooled(None, scores))
    return torch.multinomial(top_p(None, scores).softmax(-1), 1)[:, 0]
