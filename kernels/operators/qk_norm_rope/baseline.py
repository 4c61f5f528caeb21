from typing import Any

from torch import Tensor

from kernels.baseline import Engine


def run(engine: Engine, q: Tensor, k: Tensor, q_weight: Tensor, k_weight: Tensor, eps: float, *table: Tensor) -> Any:
    normed = engine.call("qk_norm", q, k, q_weight, k_weight, eps, overwrite=("q", "k"))
    return engine.call("rope", *normed, *table, overwrite=("q", "k"))
