"""Replaces the forward passes of one model's modules, and puts them back."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import zip_longest
from types import MethodType
from typing import Any, Self

from transformers import PreTrainedModel

from ..dispatch import Seats
from ..head import seat_modules
from . import attention, batching, forms, fp8, layers, paged_cache, residual, sampler, step
from .modules import MARK, is_fp8, is_stock, is_unmodified
from .varied import varied

_HEAD = "_patched_with"
_NORMING = ("rms_norm", "add_rms_norm", *attention.WITH_NORMS, *residual.FUSIONS)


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

    def has_place(self, operator: str) -> bool:
        return operator in self._placed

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
            for module in self._base.modules():
                attention.separate_weights(module)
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
        for module in base.modules():
            if (variants := forms.norm(module)) is not None:
                self._seat_norm(module, variants)
            elif quantiser := fp8.quantiser_of(module):
                products = [fp8.PRODUCT] * (quantiser == fp8.BY_GROUPS)
                self._seat(module, fp8.linear, quantiser, *products, given=[quantiser])
            elif forms.is_experts(module):
                self._seat_experts(module)
            elif forms.is_gated_mlp(module) or forms.is_joined_mlp(module):
                self._seat_mlp(module)
            elif {"layers", "rotary_emb"} <= module._modules.keys():
                self._seat_stack(module, block_tokens)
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

    def _seat_norm(self, module: Any, variants: forms.Switches) -> None:
        if self._seats.has(*_NORMING) and not hasattr(module, "variance_epsilon"):  # Gemma's calls it `eps`.
            self._put(module, "variance_epsilon", module.eps)
        self._seat(module, layers.norm, "rms_norm", variants=variants)

    def _seat_stack(self, stack: Any, block_tokens: int) -> None:
        """Seat what needs the state that a forward pass shares, which travels with the rotary embedding's result."""
        seats, pairs = self._seats, forms.rotated_pairs(stack.rotary_emb)
        if not (pairs and seats.has("add_rms_norm", *residual.FUSIONS, *attention.OPERATORS)):
            return
        if is_stock(stack.rotary_emb):
            self._replace(stack.rotary_emb, _Forward(step.rotary_embedding, pairs * seats.has(*attention.ROTATING)))
        for layer, following in zip_longest(stack.layers, stack.layers[1:]):
            variants = forms.attention(getattr(layer, "self_attn", None), pairs)
            fusions = self._seat_layer(stack, layer, following, knows_attention=variants is not None)
            if variants is not None:
                self._seat_attention(layer.self_attn, block_tokens, fusions, variants)

    def _seat_layer(self, stack: Any, layer: Any, following: Any, *, knows_attention: bool) -> list[str]:
        """Seat the residual adds, and return the fusions that lead into the layer's attention or out of it."""
        if not ((layout := forms.layout(layer)) and forms.is_plain_stack(stack) and hasattr(layer.self_attn, "o_proj")):
            return []
        norms = [layer.input_layernorm, getattr(layer, layout.before_mlp)]
        variants = forms.norm(norms[0])
        if variants is None or forms.norm(norms[1]) != variants:
            return []
        followers = residual.followers_of(self._seats, layer, knows_attention=knows_attention)
        after = (following,) if _takes_the_norm(stack, layer, following) else ()
        products = residual.products_of(layer, layout, knows_attention=knows_attention, has_next=bool(after))
        operators = "add_rms_norm", *residual.fusions_with(*followers), *products
        if self._seat(layer, residual.decoder_layer, *operators, given=[layout], variants=variants):
            self._put(layer, residual.FOLLOWERS, followers)
            self._put(layer, residual.PRODUCTS, products)
            self._put(layer, residual.NEXT, after)
        return [
            *residual.fusions_with(followers[0]),
            *[residual.AFTER_ATTENTION] * (residual.AFTER_ATTENTION in products),
        ]

    def _seat_attention(self, module: Any, block_tokens: int, fusions: list[str], variants: forms.Switches) -> None:
        lacking = set() if hasattr(module, "q_norm") else set(attention.WITH_NORMS)
        if not all(is_stock(each) and not is_fp8(each) for each in attention.projections(module)):
            lacking.add("qkv_projection")
        operators = [each for each in (*attention.OPERATORS, *fusions) if each not in lacking]
        given = block_tokens, forms.attention_options(module)
        is_seated = self._seat(module, _attend, *operators, given=given, variants=variants)
        if is_seated and self._seats.has(*(each for each in operators if each.endswith("qkv_projection"))):
            attention.join_weights(module)

    def _seat_mlp(self, module: Any) -> None:
        down, gate = module.down_proj, forms.gate(layers.activation_of(module))[0]
        wider = [f"{gate}+{fp8.quantiser_of(down)}"] if is_fp8(down) else ["gated_mlp"] * (gate == "silu_mul")
        operators = [gate, *wider]
        self._seat(module, layers.mlp if forms.is_gated_mlp(module) else layers.joined_mlp, *operators)

    def _seat_experts(self, module: Any) -> None:
        self._seat(module, layers.experts, "moe_grouped_gemm")
        if self._seats.has(operator := forms.gate(module.act_fn)[0]) and is_stock(module):
            self._put(module, "_apply_gate", MethodType(_Forward(layers.experts_gate, self._seats), module))
            self._placed.add(operator)

    def _seat(
        self, module: Any, forward: Callable[..., Any], *operators: str, given: Any = (), variants: Any = None
    ) -> bool:
        if not (self._seats.has(*operators) and is_stock(module)):
            return False
        self._replace(module, _Forward(forward, varied(self._seats, variants), *given))
        self._placed.update(operators)
        return True

    def _replace(self, module: Any, forward: _Forward) -> None:
        self._put(module, MARK, forward)
        self._put(module, "forward", MethodType(forward, module))

    def _put(self, module: Any, name: str, value: Any) -> None:
        vars(module)[name] = value
        self._set.append((module, name, value))


def _takes_the_norm(stack: Any, layer: Any, following: Any) -> bool:
    """Return whether a layer can compute the next one's first norm. Gemma 3's two kinds of layer share no state."""
    if type(following) is not type(layer) or forms.norm(following.input_layernorm) != forms.norm(layer.input_layernorm):
        return False
    kinds = {getattr(each.self_attn, "layer_type", None) for each in (layer, following)}
    return len(kinds) == 1 or hasattr(stack.rotary_emb, "inv_freq")


def _attend(seats: Seats, block_tokens: int, options: dict[str, Any], module: Any, *args: Any, **kwargs: Any) -> Any:
    """Run attention, with the options that only some modules give to their attention's implementation."""
    if hasattr(module, "sinks"):
        kwargs["s_aux"] = module.sinks
    return attention.forward(seats, block_tokens, module, *args, **kwargs | options)


def _base_model(model: Any) -> Any:
    """Return the model without its head, or raise if it cannot be patched."""
    if not isinstance(base := getattr(model, "base_model", None), PreTrainedModel):
        raise TypeError(f"This patches transformers' models, not {type(model).__name__}.")
    if (getattr(model, "tp_size", None) or 1) > 1:
        raise TypeError("This does not patch a model that is split by tensor parallelism.")
    if earlier := getattr(base, _HEAD, None):
        raise RuntimeError(f"This model is already patched with {earlier}. Undo that first.")
    return base
