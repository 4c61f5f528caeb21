"""Computes the size of a decoder's weights, KV cache and recurrent state, and the floor of a decode step."""

from collections import defaultdict
from dataclasses import dataclass
from math import ceil

from kernels.layers import Attention, DeltaRule, Experts, LatentAttention, StateSpace
from kernels.targets import ELEMENT_BYTES
from portal.calculators.dimensions import Dimensions, Part
from portal.calculators.roofline import Roofs

OPERANDS = {"fp8": "fp8", "fp8_blocks": "fp8", "mxfp8": "fp8", "nvfp4": "fp4"}
"""The weights' formats whose activations are quantised too, with the rate that they then reach."""


def attended_tokens(part: Part, context: int) -> int:
    return min(context, part.window) if isinstance(part, Attention) and part.window else context


@dataclass(frozen=True)
class ServingEstimate:
    """The memory and time that it takes to serve `batch` requests, each of `context` tokens, on one GPU."""

    model: Dimensions
    dtype: str
    roofs: Roofs
    batch: int
    context: int
    fp8_cache: bool = False
    usable: float = 1.0

    @property
    def weight_bytes(self) -> int:
        embedding = 0 if self.model.tied else self.model.hidden * self.model.vocab
        return int(self._weights_with(self.model.experts)) + embedding * ELEMENT_BYTES[self.dtype]

    def cache_bytes(self, context: int) -> int:
        """Return the size of one request's KV cache."""
        return (1 if self.fp8_cache else ELEMENT_BYTES[self.dtype]) * sum(
            layers * part.token_elements * attended_tokens(part, context)
            for part, layers in self.model.parts.items()
            if isinstance(part, Attention | LatentAttention)
        )

    @property
    def state_bytes(self) -> int:
        """The size of one request's recurrent states, with the inputs that their convolutions still need."""
        element = ELEMENT_BYTES[self.dtype]
        state = 4 if self.model.float32_state else element
        return sum(
            layers * (state * part.state_elements + element * part.channels * (part.conv_width - 1))
            for part, layers in self.model.parts.items()
            if isinstance(part, DeltaRule | StateSpace)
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
        return self.cache_bytes(self.context) + self.state_bytes

    @property
    def batch_bytes(self) -> int:
        return self.batch * self.request_bytes

    @property
    def total_bytes(self) -> int:
        return self.weight_bytes + self.batch_bytes

    @property
    def memory(self) -> float:
        return self.roofs.gpu.memory_gb * 1e9 * self.usable

    @property
    def most_requests(self) -> int:
        return max(0, int((self.memory - self.weight_bytes) // self.request_bytes))

    @property
    def longest_context(self) -> int | None:
        """The longest context that fits this batch, or None if the cache stops growing before memory is full."""
        budget, window = (self.memory - self.weight_bytes) / self.batch - self.state_bytes, self.model.window
        if budget < self.cache_bytes(window):
            return int(budget // self.token_bytes) if budget > 0 else 0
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
        return self._weights_with(self.experts_read)

    @property
    def flops_by_format(self) -> dict[str, float]:
        """A decode step's FLOPs, by the format in which this GPU multiplies them."""
        model, flops = self.model, defaultdict[str, float](float)
        flops[self.dtype] = self._head_and_routers
        in_attention = "fp8" if self.fp8_cache and "fp8" in self.roofs.tflops else self.dtype
        for part, layers in model.parts.items():
            is_quantised = isinstance(part, Experts) or not model.only_experts
            in_matrices = self.roofs.dtype if is_quantised else self.dtype
            flops[in_matrices] += layers * self._matrices(part, model.experts_per_token)
            flops[in_attention] += layers * _products_a_key(part) * attended_tokens(part, self.context)
        return {name: 2 * self.batch * products for name, products in flops.items() if products}

    @property
    def step_flops(self) -> float:
        return sum(self.flops_by_format.values())

    @property
    def floor(self) -> tuple[float, str]:
        """The least seconds that a decode step takes, and the resource that bounds them. It writes each state back."""
        traffic, rates = self.weights_read + self.batch_bytes + self.batch * self.state_bytes, self.roofs.tflops
        at_the_roof = sum(flops * rates[self.roofs.dtype] / rates[name] for name, flops in self.flops_by_format.items())
        return self.roofs.roofline.floor(traffic, at_the_roof)

    @property
    def tokens_per_second(self) -> float:
        return self.batch / self.floor[0]

    @property
    def _head_and_routers(self) -> int:
        """The LM head's and routers' parameters, which every step reads and checkpoints leave unquantised."""
        routed = sum(layers * part.count for part, layers in self.model.parts.items() if isinstance(part, Experts))
        return self.model.hidden * (self.model.vocab + routed)

    def _matrices(self, part: Part, experts: float) -> float:
        """Count a part's parameters, or those of this many experts."""
        if not isinstance(part, Experts):
            return self.model.parameters_of(part)
        return experts * part.expert.parameters(part.latent or self.model.hidden) + 2 * part.latent * self.model.hidden

    def _weights_with(self, experts: float) -> float:
        """Return the bytes of all weights but the embedding, with this many experts in each layer."""
        element, stored = ELEMENT_BYTES[self.dtype], self.model.quantisation
        return self._head_and_routers * element + sum(
            layers * self._matrices(part, experts) * stored.weight_bytes(element, of_experts=isinstance(part, Experts))
            for part, layers in self.model.parts.items()
        )


def _products_a_key(part: Part) -> int:
    """Count the multiplications of one query token with one cached token. Latent attention works on the latent."""
    if isinstance(part, LatentAttention):
        return part.q_heads * (part.token_elements + part.kv_rank)
    return 2 * part.q_heads * part.head_dim if isinstance(part, Attention) else 0
