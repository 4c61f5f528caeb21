from typing import Any

from torch import Tensor
from transformers.integrations import moe

from kernels.baseline import Engine


def run(engine: Engine, x: Tensor, weight: Tensor, offsets: Tensor) -> Any:
    return moe._grouped_linear(x, weight, offsets[1:])
