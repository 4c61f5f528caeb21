from typing import Any

from torch import Tensor


def matches(path: str, module: Any) -> bool:
    is_whole = type(module).__name__ == "VocabParallelEmbedding" and module.tp_size == 1
    return is_whole and type(module.quant_method).__name__ == "UnquantizedEmbeddingMethod"


def arguments(module: Any, ids: Tensor) -> tuple[Tensor, Tensor]:
    return ids.long(), module.weight
