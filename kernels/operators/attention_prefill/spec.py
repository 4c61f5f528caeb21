from collections.abc import Iterator

from kernels.families import checklist
from kernels.families import heads_spec as heads
from kernels.size_domain import MOST_CONTEXT, MOST_REQUESTS, SizeDomain
from kernels.spec import Axis, Dims, NamePattern, Seat, Shape, Spec
from kernels.targets import TRANSFORMERS, Step, Target

_KEYS = ("keys", "kv_heads", "head_dim")


def _step(target: Target, step: Step) -> Iterator[Shape]:
    for layer, calls in heads.plain_layers(target).items() if step.is_prefill else ():
        dims, scalars = {"tokens": step.tokens, **heads.heads_in(layer)}, {"scale": layer.head_dim**-0.5}
        yield Shape(heads.seat_of("prefill", layer), dims, calls, scalars, variants=heads.window_of(layer))


def _served_work(dims: Dims, request_tokens: int) -> tuple[int, int]:
    requests, rest = divmod(dims["tokens"], request_tokens)
    return SPEC.elements(dims), 2 * (requests * request_tokens**2 + rest**2) * dims["q_heads"] * dims["head_dim"]


def _flops_of_requests(sizes: Dims) -> int:
    seen = sizes["tokens"] // sizes["requests"] // 2 + sizes.get("context", 1)
    return 4 * sizes["tokens"] * seen * sizes["q_heads"] * sizes["head_dim"]


SPEC: Spec = Spec(
    name="attention_prefill",
    title="Prefill attention",
    summary="Causal attention over requests packed end to end, each of which may have earlier keys.",
    signature="attention_prefill(q[Tq, Hq, D], k[Tk, Hkv, D], v, cu_seqlens_q i32, cu_seqlens_k i32, scale) -> o",
    formula="o = softmax(scale · q kᵀ) v, with the causal mask aligned bottom right: a request's last query sees "
    "all its keys",
    reference_source=("reference", "_packed", "_QUERIES_AT_ONCE", "families.attention.reference"),
    aliases=("varlen attention", "prefill attn", "fmha", "context attention"),
    families=("attention",),
    axes={"tokens": Axis(7, 2**11, 128, 70, most=heads.MOST_QUERIES), **heads.AXES},
    reduced="tokens",
    multiples=heads.GROUPED,
    several_tiles={"tokens": 129, "q_heads": 3, "kv_heads": 1, "head_dim": 80},
    size_domain=SizeDomain(
        outputs=(heads.Q_AND_K["q"],),
        bookkeeping=dict.fromkeys(("cu_seqlens_q", "cu_seqlens_k"), ("requests",)),
        derived={"keys": ("tokens", 1)},
        workspaces={("context", "kv_heads", "head_dim"): 2},  # The keys and values from before the first query.
        counts={"requests": MOST_REQUESTS, "context": MOST_CONTEXT},
        within={"requests": "tokens"},
        interpreted={"context": heads.INTERPRETED_CONTEXT},
        values={"requests": heads.LONG_REQUEST},
        flops=_flops_of_requests,
        repeated=("tokens",),
        offsets={"cu_seqlens_q": "tokens", "cu_seqlens_k": "keys"},
    ),
    arguments=("q", "k", "v", "cu_seqlens_q", "cu_seqlens_k", "scale"),
    tensors={"q": heads.Q_AND_K["q"], "k": _KEYS, "v": _KEYS},
    scalars={"scale": (0.3, 0.11)},
    outputs=("o",),
    allows_out=True,
    variants=("sliding_window",),
    elements=lambda dims: 2 * heads.q_and_k_elements(dims),
    # This counts all the tokens as one request.
    flops=lambda dims: 2 * dims["tokens"] ** 2 * dims["q_heads"] * dims["head_dim"],
    served_work=_served_work,
    step=_step,
    instead="attention",
    seats={
        TRANSFORMERS: Seat(
            "attention over prompts, with no sliding window. Outside continuous batching it needs the "
            "sdpa implementation and no padding"
        )
    },
    # FlashAttention's kernels, and FlashInfer's "prefill" ones, serve decode steps too.
    kernel_names=NamePattern(
        r"attention_prefill|singleprefillwith|batchprefillwithragged|context_attention", order=110
    ),
    checklist=(checklist.SOFTMAX, checklist.CAUSAL),
    request_tokens_help="The length of each prompt. Left empty: all the tokens are one prompt.",
)
