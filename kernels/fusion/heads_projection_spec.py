"""Restates the QKV projection for a fusion that goes on to its heads. The weight comes as three views, by head."""

from collections.abc import Iterator
from dataclasses import replace

from kernels.families import heads_spec as heads
from kernels.families import linears
from kernels.layers import Attention
from kernels.size_domain import by_token
from kernels.spec import Dims, Shape, Spec
from kernels.targets import Step, Target

WEIGHTS = {"w_q": "q_heads", "w_k": "kv_heads", "w_v": "kv_heads"}


def joined(dims: Dims) -> Dims:
    """Return the sizes of the one product."""
    return {**dims, "out_features": sum(dims[count] for count in WEIGHTS.values()) * dims["head_dim"]}


def by_head(whole: Spec) -> Spec:
    def step(target: Target, step: Step) -> Iterator[Shape]:
        for shape, attention in zip(whole.step(target, step), target.model.count(Attention), strict=False):
            dims = {"tokens": step.tokens, "hidden": target.model.hidden, **heads.heads_in(attention)}
            if joined(dims)["out_features"] == linears.qkv_width(target.model, attention):  # It has no output gate.
                yield replace(shape, dims=dims)

    weights = {name: (count, "head_dim", "hidden") for name, count in WEIGHTS.items()}
    return replace(
        whole,
        formula="q, k, v = x @ w.T for w_q[Hq, D, K], w_k[Hkv, D, K] and w_v, where K is hidden",
        axes={"tokens": whole.axes["tokens"], "hidden": whole.axes["hidden"], **heads.AXES},
        multiples=heads.GROUPED,
        several_tiles={dim: whole.several_tiles[dim] for dim in ("tokens", "hidden")},
        size_domain=by_token(*(("tokens", count, "head_dim") for count in WEIGHTS.values())),
        arguments=("x", *weights),
        tensors={"x": whole.tensors["x"], **weights},
        outputs=("new q", "new k", "new v"),
        cold=tuple(weights),
        elements=lambda dims: whole.elements(joined(dims)),
        flops=lambda dims: whole.flops(joined(dims)),
        step=step,
    )
