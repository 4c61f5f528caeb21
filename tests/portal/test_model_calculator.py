"""The model calculator on real configs, against transformers' own models, vLLM's layouts and published counts."""

import html
import json
import re
from math import prod
from urllib.parse import parse_qsl

import pytest
import torch
from django.core.files.uploadedfile import SimpleUploadedFile
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from kernels.model_config import MAX_BYTES, read_config, write_config
from kernels.targets import QWEN3_8B
from knowledge import catalog
from portal.calculators.from_model import inputs_for
from tests.portal.test_calculators import solved, words
from tests.samples import sample

QWEN = json.loads(write_config(QWEN3_8B))
TWO_WINDOWS = {"sliding_window": 128, "attention_chunk_size": 256}
# The shapes that vLLM's MambaStateShapeCalculator gives, of the convolution in bfloat16 and of the state in float32.
DELTA_STATE = 2 * prod((3, 8192)) + 4 * prod((32, 128, 128))
MAMBA_STATE = 2 * prod((3, 6144)) + 4 * prod((64, 64, 128))
SAMPLES = {  # A token's bytes, those once the windows are full, a request's state, and the weights' format.
    "hf_config/Qwen3-0.6B.config.json": (114_688, 114_688, 0, "dtype"),
    "hf_config/Qwen3-8B.config.json": (147_456, 147_456, 0, "dtype"),
    "hf_config/Qwen3-30B-A3B.config.json": (98_304, 98_304, 0, "dtype"),
    "hf_config/Qwen3-32B-FP8.config.json": (262_144, 262_144, 0, "fp8_blocks"),
    "hf_config/Meta-Llama-3.1-8B.config.json": (131_072, 131_072, 0, "dtype"),
    "models/DeepSeek-V3": (61 * 576 * 2, 61 * 576 * 2, 0, "fp8_blocks"),
    "models/Llama-3.1-70B-Instruct-FP8": (80 * 2 * 8 * 128, 80 * 2 * 8 * 128, 0, "fp8"),
    "models/Mixtral-8x7B-v0.1": (131_072, 131_072, 0, "dtype"),
    "models/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": (6 * 1024, 6 * 1024, 23 * MAMBA_STATE, "dtype"),
    "models/Qwen3-235B-A22B-NVFP4": (94 * 2 * 4 * 128, 94 * 2 * 4 * 128, 0, "nvfp4"),
    "models/Qwen3-30B-A3B-FP8": (98_304, 98_304, 0, "fp8_blocks"),
    "models/Qwen3-VL-8B-Instruct": (147_456, 147_456, 0, "dtype"),
    "models/Qwen3.5-35B-A3B": (10 * 2048, 10 * 2048, 30 * DELTA_STATE, "dtype"),
    "models/gemma-4-26B-A4B": (225_280, 20_480, 0, "dtype"),
    "models/gpt-oss-20b": (24 * 2048, 12 * 2048, 0, "mxfp4"),
}


def uploaded(client, content, query="", **more):
    files = {name: SimpleUploadedFile("c.json", each) for name, each in {"upload": content, **more}.items()}
    return client.post(f"/calculators/model/{query}", files, follow=True)


def config_file(name):
    return sample(name) / "config.json" if sample(name).is_dir() else sample(name)


def of_sample(client, name, query=""):
    beside = sample(name) / "hf_quant_config.json"
    more = {"quantisation": beside.read_bytes()} if beside.exists() else {}
    return uploaded(client, config_file(name).read_bytes(), query, **more)


def matrices_in_transformers(name):
    """Count the text model's parameters that are not a norm's or a bias, as transformers builds it."""
    values = json.loads(config_file(name).read_text())
    config = AutoConfig.for_model(**{key: value for key, value in values.items() if key != "quantization_config"})
    with torch.device("meta"):
        model = (AutoModelForImageTextToText if "text_config" in values else AutoModelForCausalLM).from_config(config)
    weights = dict(model.get_decoder().named_parameters())
    head = 0 if model.lm_head.weight is model.get_input_embeddings().weight else model.lm_head.weight.numel()
    return head + sum(each.numel() for key, each in weights.items() if each.dim() > 1 and not key.endswith("bias"))


@pytest.mark.parametrize("name", SAMPLES)
def test_each_sample_has_its_cache_its_state_and_the_parameters_of_transformers_model(client, name):
    answer = of_sample(client, name).context["answer"]
    assert (answer.token_bytes, answer.late_token_bytes, answer.state_bytes, answer.model.weights) == SAMPLES[name]
    # Only the one row that gates Qwen3.5's shared expert is left out.
    assert matrices_in_transformers(name) - answer.model.parameters == 40 * 2048 * ("Qwen3.5" in name)


