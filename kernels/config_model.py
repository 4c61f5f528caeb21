"""Makes a Model of the values in a config, and a config of a Model."""

import re
from dataclasses import replace
from typing import Any

from kernels.architectures import architectures
from kernels.config_keys import ConfigError, Keys, positive, quoted, text_key
from kernels.config_layers import LAYER_COUNT, hidden_size, read_stack
from kernels.layers import Attention, LatentAttention
from kernels.model import Model
from kernels.quantisation import read_quantisation
from kernels.variants import Variants

_ROPE_NEEDS = {
    "linear": ("factor",),
    "yarn": ("factor", "original_max_position_embeddings"),
    "llama3": ("factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"),
}
"""The kinds of scaling whose table is fixed, with the parameters that each needs."""
_ROPE_OPTIONS = ("attention_factor", "beta_fast", "beta_slow", "mscale", "mscale_all_dim")
_NAMES_CODE = re.compile(r"auto_map|custom_pipelines|transformers_weights|(torch_)?dtype|_[a-z].*|.*_implementation")
_SPECIAL_TOKENS = ("bos_token_id", "eos_token_id", "pad_token_id")
_BRIEF_FAMILIES = ("qwen3", "qwen3_moe", "llama")
"""Those of the built-in models that a Model's own fields describe, with no config."""


def model_of(config: dict[str, Any], label: str = "") -> Model:
    """Read a config as a model with seeded random weights, or raise ConfigError."""
    _check_loadable(config)
    keys = Keys(config)
    required = () if text_key(config) or "layers_block_type" in config else (("hidden_size", "d_model"), LAYER_COUNT)
    for spellings in required:  # A text model inside a multimodal one leaves out what is default.
        if keys.spelling(*spellings) not in keys.given:
            raise ConfigError(f"{spellings[0]} is missing.")
    stack = read_stack(keys)
    read_quantisation(config)
    mixers = [layer.mixer for layer in stack]
    attending = sorted((each for each in mixers if isinstance(each, Attention)), key=lambda each: each.window)
    latent = [Attention(each.q_heads, 1, each.token_elements) for each in mixers if isinstance(each, LatentAttention)]
    first, *_ = *attending, *latent, Attention(1, 1, hidden_size(keys))
    experts = next((layer.experts for layer in stack if layer.experts), None)
    rope = keys.table("rope_scaling") or keys.table("rope_parameters")
    theta = rope.get("rope_theta") or keys.table("rope_parameters").get("rope_theta")
    tied = config.get("tie_word_embeddings")
    return Model(
        label or f"a {len(stack)}-layer {keys.family}",
        keys.family,
        layers=len(stack),
        hidden=hidden_size(keys),
        intermediate=experts.expert.width
        if experts
        else max((each.mlp.width for each in stack if each.mlp), default=0),
        q_heads=first.q_heads,
        kv_heads=first.kv_heads,
        head_dim=first.head_dim,
        vocab=keys.size("vocab_size", "padded_vocab_size", least=64),
        eps=keys.real("rms_norm_eps", "layer_norm_epsilon", "layernorm_epsilon", "norm_eps", default=1e-6, most=0.5),
        rope_theta=positive("rope_theta", theta, keys.real("rope_theta", default=1e4), 1e12),
        tied_embeddings=bool(keys.get("tie_word_embeddings") if tied is None else tied),
        experts=experts.count if experts else 0,
        experts_per_token=experts.per_token if experts else 0,
        variants=Variants(
            one_plus_weight=keys.has("one_plus_weight") or keys.get("use_gemma_norm") is True,
            rope_interleaved=keys.has("rope_interleaved") or keys.get("rope_interleaved", "rope_interleave") is True,
            rotary_fraction=first.rotary_fraction or 1,
            sliding_window=max((each.window for each in attending), default=0),
        ),
        rope_scaling=_scaling(rope, keys),
        renormalizes=not experts or experts.renormalizes,
        config=config,
    )


def in_brief(model: Model) -> Model:
    """Drop the config if the model's own fields say all that it does, so that equal models compare equal."""
    return replace(model, config={}) if is_plain(model) and not model.quantisation.method else model


