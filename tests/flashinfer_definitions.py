"""Small FlashInfer Trace definitions with the signatures of the published ones. Their references are written here."""

import json

from benchmarks.import_coverage import solved_by_its_reference

ATTEND = """\
import torch


def attend(q, k, v, scale):
    k, v = (each.float().repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v))
    scores = torch.einsum("qhd,khd->hqk", q.float(), k) * scale
    is_seen = torch.ones(scores.shape[1:], dtype=torch.bool).tril(len(k) - len(q))
    return torch.einsum("hqk,khd->qhd", scores.where(is_seen, -torch.inf).softmax(-1), v)


def gathered(cache, starts, indices, last, at):
    pages = indices[starts[at] : starts[at + 1]].long()
    spare = 0 if last is None else cache.shape[1] - int(last[at])
    return cache[pages].flatten(0, 1)[: len(pages) * cache.shape[1] - spare]


"""
PAGED = """\
def run({arguments}):
    {prelude}
    out = q.new_zeros(*q.shape[:2], v_cache.shape[-1])
    for at in range(len(kv_indptr) - 1):
        rows = slice(qo_indptr[at], qo_indptr[at + 1])
        if kv_indptr[at] < kv_indptr[at + 1]:
            k, v = (gathered(each, kv_indptr, kv_indices, kv_last_page_len, at) for each in (k_cache, v_cache))
            out[rows] = attend(q[rows], k, v, sm_scale)
    return out
"""
RAGGED = """\
def run(q, k, v, qo_indptr, kv_indptr, sm_scale):
    out = torch.zeros_like(q)
    for at in range(len(kv_indptr) - 1):
        rows, keys = slice(*qo_indptr[at : at + 2]), slice(*kv_indptr[at : at + 2])
        out[rows] = attend(q[rows], k[keys], v[keys], sm_scale)
    return out
"""
NORM = """\
import torch

EPS = {eps}


def run({arguments}):
    wide = {rows}
    return (weight.float() * (wide / torch.sqrt(EPS + torch.mean(wide**2, dim=1, keepdim=True)))).to(x.dtype){more}
"""
ROPE = """\
import torch


def run(q, k, cos_sin_cache, positions):
    cos, sin = cos_sin_cache[positions, None].chunk(2, -1)

    def turned(x):
        a, b = x[..., :16].float().chunk(2, -1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin, x[..., 16:]], -1).to(x.dtype)

    return turned(q), turned(k)
"""
SAMPLER = """\
import torch


def run(probs, top_k):
    values, indices = probs.sort(descending=True)
    kept = values * (torch.arange(probs.shape[1], device=probs.device) < top_k[:, None].clamp(max=8))
    return torch.multinomial(torch.zeros_like(probs).scatter(1, indices, kept), 1)[:, 0]
"""
SAMPLER_TRITON = """\
import torch
import triton
import triton.language as tl


@triton.jit
def draw(probs, top_k, uniform, samples, count):
    rows, columns = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 64)
    inside = rows < count
    p = tl.load(probs + rows[:, None].to(tl.int64) * 64 + columns, inside[:, None], other=1)
    k, least, rest = tl.load(top_k + rows, inside, other=1), tl.zeros([64], tl.float32), p
    for rank in range(8):
        best = tl.max(rest, 1)
        least, rest = tl.where(rank < k, best, least), tl.where(rest == best[:, None], 0, rest)
    kept = tl.where(p >= least[:, None], p, 0)
    point = tl.load(uniform + rows, inside) * tl.sum(kept, 1)
    is_before = (tl.cumsum(kept, 1) - kept <= point[:, None]) & (kept > 0)
    tl.store(samples + rows, tl.max(tl.where(is_before, columns, 0), 1), inside)


def run(probs, top_k, samples):
    uniform = torch.rand(len(probs), device=probs.device)
    draw[(triton.cdiv(len(probs), 64),)](probs, top_k, uniform, samples, len(probs))
"""


