from typing import Any

from torch import Tensor
from transformers.models.llama import modeling_llama as llama

from kernels.baseline import Engine


def run(engine: Engine, q: Tensor, k: Tensor, positions: Tensor, cos_sin: Tensor) -> Any:
    return llama.apply_rotary_pos_emb(q, k, engine.cos, engine.sin)