@pytest.mark.parametrize(
    ("name", "gibibytes"),
    [
        ("gpt-oss-20b", 12.8),  # The checkpoint's size in its model card.
        ("Qwen3-235B-A22B-NVFP4", (233.8e9 * 4.5 / 8 + 2 * (2 * 151936 + 94 * 128) * 4096) / 2**30),
    ],
)
def test_4_bit_weights_count_with_their_scales_and_without_the_embeddings(client, name, gibibytes):
    answer = of_sample(client, f"models/{name}").context["answer"]
    assert answer.weight_bytes / 2**30 == pytest.approx(gibibytes, abs=0.05)


@pytest.mark.parametrize(
    ("slug", "name"), [("deepseek-v3", "DeepSeek-V3"), ("gpt-oss", "gpt-oss-20b"), ("qwen3-5", "Qwen3.5-35B-A3B")]
)
def test_a_models_article_has_the_calculators_figures(client, slug, name):
    answer, text = of_sample(client, f"models/{name}").context["answer"], catalog.articles()[slug].markdown
    for row in (
        f"Layers | {answer.model.layers} ",
        f"Parameters | {answer.model.parameters / 1e9:.3g} billion",
        f"Weights as stored | {answer.weight_bytes / 1e9:.3g} GB",
        f"KV cache for a token, bfloat16 | {answer.token_bytes:,} bytes",
        *[f"State of a request | {answer.state_bytes:,} bytes"] * bool(answer.state_bytes),
    ):
        assert row in text


def test_a_state_takes_room_at_any_context_and_is_written_back_at_each_step(client):
    page = of_sample(client, "models/Qwen3.5-35B-A3B", "?gpu=h200&batch=64&context=1000&fp8_cache=True")
    answer, state = page.context["answer"], 30 * DELTA_STATE
    assert "10,240 bytes of FP8 KV cache, and each request 64.4 MB of state" in words(page)
    assert answer.batch_bytes == 64 * (state + 1000 * 10_240)
    assert answer.longest_context == ((0.9 * 141e9 - answer.weight_bytes) / 64 - state) // 10_240
    assert answer.floor[0] == pytest.approx((answer.weights_read + 64 * (2 * state + 1000 * 10_240)) / 4800e9)


def test_a_model_with_only_states_has_no_cache_to_outgrow():
    sizes = {"state_heads": 64, "state_groups": 8, "state_head_dim": 64, "state_dim": 128}
    answer = solved("model", state_layers=36, state_kind="mamba", intermediate=0, **sizes)
    assert (answer.token_bytes, answer.request_bytes, answer.longest_context) == (0, 36 * MAMBA_STATE, None)
    assert solved("model", state_layers=36, state_kind="mamba", batch=4096, **sizes).longest_context == 0


@pytest.mark.parametrize(
    ("given", "rate"),
    [
        ({"fp8_weights": True}, "fp8"),
        ({"weights": "nvfp4", "gpu": "b200"}, "fp4"),
        ({"weights": "nvfp4"}, "bfloat16"),
        ({"weights": "int4", "gpu": "b200"}, "bfloat16"),
    ],
)
def test_a_step_multiplies_at_the_rate_that_the_format_and_the_card_allow(given, rate):
    assert solved("model", **given).roofs.dtype == rate


@pytest.mark.parametrize(
    ("name", "operators"),
    [
        ("DeepSeek-V3", {"Latent attention": "mla_decode", "Experts": "moe_layer_fp8", "MLP": "block_scaled_gemm"}),
        ("gpt-oss-20b", {"Attention over a window": "attention_extended", "The rest": "rms_norm"}),
        ("Qwen3.5-35B-A3B", {"The gated delta rule": "gated_delta_decode", "Full attention": "rope"}),
    ],
)
def test_each_part_lists_its_own_operators_and_links_to_their_rooflines(client, name, operators):
    page = of_sample(client, f"models/{name}")
    for part, operator in operators.items():
        found = [title for title, rows in page.context["parts"].items() if operator in {row.operator for row in rows}]
        assert any(title.startswith(part) for title in found)
    for link in set(re.findall(r'href="(/calculators/roofline/\?[^"]+)"', page.text)):
        assert solved("roofline", **dict(parse_qsl(html.unescape(link).partition("?")[2]))).floor > 0


