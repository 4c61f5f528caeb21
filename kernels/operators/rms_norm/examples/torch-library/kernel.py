import torch


def rms_norm(x: torch.Tensor, weight: torch.Tensor, eps: float) -> torch.Tensor:
    y: torch.Tensor = torch.ops.norms.rms_norm(x, weight, eps)
    return y
