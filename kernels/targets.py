"""Defines targets. Each is a model, a workload, hardware and the bars to meet, all fixed before any result is seen."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, TypeAdapter

from kernels import published_models
from kernels.config_model import is_plain
from kernels.config_parts import one_rank_of, sliced
from kernels.gpus import Gpu, gpus
from kernels.layers import Attention, DeltaRule, LatentAttention, StateSpace
from kernels.model import Model
from kernels.quantisation import FP8_BLOCK as FP8_BLOCK
from kernels.variants import Variants

ELEMENT_BYTES = {"bfloat16": 2, "float16": 2, "float32": 4}
BLOCK_TOKENS = 32
"""The tokens in one block of the engine's paged cache."""
VLLM_BLOCK_TOKENS = 16
VLLM_CONTEXT = 2**17
"""The longest model that attention is checked for in vLLM, where a block table is as wide as the model is long."""
RANKS = 4
TEMPERATURE, TOP_K, TOP_P = 0.7, 20, 0.8
"""Every request is sampled with these settings."""
TRANSFORMERS, VLLM = "transformers", "vllm"
ENGINES = {TRANSFORMERS: "transformers", VLLM: "vLLM"}
"""The engines that kernels are seated in, with the names that people know them by."""
VLLM_RELEASES = tuple(f"0.{minor}" for minor in range(26, 37))
"""The releases that the adapter in a head's wheel knows."""
NAME_PATTERN = r"[a-z0-9][a-z0-9._-]{0,63}"
ADD_VLLM = "headroom engine add vllm --python PATH"
KIND_PATTERN = r"[a-z0-9][a-z0-9-]{0,31}"
COMMIT_PATTERN = r"[0-9a-f]{40}|[0-9a-f]{64}"
MAX_CONTEXT = 2**15
"""The longest request in transformers. Elsewhere too, traces and guards stop here unless the workload is longer."""
MAX_CONCURRENCY = 256
PREFIX_BLOCK_TOKENS = 512
"""The tokens that one of a trace's hash ids stands for, as in Mooncake."""
STEP_TOKENS = 8192
"""The most tokens that an engine prefills in one step."""
START_NOISE = 0.002
"""A GPU's usual `start_noise`, as measured on an H100."""
WINDOW_SECONDS = (300, 1800)
COPIES = 4
"""Head, candidate and the float32 teacher each hold the weights, and the caches take the rest."""
_LATENT_HEAD_BYTES = 96 * 10**6
"""vLLM's workspace for each head of latent attention, as measured with DeepSeek-V3's 128 on an H200."""
_WORKING_PART = 12
"""A twelfth of the memory is left for activations, CUDA graphs and each process's own needs."""


@dataclass(frozen=True)
class Hardware:
    kind: Annotated[str, Field(pattern=f"^{KIND_PATTERN}$")]
    """Names the queue, and the runners whose timings count."""
    label: str
    architectures: Annotated[tuple[str, ...], Field(min_length=1)]
    """The names that an envelope may list to cover this hardware. The first is the one to compile for."""
    devices: int = 1
    peak_bandwidth: float | None = None
    """Bytes a second that no GPU of this kind exceeds."""
    peak_flops: float | None = None
    """Dense 16-bit FLOPs a second that no GPU of this kind exceeds, even at its highest clock."""
    cache_bytes: int = 0
    memory_bytes: int = 0
    start_noise: float = 0.0
    """A gain usually moves this far from one start of the processes to the next. Each target's own is measured."""

    @property
    def is_gpu(self) -> bool:
        return self.kind != "cpu"

    @property
    def has_fp8(self) -> bool:
        """Tell if its tensor cores multiply FP8, as they do from Ada on. Other hardware widens it first."""
        return self.is_gpu and int(self.architectures[0].removeprefix("sm_")) >= 89


def architectures_of(architecture: str) -> tuple[str, ...]:
    """List what a GPU can run. From Hopper on, that includes code built for its architecture only, such as sm_90a."""
    return (architecture, f"{architecture}a") if int(architecture.removeprefix("sm_")) >= 90 else (architecture,)


