"""Tensors that were recorded in runs of pretrained models. `NOTICE` credits the models, and names the script."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from kernels.draw import Draw, Tensors

FILE = Path(__file__).with_name("tensors.safetensors")


@cache
def tensors() -> Tensors:
    return load_file(FILE)


def fitted(draw: Draw, key: str, shape: Sequence[int]) -> Tensor:
    """Return a recording in the given shape, in the case's dtype.

    Its rows repeat. Each is cut or padded with zeros, so that no sum along a row outgrows the model's own.
    """
    tensor = tensors()[key].to(draw.device, draw.dtype)
    tensor = torch.nn.functional.pad(tensor, (0, shape[-1] - tensor.shape[-1]))
    tensor = tensor[(None,) * (len(shape) - tensor.dim())]
    for dim, size in enumerate(shape[:-1]):
        tensor = tensor.index_select(dim, torch.arange(size, device=draw.device) % tensor.shape[dim])
    return tensor


def inputs(**keys: str) -> Callable[[Draw], Tensors]:
    """Make values that give each named input the recording under its key."""
    return lambda draw: {
        name: fitted(draw, key, draw.case.shape(draw.spec.tensors[name])) for name, key in keys.items()
    }
