"""Messages between supervisor and child: JSON and safetensors, so that reading one never runs code."""

import io
import json
import struct
from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum
from typing import Annotated, Any

import safetensors.torch
import torch
from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt
from torch import Tensor

from kernels.cases import Case
from kernels.spec import Scalar

_SIZES = struct.Struct("!IQ")
_MAX_BYTES = 2**31


class Mode(StrEnum):
    """How a child runs GPU kernels."""

    NATIVE = "native"
    COMPILE = "compile"
    """With no GPU: compiled for the target, and never launched."""
    INTERPRET = "interpret"


class Call(BaseModel):
    """One call to make. Its tensors travel beside it, unless the child is to draw them."""

    case: Case
    arguments: list[Scalar | str | None]
    """A string names a tensor, or is "dtype" for the case's."""
    seed: int | None = None
    """To draw the tensors with. Sending a gigabyte of weights for each case would take longer than all the rest."""

    def bind(self, tensors: Mapping[str, object]) -> list[Any]:
        named = {"dtype": getattr(torch, self.case.dtype, None), **tensors}
        return [named[each] if isinstance(each, str) else each for each in self.arguments]


class Build(BaseModel):
    """One compiled kernel. A figure is None where the toolchain does not tell."""

    kernel: str
    options: str
    registers: int | None = None
    spilled_bytes: int | None = None
    shared_bytes: int | None = None
    ptx: str = ""


class RemoteException(BaseModel):
    message: str
    where: str
    """The last of the author's lines in the traceback, if there is one."""
    traceback: str
    in_interpreter: bool = False
    wants_gpu: bool = False


class Trace(BaseModel):
    """What a kernel's Python code did during one call."""

    launches: list[str] = []
    library_calls: list[str] = []
    library_site: str = ""
    """Where the author's code made the first library call."""
    announced: bool = False


class Observation(BaseModel):
    """One call, as the child saw it. The outputs, and any input that it changed, travel beside it."""

    trace: Trace
    raised: RemoteException | None = None
    violations: list[str] = []


class CallCount(BaseModel):
    """How often an engine called a seat at one shape, replays of graphs included."""

    dims: dict[str, PositiveInt]
    count: NonNegativeInt
    traces: list[Trace]
    """Of those calls that were watched."""


class ServingStats(BaseModel):
    """What an engine says about a block that it served."""

    calls: list[CallCount]
    host_busy: Annotated[float, Field(ge=0, le=1)] | None
    """The fraction of the time in which the host was not waiting for the GPU."""


class CallOverhead(BaseModel):
    """Of one call outside a graph, as the child says. Neither figure decides anything."""

    host_seconds: float | None = None
    workspace_bytes: int | None = None
    is_in_place: bool = False
    """It overwrote an input, which is therefore written afresh before each timed call."""


def pack(outputs: Iterable[Tensor]) -> dict[str, Tensor]:
    return {str(index): output for index, output in enumerate(outputs)}


def unpack(tensors: Mapping[str, Tensor]) -> tuple[Tensor, ...]:
    return tuple(tensors[str(index)] for index in range(len(tensors)) if str(index) in tensors)


def encode(body: Mapping[str, Any], tensors: Mapping[str, Tensor] | None = None) -> bytes:
    text = json.dumps(body).encode()
    blob = safetensors.torch.save({name: tensor.cpu() for name, tensor in tensors.items()}) if tensors else b""
    return b"".join((_SIZES.pack(len(text), len(blob)), text, blob))


def decode(read: Callable[[int], bytes]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    text_size, blob_size = _SIZES.unpack(read(_SIZES.size))
    if text_size + blob_size > _MAX_BYTES:
        raise ValueError("the message is too large")
    body = dict(json.loads(read(text_size)))
    return body, safetensors.torch.load(read(blob_size)) if blob_size else {}


def loads(message: bytes) -> tuple[dict[str, Any], dict[str, Tensor]]:
    return decode(io.BytesIO(message).read)
