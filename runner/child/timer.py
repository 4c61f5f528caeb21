"""The child that repeats a call as the target would run it, while the supervisor times it."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from kernels.contract import Kernel
from runner.child.handler import Handler
from runner.child.memory import snapshot
from runner.child.repeated_call import RepeatedCall
from runner.sandbox.messages import Call, pack


class Timer(Handler):
    def stage(
        self,
        slot: int,
        call: dict[str, Any],
        calls: int,
        copies: int,
        as_peer: bool,
        tensors: dict[str, Tensor] | None = None,
    ) -> Any:
        """Prepare a call for repetition, and keep it under the number `slot`."""
        parsed = Call.model_validate(call)
        inputs = {name: tensor.clone() for name, tensor in self._values(parsed, tensors).items()}
        kernel = self._to_stage(inputs, as_peer)
        self._repeated_calls[slot] = RepeatedCall(kernel, self._spec, parsed, inputs, calls, copies, self._device)

    def unstage(self) -> None:
        self._repeated_calls.clear()

    def release(self) -> None:
        """Give the GPU's memory back after a large call."""
        torch.cuda.empty_cache()

    @property
    def large_tensors_device(self) -> str:
        return self._device

    def refill(self, slot: int, call: dict[str, Any], tensors: dict[str, Tensor] | None = None) -> None:
        self._repeated_calls[slot].refill(self._values(Call.model_validate(call), tensors))

    def repeat(self, slot: int, count: int, calling: bool = True) -> None:
        self._repeated_calls[slot].repeat(count, calling=calling)
        self.synchronize()

    def cost(self, slot: int) -> dict[str, Any]:
        return self._repeated_calls[slot].cost().model_dump()

    def result(self, slot: int) -> tuple[None, dict[str, Tensor]]:
        """Return the outputs of the latest repetition, for the supervisor to check."""
        self._tamper_check.check()
        return None, pack(map(snapshot, self._repeated_calls[slot].outputs))

    def _to_stage(self, inputs: dict[str, Tensor], as_peer: bool) -> Kernel:
        return self._kernel

    @cached_property
    def _repeated_calls(self) -> dict[int, RepeatedCall]:
        return {}

    @property
    def _kernel(self) -> Kernel:
        assert self._submitted
        return self._submitted
