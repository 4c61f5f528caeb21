"""Defines the messages between supervisor and child. They are JSON and safetensors, so reading one runs no code."""

import io
import json
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import StrEnum
from math import prod
from typing import Annotated, Any

import safetensors.torch
import torch
from pydantic import Field, NonNegativeInt, PositiveInt, TypeAdapter
from torch import Tensor

from kernels.cases import Case
from kernels.spec import Scalar
from kernels.validation import FailFastModel

_SIZES = struct.Struct("!IQ")
MAX_BYTES = 2**31
LARGE_BYTES = 2**28
"""A larger tensor follows its message in pieces, so that neither side copies it whole."""
_PIECE_BYTES = 2**24
_LARGE_TENSORS = TypeAdapter(dict[str, tuple[str, Annotated[list[PositiveInt], Field(max_length=64)]]])
_DTYPES = {str(each).removeprefix("torch."): each for each in vars(torch).values() if isinstance(each, torch.dtype)}


class Mode(StrEnum):
    """Selects how a child runs GPU kernels."""

    NATIVE = "native"
    COMPILE = "compile"
    """Kernels are compiled for the target's GPU and never launched, so no GPU is needed."""
    INTERPRET = "interpret"


class Call(FailFastModel):
    """Describes one call of a kernel. Its tensors are attached to the message, unless the child is to generate them."""

    case: Case
    arguments: list[Scalar | str | None]
    """A string is the name of a tensor, except that "dtype" stands for the case's dtype."""
    seed: int | None = None
    """If set, the child generates the tensors from it. Sending a gigabyte for each case would dominate the run."""

    def bind(self, tensors: Mapping[str, object]) -> list[Any]:
        """Return the kernel's positional arguments, with each name replaced by its tensor."""
        named = {"dtype": getattr(torch, self.case.dtype, None), **tensors}
        return [named[each] if isinstance(each, str) else each for each in self.arguments]


class Build(FailFastModel):
    """Describes one compiled kernel. A figure is None if the toolchain does not report it."""

    kernel: str
    options: str
    registers: int | None = None
    spilled_bytes: int | None = None
    shared_bytes: int | None = None
    ptx: str = ""


class RemoteException(FailFastModel):
    """Describes an exception that was raised in a child."""

    message: str
    where: str
    """The last of the author's lines in the traceback, if there is one."""
    traceback: str
    in_interpreter: bool = False
    wants_gpu: bool = False

    @property
    def located(self) -> str:
        return f"{self.message}, at {self.where}" if self.where else self.message


class Trace(FailFastModel):
    """Lists the launches and the library calls that a kernel's Python code made during one call."""

    launches: list[str] = []
    library_calls: list[str] = []
    library_site: str = ""
    """The line of the author's code that made the first library call."""
    announced: bool = False


class Observation(FailFastModel):
    """Reports one call as the child saw it. The outputs, and any input that changed, are attached to the message."""

    trace: Trace
    raised: RemoteException | None = None
    violations: list[str] = []


class CallCount(FailFastModel):
    """Counts an engine's calls to a seat at one shape, including replays of CUDA graphs."""

    dims: dict[str, PositiveInt]
    count: NonNegativeInt
    traces: list[Trace]
    """The traces of those calls that were traced."""


class ServingStats(FailFastModel):
    """Reports what an engine did while it served one block of requests."""

    calls: list[CallCount]
    host_busy: Annotated[float, Field(ge=0, le=1)] | None
    """The fraction of the time in which the host was not waiting for the GPU."""


class CallOverhead(FailFastModel):
    """Reports the overhead of one call outside a CUDA graph. The child measures it, so it decides nothing."""

    host_seconds: float | None = None
    workspace_bytes: int | None = None
    is_in_place: bool = False
    """True if the call overwrote an input, which is therefore restored before each timed call."""


def pack(outputs: Iterable[Tensor]) -> dict[str, Tensor]:
    return {str(index): output for index, output in enumerate(outputs)}


def unpack(tensors: Mapping[str, Tensor]) -> tuple[Tensor, ...]:
    return tuple(tensors[str(index)] for index in range(len(tensors)) if str(index) in tensors)


def is_large(tensor: Tensor) -> bool:
    return tensor.nbytes > LARGE_BYTES


def pieces(body: Mapping[str, Any], tensors: Mapping[str, Tensor] | None = None) -> Iterator[bytes | memoryview]:
    """Yield the bytes of a message. The first piece has all but the contents of its large tensors."""
    large = {name: tensor for name, tensor in (tensors or {}).items() if is_large(tensor)}
    small = {name: tensor.cpu() for name, tensor in (tensors or {}).items() if name not in large}
    listed = {name: (str(each.dtype).removeprefix("torch."), each.shape) for name, each in large.items()}
    text = json.dumps({**body, "large": listed} if large else body).encode()
    blob = safetensors.torch.save(small) if small else b""
    yield b"".join((_SIZES.pack(len(text), len(blob)), text, blob))
    for tensor in large.values():
        for piece in _as_bytes(tensor.detach().contiguous()).split(_PIECE_BYTES):
            yield piece.cpu().numpy().data


def encode(body: Mapping[str, Any], tensors: Mapping[str, Tensor] | None = None) -> bytes:
    return b"".join(pieces(body, tensors))


def decode(
    read: Callable[[int], bytes], most_bytes: int = MAX_BYTES, device: str = "cpu"
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Read one message through `read(size)`, and return its body and its tensors. Large ones go to `device`."""
    text_size, blob_size = _SIZES.unpack(read(_SIZES.size))
    if text_size + blob_size > MAX_BYTES:
        raise ValueError("the message is too large")
    body = dict(json.loads(read(text_size)))
    tensors = safetensors.torch.load(read(blob_size)) if blob_size else {}
    listed = _LARGE_TENSORS.validate_python(body.pop("large", {}))
    large = {name: (_DTYPES[dtype], shape) for name, (dtype, shape) in listed.items()}
    if blob_size + sum(dtype.itemsize * prod(shape) for dtype, shape in large.values()) > most_bytes:
        raise ValueError("the message is too large")
    for name, (dtype, shape) in large.items():
        try:
            tensors[name] = torch.empty(shape, dtype=dtype, device=device)
        except torch.OutOfMemoryError:  # The rest must be read all the same.
            tensors[name] = torch.empty(shape, dtype=dtype)
        for piece in _as_bytes(tensors[name]).split(_PIECE_BYTES):
            piece.copy_(torch.frombuffer(bytearray(read(len(piece))), dtype=torch.uint8))
    return body, tensors


def _as_bytes(tensor: Tensor) -> Tensor:
    return tensor.view(-1).view(torch.uint8)


def loads(message: bytes) -> tuple[dict[str, Any], dict[str, Tensor]]:
    return decode(io.BytesIO(message).read)
