from typing import Any, NamedTuple

from torch import Tensor
from transformers.models.llama import modeling_llama as llama

from kernels.baseline import Engine


class _Norm(NamedTuple):
    weight: Tensor
    variance_epsilon: float


def run(engine: Engine, x: Tensor, weight: Tensor, eps: float) -> Any:
    return llama.LlamaRMSNorm.forward(_Norm(weight, eps), x)