def test_gemma_has_two_kinds_of_layer(client):
    page = of_sample(client, "hf_config/gemma-4-26B-A4B.config.json", "?context=8192&batch=2")
    answer, sliding, full = page.context["answer"], 2 * 25 * 8 * 256 * 2, 2 * 5 * 2 * 512 * 2
    assert (answer.token_bytes, answer.late_token_bytes) == (sliding + full, full)
    assert answer.batch_bytes == 2 * (1024 * sliding + 8192 * full)
    assert round(answer.model.parameters / 1e9, 1) == 25.2
    assert answer.longest_context == ((72e9 - answer.weight_bytes) / 2 - 1024 * sliding) // full
    for shape in ("2 × 2816 × 8192", "2 × 2816 × 9216", "2 × 2 × 16 × 8 × 256 × 16 × 1024", "16 × 128 × 2816 × 1408"):
        assert shape in words(page)
    for link in re.findall(r'href="(/calculators/roofline/\?[^"]+)"', page.text):
        assert "takes at least" in words(client.get(html.unescape(link)))


def test_fp8_weights_leave_the_embeddings_and_the_cache_alone(client):
    answer = of_sample(client, "hf_config/Qwen3-32B-FP8.config.json").context["answer"]
    assert answer.weight_bytes == 64 * 5120 * (18432 + 3 * 25600) + 2 * 2 * 151936 * 5120
    assert (
        of_sample(client, "hf_config/Qwen3-32B-FP8.config.json", "?fp8_cache=True").context["answer"].token_bytes
        == 131_072
    )


def test_what_fits_and_the_floor_of_a_step():
    answer = solved("model")  # 16.381 GB of weights, 1.245 of them the embedding, and 0.604 GB a request
    assert (answer.most_requests, answer.longest_context, answer.gpus_needed) == (92, 47_148, 1)
    assert answer.floor == (pytest.approx((15.136 + 4.832) / 3036, rel=1e-4), "memory")
    assert solved("model", gpu="l4", batch=64).gpus_needed == 3
    assert solved("model", window_layers=36, window=128).longest_context is None
    assert solved("model", experts=8, experts_per_token=2, expert_intermediate=64, batch=2).experts_read == 3.5


@pytest.mark.parametrize(
    ("changes", "layers"),
    [
        ({}, 0),
        ({"use_sliding_window": True, "max_window_layers": 30}, 6),
        ({"model_type": "mistral"}, 36),
        ({"model_type": "gemma2"}, 18),
        ({"model_type": "gemma3_text"}, 30),
        ({"model_type": "gemma4_text", "num_hidden_layers": 12}, 10),
    ],
)
def test_each_family_has_its_own_rule_for_windows(changes, layers):
    assert inputs_for(read_config(json.dumps(QWEN | {"sliding_window": 512} | changes)))["window_layers"] == layers


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "mistral", "index_topk": 2048}, "is 2048, and the calculator cannot count sparse attention"),
        ({"layer_types": ["linear_attention"] * 36}, '"linear_attention"'),
        ({"layer_types": ["sliding_attention", "chunked_attention"] * 18} | TWO_WINDOWS, "differ in more ways"),
        ({"model_type": "gemma4_text", "num_kv_shared_layers": 18}, "num_kv_shared_layers is 18"),
        ({"quantization_config": {"quant_method": "aqlm"}}, 'quantised as "aqlm"'),
        ({"hidden_act": "situ"}, "cannot tell if it has a gate"),
        ({"model_type": "vit"}, 'model_type is "vit"'),
        ({"hidden_size": None}, "hidden_size is missing"),
        ({"num_key_value_heads": 5}, "must divide num_attention_heads"),
        ({"padding": "x" * MAX_BYTES}, "This file may hold at most"),
        (b"{", "is not JSON"),
        (b"\xff\xfe{", "not UTF-8"),
        (b"", "file is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_config_that_cannot_be_counted_is_refused_by_name(client, config, message):
    page = words(uploaded(client, config if isinstance(config, bytes) else json.dumps(QWEN | config).encode()))
    assert message in page
    assert "Each token takes" not in page


def test_a_pasted_config_replaces_the_last_model_and_keeps_the_batch(client):
    response = client.post("/calculators/model/?batch=3&experts=8", {"config": json.dumps(QWEN)})
    assert client.get(response.url).context["answer"] == solved("model", batch=3)


def test_what_was_typed_beside_a_config_is_kept_whether_it_is_read_refused_or_absent(client):
    for config in (json.dumps(QWEN), ""):
        page = client.post("/calculators/model/", {"config": config, "batch": "3"}, follow=True)
        assert page.context["answer"] == solved("model", batch=3)
    assert client.post("/calculators/model/", {"config": "{", "batch": "3"}).context["form"]["batch"].value() == "3"
