"""Replaces the forward passes of one model's modules, and puts them back."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import Any, Self

from ..dispatch import Seats
from ..head import seat_modules
from . import attention, batching, fp8, layers, paged_cache, residual, sampler, step
from .modules import MARK, is_fp8, is_stock, is_unmodified

FAMILIES = ("llama", "qwen3", "qwen3_moe")
_HEAD = "_patched_with"


class _Forward(partial[Any]):
    """This is bound to a module as a method, so that a deep copy of the model runs on its own weights."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


class Patch:
    """Records the changes that `patch` made to a model. As a context manager, it undoes them at the end."""

    def __init__(self, model: Any, head: str, seats: Seats, block_tokens: int) -> None:
        self.head, self._seats, self._base = head, seats, _base_model(model)
        self._set: list[tuple[Any, str, Any]] = []
        self._placed: set[str] = set()
        self._put(self._base, _HEAD, head)
        try:
            self._seat_all(model, block_tokens)
        except BaseException:
            self.undo()
            raise

    @property
    def seated(self) -> list[str]:
        """Return the operators that have a place in this model."""
        return [operator for operator in self._seats.kernels if operator in self._placed]

    @property
    def unseated(self) -> dict[str, str]:
        """Return the operators that have no place in this model, each with the reason. They are still in `ops`."""
        return {
            operator: kernels[0].no_seat or "this model has no stock module that computes it"
            for operator, kernels in self._seats.kernels.items()
            if operator not in self._placed
        }

    @property
    def calls(self) -> Counter[str]:
        """Count, by operator, the calls that a kernel has taken. A replay of a CUDA graph is not counted."""
        return self._seats.calls

    @property
    def fallbacks(self) -> Counter[str]:
        return self._seats.fallbacks

    def undo(self) -> None:
        """Restore the model.

        A forward pass that something else has wrapped since stays, but calls no kernel any more.
        """
        if self._set:
            for layer in self._base.layers:
                attention.separate_weights(layer.self_attn)
            self._seats.is_open = False
        while self._set:
            module, name, value = self._set.pop()
            if vars(module).get(name) is value:
                del vars(module)[name]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.undo()

    def __repr__(self) -> str:
        lines = [self.head if self._set else f"{self.head}, undone"]
        for operator in self.seated:
            why = "; ".join(text for (name, _), text in self._seats.reasons.items() if name == operator)
            fell = f", {self.fallbacks[operator]:,} fell back ({why})" if why else ""
            lines.append(f"  {operator}: {self.calls[operator]:,} calls{fell}")
        return "\n".join([*lines, *(f"  {operator}: no place, as {why}" for operator, why in self.unseated.items())])

    def _seat_all(self, model: Any, block_tokens: int) -> None:
        seats, base = self._seats, self._base
        if seats.has("add_rms_norm", *residual.FUSIONS, *attention.OPERATORS) and is_stock(base.rotary_emb):
            self._replace(base.rotary_emb, _Forward(step.rotary_embedding, seats.has(*attention.ROTATING)))
        for module in base.modules():
            if type(module).__name__.endswith("RMSNorm"):
                self._seat(module, layers.norm, "rms_norm")
            elif quantiser := fp8.quantiser_of(module):
                products = [fp8.PRODUCT] * (quantiser == fp8.BY_GROUPS)
                self._seat(module, fp8.linear, quantiser, *products, given=[quantiser])
        for number, layer in enumerate(base.layers):
            followers = residual.followers_of(seats, layer)
            fusions = residual.fusions_with(*followers)
            if self._seat(layer, residual.decoder_layer, "add_rms_norm", *fusions):
                self._put(layer, residual.FOLLOWERS, followers)
                self._put(layer, residual.NEXT, tuple(base.layers[number + 1 : number + 2]))
            self._seat_attention(layer.self_attn, block_tokens, residual.fusions_with(followers[0]))
            self._seat_mlp(layer.mlp, is_silu=layers.is_silu(base))
        for operator, seat in seat_modules("transformers").items():
            if seats.has(operator):
                self._seat_modules(model, operator, seat)
        if hasattr(model, batching.START) and seats.has(*sampler.OPERATORS, *paged_cache.OPERATORS):
            self._put(model, batching.START, MethodType(_Forward(batching.start, seats), model))
            self._placed.update(sampler.OPERATORS)

    def _seat_modules(self, model: Any, operator: str, seat: Any) -> None:
        """Seat an operator that brings its own code. That is a module with two functions:

        matches(path, module)               says if the operator computes this module's forward pass
        forward(try_call, module, *inputs)  returns the module's result, or None if `try_call(*arguments)` returned None
        """
        try_call = partial(self._seats.try_call, operator)
        for path, module in model.named_modules():
            if seat.matches(path, module) and is_unmodified(module):
                otherwise = vars(module).get(MARK, type(module).forward)
                self._replace(
                    module, _Forward(layers.by_seat, self._seats, operator, partial(seat.forward, try_call), otherwise)
                )
                self._placed.add(operator)

    def _seat_attention(self, module: Any, block_tokens: int, fusions: list[str]) -> None:
        lacking = set() if hasattr(module, "q_norm") else {"qk_norm", "qk_norm_rope"}
        if not all(is_stock(each) and not is_fp8(each) for each in attention.projections(module)):
            lacking.add("qkv_projection")
        operators = [each for each in (*attention.OPERATORS, *fusions) if each not in lacking]
        is_seated = self._seat(module, attention.forward, *operators, given=[block_tokens])
        if is_seated and self._seats.has(*(each for each in operators if each.endswith("qkv_projection"))):
            attention.join_weights(module)

    def _seat_mlp(self, module: Any, *, is_silu: bool) -> None:
        if not hasattr(module, "experts"):
            if is_silu:
                quantiser = fp8.quantiser_of(module.down_proj)
                widest = f"silu_mul+{quantiser}" if is_fp8(module.down_proj) else "gated_mlp"
                self._seat(module, layers.mlp, widest, "silu_mul")
            return
        self._seat(module.experts, layers.experts, "moe_grouped_gemm")
        if is_silu and self._seats.has("silu_mul") and is_stock(module.experts):
            gate = MethodType(_Forward(layers.experts_gate, self._seats), module.experts)
            self._put(module.experts, "_apply_gate", gate)
            self._placed.add("silu_mul")

    def _seat(self, module: Any, forward: Callable[..., Any], *operators: str, given: Any = ()) -> bool:
        if not (self._seats.has(*operators) and is_stock(module)):
            return False
        self._replace(module, _Forward(forward, self._seats, *given))
        self._placed.update(operators)
        return True

    def _replace(self, module: Any, forward: _Forward) -> None:
        self._put(module, MARK, forward)
        self._put(module, "forward", MethodType(forward, module))

    def _put(self, module: Any, name: str, value: Any) -> None:
        vars(module)[name] = value
        self._set.append((module, name, value))


def _base_model(model: Any) -> Any:
    """Return the stack of layers inside the model, or raise if the model cannot be patched."""
    base = getattr(model, "base_model", None)
    family = getattr(getattr(base, "config", None), "model_type", type(model).__name__)
    if family not in FAMILIES or not type(base).__module__.startswith(f"transformers.models.{family}."):
        raise TypeError(f"This patches transformers' own {', '.join(FAMILIES)} models, not {type(model).__name__}.")
    if (getattr(model, "tp_size", None) or 1) > 1:
        raise TypeError("This does not patch a model that is split by tensor parallelism.")
    if earlier := getattr(base, _HEAD, None):
        raise RuntimeError(f"This model is already patched with {earlier}. Undo that first.")
    return base
