from collections.abc import Iterator

from kernels.families import checklist
from kernels.families import heads_spec as heads
from kernels.layers import LatentAttention
from kernels.layouts import Placement
from kernels.size_domain import MOST_BLOCKS, MOST_REQUESTS, SizeDomain
from kernels.spec import Axis, ChecklistPoint, Dims, NamePattern, Seat, Shape, Spec
from kernels.targets import VLLM, VLLM_BLOCK_TOKENS, Step, Target

_OUTPUT = ("tokens", "q_heads", "latent_dim")
_PARTIAL_RESULTS = (*_OUTPUT, "context")


def _step(target: Target, step: Step) -> Iterator[Shape]:
    is_sparse = "index_topk" in target.model.config  # An indexer then chooses the keys that a query sees.
    if step.is_prefill or target.has_fp8_cache or is_sparse:
        return
    for layer, calls in target.model.count(LatentAttention).items():
        dims = {"tokens": step.tokens, "q_heads": layer.q_heads, "latent_dim": layer.kv_rank}
        dims |= {"rope_dim": layer.rope_dim, "block_size": VLLM_BLOCK_TOKENS, "context": step.context}
        strides = VLLM_BLOCK_TOKENS * layer.token_elements, layer.token_elements, 1
        caches = {"latent_cache": Placement(strides), "rope_cache": Placement(strides, offset=layer.kv_rank)}
        if layer.rope_dim:
            scale = (layer.nope_dim + layer.rope_dim) ** -0.5
            yield Shape("decode", dims, calls, {"scale": scale}, heads.WIDE_TABLE, caches)


def _elements(dims: Dims) -> int:
    latent, rope = dims["latent_dim"], dims["rope_dim"]
    return dims["tokens"] * (dims["q_heads"] * (2 * latent + rope) + dims["context"] * (latent + rope))


def _flops(dims: Dims) -> int:
    return 2 * dims["tokens"] * dims["q_heads"] * dims["context"] * (2 * dims["latent_dim"] + dims["rope_dim"])


SPEC = Spec(
    name="mla_decode",
    title="MLA decode",
    summary="One query for each request attends to a paged cache of latents, which all heads read as keys and values.",
    signature="mla_decode(q_latent[T, H, L], q_rope[T, H, R], latent_cache[B, S, L], rope_cache[B, S, R], "
    "block_table[T, M] i32, seq_lens[T] i32, scale) -> o[T, H, L]",
    formula="o = softmax(scale · (q_latent latentᵀ + q_rope ropeᵀ)) latent. Unused slots and the table's padding hold "
    "anything, and so may o for a length of 0",
    reference_source=("_reference", "_paged", "families.paged.by_token"),
    aliases=("mla", "latent attention", "multi-head latent attention"),
    families=("attention",),
    # `context` is the length of the longest request.
    axes={
        "tokens": Axis(2, 256, 8, 2, most=MOST_REQUESTS),
        "q_heads": Axis(4, 128, 20, 4),
        "latent_dim": Axis(24, 512, 128, 64, step=2, most=1024),
        "rope_dim": Axis(8, 64, 64, 16, step=2, most=128),
        "block_size": heads.BLOCK_SIZE,
        "context": heads.CONTEXT,
    },
    reduced="context",
    several_tiles={"tokens": 3, "q_heads": 18, "latent_dim": 80, "rope_dim": 24, "block_size": 16, "context": 150},
    size_domain=SizeDomain(
        outputs=(_OUTPUT,),
        bookkeeping={"block_table": ("tokens",), "seq_lens": ("tokens",)},
        # At this ratio the search passes vLLM's largest graph for DeepSeek-V3: 512 requests of 163,840 tokens.
        workspaces={_PARTIAL_RESULTS: 1 / 2048},
        counts={"blocks": MOST_BLOCKS},
        interpreted={"context": heads.INTERPRETED_CONTEXT, "blocks": MOST_BLOCKS},
        values={"context": heads.LONG_REQUEST, "*".join(_PARTIAL_RESULTS): heads.SHORT_REQUESTS},
        also_reduced=("latent_dim",),
        repeated=("tokens",),
        spread=("blocks",),
        indices={"block_table": ("blocks",)},
    ),
    arguments=("q_latent", "q_rope", "latent_cache", "rope_cache", "block_table", "seq_lens", "scale"),
    tensors={
        "q_latent": _OUTPUT,
        "q_rope": ("tokens", "q_heads", "rope_dim"),
        "latent_cache": ("blocks", "block_size", "latent_dim"),
        "rope_cache": ("blocks", "block_size", "rope_dim"),
    },
    scalars={"scale": (0.3, 0.11)},
    outputs=("o",),
    block_index="block_table",
    cold=("latent_cache", "rope_cache"),
    elements=_elements,
    flops=_flops,
    served_work=heads.at_average_context(_elements, _flops),
    step=_step,
    seats={VLLM: Seat()},
    kernel_names=NamePattern(
        r"(splitkv|fwd)_mla|mla_(decode|combine|metadata)|mla_?paged|fmhamla|cutlass_mla"
        r"|c<64> ?>, (256|512), cutlass::",  # FlashAttention 3, with keys of 64 and values as wide as the latent.
        order=90,
    ),
    checklist=(
        checklist.UNUSED_CACHE,
        ChecklistPoint(
            key="latent_scores",
            question="semantics",
            text="The given scale multiplies both parts of a score, and the values are the latents alone.",
            rungs=("parity", "boundaries"),
        ),
        ChecklistPoint(
            key="splits",
            question="shapes",
            text="Splits are joined by their sums of weights, and one with no keys, or a padding row, spoils nothing.",
            rungs=("boundaries", "numerics"),
        ),
    ),
    name_was_free=True,
    request_tokens_help="The mean context of the requests. Left empty: all are as long as the longest.",
)
