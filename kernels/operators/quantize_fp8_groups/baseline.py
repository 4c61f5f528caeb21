from typing import Any

from torch import Tensor

from kernels.baseline import Engine


def run(engine: Engine, x: Tensor) -> Any:
    return engine.fp8.quantize_groups(x)
