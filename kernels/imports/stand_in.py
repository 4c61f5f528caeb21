"""Makes a target for sizes that no built-in one calls: a built-in model that is given those sizes."""

from typing import Any

from kernels.config_model import model_of
from kernels.imports.recognition import Match
from kernels.new_target import Choices, new_target
from kernels.published_models import DEEPSEEK_V3
from kernels.targets import H100, H200, Target

_HEAD, _KV_HEADS, _MOST_HEADS = 128, 8, 128
_QWEN3_8B = {
    "model_type": "qwen3", "num_hidden_layers": 36, "hidden_size": 4096, "vocab_size": 151936,
    "num_attention_heads": 32, "num_key_value_heads": _KV_HEADS, "head_dim": _HEAD, "intermediate_size": 12288,
    "max_position_embeddings": 40960, "rope_theta": 1_000_000,
}  # fmt: skip
_KEYS = {
    "hidden": "hidden_size",
    "vocab": "vocab_size",
    "q_heads": "num_attention_heads",
    "kv_heads": "num_key_value_heads",
    "head_dim": "head_dim",
    "latent_dim": "kv_lora_rank",
    "rope_dim": "qk_rope_head_dim",
    "eps": "rms_norm_eps",
}


def stand_in(match: Match, engine: str, name: str) -> Target:
    """Return a target that should call the operator at the match's sizes, or raise ValueError."""
    sizes: dict[str, Any] = {_KEYS[dim]: size for dim, size in {**match.dims, **match.scalars}.items() if dim in _KEYS}
    config, label, hardware = dict[str, Any](_QWEN3_8B), "Qwen3-8B", H100
    if match.operator == "mla_decode":
        config, label, hardware = dict(DEEPSEEK_V3.config), DEEPSEEK_V3.label, H200
        sizes["num_key_value_heads"] = sizes.get("num_attention_heads", config["num_attention_heads"])
    if width := match.dims.get("out_features") or match.dims.get("in_features"):
        heads = width // _HEAD - 2 * _KV_HEADS * ("out_features" in match.dims)
        if not 0 < heads <= _MOST_HEADS or heads % _KV_HEADS:
            raise ValueError("no usual heads are that wide")
        sizes["num_attention_heads"] = heads
    if match.variants.rotary_fraction < 1:  # Qwen3 rotates whole heads.
        sizes |= {"model_type": "phi3", "partial_rotary_factor": match.variants.rotary_fraction, "pad_token_id": 0}
    model = model_of(config | sizes, f"a stand-in made from {label}")
    choices = Choices(name=name, model=model, hardware=hardware, engine=engine, dtype=match.dtype, tensor_parallel=1)
    return new_target(choices)
