from torch import Tensor
from torch.nn import functional

from kernels.baseline import Engine


def run(engine: Engine, x: Tensor, w_gate: Tensor, w_up: Tensor, w_down: Tensor) -> Tensor:
    gate, up = functional.linear(x, w_gate), functional.linear(x, w_up)
    return functional.linear(engine.call("silu_mul", gate, up, overwrite=("gate", "up")), w_down)
