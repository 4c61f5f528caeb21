"""Finds a fusion's run of operators in a marked graph, from its last part back. No model's code has to be known."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, zip_longest

from torch import fx

from . import marks, ops
from .marks import Call, Result, aten
from .sites import CACHE_WRITE

_ON_HEADS = ("qk_norm", "qk_norm_rope", "rope")
_BOTH = {"add_rms_norm": ("x", "residual")} | dict.fromkeys(_ON_HEADS, ("q", "k"))
_TAKES = _BOTH | {CACHE_WRITE: ("k", "v")}
"""The leading arguments of an operator that earlier parts may give it. Any other operator takes x."""
_GIVES = _BOTH | {CACHE_WRITE: ("written",)} | dict.fromkeys(("quantize_fp8", "quantize_fp8_groups"), ("q8", "scale"))

Found = tuple[Call, dict[str, Result]]
"""The call, and those of its results that no part has taken, the latest first."""


def find(fusion: str, end: fx.Node, has_a_kernel: Callable[[Call], bool]) -> Call | None:
    """Return the fusion's call if its last part is at this mark."""
    found = _run(fusion.split("+"), marks.marked(end), has_a_kernel)
    if not found:
        return None
    call, live = found
    results = [live[name] for name in sorted(live, key=lambda name: name == "written")]
    return replace(call, operator=fusion, results=results)


def _run(operators: Sequence[str], at: Call, has_a_kernel: Callable[[Call], bool]) -> Found | None:
    *earlier, operator = operators
    if not (part := _as_operator(operator, at, has_a_kernel)):
        return None
    gives = dict(zip(_GIVES.get(operator, ("x",)), part.results, strict=True))
    if not earlier:
        return part, gives
    if earlier[-1] == "qkv_projection":
        before = _projected_heads(earlier, part, has_a_kernel)
    else:
        owner, _ = marks.source_of(part.args[0]) or (None, 0)
        before = _run(earlier, marks.marked(owner), has_a_kernel) if owner and owner.target is ops.end else None
    if not before:
        return None
    first, live = before
    own, takes = [], _TAKES.get(operator, ("x",))
    for name, arg in zip_longest(takes, part.args):
        if name not in live:
            own.append(arg)
        elif marks.source_of(arg) != live[name] or not _keeps_its_shape(arg, live[name]):
            return None
    if takes[0] not in live or any(first.variants.get(name, value) != value for name, value in part.variants.items()):
        return None
    call = replace(
        first, args=[*first.args, *own], ends=first.ends | part.ends, variants=first.variants | part.variants
    )
    return call, gives | {name: result for name, result in live.items() if name not in takes}


def _as_operator(operator: str, call: Call, has_a_kernel: Callable[[Call], bool]) -> Call | None:
    """Return the operator's call that ends at this mark. The norms of q and k are found from their rotation."""
    if operator == "gated_mlp":
        return marks.gated_mlp(call)
    if call.operator == "rope" and operator in ("qk_norm", "qk_norm_rope"):
        return marks.qk_norm(call) if operator == "qk_norm" else marks.qk_norm_rope(call)
    if (operator, call.operator) == ("rms_norm", "add_rms_norm") and not has_a_kernel(call):
        return marks.after_an_addition(call)
    return call if call.operator == operator else None


def _projected_heads(operators: Sequence[str], heads: Call, has_a_kernel: Callable[[Call], bool]) -> Found | None:
    """Find the run that ends in the product which is split into these heads. Its weight becomes three views."""
    split, _ = marks.source_of(heads.args[0]) or (None, 0)
    if not split or split.target is not aten.split_with_sizes.default or not (product := marks.producer(split.args[0])):
        return None
    shapes = [marks.shape_of(each) for each in heads.args[:2]]
    (_, q_heads, head_dim), (_, kv_heads, _) = (shape if len(shape) == 3 else [0, 0, 0] for shape in shapes)
    counts = [q_heads or 0, kv_heads or 0, kv_heads or 0]
    widths = [count * (head_dim or 0) for count in counts]
    if [marks.shape_of(each) for each in marks.value_of(split)] != [[shapes[0][0], width] for width in widths]:
        return None
    if not (found := _run(operators, product, has_a_kernel)):
        return None
    (call, live), graph = found, split.graph
    *args, weight = call.args
    for count, width, stop in zip(counts, widths, accumulate(widths), strict=True):
        rows = marks.emit(aten.slice.Tensor, graph, weight, 0, stop - width, stop)
        args.append(marks.emit(aten.view.default, graph, rows, [count, head_dim, -1]))
    del live["x"]
    return replace(call, args=args), {name: (split, index) for index, name in enumerate("qkv")} | live


def _keeps_its_shape(arg: fx.Node, result: Result) -> bool:
    """Return whether a part reads a result as it was made. Only a split's columns may be viewed as heads."""
    made = marks.shape_of(marks.stock_value(result))
    return marks.shape_of(arg) == made or (result[0].target is not ops.end and marks.shape_of(arg)[0] == made[0])
