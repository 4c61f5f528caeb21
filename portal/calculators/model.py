"""Computes the size of a decoder's weights and KV cache, and the floor of a decode step."""

from dataclasses import dataclass
from math import ceil

from kernels.targets import ELEMENT_BYTES
from portal.calculators.roofline import Roofs


@dataclass(frozen=True)
class Attention:
    """The layers that have one kind of attention."""

    layers: int
    kv_heads: int
    head_dim: int
    window: int = 0
    projections: int = 2
    """This is 1 where keys and values come from one matrix.

    They are normalised and rotated apart, so both are cached.
    """

    @property
    def label(self) -> str:
        return f"Attention over a window of {self.window:,}" if self.window else "Full attention"

    def attended_tokens(self, context: int) -> int:
        return min(context, self.window or context)


@dataclass(frozen=True)
class Dimensions:
    """A model's sizes. It covers more models than `kernels.targets.Model`, since no engine has to serve them."""

    layers: int
    hidden: int
    q_heads: int
    kv_heads: int
    head_dim: int
    vocab: int
    intermediate: int
    """The width of the MLP that every token passes through, or 0 if there is none."""
    dtype: str = "bfloat16"
    fp8_weights: bool = False
    tied: bool = False
    qk_norm: bool = False
    experts: int = 0
    experts_per_token: int = 0
    expert_intermediate: int = 0
    window_layers: int = 0
    window: int = 0
    global_kv_heads: int = 0
    global_head_dim: int = 0
    k_is_v: bool = False

    @property
    def attention(self) -> list[Attention]:
        heads = self.global_kv_heads or self.kv_heads, self.global_head_dim or self.head_dim
        kinds = (
            Attention(self.window_layers, self.kv_heads, self.head_dim, self.window),
            Attention(self.layers - self.window_layers, *heads, projections=1 if self.k_is_v else 2),
        )
        return [kind for kind in kinds if kind.layers]

    def matrices(self, experts: float) -> float:
        """Count the parameters of the layers' projections and MLPs, with this many experts in each."""
        attention = sum(
            kind.layers * (2 * self.q_heads + kind.projections * kind.kv_heads) * kind.head_dim
            for kind in self.attention
        )
        return self.hidden * (attention + 3 * self.layers * (self.intermediate + experts * self.expert_intermediate))

    @property
    def head_and_routers(self) -> int:
        """The LM head's and routers' parameters, which every step reads and FP8 checkpoints leave unquantised."""
        return self.hidden * (self.vocab + self.layers * self.experts)

    @property
    def embedding(self) -> int:
        return 0 if self.tied else self.hidden * self.vocab

    @property
    def parameters(self) -> int:
        return int(self.matrices(self.experts)) + self.head_and_routers + self.embedding

    def bytes_read(self, experts: float) -> float:
        element = ELEMENT_BYTES[self.dtype]
        return self.matrices(experts) * (1 if self.fp8_weights else element) + self.head_and_routers * element

    @property
    def weight_bytes(self) -> int:
        return int(self.bytes_read(self.experts)) + self.embedding * ELEMENT_BYTES[self.dtype]


@dataclass(frozen=True)
class ServingEstimate:
    """The memory and time that it takes to serve `batch` requests, each of `context` tokens, on one GPU."""

    model: Dimensions
    roofs: Roofs
    batch: int
    context: int
    fp8_cache: bool = False
    usable: float = 1.0

    def cache_bytes(self, context: int) -> int:
        """Return the size of one request's KV cache."""
        element = 1 if self.fp8_cache else ELEMENT_BYTES[self.model.dtype]
        return (
            2
            * element
            * sum(a.layers * a.kv_heads * a.head_dim * a.attended_tokens(context) for a in self.model.attention)
        )

    @property
    def token_bytes(self) -> int:
        return self.cache_bytes(1)

    @property
    def late_token_bytes(self) -> int:
        """The bytes that a token adds to the cache once the sliding windows are full."""
        return self.cache_bytes(self.model.window + 1) - self.cache_bytes(self.model.window)

    @property
    def request_bytes(self) -> int:
        return self.cache_bytes(self.context)

    @property
    def batch_bytes(self) -> int:
        return self.batch * self.request_bytes

    @property
    def total_bytes(self) -> int:
        return self.model.weight_bytes + self.batch_bytes

    @property
    def memory(self) -> float:
        return self.roofs.gpu.memory_gb * 1e9 * self.usable

    @property
    def most_requests(self) -> int:
        return max(0, int((self.memory - self.model.weight_bytes) // self.request_bytes))

    @property
    def longest_context(self) -> int | None:
        """The longest context that fits this batch, or None if the cache stops growing before memory is full."""
        budget, window = (self.memory - self.model.weight_bytes) / self.batch, self.model.window
        if budget < self.cache_bytes(window):
            return max(0, int(budget // self.token_bytes))
        return window + int((budget - self.cache_bytes(window)) // late) if (late := self.late_token_bytes) else None

    @property
    def gpus_needed(self) -> int:
        return ceil(self.total_bytes / self.memory)

    @property
    def experts_read(self) -> float:
        """The mean number of a layer's experts that the batch reaches, if each token chooses at random."""
        experts = self.model.experts
        return experts and experts * (1 - (1 - self.model.experts_per_token / experts) ** self.batch)

    @property
    def weights_read(self) -> float:
        return self.model.bytes_read(self.experts_read)

    @property
    def step_flops(self) -> float:
        model = self.model
        scores = sum(a.layers * model.q_heads * a.head_dim * a.attended_tokens(self.context) for a in model.attention)
        return self.batch * (2 * (model.matrices(model.experts_per_token) + model.head_and_routers) + 4 * scores)

    @property
    def floor(self) -> tuple[float, str]:
        """The least seconds that a decode step takes, and the resource that bounds them."""
        return self.roofs.roofline.floor(self.weights_read + self.batch_bytes, self.step_flops)

    @property
    def tokens_per_second(self) -> float:
        return self.batch / self.floor[0]
