"""Finds the operator that a kernel belongs to, by the kernel's name or by the scope that launched it.

Each operator's spec has its own patterns. A name that tells only the kind of work gets a family instead, because a bare
GEMM may be any projection.
"""

import re
from collections.abc import Mapping

from kernels import operators
from kernels.spec import NamePattern

FAMILIES = ("gemm", "attention", "moe", "collective", "reduction", "elementwise")
"""`attention` is an operator too: in vLLM one call serves both prefill and decode."""
LABELS = (None, *dict.fromkeys((*operators.names(), *FAMILIES)))
"""Arrays hold a label as its index here."""

_FAMILY_KERNELS = {
    "collective": NamePattern(
        r"^(?>.*?all_?reduce).*(norm|fusion)|all_?to_?all|nccl\w{0,40}(sendrecv|broadcast)", order=10
    ),
    "moe": NamePattern(r"(?<![a-z])f?moe|_combined_routing|bitmatrix|finalize_matmul_scatter|expert_tokens", order=170),
    "gemm": NamePattern(
        r"(?<!implicit_)gemm|gemv|^cijk_|nvjet|matmul|splitkreduce|wvsplitk|marlin|machete|scaled_mm"
        r"|onednn_mm|weight_packed_linear|^triton_tem_fused_\w*mm|^aten::(linear|mm|addmm|bmm)$",
        order=220,
    ),
    "reduction": NamePattern(r"reduce_kernel|softmax|^triton_(red|per)_", order=230),
    "elementwise": NamePattern(r"elementwise|catarraybatchedcopy|^triton_poi_", order=240),
}


def _rules(patterns: Mapping[str, NamePattern | None]) -> list[tuple[str, re.Pattern[str]]]:
    ordered = sorted((pattern.order, label, pattern.regex) for label, pattern in patterns.items() if pattern)
    return [(label, re.compile(regex)) for _, label, regex in ordered]


_KERNEL_RULES = _rules({name: operators.spec(name).kernel_names for name in operators.names()} | _FAMILY_KERNELS)
_SCOPE_RULES = _rules({name: operators.spec(name).scope_names for name in operators.names()})
SCOPE_LABELS = tuple(dict.fromkeys((*(label for label, _ in _SCOPE_RULES), *operators.names())))
"""Where scopes nest, the one that comes earlier here names the kernel."""

# AMD's norms are one template each, with a switch for the residual.
_AITER_NORM = re.compile(r"^(?>.*?add_rmsnorm_quant_kernel).*?(?:lb([01])e|(true|false))")
_CK_NORM = re.compile(r"rmsnorm2dfusedaddenum[e)]([0-2])")
_NOT_THE_NAME = re.compile(r"^(?>.*?enable_if<).*?>::type|<unnamed>|\(anonymous namespace\)")
_ATEN = re.compile(r"(void )?(at::native::|(\w+_)?elementwise_kernel|reduce_kernel)")


def is_operator(label: str | None) -> bool:
    return label in operators.names()


def members(family: str) -> list[str]:
    """List the operators that a kernel of this family may serve, as far as their specs say."""
    return [name for name in operators.names() if family in operators.spec(name).families]


def of_kernel(name: str) -> str | None:
    text = name.lower()
    if text in operators.names():
        return text
    if switch := _AITER_NORM.search(text) or _CK_NORM.search(text):
        return "rms_norm" if switch[switch.lastindex or 0] in ("0", "false") else "add_rms_norm"
    if text.startswith("triton_") and {"mean", "rsqrt"} <= (fused := set(text.split("_"))):
        # Inductor lists what it fused. Its "add" may be the epsilon's, so a residual cannot be told.
        return "rms_norm" if "pow" in fused and fused.isdisjoint({"sub", "var", "cos", "cat"}) else "reduction"
    if "at::native::argmaxops" in text:  # Greedy sampling. PyTorch's reductions differ only in a template argument.
        return "sampling"
    # The function's own name goes first: its template arguments and parameters may mention anything.
    function = re.split(r"[<(]", _NOT_THE_NAME.sub("", text))[0]
    for part in (function,) if _ATEN.match(text) else (function, text):
        if label := _first(_KERNEL_RULES, part):
            return label
    return None


def of_scope(name: str) -> str | None:
    """Name the PyTorch operator, module, Python function or annotation under which kernels are launched."""
    text = name.lower().removeprefix("kernel:")
    return text if text in operators.names() else _first(_SCOPE_RULES, text)


def _first(rules: list[tuple[str, re.Pattern[str]]], text: str) -> str | None:
    return next((label for label, pattern in rules if pattern.search(text)), None)
