"""Lists a model's linear layers outside its routed experts, and says in which format the engine multiplies them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from kernels.config_keys import Keys
from kernels.layers import GATED, Attention, DeltaRule, LatentAttention, Layer, Mlp
from kernels.model import Model
from kernels.quantisation import table_of
from kernels.targets import Step, Target

PLAIN, FP8_BY_TOKEN, FP8_BY_BLOCKS, INT4, OTHER = "plain", "fp8 by token", "fp8 by blocks", "int4", "other"
MLP, SHARED_EXPERT = "MLP", "shared expert"
_OUTPUT = "output projection"
_INT4_GROUPS = (32, 64, 128)
_INT4_METHODS = ("awq", "gptq", "compressed-tensors", "auto-round")
_OF_NORM, _OF_HEADS, OF_ACTIVATION = "QKV and the MLP", "the output projection", "the down projection"


@dataclass(frozen=True)
class Linear:
    seat: str
    in_features: int
    out_features: int
    group: str = _OF_NORM
    """Names the layers whose inputs are alike."""
    has_bias: bool = False

    def dims(self, step: Step) -> dict[str, int]:
        return {"tokens": step.tokens, "in_features": self.in_features, "out_features": self.out_features}


def of(target: Target, step: Step) -> Counter[Linear]:
    """Count the calls to each in one step. vLLM joins the products that share an input."""
    found = Counter[Linear]()
    for layer, layers in Counter(target.model.stack).items():
        for linear in (*_of_mixer(layer, target, step), *_of_mlp(layer, target)):
            found[linear] += layers
    return found


def mlps(model: Model) -> Counter[tuple[str, Mlp]]:
    """Count the MLPs that every token passes. vLLM runs a shared expert with the others, outside its compiled graph."""
    return Counter((SHARED_EXPERT if layer.experts else MLP, layer.mlp) for layer in model.stack if layer.mlp)


def format_of(target: Target) -> str:
    """Return the format of the products. No operator computes those of OTHER."""
    quantisation, table = target.model.quantisation, Keys(table_of(target.model.config))
    if quantisation.only_experts or quantisation.weights == "unquantised":
        return PLAIN
    if quantisation.weights == "int4":
        is_reordered = table.get("desc_act") or any(each.get("actorder") == "group" for each in _schemes(table))
        is_known = quantisation.method in _INT4_METHODS and quantisation.group_size in _INT4_GROUPS
        return INT4 if is_known and not is_reordered and not any(_schemes(table, "input_activations")) else OTHER
    if quantisation.weights == "fp8" and quantisation.has_blocks:
        return FP8_BY_BLOCKS
    if quantisation.weights == "fp8":
        is_static = quantisation.method == "modelopt" or table.get("activation_scheme") == "static"
        is_dynamic = all(each.get("dynamic") for each in _schemes(table, "input_activations"))
        return FP8_BY_TOKEN if is_dynamic and not is_static else OTHER
    if target.fp8_activations:
        return FP8_BY_BLOCKS if target.fp8_blocks else FP8_BY_TOKEN
    return OTHER if quantisation.method else PLAIN


def are_unquantised(target: Target) -> bool:
    """Return whether the products take plain weights. With a scale for each token they do in transformers."""
    return format_of(target) in ((PLAIN,) if target.seats_in_vllm else (PLAIN, FP8_BY_TOKEN))


def has_bias(model: Model) -> bool:
    """Return whether attention's projections have a bias."""
    return bool(model.config and Keys(model.config).get("attention_bias", "qkv_bias", "add_qkv_bias"))


def qkv_width(model: Model, attention: Attention) -> int:
    """Count the outputs of the joined product. Beside the delta rule, each query head has a gate for its output."""
    has_gate = bool(model.count(DeltaRule)) and Keys(model.config).get("attn_output_gate") is not False
    return ((1 + has_gate) * attention.q_heads + 2 * attention.kv_heads) * attention.head_dim


def heads_width(attention: Attention | LatentAttention) -> int:
    return attention.q_heads * (attention.head_dim if isinstance(attention, Attention) else attention.v_dim)


def _schemes(table: Keys, part: str = "weights") -> list[dict[str, object]]:
    """Return how compressed-tensors quantises this part in each group of layers."""
    return [Keys(each).table(part) for each in table.table("config_groups").values() if isinstance(each, dict)]


def _of_mixer(layer: Layer, target: Target, step: Step) -> Iterator[Linear]:
    mixer, model, hidden = layer.mixer, target.model, target.model.hidden
    if isinstance(mixer, Attention):
        if target.seats_in_vllm:
            yield Linear("QKV", hidden, qkv_width(model, mixer), has_bias=has_bias(model))
        else:
            yield Linear("Q", hidden, heads_width(mixer))
            yield from [Linear("K or V", hidden, mixer.kv_heads * mixer.head_dim)] * 2
        yield Linear(_OUTPUT, heads_width(mixer), hidden, _OF_HEADS, has_bias(model))
    elif isinstance(mixer, LatentAttention):
        queries, keys = (mixer.q_heads * (mixer.nope_dim + rest) for rest in (mixer.rope_dim, mixer.v_dim))
        yield Linear("down to the latents", hidden, mixer.q_rank + mixer.token_elements)
        yield Linear("Q", mixer.q_rank, queries, "Q") if mixer.q_rank else Linear("Q", hidden, queries)
        if step.is_prefill:  # Decode attends in the latent space.
            yield Linear("K and V", mixer.kv_rank, keys, "K and V")
        yield Linear(_OUTPUT, heads_width(mixer), hidden, _OF_HEADS)
    elif isinstance(mixer, DeltaRule):
        values = mixer.value_heads * mixer.value_dim
        yield Linear("QKV and gate", hidden, mixer.channels + values)
        yield Linear(_OUTPUT, values, hidden, _OF_HEADS)


def _of_mlp(layer: Layer, target: Target) -> Iterator[Linear]:
    if not (mlp := layer.mlp):
        return
    hidden, whose = target.model.hidden, f"{SHARED_EXPERT}'s " * bool(layer.experts)
    if mlp.activation not in GATED:
        yield Linear(f"{whose}up", hidden, mlp.width)
    elif target.seats_in_vllm:
        yield Linear(f"{whose}gate and up", hidden, 2 * mlp.width)
    else:
        yield from [Linear(f"{whose}gate or up", hidden, mlp.width)] * 2
    yield Linear(f"{whose}down", mlp.width, hidden, OF_ACTIVATION)