def is_plain(model: Model) -> bool:
    """Tell if the model's own fields say all that its config does, apart from its quantisation."""
    brief, keys = replace(model, config={}), Keys(model.config)
    return not (
        model.family not in _BRIEF_FAMILIES
        or text_key(model.config)
        or keys.get("attention_bias")
        or keys.get("mlp_bias")
        or model.rope_scaling.get("rope_type") not in (None, *_ROPE_NEEDS)
        or (model.variants, model.stack) != (Variants(), brief.stack)
    )


def config_of(model: Model) -> dict[str, Any]:
    """Return the model's config. For one that has none, write the keys that its fields stand for."""
    if model.config:
        return model.config
    values: dict[str, Any] = {
        "model_type": model.family,
        "num_hidden_layers": model.layers,
        "hidden_size": model.hidden,
        "moe_intermediate_size" if model.experts else "intermediate_size": model.intermediate,
        "num_attention_heads": model.q_heads,
        "num_key_value_heads": model.kv_heads,
        "head_dim": model.head_dim,
        "vocab_size": model.vocab,
        "rms_norm_eps": model.eps,
        "tie_word_embeddings": model.tied_embeddings,
        "rope_parameters": {"rope_type": "default", "rope_theta": model.rope_theta} | model.rope_scaling,
    }
    if model.experts:
        values["num_experts"], values["num_experts_per_tok"] = model.experts, model.experts_per_token
        values["norm_topk_prob"] = model.renormalizes
    return values


def loadable_config(config: dict[str, Any]) -> dict[str, Any]:
    """Return the config as an engine is given it: with no key that names code to load, and no token that stops."""
    kept = {
        key: loadable_config(value) if isinstance(value, dict) and key != "quantization_config" else value
        for key, value in config.items()
        if not _NAMES_CODE.fullmatch(key)
    }
    return kept | dict.fromkeys(_SPECIAL_TOKENS if "vocab_size" in kept else set(_SPECIAL_TOKENS) & set(kept))


def model_class(config: dict[str, Any]) -> str:
    """Return the class by which an engine chooses its code for the model."""
    named = config.get("architectures")
    known = architectures().types.get(str(config.get("model_type")))
    return str(named[0]) if isinstance(named, list) and named else known.model_class if known else ""


def _check_loadable(config: dict[str, Any]) -> None:
    known, family, name = architectures(), config.get("model_type"), model_class(config)
    if family is None:
        raise ConfigError("model_type is missing. Give the config.json of a model in Hugging Face's format.")
    if not isinstance(family, str) or family not in known.types:
        if "auto_map" in config or name in known.vllm:
            raise ConfigError(
                f"model_type {quoted(family)} loads only with code of the model's own, which is never run."
            )
        raise ConfigError(f"model_type is {quoted(family)}, which is no text generator in {known.recorded_from}.")
    if config.get("is_encoder_decoder", known.types[family].defaults.get("is_encoder_decoder")):
        raise ConfigError(f"model_type is {quoted(family)}, which has an encoder. A target serves a decoder alone.")
    if name not in known.vllm and not name.endswith(("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")):
        raise ConfigError(f"architectures names {quoted(name)}, which does not generate text.")


def _scaling(rope: dict[str, Any], keys: Keys) -> dict[str, Any]:
    kind = str(rope.get("rope_type") or rope.get("type") or "default")[:40]
    if kind not in _ROPE_NEEDS:
        return {} if kind == "default" else {"rope_type": kind}
    given = {key: rope[key] for key in (*_ROPE_NEEDS[kind], *_ROPE_OPTIONS) if rope.get(key) is not None}
    if kind != "linear" and "max_position_embeddings" in keys.given:
        given.setdefault("original_max_position_embeddings", keys.given["max_position_embeddings"])
    if lacking := [key for key in _ROPE_NEEDS[kind] if key not in given]:
        raise ConfigError(f"rope_type {kind} needs {', '.join(lacking)}.")
    scaling: dict[str, Any] = {key: positive(key, value, 0, 1e12) for key, value in given.items() if value != 0}
    if "original_max_position_embeddings" in given:
        scaling["original_max_position_embeddings"] = Keys(given).size("original_max_position_embeddings", most=2**30)
    if kind == "llama3" and scaling.get("high_freq_factor", 0) < scaling.get("low_freq_factor", 0):
        raise ConfigError("high_freq_factor must not be below low_freq_factor.")
    return {"rope_type": kind} | scaling | ({"truncate": bool(rope["truncate"])} if "truncate" in rope else {})
