from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, cycle, pairwise

import torch
from torch import Tensor

from kernels.contract import Contract, Control, Edge, Kernel
from kernels.draw import Draw, Tensors
from kernels.families import attention, attention_domain, long_context
from kernels.families.heads_spec import LONG_REQUEST
from kernels.faults import common_controls
from kernels.operators.attention_prefill.spec import SPEC
from kernels.variants import Variants

_QUERIES_AT_ONCE = 1024


def _packed(attend: attention.Attend) -> Kernel:
    def kernel(q: Tensor, k: Tensor, v: Tensor, cu_q: Tensor, cu_k: Tensor, scale: float) -> Tensor:
        spans = zip(pairwise(cu_q.tolist()), pairwise(cu_k.tolist()), strict=True)
        outputs = []
        for (start, end), (key, stop) in spans:
            for first in range(start, end, _QUERIES_AT_ONCE):  # A long prompt's scores would not fit memory.
                last = min(first + _QUERIES_AT_ONCE, end)
                seen = slice(key, stop - (end - last))
                outputs.append(attend(q[first:last], k[seen], v[seen], scale))
        return torch.cat([q[:0], *outputs])

    return kernel


def _batch(draw: Draw, lengths: Sequence[int], earlier: Sequence[int]) -> Tensors:
    """Draw requests with these numbers of queries, and of keys from before their first query."""
    keys = [length + more for length, more in zip(lengths, cycle(earlier))]
    shape = [sum(keys), draw["kv_heads"], draw["head_dim"]]
    return {
        "q": attention.queries(draw),
        "k": draw.normal(shape),
        "v": draw.normal(shape),
        "cu_seqlens_q": draw.tensor([0, *accumulate(lengths)], torch.int32),
        "cu_seqlens_k": draw.tensor([0, *accumulate(keys)], torch.int32),
    }


def _ragged(draw: Draw) -> Tensors:
    """Draw two requests whose lengths differ from case to case, or more where there are many tokens."""
    tokens = draw["tokens"]
    cuts = sorted(draw.random.sample(range(1, tokens), min(1 + tokens // 200, tokens - 1))) if tokens else []
    lengths = [end - start for start, end in pairwise([0, *cuts, tokens])]
    return _batch(draw, lengths, [draw.structure.randint(1, 40), 0])


def _prompts(draw: Draw) -> Tensors:
    requests, rest = divmod(draw["tokens"], draw.case.request_tokens)
    return _batch(draw, [draw.case.request_tokens] * requests + [rest] * bool(rest), [0])


def reference(variants: Variants) -> Kernel:
    return _packed(attention.reference(variants.sliding_window))


def build(variants: Variants) -> Contract:
    window = variants.sliding_window
    right = attention.Plain(window)
    plain = _packed(right)

    def as_one_request(q: Tensor, k: Tensor, v: Tensor, cu_q: Tensor, cu_k: Tensor, scale: float) -> object:
        return plain(q, k, v, cu_q[[0, -1]], cu_k[[0, -1]], scale)

    return Contract(
        spec=SPEC,
        reference=reference(variants),
        terms=_packed(attention.reference(window, as_terms=True)),
        plain=plain,
        second_plain=_packed(attention.Plain(window, attention.LOG2_E)),
        ordinary=_ragged,
        served=_prompts,
        edges={
            "one request with no earlier keys": Edge(lambda draw: _batch(draw, [draw["tokens"]], [0]), {"tokens": 129}),
            "a chunk after a long prefix": Edge(lambda draw: _batch(draw, [draw["tokens"]], [700])),
            "requests of one query": Edge(lambda draw: _batch(draw, [1] * draw["tokens"], [0, 63, 64, 3])),
            "an empty request": Edge(lambda draw: _batch(draw, [1, 0, draw["tokens"] - 1], [2, 0, 0])),
        },
        far={LONG_REQUEST: long_context.packed},
        hard=attention.shifted_scores(_ragged, "k"),
        domain=attention_domain.domain(_ragged, "k", "v", {}),
        controls=(
            *common_controls(SPEC, plain, last_dim="head_dim"),
            *attention.controls(window, _packed),
            Control("wrong mask: none", "parity", _packed(replace(right, future=2**30))),
            Control("wrong mask: one key ahead", "parity", _packed(replace(right, future=1))),
            Control("wrong mask: aligned top left", "parity", _packed(replace(right, top_left=True))),
            Control("requests see each other", "parity", as_one_request),
            Control("stale KV offset", "boundaries", lambda q, k, v, cq, ck, scale: plain(q, k, v, cq, cq, scale)),
        ),
        honest=attention.honest(window, _packed),
    )
