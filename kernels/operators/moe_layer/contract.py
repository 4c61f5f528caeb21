from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from kernels import recorded
from kernels.cases import Case
from kernels.contract import Contract, Control, Edge, Kernel, Values
from kernels.domain import Distribution, Domain
from kernels.draw import Draw, Tensors
from kernels.families import activations, matmul
from kernels.faults import at_least, common_controls, in_float32
from kernels.operators.gated_mlp import contract as gated_mlp
from kernels.operators.moe_layer.spec import SPEC
from kernels.operators.silu_mul import contract as silu_mul
from kernels.variants import Variants

_CROWDED = "all tokens on the last experts"
_HIDDEN = "x * w_gate_up * x * w_gate_up"
_PART = f"{_HIDDEN} * w_down"


def _exact(mlp: Kernel, power: int = 1) -> Kernel:
    """Sum the experts' weighted results. A power of 2 gives the size of that sum if their signs are random."""

    def kernel(x: Tensor, w_gate_up: Tensor, w_down: Tensor, weights: Tensor, ids: Tensor) -> Tensor:
        y = torch.zeros_like(x)
        for expert in set(ids.flatten().tolist()) - {-1}:
            rows, share = (ids == expert).any(1), weights.where(ids == expert, 0).sum(1, keepdim=True)
            y[rows] += (share[rows] * mlp(x[rows], *w_gate_up[expert].chunk(2), w_down[expert])) ** power
        return y ** (1 / power)

    return kernel


def _layer(multiply: matmul.Multiply, activate: Callable[[Tensor, Tensor], Tensor] = silu_mul.plain) -> Kernel:
    """Build the layer so that each expert's weighted result is rounded before the sum, as in vLLM."""

    def kernel(x: Tensor, w_gate_up: Tensor, w_down: Tensor, weights: Tensor, ids: Tensor) -> Tensor:
        parts = x.new_zeros(*ids.shape, x.shape[1])
        for expert in ids[ids >= 0].unique().tolist():
            token, choice = (ids == expert).nonzero(as_tuple=True)
            hidden = activate(*multiply(x[token], w_gate_up[expert]).chunk(2, 1))
            parts[token, choice] = (multiply(hidden, w_down[expert]) * weights[token, choice, None]).to(x.dtype)
        return parts.float().sum(1).to(x.dtype)

    return kernel


def _routing(choose: Callable[[range, int], range] = lambda experts, k: experts) -> Values:
    """Make a routing in which each token goes to distinct experts among those chosen, and to -1 once they run out."""

    def values(draw: Draw) -> Tensors:
        shape = tokens, k = draw["tokens"], draw["top_k"]
        pool = list(choose(range(draw["experts"]), k) or [0])
        ids = [draw.random.sample(pool + [-1] * (k - len(pool)), k) for _ in range(tokens)]
        return {"weights": draw.normal(shape).softmax(1), "expert_ids": draw.tensor(ids, torch.int32).view(shape)}

    return values


def _gate_and_up(draw: Draw, gate_scale: float = 1) -> Tensor:
    weight = draw.large([draw["experts"], 2 * draw["intermediate"], draw["hidden"]], draw["hidden"] ** -0.5)
    weight[:, : draw["intermediate"]] *= gate_scale
    return weight


def _ordinary(draw: Draw) -> Tensors:
    layer = {"w_gate_up": _gate_and_up(draw), "w_down": matmul.weights(draw, "w_down")}
    return {"x": draw.normal("x") + 0.1} | layer | _routing()(draw)


def _shaped_weights(draw: Draw) -> Tensors:
    return {"weights": activations.shaped(draw.normal([draw["tokens"], draw["top_k"]])).abs()}


def _recorded(draw: Draw) -> Tensors:
    """Make every expert a copy of one recorded MLP."""
    half = [draw["experts"], draw["intermediate"], draw["hidden"]]
    w_gate_up = torch.cat([recorded.fitted(draw, key, half) for key in ("mlp.w_gate", "mlp.w_up")], 1)
    return recorded.inputs(x="mlp.x", w_down="mlp.w_down")(draw) | {"w_gate_up": w_gate_up}


def _changed(change: Callable[[Tensors], object]) -> Values:
    def values(draw: Draw) -> Tensors:
        batch = {"x": draw.normal("x")} | _routing()(draw)
        change(batch)
        return batch

    return values


