"""The child that runs the reference which an author supplied for a custom operator. It never loads the kernel."""

from collections.abc import Sequence
from contextlib import suppress
from math import prod
from typing import Any

import torch
from torch import Tensor

from kernels.contract import outputs_of
from runner.child import loading
from runner.child.errors import describe
from runner.child.memory import snapshot
from runner.child.timer import Timer
from runner.sandbox.messages import Call, is_large, pack

Answer = tuple[dict[str, Any], dict[str, Tensor]]


class CustomReference(Timer):
    def load(self) -> None:
        assert self._manifest.reference
        torch.backends.cudnn.allow_tf32 = False
        self._submitted = loading.import_entry(self._manifest.reference.entry)
        self._make_inputs = loading.import_entry(self._manifest.reference.inputs)

    def elements(self, dims: dict[str, int], dtype: str) -> int:
        """Count the inputs' elements on the meta device, without allocating them."""
        try:
            with torch.device("meta"):
                arguments = self._make_inputs(getattr(torch, dtype), **dims)
            return sum(each.numel() for each in arguments if isinstance(each, Tensor))
        except Exception:  # Inputs that depend on their own values cannot be made there.
            return prod(dims.values())

    def elements_with_outputs(self, dims: dict[str, int], dtype: str) -> int:
        """Count the outputs' elements too. They are taken to be as many again if the meta device cannot tell."""
        inputs = self.elements(dims, dtype)
        try:
            with torch.device("meta"):
                arguments = self._make_inputs(getattr(torch, dtype), **dims)
            return inputs + sum(int(each.numel()) for each in outputs_of(self._spec, self._kernel(*arguments), {}))
        except Exception:  # The reference reads values.
            return 2 * inputs

    def floats(self, dtype: str) -> list[str]:
        """Name the inputs that have the call's dtype, which are its values rather than its indices or tables."""
        assert self._manifest.reference
        shape = min(self._manifest.reference.shapes, key=lambda dims: prod(dims.values()))
        try:
            with torch.device("meta"):
                arguments = list(self._make_inputs(getattr(torch, dtype), **shape))
        except Exception:  # Inputs that depend on their own values cannot be made there.
            arguments = []
            with suppress(Exception), torch.device(self._device):  # The cases report why this fails.
                arguments = list(self._make_inputs(getattr(torch, dtype), **shape))
        return [f"input{at}" for at, each in enumerate(arguments) if getattr(each, "dtype", 0) == getattr(torch, dtype)]

    def inputs(self, dims: dict[str, int], dtype: str, seed: int) -> Answer:
        """Generate the arguments of one call with the author's own function."""
        torch.manual_seed(seed)
        try:
            with torch.device(self._device):
                arguments = {
                    f"input{at}": each for at, each in enumerate(self._make_inputs(getattr(torch, dtype), **dims))
                }
            if unsupported := [
                each for each in arguments.values() if not isinstance(each, Tensor | int | float | None)
            ]:
                raise TypeError(
                    f"an argument must be a tensor, a number or None, not a {type(unsupported[0]).__name__}"
                )
        except Exception as error:
            return {"raised": describe(error).message}, {}
        tensors = {name: _to_send(each) for name, each in arguments.items() if isinstance(each, Tensor)}
        return {"arguments": [name if name in tensors else each for name, each in arguments.items()]}, tensors

    def run(self, call: dict[str, Any], wide: Sequence[str] = (), tensors: dict[str, Tensor] | None = None) -> Answer:
        """Run the reference, with the inputs that `wide` names in float64."""
        parsed, tensors = Call.model_validate(call), tensors or {}
        try:
            for name in wide:  # One at a time, as both copies of all may not fit.
                tensors[name] = tensors[name].to(self._device, torch.float64)
            returned = self._kernel(*parsed.bind(self._values(parsed, tensors)))
            return {}, pack(map(_to_send, outputs_of(self._spec, returned, {})))
        except Exception as error:
            return {"raised": describe(error).message}, {}
        finally:
            has_large = any(map(is_large, tensors.values()))
            tensors.clear()
            if has_large:
                self.release()


def _to_send(tensor: Tensor) -> Tensor:
    return tensor if is_large(tensor) else snapshot(tensor)
