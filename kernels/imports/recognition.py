"""Recognises Headroom's operators in FlashInfer Trace definitions, by their tensors and what their references compute.

The name of a definition plays no part. A mistake here cannot pass a kernel, which then faces Headroom's own contract.
"""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from re import fullmatch

from kernels.imports import formulas
from kernels.imports.script import Script
from kernels.imports.trace import Definition, Tensor
from kernels.targets import ELEMENT_BYTES, TRANSFORMERS, VLLM
from kernels.variants import Variants

_NORM = "({0}) * (({0}).pow(2).mean(-1, True) + eps).rsqrt() * weight"
_NAMES = {
    "q": "q|query",
    "k": "k|key|k_cache",
    "v": "v|value|v_cache",
    "q_latent": "q_nope",
    "q_rope": "q_pe",
    "latent": "ckv_cache",
    "rope": "kpe_cache",
    "q_starts": "qo?_indptr|cu_seqlens_q",
    "starts": "kv_indptr|cu_seqlens_kv?",
    "pages": "kv_indices",
    "last": "kv_last_page_len",
    "scale": "(sm_|softmax_)?scale",
    "cos_sin": "cos_sin(_cache)?",
    "positions": "positions",
}
"""Tensors of one shape and dtype, such as keys and values, can be told apart only by their names."""
_QUERIES = {"q": "tokens q_heads head_dim"}
_PAGES = {"starts": "starts", "pages": "pages", "last": "lasts", "scale": ""}
_PAGED = _QUERIES | dict.fromkeys("kv", "pool page kv_heads head_dim") | _PAGES
_RAGGED = _QUERIES | dict.fromkeys("kv", "keys kv_heads head_dim") | {"starts": "starts", "scale": ""}
_LATENT = _PAGES | {
    "q_latent": "tokens q_heads latent_dim",
    "q_rope": "tokens q_heads rope_dim",
    "latent": "pool page latent_dim",
    "rope": "pool page rope_dim",
}
_ROTARY = _QUERIES | {"k": "tokens kv_heads head_dim", "cos_sin": "table rotated", "positions": "tokens"}
_INDICES = {"q_starts", "starts", "pages", "last", "positions"}
_CAUSAL = {"masked_fill", "masked_fill_", "tril", "triu", "min"}
_OTHER_ATTENTION = {"tanh", "sigmoid", "relu", "topk", "dropout"}
_MOST_REQUESTS = 256
"""An adapter lists the pages of a whole block table, and counts them in 32 bits."""


@dataclass(frozen=True, kw_only=True)
class Match:
    """One way to call a definition's solutions as one of Headroom's operators."""

    operator: str
    adapter: str
    roles: Sequence[str]
    """The adapter's name for each input of the definition."""
    dtype: str
    dims: Mapping[str, int]
    """The operator's dimensions that the definition fixes."""
    rows: str = ""
    """The definition's axis that counts the operator's tokens, where its workloads show how far solutions go."""
    most: Mapping[str, int] = field(default_factory=dict)
    scalars: Mapping[str, float] = field(default_factory=dict)
    variants: Variants = field(default_factory=Variants)
    engines: Sequence[str] = (VLLM, TRANSFORMERS)
    """The engines whose calls the adapter can pass on, the best first."""
    page: int = 0
    has_kernel: bool = False
    """Set if the adapter launches a Triton kernel of its own."""


def matches(definition: Definition, scalars: Sequence[str]) -> list[Match]:
    """List the operators that the definition can stand for, given which of its inputs are Python numbers."""
    script = Script("The definition's reference", definition.reference)
    inputs = {name: None if name in scalars else tensor for name, tensor in definition.inputs.items()}
    nodes = [node for statement in script.statements for node in ast.walk(statement.node)]
    words = {getattr(node, "attr", None) or getattr(node, "id", "") for node in nodes}
    known = _Definition(definition, inputs, formulas.of_reference(script), words)
    return [*_norms(known), *_products(known), *_rotations(known), *_attention(known)]


@dataclass(frozen=True)
class _Tensors:
    """A definition's inputs in the roles of one signature."""

    roles: Sequence[str]
    axes: Mapping[str, str]
    """The definition's name for each axis of the signature."""
    constants: Mapping[str, int]
    dtype: str

    def fixed(self, *names: str) -> dict[str, int]:
        return {name: self.constants[name] for name in names if name in self.constants}


@dataclass(frozen=True)
class _Definition:
    definition: Definition
    inputs: Mapping[str, Tensor | None]
    formulas: tuple[formulas.Term, ...]
    words: set[str]
    """Every name and attribute that the reference mentions."""

    def fit(self, roles: Sequence[str], signature: Mapping[str, str], *results: str) -> _Tensors | None:
        """Give the inputs these roles, if their axes and dtypes and those of the first outputs agree with that."""
        outputs, axes, dtypes = list(self.definition.outputs.values()), dict[str, str](), set[str]()
        if len(outputs) < len(results):
            return None
        given = [*zip(roles, self.inputs.values(), strict=True), *(("", each) for each in outputs[: len(results)])]
        for (role, tensor), wanted in zip(given, [*(signature[role] for role in roles), *results], strict=True):
            shape = (tensor and tensor.shape) or ()
            if len(shape) != len(wanted.split()) or (tensor is None) != (not wanted):
                return None
            if any(axes.setdefault(ours, theirs) != theirs for ours, theirs in zip(wanted.split(), shape, strict=True)):
                return None
            if tensor and role in _INDICES and tensor.dtype not in ("int32", "int64"):
                return None
            if tensor and role not in (*_INDICES, "cos_sin"):
                dtypes.add(tensor.dtype)
        constants = {ours: size for ours, theirs in axes.items() if (size := self.definition.constants.get(theirs))}
        if len(dtypes) != 1 or not dtypes <= ELEMENT_BYTES.keys() or {"tokens", "pool", "keys"} & constants.keys():
            return None
        return _Tensors(roles, axes, constants, dtypes.pop())

    def fit_by_name(self, signature: Mapping[str, str], *results: str) -> _Tensors | None:
        roles = [next((role for role in signature if fullmatch(_NAMES[role], name)), "") for name in self.inputs]
        if sorted(roles) not in (sorted(signature), sorted(signature.keys() - {"last"})):
            return None
        found = self.fit(roles, signature, *results)
        page = found.constants.get("page", 0) if found and "pages" in roles else 1
        return found if page == 1 or (page and "last" in roles) else None

    def fit_by_formula(
        self, formula: str, signature: Mapping[str, str], *results: str, **numbers: float
    ) -> _Tensors | None:
        if len(signature) != len(self.inputs) or len(results) != len(self.definition.outputs):
            return None
        names = {name: formulas.number(value) for name, value in numbers.items()}
        for roles in permutations(signature):
            arguments = {role: formulas.argument(index) for index, role in enumerate(roles)}
            is_same = formulas.of_text(formula, names | arguments) == self.formulas
            if is_same and (found := self.fit(roles, signature, *results)):
                return found
        return None


