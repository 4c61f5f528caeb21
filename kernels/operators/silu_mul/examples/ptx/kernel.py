from ctypes import c_int64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import torch
from cuda.bindings import driver

THREADS = 256


def checked(result: tuple) -> Any:
    """The bindings return a status, then any value."""
    if result[0]:
        raise RuntimeError(result[0].name)
    return result[-1]


@cache
def function() -> driver.CUfunction:
    # The build check assembles each .ptx file into a .cubin beside it.
    module = checked(driver.cuModuleLoadData(Path(__file__).with_name("kernel.cubin").read_bytes()))
    return checked(driver.cuModuleGetFunction(module, b"silu_mul_elements"))


def silu_mul(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    if gate.dtype != torch.bfloat16:
        raise TypeError("only bfloat16 is supported")
    gate, up, y = gate.contiguous(), up.contiguous(), gate.new_empty(gate.shape)
    if count := y.numel():
        arguments = (gate.data_ptr(), up.data_ptr(), y.data_ptr(), count), (c_void_p, c_void_p, c_void_p, c_int64)
        # On any other stream the launch would be left out of the engine's graphs.
        stream = torch.cuda.current_stream().cuda_stream
        checked(driver.cuLaunchKernel(function(), -(-count // THREADS), 1, 1, THREADS, 1, 1, 0, stream, arguments, 0))
    return y
