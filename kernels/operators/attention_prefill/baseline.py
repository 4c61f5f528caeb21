from typing import Any

from torch import Tensor

from kernels.baseline import Engine


def run(engine: Engine, q: Tensor, k: Tensor, v: Tensor, cu_q: Tensor, cu_k: Tensor, scale: float) -> Any:
    return engine.flash.prefill(q, k, v, cu_q, cu_k, engine.longest, scale)
