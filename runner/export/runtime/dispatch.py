"""Dispatches each call, so that a kernel gets only those inside its envelope and no larger than it was checked."""

import os
import platform
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from math import prod
from numbers import Real
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import checked, loading

PLAIN = {
    "one_plus_weight": False,
    "rope_interleaved": False,
    "rotary_fraction": 1.0,
    "sliding_window": 0,
    "exact_gelu": False,
    "weight_group": 128,
    "symmetric_weights": False,
}
"""The variants of Llama and Qwen3."""
UNCHECKED = "unchecked"
"""The cause of refusing a call that is inside the envelope, but larger than any that was checked."""
_LOADING = threading.Lock()
_KNOWN_CALLS = 512
_ALIGNMENT = 16
_PLAIN_TENSORS = (Tensor, torch.nn.Parameter)


class Described(NamedTuple):
    """All that the choice of a kernel reads of a tensor. `Seats.takes` accepts it in a tensor's place."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device


class FallbackWarning(UserWarning):
    """A call went to other code than the kernel."""


class OutsideEnvelope(ValueError):
    """No kernel covers the call, and it has no fallback."""


class Refusal(NamedTuple):
    cause: str
    text: str


@dataclass(eq=False)
class Kernel:
    operator: str
    title: str
    folder: str
    language: str
    entry: str
    no_seat: str
    """Why transformers has no seat for the operator, or empty if it has one."""
    sites: list[str]
    """The calls in vLLM's compiled graph that the operator replaces."""
    in_place: list[str]
    """The leading arguments that can hold the results in that graph."""
    is_padded: bool
    """Set if vLLM pads the operator's calls."""
    arguments: list[str]
    tensors: dict[str, list[str]]
    """The arguments that have the call's dtype, with their dimensions. Other tensors are always dense."""
    own_dtypes: dict[str, str]
    """The dtypes of those that have the same one in every call. An argument named `dtype` then gives the call's."""
    any_rank: bool
    written: list[str]
    """The arguments that it writes its results to."""
    dtypes: list[str]
    layouts: list[str]
    hardware: list[str]
    mutates: list[str]
    dims: dict[str, dict[str, Any]]
    variants: dict[str, Any]
    takes_out: bool = False
    without: Sequence[str] = ()
    """The arguments that must be 0 or None, because the kernel lacks those features."""
    aligned: bool = False
    """Set if each tensor, and each row of a view, must begin at a multiple of 16 bytes."""
    scalars: Mapping[str, float] = field(default_factory=dict)
    """The only value that the kernel takes for each of these arguments."""
    checked_for_vllm: bool = False
    """Set if it was checked on the calls that only vLLM makes, such as those with padding rows."""

    def __post_init__(self) -> None:
        self._loaded: dict[str, Callable[..., Any] | Refusal] = {}
        self._cached_function_for = lru_cache(maxsize=512)(self._function_for)
        self._known: dict[tuple[Any, ...], Callable[..., Any]] = {}
        self._takes_all = not self.mutates and not self.aligned and "strided" in self.layouts
        self._always_dense = [place for place, name in enumerate(self.arguments) if name not in self.tensors]

    @cached_property
    def checked(self) -> checked.CheckedRange:
        """Read the range at its first use, which lets a runner start an engine's imports while the checks still run."""
        return checked.read(self.folder)

    def function_for(self, args: Sequence[Any], variants: Mapping[str, Any]) -> Callable[..., Any] | Refusal:
        """Return the function for this call, or the reason to refuse it.

        In eager code this runs at every call and can cost more than the kernel, so its answers are cached.
        """
        if torch.is_grad_enabled() or torch._C._is_any_autocast_enabled() or (self.aligned and self.written):
            return self._examine(args, variants)
        kinds = tuple([
            (arg.shape, arg.stride(), arg.dtype, arg.device) if type(arg) in _PLAIN_TENSORS
            else type(arg) if isinstance(arg, Tensor) else arg
            for arg in args
        ])  # fmt: skip
        if variants is not PLAIN:
            kinds += tuple(variants.items())
        if (found := self._known.get(kinds)) is not None:
            return found
        if not isinstance(examined := self._examine(args, variants), Refusal):
            if len(self._known) >= _KNOWN_CALLS:
                self._known.clear()
            self._known[kinds] = examined
        return examined

    def _examine(self, args: Sequence[Any], variants: Mapping[str, Any]) -> Callable[..., Any] | Refusal:
        if len(args) != len(self.arguments):
            raise TypeError(f"{self.operator} takes {', '.join(self.arguments)}")
        for switch, declared in self.variants.items():
            if (needed := variants.get(switch, PLAIN.get(switch))) != declared:
                return Refusal("variants", f"it is for {switch} = {declared}, not {needed}")
        described: list[Any] = []
        for name, arg in zip(self.arguments, args, strict=True):
            if not isinstance(arg, Tensor):
                described.append(arg)
            elif type(arg) not in _PLAIN_TENSORS:
                return Refusal("tensors", f"{name} is a {type(arg).__name__}")
            elif arg.requires_grad and torch.is_grad_enabled():
                return Refusal("gradients", "it has no backward pass. Call the model under torch.no_grad()")
            elif name in self.written and not self._takes_layout(name, arg):
                return Refusal("layout", f"it writes to {name}, whose layout it does not take")
            else:
                described.append(Described(arg.shape, arg.stride(), arg.dtype, arg.device))
        if torch.is_autocast_enabled("cuda" if args[0].device.type == "cuda" else "cpu"):
            return Refusal("autocast", "it does not follow autocast")
        return self._cached_function_for(tuple(described))

    def prepared(self, args: Sequence[Any], overwrite: Collection[str]) -> list[Any]:
        """Copy each argument whose layout the kernel does not take, or that it overwrites and the caller needs."""
        prepared = list(args)
        if self._takes_all:
            for place in self._always_dense:
                if type(args[place]) in _PLAIN_TENSORS:
                    prepared[place] = args[place].contiguous()
            return prepared
        for place, (name, arg) in enumerate(zip(self.arguments, args, strict=True)):
            is_needed_after = name in self.mutates and name not in self.written and name not in overwrite
            if is_needed_after or (isinstance(arg, Tensor) and not self._takes_layout(name, arg)):
                prepared[place] = arg.clone(memory_format=torch.contiguous_format)
        return prepared

    def run(self, function: Callable[..., Any], args: Sequence[Any], out: Tensor | None) -> Any:
        """Call the kernel and return its result, in `out` if that is given.

        Only a kernel that takes `out` saves the copy.
        """
        if not self.takes_out:
            return function(*args) if out is None else out.copy_(function(*args))
        first = args[0]
        dtype = args[-1] if isinstance(args[-1], torch.dtype) else first.dtype
        # The checks give it a new tensor, which is dense and aligned.
        if (
            out is not None
            and out.is_contiguous()
            and _is_aligned(out)
            and (out.shape, out.dtype) == (first.shape, dtype)
        ):
            function(*args, out=out)
            return out
        function(*args, out=(result := first.new_empty(first.shape, dtype=dtype)))
        return result if out is None else out.copy_(result)

    def _takes_layout(self, name: str, tensor: Tensor) -> bool:
        if self.aligned and not _is_aligned(tensor):
            return False
        if tensor.is_contiguous():
            return True
        return name in self.tensors and ("strided" in self.layouts or ("rows" in self.layouts and _has_rows(tensor)))

    def _function_for(self, described: tuple[Any, ...]) -> Callable[..., Any] | Refusal:
        named = dict(zip(self.arguments, described, strict=True))
        given = {name: each for name, each in named.items() if isinstance(each, Described)}
        if missing := [name for name in self.tensors if name not in given]:
            raise TypeError(f"{missing[0]} must be a tensor")
        if lacking := [name for name in self.without if named[name]]:
            return Refusal("features", f"its envelope goes without {lacking[0]}")
        for name, only in self.scalars.items():
            if named[name] != only:
                return Refusal("scalars", f"it is for {name} = {only:g}, not {named[name]}")
        for name, dtype in self.own_dtypes.items():
            if str(given[name].dtype) != f"torch.{dtype}":
                return Refusal("dtype", f"{name} must be {dtype}")
        found = [named.get("dtype"), *(given[name].dtype for name in self.tensors if name not in self.own_dtypes)]
        dtypes = sorted({str(each).removeprefix("torch.") for each in found if each})
        if len(dtypes) != 1 or dtypes[0] not in self.dtypes:
            return Refusal("dtype", f"it takes {' or '.join(self.dtypes)}, not {' with '.join(dtypes)}")
        tables = ["float32", *dtypes * self.checked_for_vllm]
        if "cos_sin" in given and str(given["cos_sin"].dtype).removeprefix("torch.") not in tables:
            return Refusal("dtype", f"it was checked with cos_sin in {' or '.join(tables)}")
        if len(devices := {each.device for each in given.values()}) != 1:
            return Refusal("hardware", "the tensors are on different devices")
        if refusal := self._size_refusal(given, {name: each for name, each in named.items() if isinstance(each, Real)}):
            return refusal
        device = devices.pop()
        if device.type == "cpu" and self.language == "triton":
            if os.environ.get("TRITON_INTERPRET") != "1":
                return Refusal("hardware", "Triton runs on a CPU only under TRITON_INTERPRET=1")
            if dtypes == ["bfloat16"]:
                return Refusal("dtype", "Triton's interpreter is wrong in bfloat16")
            return self._load("cpu")
        return self._load_for(device)

    def builds(self) -> bool:
        """Return whether the kernel loads for this machine's GPU or, without one, for its CPU."""
        return not isinstance(self._load_for(torch.device("cuda" if torch.cuda.is_available() else "cpu")), Refusal)

    def _load_for(self, device: torch.device) -> Callable[..., Any] | Refusal:
        names, is_for_cpu = _architectures(device), self.language in ("c", "cpp")
        listed = [name for name in names if name in self.hardware and (device.type == "cpu") == is_for_cpu]
        if not listed:
            return Refusal("hardware", f"it is {self.language} for {' or '.join(self.hardware)}, not for {names[0]}")
        return self._load(listed[0])

    def _size_refusal(self, given: Mapping[str, Described], scalars: Mapping[str, Any]) -> Refusal | None:
        """Compare a call's sizes with the envelope and the checked range. A scalar such as `k` is a size."""
        sizes, shapes = dict(scalars), {name: each.shape for name, each in given.items()}
        for name, dims in self.tensors.items():
            shape = shapes[name]
            if self.any_rank and dims[0] == "tokens" and shape:
                shape = (prod(shape[:-1]), shape[-1])
            if len(shape) != len(dims) or any(
                sizes.setdefault(*pair) != pair[1] for pair in zip(dims, shape, strict=True)
            ):
                return Refusal("dims", f"{name} must be [{', '.join(dims)}], and is {list(shapes[name])}")
        if "block_table" in shapes:  # Lengths are on the device, and a CUDA graph is replayed for any that fit.
            sizes["requests"] = shapes["block_table"][0]
            sizes["context"] = shapes["block_table"][-1] * sizes["block_size"]
        if "has_state" in shapes:
            sizes["requests"] = shapes["has_state"][0]
        if "expert_ids" in shapes:
            sizes["top_k"] = shapes["expert_ids"][-1]
        if "cos_sin" in shapes:
            sizes["positions"] = shapes["cos_sin"][0]
        for dim, limits in self.dims.items():
            size = sizes.get(dim)
            if size is None:
                return Refusal("dims", f"it limits {dim}, which the arguments do not show")
            is_listed = not limits["one_of"] or size in limits["one_of"]
            if not (is_listed and limits["min"] <= size <= limits["max"] and size % limits["multiple_of"] == 0):
                return Refusal("dims", f"{dim} = {size} is outside its envelope")
        extents = {name: checked.extent(each.shape, each.strides) for name, each in given.items()}
        return Refusal(UNCHECKED, excess) if (excess := self.checked.excess(sizes, extents)) else None

    def _load(self, architecture: str) -> Callable[..., Any] | Refusal:
        with _LOADING:
            if architecture not in self._loaded:
                try:
                    self._loaded[architecture] = loading.load(self.folder, self.language, self.entry, architecture)
                except Exception as error:  # A missing compiler or library, or whatever the author's module raises.
                    self._loaded[architecture] = Refusal("build", f"it cannot be built here: {error}")
        return self._loaded[architecture]


