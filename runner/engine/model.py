"""Builds a target's model in transformers, so that the supervisor and every engine get the same weights."""

import re
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
from transformers.utils import logging

from kernels.config_model import config_of, loadable_config
from kernels.config_parts import sliced
from kernels.layers import Attention
from kernels.model import Model
from kernels.targets import FP8_BLOCK, MAX_CONTEXT, Target
from runner.engine import formats
from runner.engine.formats import FP8 as FP8

_DEVIATION = 0.02
_INTO_THE_RESIDUAL = ("o_proj", "out_proj", "down_proj")


def configure(model: Model) -> Any:
    """Return transformers' config of the model, unquantised."""
    values = loadable_config(model.config) or config_of(model) | {"max_position_embeddings": 4 * MAX_CONTEXT}
    values.pop("quantization_config", None)
    return AutoConfig.for_model(**values)


def can_build(model: Model) -> bool:
    """Tell if this machine's transformers has the model. A newer release may have it where this one does not."""
    try:
        with torch.device("meta"):
            _loader(config := configure(model)).from_config(config, attn_implementation="eager")
    except Exception:  # Each architecture checks its config in its own way.
        return False
    return True


def build(target: Target, device: str, weights: Path | None) -> Any:
    logging.disable_progress_bar()
    config = configure(sliced(target.model, target.distinct_layers))
    options = {"dtype": getattr(torch, target.dtype), "attn_implementation": _attention(target.model, config)}
    options["experts_implementation"] = "eager"
    if weights:
        model = _loader(config).from_pretrained(weights, config=config, **options)
        model = _without_towers(model).to(device)
    else:
        model = _random(target, config, device, options)
    _round_as_quantised(model, target)
    if not target.seats_in_vllm:
        own, *others = model.get_output_embeddings().weight.data.chunk(target.tensor_parallel)
        for part in others:
            part.copy_(own)
    return model.eval().requires_grad_(False)


def fp8_tiles(weight: Tensor, target: Target) -> tuple[Tensor, Tensor]:
    """Return a weight's rows or blocks, and a scale for each."""
    height, width = (FP8_BLOCK, FP8_BLOCK) if target.fp8_blocks else (1, weight.shape[1])
    tiles = weight.view(len(weight) // height, height, -1, width)
    return tiles, formats.scale_for(tiles.abs().amax((1, 3), keepdim=True), formats.FP8_LARGEST)


def is_stacked_expert(name: str, weight: Tensor) -> bool:
    return weight.dim() == 3 and ".experts." in name


def _is_multimodal(config: Any) -> bool:
    return type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and config.get_text_config() is not config


def _loader(config: Any) -> Any:
    return AutoModelForImageTextToText if _is_multimodal(config) else AutoModelForCausalLM


def _attention(model: Model, config: Any) -> str:
    """Choose SDPA where it computes what the model asks for. It has no sinks, and would drop a soft cap."""
    classes = MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING if _is_multimodal(config) else MODEL_FOR_CAUSAL_LM_MAPPING
    has_sdpa = classes[type(config)]._supports_sdpa
    return "sdpa" if has_sdpa and not any(each.soft_cap for each in model.count(Attention)) else "eager"


def _without_towers(model: Any) -> Any:
    """Drop the encoders of images and sound, and make the tokens that stand for them plain tokens, as vLLM does."""
    if _is_multimodal(model.config):
        for key in vars(model.config):
            if re.fullmatch(r"(image|video|audio)_token_(id|index)", key):
                setattr(model.config, key, -1)
        model.config.get_text_config().pad_token_id = 0  # Gemma's wrapper needs one, though no token is replaced by it.
        decoder = model.get_decoder()
        for owner in (model, model.base_model):
            for name, child in list(owner.named_children()):
                if decoder not in child.modules() and child is not model.get_output_embeddings():
                    setattr(owner, name, None)
    return model


def _random(target: Target, config: Any, device: str, options: dict[str, Any]) -> Any:
    torch.manual_seed(0)
    with torch.device("meta" if target.model.config else device):
        model = _loader(config).from_config(config, **options)
    if target.model.config:  # Only what `_without_towers` leaves gets memory, whatever size the config gives the rest.
        _draw(_without_towers(model).to_empty(device=device))
    for name, parameter in model.named_parameters():
        if "norm" in name:  # These start as ones or zeros, which would hide a kernel that ignores them.
            parameter.data += torch.empty_like(parameter).uniform_(-0.5, 0.5)
    if target.fp8_activations or (target.model.config and target.model.experts):
        _damp(model, _DEVIATION / (2 * target.model.layers) ** 0.5)
    if target.fp8_activations or (target.model.config and target.model.tied_embeddings):
        _flip_signs(model, offset=int(target.model.variants.one_plus_weight))
    if target.distinct_layers < target.model.layers:
        # Layers that fill much of the memory are far larger than any cache, so repeating them changes no timing.
        model.model.layers = nn.ModuleList(islice(cycle(model.model.layers), target.model.layers))
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[:1] * target.model.layers
        config.num_hidden_layers = target.model.layers
    return model


def _draw(model: Any) -> None:
    """Fill an empty model as transformers would, and then give values to what it leaves without effect."""
    for tensor in model.state_dict().values():
        tensor.zero_()
    for module in model.modules():
        vars(module).pop("_is_hf_initialized", None)
    model.initialize_weights()
    model.tie_weights()
    for name, tensor in model.state_dict().items():
        if name.endswith(".A_log"):  # The usual rates forget within a token or two, which would hide a wrong state.
            tensor.copy_(torch.empty_like(tensor, dtype=torch.float32).uniform_(0.001, 1).log())
        elif name.endswith(".sinks"):
            tensor.normal_(2, 1)
        elif "conv1d.weight" in name:
            tensor.normal_(0, tensor.shape[-1] ** -0.5)
        elif "norm" not in name and tensor.is_floating_point() and not tensor.flatten()[:1024].any():
            tensor.normal_(0, _DEVIATION)


def _damp(model: Any, scale: float) -> None:
    """Scale down random layers, so that together they weigh as much as the embedding.

    Otherwise they drown it and amplify rounding, until FP8 or a changed choice of experts leaves nothing to compare.
    """
    for name, parameter in model.named_parameters():
        if any(part in name for part in _INTO_THE_RESIDUAL):
            parameter.data *= scale


def _flip_signs(model: Any, offset: int) -> None:
    """Give the last norm random signs, which keep a tied LM head from echoing the input."""
    weights = [
        each for name, each in model.get_decoder().named_parameters() if "norm" in name and "layers." not in name
    ]
    for weight in weights[-1:]:
        weight.data.copy_((weight.data + offset) * torch.randn_like(weight).sign() - offset)


def _round_as_quantised(model: Any, target: Target) -> None:
    for name, parameter in model.named_parameters():
        is_stacked = is_stacked_expert(name, parameter)
        if target.fp8_activations and "layers." in name and (is_stacked or parameter.dim() == 2):
            for matrix in parameter.data if is_stacked else [parameter.data]:
                formats.round_to_fp8(matrix)
        elif is_stacked and target.model.quantisation.method == "mxfp4":
            for matrix in parameter.data:
                matrix.copy_(formats.from_mxfp4(*formats.to_mxfp4(matrix.T)).T)
