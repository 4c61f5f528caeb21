from typing import Any

from torch import Tensor

from kernels.baseline import Engine


def run(engine: Engine, q: Tensor, k: Tensor, q_weight: Tensor, k_weight: Tensor, eps: float) -> Any:
    return engine.call("rms_norm", q, q_weight, eps), engine.call("rms_norm", k, k_weight, eps)
