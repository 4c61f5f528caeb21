"""Runs one operator outside the model, as a head computes it. This is for microbenchmarks and ablations only."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from kernels import operators
from kernels.targets import TRANSFORMERS, Target
from runner.engine.transformers import torch_flash


class Operators:
    """A `kernels.baseline.Engine`. Each operator's baseline and each fusion is a method, under the operator's name."""

    def __init__(self, target: Target, seats: Any, fp8: Any, *, joins_qkv: bool = False) -> None:
        self.target, self.seats, self.fp8, self.flash, self.joins_qkv = target, seats, fp8, torch_flash, joins_qkv
        self.variants: Mapping[str, Any] = {}
        self._dtype, model = getattr(torch, target.dtype), target.model
        self.qkv_sizes = [heads * model.head_dim for heads in (model.q_heads, model.kv_heads, model.kv_heads)]

    def call(self, operator: str, *args: Any, overwrite: Collection[str] = ()) -> Any:
        """Run an operator by the head's kernel if one covers the call, and otherwise by its baseline."""
        result = self.try_call(operator, *args, overwrite=overwrite)
        return getattr(self, operator)(*args) if result is None else None if result is True else result

    def try_call(self, operator: str, *args: Any, overwrite: Collection[str] = ()) -> Any:
        """Ask the dispatcher as a seat does, which names variants only if it has any."""
        if self.variants:
            return self.seats.try_call(operator, *args, overwrite=overwrite, variants=self.variants)
        return self.seats.try_call(operator, *args, overwrite=overwrite)

    def lay_out(self, inputs: dict[str, Tensor]) -> None:
        """Give drawn inputs the layout that they have in the model."""
        if "x_scale" in inputs:
            inputs["x_scale"] = self.fp8.by_column(inputs["x_scale"])

    def ready(self, inputs: Mapping[str, Any]) -> None:
        """Do the work that the model does once a step for all layers. In each call it would weaken the baseline."""
        if "positions" in inputs:
            halves = inputs["cos_sin"][inputs["positions"]].to(self._dtype).chunk(2, -1)
            self.cos, self.sin = (half.repeat(1, 2) for half in halves)
        if "block_table" in inputs:
            self.pages = torch_flash.Pages(inputs["block_table"], inputs["k_cache"].shape[1])
        if "cu_seqlens_q" in inputs:
            self.longest = int(inputs["cu_seqlens_q"].diff().max()), int(inputs["cu_seqlens_k"].diff().max())


def _chained(fusion: str) -> Callable[..., Any]:
    """Make a fusion's baseline, which calls its parts as the model does."""
    run = operators.run_of(fusion)
    if run.names[0] == "add_rms_norm":
        return lambda head, *args: _after_an_addition(head, run.names[1], *args)
    # The model reads a norm's input again.
    calls = [(part.spec.name, () if part.spec.name == "rms_norm" else part.spec.mutable) for part in run.parts]

    def chain(head: Operators, *args: Any) -> Any:
        return run.kernel([partial(head.call, name, overwrite=spare) for name, spare in calls])(*args)

    return chain


def _after_an_addition(head: Operators, second: str, *args: Any) -> Any:
    if pair := head.try_call("add_rms_norm", *args[:4], overwrite=("x", "residual")):
        result, total = head.call(second, pair[0], *args[4:]), pair[1]
    else:  # Its norm is a seat too, which may be fused with what follows.
        total = args[1] + args[0]
        result = head.call(f"rms_norm+{second}", total, *args[2:])
    return (*result, total) if isinstance(result, tuple) else (result, total)


# These are bound now, because torch.compile would break its graph at an import or a lookup by `__getattr__`.
for _name in operators.files("baseline.py"):
    setattr(Operators, _name, import_module(f"{operators.__name__}.{_name}.baseline").run)
for _name in operators.fusions():
    if TRANSFORMERS in operators.spec(_name).seats:
        setattr(Operators, _name, _chained(_name))
