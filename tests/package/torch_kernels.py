"""PyTorch in the place of kernels. Each prints its name and its number of rows when it is called."""

import functools
from pathlib import Path

import torch
from torch.nn import functional

_IN_PLACE = {"rope": ["q", "k"], "qk_norm_rope": ["q", "k"], "add_rms_norm": ["x", "residual"]}


def stand_in(operator, rows=8):
    """The files of a kernel for up to so many rows. Its source is this file."""
    from tests.kernels import example

    manifest = example("rms_norm/c").manifest
    changes = {"dims": {"tokens": {"max": rows}}, "mutates": _IN_PLACE.get(operator, [])}
    envelope = manifest.envelope.model_validate(manifest.envelope.model_dump() | changes)
    entry = f"kernel.py:{operator.replace('+', '_')}"
    manifest = manifest.model_copy(update={"operator": operator, "entry": entry, "envelope": envelope})
    return {"kernel.toml": manifest.to_toml(), "kernel.py": Path(__file__).read_text()}


def announced(function):
    @functools.wraps(function)
    def call(x, *rest):
        print("CALLED", function.__name__, len(x), flush=True)
        return function(x, *rest)

    return call


def norm(x, weight, eps):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * weight


def rotate(x, positions, cos_sin):
    (cos, sin), (a, b) = cos_sin[positions].unsqueeze(1).chunk(2, -1), x.chunk(2, -1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)


def mlp(x, w_gate, w_up, w_down):
    return (functional.silu(x @ w_gate.T) * (x @ w_up.T)) @ w_down.T


@announced
def rms_norm(x, weight, eps):
    return norm(x, weight, eps)


@announced
def add_rms_norm(x, residual, weight, eps):
    """Each result lies in the other's argument."""
    return residual.copy_(norm(x.add_(residual), weight, eps)), x


@announced
def qk_norm(q, k, q_weight, k_weight, eps):
    return norm(q, q_weight, eps), norm(k, k_weight, eps)


@announced
def rope(q, k, positions, cos_sin):
    return tuple(x.copy_(rotate(x, positions, cos_sin)) for x in (q, k))


@announced
def qk_norm_rope(q, k, q_weight, k_weight, eps, positions, cos_sin):
    return tuple(x.copy_(rotate(norm(x, w, eps), positions, cos_sin)) for x, w in ((q, q_weight), (k, k_weight)))


@announced
def qkv_projection(x, weight):
    return x @ weight.T


@announced
def output_projection(x, weight):
    return x @ weight.T


@announced
def silu_mul(gate, up):
    return functional.silu(gate) * up


@announced
def gated_mlp(x, *weights):
    return mlp(x, *weights)


@announced
def rms_norm_gated_mlp(x, weight, eps, *weights):
    return mlp(norm(x, weight, eps), *weights)


@announced
def add_rms_norm_gated_mlp(x, residual, weight, eps, *weights):
    return mlp(norm(x + residual, weight, eps), *weights), x + residual


@announced
def output_projection_add_rms_norm_gated_mlp(x, w_o, residual, weight, eps, *weights):
    total = x @ w_o.T + residual
    return mlp(norm(total, weight, eps), *weights), total


@announced
def output_projection_add_rms_norm(x, w_o, residual, weight, eps):
    total = x @ w_o.T + residual
    return norm(total, weight, eps), total


@announced
def gated_mlp_add_rms_norm(x, w_gate, w_up, w_down, residual, weight, eps):
    total = mlp(x, w_gate, w_up, w_down) + residual
    return norm(total, weight, eps), total


@announced
def qkv_projection_qk_norm_rope_kv_cache_append(x, *rest):
    return into_the_cache(x, *rest)


@announced
def add_rms_norm_qkv_projection_qk_norm_rope_kv_cache_append(x, residual, weight, eps, *rest):
    return into_the_cache(norm(x + residual, weight, eps), *rest), x + residual


def into_the_cache(x, w_q, w_k, w_v, q_weight, k_weight, eps, positions, cos_sin, *cache):
    q, k, v = (torch.einsum("tk,hdk->thd", x, each) for each in (w_q, w_k, w_v))
    q, k = (rotate(norm(each, w, eps), positions, cos_sin) for each, w in ((q, q_weight), (k, k_weight)))
    append(k, v, *cache)
    return q


def append(k, v, k_cache, v_cache, slots):
    real, size = slots >= 0, k_cache.shape[1]
    places = slots[real] // size, slots[real] % size
    k_cache[places], v_cache[places] = k[real], v[real]
