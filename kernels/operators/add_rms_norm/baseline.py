from typing import Any

from torch import Tensor

from kernels.baseline import Engine


def run(engine: Engine, x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> Any:
    total = residual + x
    return engine.call("rms_norm", total, weight, eps), total
