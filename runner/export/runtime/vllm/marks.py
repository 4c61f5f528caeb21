"""Reads the marked calls of a traced graph, and follows values from one to the next."""

import json
import operator as builtin
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, fx

from . import ops
from .sites import DOWN, FUSED_BY_VLLM, GATE_UP, KERNELS, MODULE_SEATS

aten = torch.ops.aten
_VIEWS = (aten.view.default, aten.reshape.default, aten._unsafe_view.default, aten.alias.default)
_NORMS = ("rms_norm", "add_rms_norm")

Result = tuple[fx.Node, int]
"""A mark's `end` node or a split, and the index of one of its outputs."""


@dataclass(frozen=True)
class Call:
    """A call is an operator that the graph computes, with the arguments that a kernel would be given."""

    operator: str
    args: list[Any]
    results: list[Result]
    ends: frozenset[fx.Node]
    """The marks whose work it does."""
    variants: dict[str, Any] = field(default_factory=dict)
    computed: dict[Result, fx.Node] = field(default_factory=dict)
    """Further results, which come from a node beside the kernel."""


def marked(end: fx.Node) -> Call:
    begun: Any = end.args[0]
    name, tensors, eps, variants = begun.args
    has_float = name in _NORMS or (name in MODULE_SEATS and len(tensors) < len(KERNELS[name].arguments))
    scalars = [eps] if has_float else [value_of(outputs_of(end)[0]).dtype] if name == "block_scaled_gemm" else []
    results = [(end, index) for index in range(len(outputs_of(end)))]
    return Call(name, [*tensors, *scalars], results, frozenset([end]), json.loads(variants))


def source_of(node: Any) -> Result | None:
    """Return the result that this node is, looking through reshapes and into the parts of a kernel of vLLM's."""
    while node.target in _VIEWS:
        node = node.args[0]
    if node.target is not builtin.getitem:
        return None
    owner, index = node.args
    if owner.target is ops.end and marked(owner).operator == FUSED_BY_VLLM:
        outputs = outputs_of(owner)
        return source_of(outputs[len(outputs) // 2 + index])
    return owner, index


def producer(node: Any) -> Call | None:
    """Return the marked call whose first output this node is."""
    owner, index = source_of(node) or (node, None)
    return marked(owner) if owner.target is ops.end and index == 0 else None


def qk_norm(rope: Call) -> Call | None:
    """Return the two norms that feed a rotation, as one call."""
    q, k = map(producer, rope.args[:2])
    if not (q and k and q.operator == k.operator == "rms_norm" and (q.args[2], q.variants) == (k.args[2], k.variants)):
        return None
    if [shape_of(each.args[0]) for each in (q, k)] != [shape_of(each) for each in rope.args[:2]]:
        return None  # Some models normalise all of a token's heads as one row.
    args = [q.args[0], k.args[0], q.args[1], *k.args[1:]]
    return Call("qk_norm", args, [*q.results, *k.results], q.ends | k.ends, q.variants)


def qk_norm_rope(rope: Call) -> Call | None:
    if not (norms := qk_norm(rope)):
        return None
    args = [*norms.args, *rope.args[2:]]
    return Call("qk_norm_rope", args, rope.results, norms.ends | rope.ends, norms.variants | rope.variants)


def gated_mlp(down: Call) -> Call | None:
    if down.operator != DOWN or not (activation := producer(down.args[0])) or activation.operator != "silu_mul":
        return None
    gate = activation.args[0]
    while gate.target is aten.slice.Tensor:
        gate = gate.args[0]
    gate_up = producer(gate)
    if not gate_up or gate_up.operator != GATE_UP:
        return None
    x, weight = gate_up.args
    width = value_of(weight).shape[0] // 2
    halves = [emit(aten.slice.Tensor, x.graph, weight, 0, start, start + width) for start in (0, width)]
    return Call("gated_mlp", [x, *halves, down.args[1]], down.results, gate_up.ends | activation.ends | down.ends)


def after_an_addition(call: Call) -> Call:
    """Restate `add_rms_norm` as a separate addition, followed by `rms_norm`."""
    total = emit(aten.add.Tensor, call.args[0].graph, *call.args[:2])
    args = [total, *call.args[2:]]
    return Call("rms_norm", args, call.results[:1], call.ends, call.variants, {call.results[1]: total})


def emit(target: Any, graph: fx.Graph, *args: Any, **kwargs: Any) -> fx.Node:
    node = graph.call_function(target, args, kwargs)
    values: Any = fx.node.map_arg((args, kwargs), lambda each: each.meta["val"])
    node.meta["val"] = target(*values[0], **values[1])
    return node


def outputs_of(end: fx.Node) -> list[fx.Node]:
    """Return the nodes that vLLM's own code computes at a mark."""
    outputs: Any = end.args[1]
    return list(outputs)


def value_of(node: fx.Node) -> Tensor:
    value: Tensor = node.meta["val"]
    return value


def stock_value(result: Result) -> Tensor:
    """Return a result as vLLM's own code lays it out."""
    owner, index = result
    return value_of(outputs_of(owner)[index]) if owner.target is ops.end else value_of(owner)[index]


def shape_of(node: fx.Node | Tensor) -> list[int | None]:
    value = value_of(node) if isinstance(node, fx.Node) else node
    return [None if isinstance(size, torch.SymInt) else size for size in value.shape]
