"""Describes the model of a target."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from kernels.architectures import architectures
from kernels.config_keys import Keys, text_key
from kernels.config_layers import read_stack
from kernels.layers import Attention, Experts, Layer, Mlp
from kernels.quantisation import Quantisation, read_quantisation
from kernels.variants import Variants

Part = TypeVar("Part")


@dataclass(frozen=True)
class Model:
    label: str
    family: str
    """The `model_type` of its config, or of the text model in a multimodal one."""
    layers: int
    hidden: int
    intermediate: int
    """The width of the MLP, or of one expert if there are experts."""
    q_heads: int
    """The heads are those of the layers with full attention. `stack` has each layer's own."""
    kv_heads: int
    head_dim: int
    vocab: int
    eps: float
    rope_theta: float = 1e6
    tied_embeddings: bool = False
    weights: str | None = None
    """A Hugging Face repository, or None for seeded random weights."""
    experts: int = 0
    experts_per_token: int = 0
    variants: Variants = field(default_factory=Variants)
    rope_scaling: dict[str, Any] = field(default_factory=dict)
    """The `rope_type` and its parameters, as transformers names them. Empty for plain RoPE."""
    renormalizes: bool = True
    """Set if the chosen experts' weights are scaled to sum to one."""
    config: dict[str, Any] = field(default_factory=dict)
    """The `config.json` that the engine loads. It is empty if the fields above describe the whole model."""

    @cached_property
    def stack(self) -> tuple[Layer, ...]:
        """Describe each layer, in order."""
        if self.config:
            return read_stack(Keys(self.config))
        switches = self.variants.sliding_window, self.variants.rotary_fraction
        attention, mlp = Attention(self.q_heads, self.kv_heads, self.head_dim, *switches), Mlp(self.intermediate)
        experts = Experts(self.experts, self.experts_per_token, mlp, self.renormalizes)
        return (Layer(attention, experts=experts) if self.experts else Layer(attention, mlp),) * self.layers

    def count(self, kind: type[Part]) -> Counter[Part]:
        """Count the layers that have each form of one kind of part, such as `Attention` with and without a window."""
        return Counter(part for layer in self.stack for part in layer.parts if isinstance(part, kind))

    @property
    def kinds_of_layer(self) -> list[tuple[Layer, int]]:
        return list(Counter(self.stack).items())

    @cached_property
    def quantisation(self) -> Quantisation:
        return read_quantisation(self.config)

    @property
    def layer_parameters(self) -> int:
        """Count the weights of the mean layer's products."""
        return sum(layer.parameters(self.hidden) * count for layer, count in Counter(self.stack).items()) // self.layers

    @property
    def parameters(self) -> int:
        return self.layers * self.layer_parameters + self.embedding_parameters

    def weight_bytes(self, element_bytes: int) -> int:
        """Return the size of the weights as the checkpoint quantises them."""
        sizes = (
            part.parameters(self.hidden)
            * self.quantisation.weight_bytes(element_bytes, of_experts=isinstance(part, Experts))
            for layer in self.stack
            for part in layer.parts
        )
        return int(sum(sizes)) + self.embedding_parameters * element_bytes

    @property
    def embedding_parameters(self) -> int:
        return self.vocab * self.hidden * (1 if self.tied_embeddings else 2)

    @property
    def has_qk_norm(self) -> bool:
        """Tell if each head of q and of k is normalised before RoPE."""
        return self._keys.has("qk_norm") and self._keys.get("use_qk_norm") is not False

    @property
    def norms_per_layer(self) -> int:
        """Count a layer's RMSNorms over the hidden size. A model with LayerNorm has none."""
        if self._keys.has("no_rms_norm"):
            return 0
        if self._keys.has("sandwich_norms"):
            return 4
        return 2 if any(each.mixer and len(each.parts) > 1 for each in self.stack) else 1

    @property
    def max_context(self) -> int:
        """Return the most tokens that the config allows in a request, or 0 if it does not say."""
        length = self._keys.get("max_position_embeddings", "seq_length") if self.config else 0
        return length if type(length) is int and length > 0 else 0

    @property
    def is_multimodal(self) -> bool:
        return bool(text_key(self.config))

    @property
    def is_in_transformers(self) -> bool:
        known = architectures().types.get(self.config.get("model_type", self.family))
        return bool(known and known.model_class)

    @cached_property
    def _keys(self) -> Keys:
        return Keys(self.config or {"model_type": self.family})