def _known(gpu: Gpu) -> Hardware:
    bounds = gpu.upper_bounds
    return Hardware(
        gpu.kind, gpu.kind.replace("-", " ").upper(), architectures_of(gpu.architecture),
        peak_bandwidth=bounds.bandwidth_gb_s * 1e9, peak_flops=bounds.tflops * 1e12,
        cache_bytes=int(bounds.l2_mib * 2**20), memory_bytes=int(gpu.memory_gb * 10**9), start_noise=START_NOISE,
    )  # fmt: skip


KNOWN_GPUS = {gpu.kind: _known(gpu) for gpu in gpus().values() if gpu.kind}
CPU = Hardware("cpu", "CPU", ("cpu", "x86_64", "aarch64"), cache_bytes=32 * 2**20, memory_bytes=16 * 2**30)
H100, H200 = KNOWN_GPUS["h100"], KNOWN_GPUS["h200"]
FOUR_H100 = replace(H100, kind="h100x4", label="4 × H100", devices=RANKS)
HARDWARE = {hardware.kind: hardware for hardware in (CPU, *KNOWN_GPUS.values(), FOUR_H100)}
"""The hardware that a target can name. For any other GPU it holds a runner's description: see `kernels.gpu_info`."""


def hardware_label(kind: str) -> str:
    return HARDWARE[kind].label if kind in HARDWARE else kind


def _load_hardware(stored: object) -> object:
    if isinstance(stored, str) and stored not in HARDWARE:
        raise ValueError(f"should be one of {', '.join(HARDWARE)}, or describe a GPU")
    return HARDWARE[stored] if isinstance(stored, str) else stored


def _check_hardware(hardware: Hardware) -> Hardware:
    is_one_gpu = hardware.is_gpu and hardware.devices == 1 and re.fullmatch(r"sm_[0-9]{2,3}", hardware.architectures[0])
    if not (is_one_gpu or hardware in HARDWARE.values()):
        raise ValueError("should describe one NVIDIA GPU")
    return hardware


def _dump_hardware(hardware: Hardware) -> object:
    return hardware.kind if hardware == HARDWARE.get(hardware.kind) else asdict(hardware)


@dataclass(frozen=True)
class Step:
    """A step is one forward pass, with how many like it a block makes."""

    tokens: int
    requests: int
    context: int
    """The most tokens that a request attends to."""
    is_prefill: bool
    count: int = 1


_IF_SET = Field(exclude_if=lambda value: not value)
"""A field that is left out of the JSON while it is empty."""


