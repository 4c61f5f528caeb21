from collections.abc import Iterator
from dataclasses import replace

from kernels.families import checklist
from kernels.families import heads_spec as heads
from kernels.layers import Attention
from kernels.size_domain import MOST_REQUESTS
from kernels.spec import Axis, ChecklistPoint, Dims, NamePattern, Seat, Shape, Spec
from kernels.targets import VLLM, Step, Target

_PAGED = heads.paged_attention("requests")


def call(target: Target, step: Step, layer: Attention, calls: int) -> Shape:
    dims = {"tokens": step.tokens, "requests": step.requests, **heads.heads_in(layer)}
    dims |= {"block_size": heads.block_size(target, layer), "context": step.context}
    seat, scalars = heads.seat_of("prefill" if step.is_prefill else "decode", layer), {"scale": layer.head_dim**-0.5}
    return Shape(seat, dims, calls, scalars, heads.WIDE_TABLE, heads.cache_arrangements(target))


def _step(target: Target, step: Step) -> Iterator[Shape]:
    for layer, calls in heads.plain_layers(target).items():
        yield replace(call(target, step, layer, calls), variants=heads.window_of(layer))


def _elements(dims: Dims) -> int:
    keys = max(dims["requests"] * dims["context"], dims["tokens"])
    return 2 * (dims["tokens"] * dims["q_heads"] + keys * dims["kv_heads"]) * dims["head_dim"]


def _flops(dims: Dims) -> int:
    """Count the FLOPs, assuming that the requests have equal shares of the tokens."""
    queries = dims["tokens"] // dims["requests"]
    seen = max(dims["context"], queries) - queries // 2
    return 4 * dims["tokens"] * seen * dims["q_heads"] * dims["head_dim"]


SPEC = Spec(
    name="attention",
    title="Mixed-batch attention",
    summary="Causal attention over a paged cache, for a batch that mixes prompts, chunks of prompts and decoding.",
    signature="attention(q[T, Hq, D], k_cache[B, S, Hkv, D], v_cache, block_table[R, M] i32, "
    "cu_seqlens_q[R + 1] i32, seq_lens[R] i32, scale) -> o",
    formula="o = softmax(scale · q kᵀ) v. A request's queries are the last of its seq_lens tokens, whose keys are all "
    "in the cache. A request may be empty. Rows from cu_seqlens_q[R] on, unused slots and the table's padding hold "
    "anything",
    reference_source=(
        "reference",
        "mixed",
        "_QUERIES_AT_ONCE",
        "families.paged.by_token",
        "families.attention.reference",
    ),
    aliases=("unified attention", "attn"),
    # `context` is the length of the longest request, unless some request has more queries than that.
    axes={
        "tokens": Axis(7, 2**11, 128, 70, most=heads.MOST_QUERIES),
        "requests": Axis(3, 256, 8, 2, most=MOST_REQUESTS),
        **heads.AXES,
        "block_size": heads.BLOCK_SIZE,
        "context": heads.CONTEXT,
    },
    reduced="context",
    multiples=heads.GROUPED,
    several_tiles={"tokens": 129, "q_heads": 3, "kv_heads": 1, "head_dim": 80, "block_size": 16, "context": 150},
    size_domain=replace(
        _PAGED,
        bookkeeping={**_PAGED.bookkeeping, "cu_seqlens_q": ("requests",)},
        within={"requests": "tokens"},
        offsets={"cu_seqlens_q": "tokens"},
    ),
    arguments=("q", "k_cache", "v_cache", "block_table", "cu_seqlens_q", "seq_lens", "scale"),
    tensors={"q": heads.Q_AND_K["q"], **heads.CACHES},
    scalars={"scale": (0.3, 0.11)},
    outputs=("o",),
    allows_out=True,
    variants=("sliding_window",),
    block_index="block_table",
    cold=("k_cache", "v_cache"),
    elements=_elements,
    flops=_flops,
    served_work=heads.at_average_context(_elements, _flops),
    step=_step,
    instead="attention_decode",
    seats={VLLM: Seat()},
    kernel_names=NamePattern(
        r"flash_?(fwd|attn)|fmha|attention|attn_fwd|sdpa|batchprefillwith|merge_?(attn_)?states"
        r"|^reduce_segments",
        order=120,
    ),
    scope_names=NamePattern(r"^aten::\w*(scaled_dot_product|flash_attention)|::unified_attention", order=120),
    checklist=(
        checklist.UNUSED_CACHE,
        ChecklistPoint(
            key="padding_rows",
            question="shapes",
            text="Empty requests and rows of NaN, which fill a CUDA graph's batch, cannot reach the other rows.",
            rungs=("boundaries",),
            article="attention#in-vllm",
        ),
        checklist.SOFTMAX,
        checklist.CAUSAL,
    ),
    name_was_free=True,
    request_tokens_help="The mean context of the requests. Left empty: all are as long as the longest.",
)
