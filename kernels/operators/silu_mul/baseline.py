from typing import Any

from torch import Tensor
from torch.nn import functional

from kernels.baseline import Engine


def run(engine: Engine, gate: Tensor, up: Tensor) -> Any:
    return functional.silu(gate) * up