class Seats:
    """The dispatcher holds a head's kernels by operator, and counts where the calls went."""

    def __init__(self, kernels: Sequence[Kernel]) -> None:
        self.kernels: dict[str, list[Kernel]] = {}
        for kernel in kernels:
            self.kernels.setdefault(kernel.operator, []).insert(0, kernel)
        self.calls, self.fallbacks = Counter[str](), Counter[str]()
        self.is_open = True
        self.reasons: dict[tuple[str, str], str] = {}

    def has(self, *operators: str) -> bool:
        return self.is_open and not self.kernels.keys().isdisjoint(operators)

    def takes(self, operator: str, *args: Any, variants: Mapping[str, Any] = PLAIN) -> bool:
        """Return whether `try_call` would reach a kernel. Only the arguments' shapes and kinds are read."""
        found = [kernel.function_for(args, variants) for kernel in self.kernels.get(operator, ())]
        if found and all(isinstance(each, Refusal) for each in found) and isinstance(refusal := found[0], Refusal):
            self.reasons.setdefault((operator, refusal.cause), refusal.text)
            return False
        return self.is_open and bool(found)

    def try_call(
        self,
        operator: str,
        *args: Any,
        overwrite: Collection[str] = (),
        out: Tensor | None = None,
        variants: Mapping[str, Any] = PLAIN,
    ) -> Any:
        """Return a kernel's result, or True if it has none.

        None means that the caller must run the model's own code.
        """
        if operator not in self.kernels or not self.is_open:
            return None
        result = self._call(operator, args, overwrite, variants, out)
        if isinstance(result, Refusal):
            return self.fall_back(operator, *result)
        return True if result is None else result

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def fall_back(self, operator: str, cause: str, text: str) -> None:
        """Count a fallback, and warn once for each operator and cause."""
        if self.has(operator):
            self.fallbacks[operator] += 1
            if (operator, cause) not in self.reasons:
                self.reasons[operator, cause] = text
                warnings.warn(f"The {operator} kernel falls back: {text}.", FallbackWarning, stacklevel=2)

    def functions(self) -> dict[str, Callable[..., Any]]:
        return {operator: partial(self._guarded, operator) for operator in self.kernels}

    def _guarded(
        self,
        operator: str,
        *args: Any,
        fallback: Callable[..., Any] | None = None,
        overwrite: Collection[str] = (),
        variants: Mapping[str, Any] = PLAIN,
    ) -> Any:
        """Call a kernel, or else `fallback`.

        `overwrite` names the inputs that the caller no longer needs, and `variants` gives the model's switches.
        """
        result = self._call(operator, args, overwrite, variants)
        if not isinstance(result, Refusal):
            return result
        if fallback is None:
            raise OutsideEnvelope(f"The {operator} kernel does not take this call: {result.text}.")
        self.fall_back(operator, *result)
        return fallback(*args)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _call(
        self,
        operator: str,
        args: Sequence[Any],
        overwrite: Collection[str],
        variants: Mapping[str, Any],
        out: Tensor | None = None,
    ) -> Any:
        """Run the newest kernel that covers the call.

        An error inside its envelope is a fault, so no fallback hides it.
        """
        for kernel in self.kernels[operator]:
            function = kernel.function_for(args, variants)
            if not isinstance(function, Refusal):
                self.calls[operator] += 1
                if args[0].is_cuda and args[0].device.index != torch.cuda.current_device():
                    with torch.cuda.device(args[0].device):
                        return kernel.run(function, kernel.prepared(args, overwrite), out)
                return kernel.run(function, kernel.prepared(args, overwrite), out)
        return function


def _has_rows(tensor: Tensor) -> bool:
    """Return whether the last dimension is dense, and no other is broadcast."""
    strides = tensor.stride()
    return strides[-1] == 1 and (all(strides) or all(strides[at] for at, size in enumerate(tensor.shape) if size > 1))


def _is_aligned(tensor: Tensor) -> bool:
    is_view_of_rows = not tensor.is_contiguous() and tensor.stride(-1) == 1
    steps = [
        step for size, step in zip(tensor.shape[:-1], tensor.stride(), strict=False) if is_view_of_rows and size > 1
    ]
    return not any(each % _ALIGNMENT for each in (tensor.data_ptr(), *(step * tensor.element_size() for step in steps)))


def _architectures(device: torch.device) -> list[str]:
    if device.type != "cuda":
        return ["cpu", platform.machine()] if device.type == "cpu" else [device.type]
    gpu = torch.cuda.get_device_properties(device)
    if torch.version.hip:
        return [gpu.gcnArchName.partition(":")[0]]
    return [f"sm_{gpu.major}{gpu.minor}", f"sm_{gpu.major}{gpu.minor}a"]