def _norms(known: _Definition) -> Iterator[Match]:
    rows, added = "tokens hidden", _NORM.format("x + residual")
    plain, fused = {"x": rows, "weight": "hidden"}, {"x": rows, "residual": rows, "weight": "hidden"}
    small = [each for term in known.formulas for each in term.numbers if 0 < each < 1]
    scalars = {"eps": small[0]} if small else {}
    for operator, adapter, formula, signature, results in (
        ("rms_norm", "rms_norm", _NORM.format("x"), plain, [rows]),
        ("add_rms_norm", "add_rms_norm", f"{added}, x + residual", fused, [rows, rows]),
        ("add_rms_norm", "add_rms_norm_without_sum", added, fused, [rows]),
    ):
        if found := known.fit_by_formula(formula, signature | ({} if scalars else {"eps": ""}), *results, **scalars):
            yield Match(
                operator=operator, adapter=adapter, roles=found.roles, dtype=found.dtype, dims=found.fixed("hidden"),
                rows=found.axes["tokens"], scalars=scalars, has_kernel=adapter.endswith("without_sum"),
            )  # fmt: skip


def _products(known: _Definition) -> Iterator[Match]:
    found = known.fit_by_formula("x @ weight.T", {"x": "tokens depth", "weight": "width depth"}, "tokens width")
    for operator, names in (
        ("qkv_projection", {"depth": "hidden", "width": "out_features"}),
        ("output_projection", {"depth": "in_features", "width": "hidden"}),
        ("lm_head", {"depth": "hidden", "width": "vocab"}),
    ):
        if found:
            dims = {names[axis]: size for axis, size in found.fixed(*names).items()}
            yield Match(
                operator=operator, adapter="product", roles=found.roles, dtype=found.dtype, dims=dims,
                rows=found.axes["tokens"],
            )  # fmt: skip


def _rotations(known: _Definition) -> Iterator[Match]:
    found = known.fit_by_name(_ROTARY, _ROTARY["q"], _ROTARY["k"])
    pairs_halves = {"chunk", "cat"} <= known.words and "stack" not in known.words
    sizes = found.fixed("rotated", "head_dim", "table") if found and pairs_halves else {}
    if found and sizes.keys() == {"rotated", "head_dim"} and sizes["rotated"] <= sizes["head_dim"]:
        yield Match(
            operator="rope", adapter="rope", roles=found.roles, dtype=found.dtype, rows=found.axes["tokens"],
            dims=found.fixed("q_heads", "kv_heads", "head_dim"),
            variants=Variants(rotary_fraction=sizes["rotated"] / sizes["head_dim"]),
        )  # fmt: skip


def _attention(known: _Definition) -> Iterator[Match]:
    has_window = any("window" in word.lower() for word in known.words)
    if "softmax" not in known.words or known.words & _OTHER_ATTENTION or has_window:
        return
    is_causal, prompts = bool(known.words & _CAUSAL), {"q_starts": "starts"}

    def match(operator: str, adapter: str, found: _Tensors, engines: Sequence[str], **most: int) -> Match:
        page = found.constants.get("page", 1)
        # Larger pages than vLLM's blocks must be gathered, for tables as wide as the model is long.
        engines = [engine for engine in engines if engine != VLLM or page == 1]
        dims = found.fixed("q_heads", "kv_heads", "head_dim", "latent_dim", "rope_dim")
        return Match(
            operator=operator, adapter=adapter, roles=found.roles, dtype=found.dtype, dims=dims, most=most,
            engines=engines, page=page,
        )  # fmt: skip

    if found := known.fit_by_name(_PAGED, _QUERIES["q"]):
        yield match("attention_decode", "attention_decode", found, (TRANSFORMERS, VLLM), tokens=_MOST_REQUESTS)
    if found := known.fit_by_name(_LATENT, _LATENT["q_latent"]):
        yield match("mla_decode", "mla_decode", found, (VLLM,), tokens=_MOST_REQUESTS)
    if is_causal and (found := known.fit_by_name(_RAGGED | prompts, _QUERIES["q"])):
        yield match("attention_prefill", "ragged_prefill", found, (TRANSFORMERS,))
    if is_causal and (found := known.fit_by_name(_PAGED | prompts, _QUERIES["q"])):
        yield match("attention_prefill", "paged_prefill", found, (TRANSFORMERS,))
        yield match("attention", "attention", found, (VLLM,), requests=_MOST_REQUESTS)