@dataclass(frozen=True)
class Workload:
    """A workload is served in blocks, each of `concurrency` requests of fixed length that are sent at once."""

    concurrency: int
    prompt_tokens: int
    output_tokens: int
    blocks: int
    """The most blocks that each side serves before the next workload has its turn."""
    shared_tokens: Annotated[int, Field(ge=0), _IF_SET] = 0
    """The prompts of a block begin with this many tokens in common. Each block has new ones."""

    @property
    def label(self) -> str:
        shared = f" ({self.shared_tokens} shared)" if self.shared_tokens else ""
        return f"{self.concurrency} concurrent, {self.prompt_tokens} tokens in{shared}, {self.output_tokens} out"

    def cut_to(self, output_tokens: int) -> "Workload":
        """Return the workload with its output limited to this many tokens."""
        return replace(self, output_tokens=min(self.output_tokens, output_tokens))

    def request_tokens(self, *, is_decode: bool) -> int:
        """Return the length of a request in the average call. In decode it grows evenly from the prompt's."""
        return self.prompt_tokens + self.output_tokens // 2 * is_decode

    def request_tokens_at(self, dims: Mapping[str, int]) -> int:
        """Return that length for an operator's call with these dimensions."""
        return self.request_tokens(is_decode="context" in dims)

    @property
    def steps(self) -> tuple[Step, Step]:
        """Return the last step of decode, and a step of prefill, which takes at most STEP_TOKENS."""
        requests, prompt, output = self.concurrency, self.prompt_tokens, self.output_tokens
        decode = Step(requests, requests, prompt + output - 1, is_prefill=False, count=output - 1)
        together = max(1, min(requests, STEP_TOKENS // prompt))
        tokens, computed = min(together * prompt, STEP_TOKENS), requests * prompt - (requests - 1) * self.shared_tokens
        return decode, Step(tokens, together, prompt, is_prefill=True, count=max(1, round(computed / tokens)))


@dataclass(frozen=True)
class Arrival:
    seconds: float
    """The time since the first request arrived."""
    prompt_tokens: int
    output_tokens: int
    hash_ids: Annotated[tuple[int, ...], _IF_SET] = ()
    """Names the prompt's first blocks of PREFIX_BLOCK_TOKENS. Equal ids stand for equal tokens."""
    shared_tokens: Annotated[int, Field(ge=0), _IF_SET] = 0
    """If not 0, the prompt begins with this many tokens in common with the others that are drawn with it."""


@dataclass(frozen=True)
class Traffic:
    """Traffic is open-loop load: requests arrive even if the engine falls behind. Their latency is held to the bars."""

    rate: float = 0.0
    """The requests a second if there is no trace. They arrive at random times, with the workload's lengths."""
    requests: int = 32
    """The number of requests if there is no trace."""
    trace: tuple[Arrival, ...] = ()
    source: str = ""
    """Says where the trace came from, and how it was cut or sped up."""
    lengths: Annotated[tuple[int, int] | None, _IF_SET] = None
    """The tokens in and out of each request if there is no trace, in place of the workload's."""

    @property
    def label(self) -> str:
        if self.trace:
            return f"{len(self.trace):,} requests in {self.trace[-1].seconds:,.0f} s, from {self.source}"
        lengths = " of {:,} tokens in and {:,} out".format(*self.lengths) if self.lengths else ""
        return f"{self.requests:,} requests{lengths} at random times, {self.rate:g} a second"


@dataclass(frozen=True)
class Target:
    name: str
    model: Model
    hardware: Annotated[
        Hardware, BeforeValidator(_load_hardware), AfterValidator(_check_hardware), PlainSerializer(_dump_hardware)
    ]
    dtype: str
    workload: Workload
    guards: tuple[Workload, ...]
    margin: float
    """A speedup must raise output tokens per second by more than this fraction."""
    slowdown_bound: float
    """A guard workload, a fix or a refactor may lose at most this fraction of the best earlier head's speed."""
    first_token_bar: float
    """The limit on the time to the first token, in seconds at the 90th percentile."""
    per_token_bar: float
    """The limit on the time for each later token, in seconds at the 90th percentile."""
    fp8_activations: bool = False
    traffic: Traffic = Traffic(rate=4)
    compiles: bool = False
    """Set if the engine uses torch.compile. vLLM does by default, and is otherwise started with --enforce-eager."""
    window_seconds: int = 0
    """If not 0, the gain is measured for this long, however early the answer is clear."""
    fp8_blocks: bool = False
    """If set with `fp8_activations`, scales go by groups of activations and blocks of weights, not by token and row."""
    tensor_parallel: int = 1
    """Above 1, `model` is what one rank holds of `whole_model`, and only that rank is served."""
    whole_model: Model | None = None
    engine: str = ""
    """One of ENGINES, where empty means transformers. With a `commit`, any that runners' owners have defined."""
    commit: Annotated[str, Field(pattern=f"^({COMMIT_PATTERN})?$")] = ""
    """The engine's commit in the first head. A target that has one takes patches, and no kernels."""
    sampling_seconds: int = 600
    """A run goes on timing the workloads whose answer is not clear for this long."""
    engine_flags: tuple[str, ...] = ()
    """The engine's own options for both sides, each as `--name` or `--name=value`."""
    sweep: Annotated[tuple[Workload, ...], _IF_SET] = ()
    """Workloads of rising concurrency. If empty, `kernels.traffic.sweep` derives them from the workload."""
    sliced_from: Model | None = None
    """If set, `model` has only some of this one's layers."""
    larger_cache_bytes: int = 0
    """Each side's cache, where the workloads need more than a twelfth of the memory."""
    workload_name: Annotated[str, _IF_SET] = ""
    """The one of `kernels.workloads.NAMED` that it was made from, which a variant starts from too."""
    is_own_base: Annotated[bool, _IF_SET] = False
    """Set if `commit` is one patch's base, and not the target's. No such target is stored: see `kernels.own_base`."""

    @property
    def ranks(self) -> int:
        return self.hardware.devices

    @property
    def engine_name(self) -> str:
        return self.engine or TRANSFORMERS

    @property
    def engine_label(self) -> str:
        return ENGINES.get(self.engine_name, self.engine_name)

    @property
    def takes_patches(self) -> bool:
        return bool(self.commit)

    @property
    def seats_in_vllm(self) -> bool:
        return self.engine == VLLM and not self.takes_patches

    @property
    def usually_compiles(self) -> bool:
        """Return whether the engine uses torch.compile when it is started with its defaults."""
        return self.seats_in_vllm and self.hardware.is_gpu

    @property
    def has_engine(self) -> bool:
        """Return whether an engine serves the target with kernels seated. No kernel is timed on other targets."""
        is_described = bool(self.model.config) or self.model.variants == Variants()
        return not self.takes_patches and self.ranks == 1 and is_described

    @property
    def share_method(self) -> Literal["removal", "doubling"]:
        """Choose how to measure a share.

        Removing an operator changes the later values, and with experts also the work.
        """
        return "doubling" if self.model.experts else "removal"

    @property
    def element_bytes(self) -> int:
        return ELEMENT_BYTES[self.dtype]

    @property
    def has_fp8_cache(self) -> bool:
        is_asked = any(flag.startswith("--kv-cache-dtype=fp8") for flag in self.engine_flags)
        return is_asked or (self.seats_in_vllm and self.model.quantisation.has_fp8_cache)

    @property
    def published_model(self) -> Model:
        """Return the model as its makers describe it, before it was sharded or sliced."""
        return self.whole_model or self.sliced_from or self.model

    @property
    def model_label(self) -> str:
        quantisation = self.model.quantisation.label or "FP8" * self.fp8_activations
        return f"{self.model.label} in {self.dtype}{f' with {quantisation}' * bool(quantisation)}"

    @property
    def part_label(self) -> str:
        """Say which part of the model is served, in words that follow its label. Empty for the whole."""
        rank = f", as one rank of {self.tensor_parallel}" if self.whole_model else ""
        deep = self.sliced_from
        return rank + (f", as a slice of {self.model.layers} of its {deep.layers} layers" if deep else "")

    @property
    def has_teacher(self) -> bool:
        """Tell if transformers can run the model in float32, on weights that we can write as the engine loads them."""
        method, has_blocks = self.model.quantisation.method, self.model.quantisation.has_blocks
        is_writable = not self.model.weights and (method == "mxfp4" or (method == "fp8" and has_blocks))
        return self.model.is_in_transformers and (not method or is_writable)

    @property
    def can_repeat_layers(self) -> bool:
        """Tell if later layers can share the random weights of earlier ones, which changes no timing."""
        model = self.model
        if model.weights or (self.takes_patches and not (self.is_own_base and self.engine == VLLM)):
            return False
        return not model.config or (model.quantisation.method == "fp8" and self.has_teacher and is_plain(model))

    @property
    def usable_bytes(self) -> int:
        """Return the memory that there is for weights and caches."""
        return self.hardware.memory_bytes - self.hardware.memory_bytes // _WORKING_PART

    @property
    def weights_budget(self) -> int:
        """Return the bytes that the weights of head, candidate and teacher may take together."""
        return min(3 * (self.hardware.memory_bytes // COPIES), self.usable_bytes - 2 * self.cache_bytes)

    @property
    def weights_bytes(self) -> int:
        """Return the bytes of both sides and the teacher, or a stock server in its place, with no layer repeated."""
        heads = max((each.q_heads for each in self.model.count(LatentAttention)), default=0)
        served = self.model.weight_bytes(self.element_bytes) + heads * _LATENT_HEAD_BYTES * self.hardware.is_gpu
        return 2 * served + (self.model.parameters * self.element_bytes if self.has_teacher else served)

    @property
    def distinct_layers(self) -> int:
        """Count the layers that have weights of their own. Where they can repeat, these are as many as fit."""
        layers, embeddings = self.model.layers, 3 * self.model.embedding_parameters * self.element_bytes
        if not self.can_repeat_layers:
            return layers
        return max(0, min(layers, layers * (self.weights_budget - embeddings) // (self.weights_bytes - embeddings)))

    @property
    def token_bytes(self) -> int:
        """Return the bytes of one token's keys and values, over all layers."""
        kinds = self.model.count(Attention) + self.model.count(LatentAttention)
        elements = sum(kind.token_elements * layers for kind, layers in kinds.items())
        return elements * (1 if self.has_fp8_cache else self.element_bytes)

    @property
    def state_bytes(self) -> int:
        """Return the bytes of one request's recurrent and convolution states, the former in float32."""
        kinds = self.model.count(DeltaRule) + self.model.count(StateSpace)
        return sum(
            (4 * kind.state_elements + self.element_bytes * kind.channels * (kind.conv_width - 1)) * layers
            for kind, layers in kinds.items()
        )

    def request_bytes(self, tokens: int) -> int:
        """Return the cache that a request takes. In vLLM a layer with a window keeps only that, and one step."""
        freed = sum(
            kind.token_elements * layers * max(tokens - kind.window - STEP_TOKENS, 0)
            for kind, layers in self.model.count(Attention).items()
            if kind.window and self.seats_in_vllm
        )
        return tokens * self.token_bytes - freed * (1 if self.has_fp8_cache else self.element_bytes) + self.state_bytes

    @property
    def cache_bytes(self) -> int:
        """Return the most cache that one side of a comparison is given."""
        return max(self.larger_cache_bytes, self.hardware.memory_bytes // (3 * COPIES))

    @property
    def cache_tokens(self) -> int:
        """Return the most tokens of keys and values that one side's cache holds."""
        return max(self.cache_bytes - self.state_bytes, 0) // max(self.token_bytes, 1)

    @property
    def first_head(self) -> str:
        """Return the name of the head that holds no kernel, which is the stock engine."""
        return f"{self.name}@0"


def one_rank(target: Target, degree: int) -> Target:
    """Return the target with one rank's part of its model, or raise ConfigError."""
    whole = target.whole_model or target.model
    shard = one_rank_of(whole, degree)
    return replace(target, model=shard, tensor_parallel=degree, whole_model=whole if degree > 1 else None)


def slice_of(target: Target, layers: int) -> Target:
    """Return the target with only this many of its model's layers, or raise ConfigError."""
    deep = target.sliced_from or target.model
    return replace(target, model=sliced(deep, layers), sliced_from=deep if layers < deep.layers else None)


def dump_target(target: Target) -> Any:
    """Return the target as JSON values. Portals store these, so a new field needs a default."""
    return _JSON.dump_python(target, mode="json")


def load_target(values: object) -> Target:
    return _JSON.validate_python(values)


_JSON = TypeAdapter(Target)

QWEN3_8B = Model(
    "Qwen3-8B", "qwen3", layers=36, hidden=4096, intermediate=12288,
    q_heads=32, kv_heads=8, head_dim=128, vocab=151936, eps=1e-6,
)  # fmt: skip
QWEN3_06B = Model(
    "Qwen3-0.6B", "qwen3", layers=28, hidden=1024, intermediate=3072,
    q_heads=16, kv_heads=8, head_dim=128, vocab=151936, eps=1e-6, tied_embeddings=True,
)  # fmt: skip
QWEN3_30B_A3B = Model(
    "Qwen3-30B-A3B", "qwen3_moe", layers=48, hidden=2048, intermediate=768,
    q_heads=32, kv_heads=4, head_dim=128, vocab=151936, eps=1e-6, experts=128, experts_per_token=8,
)  # fmt: skip
SMOLLM2_135M = Model(
    "SmolLM2-135M", "llama", layers=30, hidden=576, intermediate=1536,
    q_heads=9, kv_heads=3, head_dim=64, vocab=49152, eps=1e-5, rope_theta=1e5, tied_embeddings=True,
    weights="HuggingFaceTB/SmolLM2-135M",
)  # fmt: skip
TINY = Model(
    "a tiny Qwen3", "qwen3", layers=4, hidden=64, intermediate=192,
    q_heads=4, kv_heads=2, head_dim=16, vocab=512, eps=1e-6,
)  # fmt: skip
QWEN3_32B = replace(QWEN3_8B, label="Qwen3-32B", layers=64, hidden=5120, intermediate=25600, q_heads=64)
TINY_FP8 = replace(TINY, label="a tiny Qwen3 for FP8", layers=2, hidden=256, intermediate=128, q_heads=2, head_dim=64)
TINY_FOR_VLLM = replace(TINY, layers=2, hidden=128, head_dim=32)
"""It has the smallest head size that vLLM's attention takes on a CPU."""
TINY_MOE = replace(TINY, label="a tiny Qwen3 MoE", family="qwen3_moe", intermediate=48, experts=8, experts_per_token=2)


def _on_h100(name: str, model: Model) -> Target:
    return Target(
        name, model, H100, "bfloat16",
        workload=Workload(concurrency=8, prompt_tokens=128, output_tokens=128, blocks=16),
        guards=(
            Workload(concurrency=1, prompt_tokens=128, output_tokens=32, blocks=24),
            Workload(concurrency=32, prompt_tokens=128, output_tokens=32, blocks=24),
            Workload(concurrency=1, prompt_tokens=4096, output_tokens=32, blocks=24),
        ),
        margin=0.01, slowdown_bound=0.01, first_token_bar=0.25, per_token_bar=0.025,
    )  # fmt: skip


def _on_cpu(name: str, model: Model, *, blocks: int, rate: float) -> Target:
    # A shared CPU is far noisier than a GPU replaying graphs: many short blocks, and wider limits.
    return Target(
        name, model, CPU, "float32",
        workload=Workload(concurrency=2, prompt_tokens=8, output_tokens=4, blocks=blocks),
        guards=(Workload(concurrency=1, prompt_tokens=8, output_tokens=4, blocks=blocks),),
        margin=0.03, slowdown_bound=0.05, first_token_bar=5.0, per_token_bar=1.0, traffic=Traffic(rate, requests=16),
        sampling_seconds=180,
    )  # fmt: skip


def _in_vllm(name: str, model: Model, hardware: Hardware) -> Target:
    # HTTP and the server's processes add milliseconds of noise to a block of any length, so long blocks tell sooner.
    workload = Workload(concurrency=8, prompt_tokens=128, output_tokens=128, blocks=12)
    long_context = replace(workload, concurrency=1, prompt_tokens=4096, output_tokens=32)
    guards = (replace(workload, concurrency=1), replace(workload, concurrency=32), long_context)
    target = replace(_on_h100(name, model), workload=workload, guards=guards, sampling_seconds=150)
    return replace(target, hardware=hardware, engine=VLLM, compiles=True)


def _with_1k_requests(target: Target) -> Target:
    """Return what `kernels.workloads` makes of Qwen3-8B on an H100 for 1k-1k-64."""
    single, some, crowd = (Workload(requests, 128, 128, blocks=12) for requests in (1, 16, 128))
    return replace(
        target, workload_name="1k-1k-64", workload=Workload(64, 1024, 1024, blocks=6),
        guards=(single, crowd, Workload(1, 4096, 32, blocks=12)), sweep=(single, some, crowd),
        traffic=Traffic(rate=4, lengths=(1024, 128)), per_token_bar=0.031, sampling_seconds=240,
        larger_cache_bytes=64 * target.request_bytes(2048 + BLOCK_TOKENS) + target.cache_bytes,
    )  # fmt: skip


_IN_BLOCKS = replace(
    _on_h100("qwen3-32b-fp8-h100", QWEN3_32B),
    fp8_activations=True, fp8_blocks=True, first_token_bar=1.0, per_token_bar=0.1,
)  # fmt: skip
_CROWDED = _on_h100("qwen3-0.6b-batch64-h100", QWEN3_06B)

TARGETS = {
    target.name: target
    for target in (
        _in_vllm("qwen3-8b-vllm-h100", QWEN3_8B, H100),
        _in_vllm("qwen3-8b-vllm-h200", QWEN3_8B, H200),
        _with_1k_requests(_in_vllm("qwen3-8b-1k-vllm-h100", QWEN3_8B, H100)),
        _in_vllm("qwen3-30b-a3b-vllm-h100", QWEN3_30B_A3B, H100),
        replace(
            slice_of(_in_vllm("deepseek-v3-vllm-h200", published_models.DEEPSEEK_V3, H200), 2),
            fp8_activations=True,
            fp8_blocks=True,
        ),
        slice_of(_in_vllm("gpt-oss-20b-vllm-h100", published_models.GPT_OSS_20B, H100), 12),
        slice_of(_in_vllm("qwen3.5-35b-a3b-vllm-h100", published_models.QWEN35_35B_A3B, H100), 8),
        _in_vllm("qwen3-8b-awq-vllm-h100", published_models.QWEN3_8B_AWQ, H100),
        _in_vllm("gemma-3-1b-vllm-h100", published_models.GEMMA3_1B, H100),
        replace(_in_vllm("qwen3-8b-fp8kv-vllm-h100", QWEN3_8B, H100), engine_flags=("--kv-cache-dtype=fp8",)),
        _on_h100("qwen3-8b-h100", QWEN3_8B),
        _on_h100("qwen3-0.6b-h100", QWEN3_06B),
        _on_h100("qwen3-30b-a3b-h100", QWEN3_30B_A3B),
        replace(_on_h100("qwen3-8b-fp8-h100", QWEN3_8B), fp8_activations=True),
        replace(_on_h100("qwen3-8b-h100x4", QWEN3_8B), hardware=FOUR_H100),
        _IN_BLOCKS,
        one_rank(replace(_IN_BLOCKS, name="qwen3-32b-fp8-tp2-h100"), 2),
        replace(_CROWDED, workload=replace(_CROWDED.workload, concurrency=64), guards=_CROWDED.guards[::2]),
        _on_cpu("smollm2-135m-cpu", SMOLLM2_135M, blocks=40, rate=2),
        _on_cpu("tiny-cpu", TINY, blocks=400, rate=50),
        replace(_on_cpu("tiny-vllm-cpu", TINY_FOR_VLLM, blocks=100, rate=20), engine=VLLM),
        replace(_on_cpu("tiny-gemma-vllm-cpu", published_models.TINY_GEMMA, blocks=100, rate=20), engine=VLLM),
        replace(_on_cpu("tiny-glm-vllm-cpu", published_models.TINY_GLM, blocks=100, rate=20), engine=VLLM),
        _on_cpu("tiny-moe-cpu", TINY_MOE, blocks=400, rate=50),
        replace(_on_cpu("tiny-fp8-cpu", TINY_FP8, blocks=400, rate=50), fp8_activations=True, fp8_blocks=True),
    )
}