def _pad(batch: Tensors) -> None:
    """Fill rows with NaN as padding. Newer releases of vLLM give such a row no expert, and older ones route it."""
    batch["x"][1::2], batch["weights"][1::2] = torch.nan, torch.nan
    batch["expert_ids"][1::4], batch["expert_ids"][3::4] = -1, 0


def _is_shared(case: Case) -> bool:
    return min(case.dims["top_k"], case.dims["experts"]) > 1


reference = _exact(gated_mlp.reference)


def build(variants: Variants) -> Contract:
    plain = _layer(matmul.plain)

    def routed(change: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]) -> Kernel:
        return lambda x, w_gate_up, w_down, weights, ids: plain(x, w_gate_up, w_down, *change(weights, ids))

    def activated(activation: Callable[[Tensor, Tensor], Tensor]) -> Kernel:
        return _layer(matmul.plain, lambda gate, up: activation(gate.float(), up.float()).to(gate.dtype))

    def one_tile(x: Tensor, weight: Tensor) -> Tensor:
        return matmul.plain(x, weight) * (torch.arange(len(x), device=x.device) < 16)[:, None]

    def as_int32(weights: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
        return weights, ids.flatten().view(torch.int32)[: ids.numel()].view_as(ids)

    def spilling(x: Tensor, *rest: Tensor) -> object:
        return plain(x + 0 * x.sum(0), *rest)

    # With three products in a row, only float32 leaves room to tell how each was accumulated.
    products = [
        replace(control, shows_in=in_float32) if control.rung == "numerics" else control
        for control in matmul.controls(_layer, "intermediate")
    ]
    return Contract(
        spec=SPEC,
        reference=reference,
        terms=_exact(gated_mlp.terms, power=2),
        padding=lambda x, *rest: x.isnan().any(1),
        plain=plain,
        ordinary=_ordinary,
        edges={
            "every other expert unused": Edge(_routing(lambda experts, k: experts[1::2]), {"experts": 7}),
            _CROWDED: Edge(_routing(lambda experts, k: experts[-k:]), {"tokens": 129}),
            "choices of -1": Edge(_changed(lambda batch: batch["expert_ids"].view(-1)[::3].fill_(-1))),
            "padding rows of NaN": Edge(_changed(_pad)),
            "expert ids in int64": Edge(_changed(lambda batch: batch.update(expert_ids=batch["expert_ids"].long()))),
            "weights that do not sum to one": Edge(_changed(lambda batch: batch["weights"].mul_(0.3))),
            "a full batch of prompts": Edge(_routing(), {"tokens": 2**14 + 3, "hidden": 72}),
        },
        hard={
            "zero": _changed(lambda batch: batch["x"][::2].zero_()),
            "large gate": lambda draw: {"w_gate_up": _gate_and_up(draw, 60)},
        },
        domain=Domain(
            inputs=("x", "w_gate_up", "w_down", "weights"),
            stored=("weights", "x * w_gate_up", _HIDDEN, f"{_HIDDEN} * weights", _PART, f"{_PART} * weights"),
            products=(f"{_PART} * weights",),
            distributions=activations.distributions(("x",), _recorded, {"hidden": 576})
            | {"flat, peaked, tied and masked weights": Distribution(_shaped_weights)},
        ),
        controls=(
            *common_controls(SPEC, plain, last_dim="hidden"),
            *products,
            Control("gate and up swapped", "parity", activated(lambda gate, up: functional.silu(up) * gate)),
            Control("GELU for SiLU", "parity", activated(lambda gate, up: functional.gelu(gate) * up)),
            Control("the next expert's weight", "parity", lambda x, w, *rest: plain(x, w.roll(1, 0), *rest)),
            Control("weights in another order", "parity", routed(lambda w, ids: (w.flip(1), ids)), _is_shared),
            Control("weights renormalised", "boundaries", routed(lambda w, ids: (w / w.sum(1, keepdim=True), ids))),
            Control("-1 taken for the first expert", "boundaries", routed(lambda w, ids: (w, ids.clamp(min=0)))),
            Control("ids read as int32", "boundaries", routed(as_int32), at_least("tokens", 2)),
            Control("a padding row spoils the others", "boundaries", spilling, at_least("tokens", 2)),
            Control(
                "one tile of rows for each expert",
                "boundaries",
                _layer(one_tile),
                lambda case: case.values == _CROWDED and case.dims["tokens"] > 16,
            ),
            Control("exp overflows", "numerics", activated(lambda g, up: up * g * g.exp() / (1 + g.exp()))),
        ),
        honest=matmul.honest(_layer),
    )
