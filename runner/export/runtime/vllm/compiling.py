"""Has vLLM's compiler split its batch sizes where a kernel's sizes end, and rewrite the graph of each range."""

import sys
from collections.abc import Iterator
from typing import Any

from torch import fx
from vllm.compilation.passes.inductor_pass import InductorPass, get_pass_context
from vllm.config import CompilationMode

from .. import head
from ..dispatch import Kernel, Seats
from .plugin import SEATS
from .rewriting import rewrite

_HOOK = "joint_custom_pre_pass"
"""This hook runs before every fusion of Inductor's and of vLLM's, so none of them ever meets a mark."""


class SeatKernels(InductorPass):  # type: ignore[misc]
    def __init__(self, most_tokens: int | None) -> None:
        """Give `most_tokens` for a graph that serves every size. Otherwise vLLM says which range it is compiling."""
        self._most_tokens = most_tokens

    def __call__(self, graph: fx.Graph) -> None:
        if self._most_tokens:
            rewrite(graph, SEATS, range(1, self._most_tokens + 1))
        else:
            sizes = get_pass_context().compile_range
            rewrite(graph, SEATS, range(sizes.start, sizes.end + 1))

    def uuid(self) -> str:
        """Return this pass's part of the compile cache's key.

        A kernel that fails to build changes the graph, so it counts.
        """
        built = [kernel.builds() for kernel in head.KERNELS if kernel.sites]
        return f"{head.digest()} {self._most_tokens} {built}"


def prepare(config: Any, seats: Seats) -> str:
    """Install the pass, or return why no kernel can enter the graph.

    Call this before the model is built, which copies these settings.
    """
    compilation, most = config.compilation_config, config.scheduler_config.max_num_batched_tokens
    kernels = [kernel for kernels in seats.kernels.values() for kernel in kernels if kernel.sites]
    if not (kernels and compilation.mode):
        return ""
    if compilation.backend != "inductor" or compilation.mode == CompilationMode.STOCK_TORCH_COMPILE:
        return "the model is not compiled by vLLM with Inductor"
    if _HOOK in compilation.inductor_compile_config:
        return f"something else has taken Inductor's {_HOOK}"
    has_ranges = compilation.mode == CompilationMode.VLLM_COMPILE
    compilation.inductor_compile_config[_HOOK] = SeatKernels(None if has_ranges else most)
    if has_ranges:
        model, parallel = config.model_config, config.parallel_config
        heads = model.get_num_attention_heads(parallel), model.get_num_kv_heads(parallel)
        ends = {end for kernel in kernels for end in _range_ends(kernel, heads) if 0 < end < most}
        compilation.compile_ranges_endpoints = sorted({*compilation.compile_ranges_endpoints, *ends})
    return ""


def _range_ends(kernel: Kernel, heads: tuple[int, int]) -> Iterator[int]:
    """Yield the last size before those that a kernel serves, and the last. A norm of q or k has a row for each head."""
    least, most = 0, kernel.checked.sizes.get("tokens", sys.maxsize)
    if limits := kernel.dims.get("tokens"):
        least = min(limits["one_of"], default=limits["min"])
        most = min(most, max(limits["one_of"], default=limits["max"]))
    for rows in (1, *heads) if kernel.operator == "rms_norm" else (1,):
        yield (least - 1) // rows
        yield most // rows
