import gated_activation
import torch


def silu_mul(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    y: torch.Tensor = gated_activation.forward(gate, up)
    return y
