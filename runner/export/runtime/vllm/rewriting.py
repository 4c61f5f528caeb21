"""Puts kernels into one traced graph, for one range of batch sizes, and removes the marks."""

import operator as builtin
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx
from torch._higher_order_ops.auto_functionalize import auto_functionalized
from torch._inductor.pattern_matcher import stable_topological_sort
from torch._subclasses.fake_tensor import unset_fake_temporarily

from ..dispatch import Described, Seats
from . import cache_write, fusions, marks, ops
from .marks import Call, Result, emit, marked, outputs_of, shape_of, value_of
from .sites import FUSED_BY_VLLM, KERNELS

_TRIED_SIZES = 66
"""An envelope lists at most 64 sizes, so a range whose first 66 and last are inside it is inside it."""


def rewrite(graph: fx.Graph, seats: Seats, tokens: range) -> None:
    ends = [node for node in graph.nodes if node.target is ops.end]
    if not ends:
        return
    fused = [end for end in ends if marked(end).operator == FUSED_BY_VLLM]
    ends = [end for end in reversed(ends) if end not in fused]  # A call is found from its last mark.
    _seat_fusions(graph, ends, seats, tokens)
    for end in ends:
        with graph.inserting_before(end):
            for options in _options(marked(end)):
                if chosen := next((call for call in options if _is_taken(seats, tokens, call)), None):
                    _seat(chosen, seats)
        for index, own in enumerate(outputs_of(end)):
            _replace((end, index), own)
    for end in fused:
        _keep_or_split(end)
    stable_topological_sort(graph)
    graph.eliminate_dead_code()


def _seat_fusions(graph: fx.Graph, ends: list[fx.Node], seats: Seats, tokens: range) -> None:
    """Where two fusions overlap, seat the one that replaces more, or else the one that was accepted later.

    Nothing reads the results of a fusion's parts any more, so whatever is seated there later is dead code.
    """
    is_taken, replaced = partial(_is_taken, seats, tokens), set[fx.Node]()
    newest = [kernels[0] for operator, kernels in seats.kernels.items() if "+" in operator and kernels[0].sites]
    for kernel in sorted(newest, key=lambda each: (len(each.sites), each.folder), reverse=True):
        for end in ends:
            with graph.inserting_before(end):
                call = fusions.find(kernel.operator, end, is_taken)
                if call and replaced.isdisjoint(call.ends) and is_taken(call):
                    _seat(call, seats)
                    replaced |= call.ends


def _keep_or_split(end: fx.Node) -> None:
    """Keep vLLM's fused kernel, unless one of its parts has gone to a kernel of the head."""
    outputs, inputs = outputs_of(end), marked(end).args
    whole, parts = outputs[: len(outputs) // 2], outputs[len(outputs) // 2 :]
    between, waiting = set(parts), list(parts)
    while waiting:
        found = {node for node in waiting.pop().all_input_nodes if not isinstance(node.meta.get("val"), torch.SymInt)}
        waiting += (new := found - between - set(inputs))
        between |= new
    is_seated = any(node.target is ops.call or ops.overwrite in node.args[:1] for node in between)
    for index, node in enumerate(parts if is_seated else whole):
        _replace((end, index), node)


def _options(call: Call) -> Iterator[list[Call]]:
    """Yield lists of alternative calls, the widest first. The first of each list that a kernel takes is seated."""
    if call.operator == "rope" and (norms := marks.qk_norm(call)) and (both := marks.qk_norm_rope(call)):
        yield [both, call]
        yield [norms]  # If both have been seated, nothing reads these any more.
    elif mlp := marks.gated_mlp(call):
        yield [mlp, call]  # A kernel may take the MLP's last product by itself.
    elif call.operator == "add_rms_norm":
        yield [call, marks.after_an_addition(call)]
    else:
        yield [call]


def _is_taken(seats: Seats, tokens: range, call: Call) -> bool:
    """Return whether the dispatcher would give a kernel this call at every size of the range."""
    if not (seats.has(call.operator) and KERNELS[call.operator].sites):
        return False
    with unset_fake_temporarily():
        calls = (_examples(call, size) for size in [*tokens[:_TRIED_SIZES], tokens[-1]])
        return all(seats.takes(call.operator, *args, variants=call.variants) for args in calls)


def _examples(call: Call, tokens: int) -> list[Any]:
    """Describe the call's arguments. A layer's handle becomes the stand-in for its cache, which it can always get."""
    examples, kernel = [_example(arg, tokens) for arg in call.args], KERNELS[call.operator]
    if not kernel.written:
        return examples
    of_a_key = next(name for name in ("k", "w_k") if name in kernel.arguments)
    sizes = dict(zip(kernel.tensors[of_a_key], examples[kernel.arguments.index(of_a_key)].shape, strict=True))
    first = examples[0]
    like = first._replace(device=torch.device("meta"))
    staged = cache_write.stand_in(tokens, sizes["kv_heads"], sizes["head_dim"], cache_write.block_size(), like)
    return [*examples[:-1], *(Described(each.shape, each.stride(), each.dtype, first.device) for each in staged)]


def _example(arg: Any, tokens: int) -> Any:
    """Describe the argument as it will be at this number of tokens, which is the only size that varies."""
    if not isinstance(arg, fx.Node):
        return arg
    value = value_of(arg)
    shape = tuple(tokens if size is None else size for size in shape_of(arg))
    return Described(shape, tuple(_at(stride, tokens) for stride in value.stride()), value.dtype, value.device)


def _at(stride: int | torch.SymInt, tokens: int) -> int:
    """Evaluate a stride without making the compiler specialise on it."""
    if isinstance(stride, int):
        return stride
    formula = stride.node.expr
    return int(formula.subs(dict.fromkeys(formula.free_symbols, tokens)))


def _seat(call: Call, seats: Seats) -> None:
    writes = bool(KERNELS[call.operator].written)
    own = [_described(marks.stock_value(result)) for result in call.results[: len(call.results) - writes]]
    tensors = [arg for arg in call.args if isinstance(arg, fx.Node)]
    scalars = [
        None if isinstance(arg, fx.Node) else _name(arg) if isinstance(arg, torch.dtype) else arg for arg in call.args
    ]
    signature = ops.Signature(call.operator, scalars, own, call.variants, cache_write.block_size() if writes else 0)
    graph = tensors[0].graph
    destinations = KERNELS[call.operator].in_place
    if destinations and set(destinations) <= set(seats.kernels[call.operator][0].mutates):
        split = {
            "signature": str(signature),
            "written": tensors[: len(destinations)],
            "tensors": tensors[len(destinations) :],
        }
        node = emit(builtin.getitem, graph, emit(auto_functionalized, graph, ops.overwrite, **split), 1)
    else:
        node = emit(ops.call, graph, str(signature), tensors)
    for index, result in enumerate(call.results):
        _replace(result, emit(builtin.getitem, graph, node, index))
    for result, value in call.computed.items():
        _replace(result, value)


def _described(value: Tensor) -> ops.Output:
    is_column_major = value.dim() == 2 and isinstance(value.stride(1), torch.SymInt)
    return ops.Output([int(size) for size in value.shape[1:]], _name(value.dtype), is_column_major)


def _replace(result: Result, node: fx.Node) -> None:
    end, index = result
    for user in list(end.users):
        if user.args[1] == index:
            user.replace_all_uses_with(node)


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