def definition(reference, inputs, outputs, dtype="bfloat16", **constants):
    """A tensor is its axes, and after a colon any dtype of its own. None is a Python number."""

    def tensor(text):
        axes, _, own = (text or ":float32").partition(":")
        return {"shape": axes.split() if text else None, "dtype": own or dtype}

    inputs, outputs = ({name: tensor(text) for name, text in each.items()} for each in (inputs, outputs))
    names = dict.fromkeys(axis for each in (inputs | outputs).values() for axis in each["shape"] or ())
    axes = {
        name: {"type": "const", "value": constants[name]} if name in constants else {"type": "var"} for name in names
    }
    return {"name": "unnamed", "axes": axes, "inputs": inputs, "outputs": outputs, "reference": reference}


def solved(parsed):
    return solved_by_its_reference(json.dumps(parsed))


def norm(hidden=4096, eps=1e-6, *, adds=False, returns_sum=False, dtype="bfloat16"):
    inputs = {"weight": "H", "x": "T H"} | ({"residual": "T H"} if adds else {})
    rows, more = "x.float()" + " + residual" * adds, ", wide.to(x.dtype)" * returns_sum
    reference = NORM.format(eps=eps, arguments=", ".join(inputs), rows=rows, more=more)
    return definition(reference, inputs, dict.fromkeys(["y", "sum"][: 1 + returns_sum], "T H"), dtype, H=hidden)


def product(width, depth, dtype="float16"):
    reference = (
        "import torch\n\ndef run(A, B):\n    return torch.nn.functional.linear(A.float(), B.float()).to(A.dtype)"
    )
    return definition(reference, {"A": "M K", "B": "N K"}, {"C": "M N"}, dtype, N=width, K=depth)


def paged(page, *, is_prefill=False, is_latent=False, lasts="B", heads=(4, 2, 32), dtype="bfloat16"):
    inputs = {"q": "T Hq D", "k_cache": "P S Hkv D", "v_cache": "P S Hkv D"}
    prelude = []
    if is_latent:
        inputs = {"q_nope": "T Hq L", "q_pe": "T Hq R", "ckv_cache": "P S L", "kpe_cache": "P S R"}
        prelude += ["q, v_cache = torch.cat([q_nope, q_pe], -1), ckv_cache[:, :, None]"]
        prelude += ["k_cache = torch.cat([ckv_cache, kpe_cache], -1)[:, :, None]"]
    inputs |= {"qo_indptr": "N:int32"} if is_prefill else {}
    inputs |= {"kv_indptr": "N:int32", "kv_indices": "I:int32"}
    inputs |= {"kv_last_page_len": f"{lasts if is_prefill else 'T'}:int32"} if page > 1 else {}
    prelude += ["qo_indptr = range(len(kv_indptr))"] * (not is_prefill) + ["kv_last_page_len = None"] * (page == 1)
    inputs["sm_scale"] = None
    reference = ATTEND + PAGED.format(arguments=", ".join(inputs), prelude="; ".join(prelude))
    sizes = dict(zip(("Hq", "Hkv", "D"), heads, strict=True))
    return definition(reference, inputs, {"o": "T Hq L" if is_latent else "T Hq D"}, dtype, S=page, L=64, R=16, **sizes)


def ragged():
    inputs = {"q": "T Hq D", "k": "K Hkv D", "v": "K Hkv D", "qo_indptr": "N:int32", "kv_indptr": "N:int32"}
    return definition(ATTEND + RAGGED, inputs | {"sm_scale": None}, {"o": "T Hq D"}, Hq=4, Hkv=2, D=32)


def rope():
    inputs = {"q": "T Hq D", "k": "T Hkv D", "cos_sin_cache": "P R:float32", "positions": "T:int64"}
    return definition(ROPE, inputs, {"q_out": "T Hq D", "k_out": "T Hkv D"}, D=32, R=16)


def sampler():
    return definition(SAMPLER, {"probs": "B V", "top_k": "B:int32"}, {"samples": "B:int64"}, "float32", V=64)
