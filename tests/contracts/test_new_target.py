"""Targets made from the configs of real models, held to transformers' own models and to published figures."""

import json
from dataclasses import replace

import pytest
import torch

from kernels import published_models, target_file
from kernels.config_parts import one_rank_of, sliced
from kernels.layers import Attention, DeltaRule, Experts, LatentAttention
from kernels.model_config import read_config
from kernels.targets import TARGETS, slice_of
from runner import cli
from runner.engine import model as built
from tests.families import CONFIGS
from tests.samples import sample

BILLIONS = {
    "DeepSeek-V3": 671, "Llama-3.1-70B-Instruct-FP8": 70.6, "Mixtral-8x7B-v0.1": 46.7,
    "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": 31.6, "Qwen3-30B-A3B-FP8": 30.5, "Qwen3-VL-8B-Instruct": 8.2,
    "Qwen3.5-35B-A3B": 34.7, "gemma-4-26B-A4B": 25.2, "gpt-oss-20b": 20.9,
}  # fmt: skip


@pytest.fixture
def new(tmp_path, capsys):
    def run(model, *options):
        out = tmp_path / "target.json"
        status = cli.main("headroom", ["target", "new", "--model", str(model), *options, "--out", str(out)])
        assert out.exists() == (status == 0)
        return target_file.target_of(out.read_text()) if status == 0 else (status, capsys.readouterr().err)

    return run


@pytest.mark.parametrize("name", BILLIONS)
def test_a_real_model_gives_a_target_that_fits_and_keeps_every_kind_of_layer(new, name):
    target = new(sample(f"models/{name}"), "--hardware", "h100" if name != "DeepSeek-V3" else "h200")
    whole = target.published_model
    assert whole.parameters / 1e9 == pytest.approx(BILLIONS[name], rel=0.006)
    assert set(target.model.stack) == set(whole.stack)
    held = slice_of(target, target.distinct_layers)
    assert 0 < held.weights_bytes <= target.weights_budget
    assert (held.model.layers < target.model.layers) == (name == "Qwen3-30B-A3B-FP8")
    assert bool(target.sliced_from) == (name not in ("Qwen3-VL-8B-Instruct", "Qwen3-30B-A3B-FP8"))


@pytest.mark.parametrize(
    "name", ["DeepSeek-V3", "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16", "gemma-4-26B-A4B", "Qwen3.5-35B-A3B"]
)
@pytest.mark.parametrize("degree", ["1", "2"])
def test_transformers_builds_a_slice_and_a_rank_with_the_layers_that_were_counted(new, name, degree):
    model = new(sample(f"models/{name}"), "--tensor-parallel", degree, "--hardware", "h200").model
    config = built.configure(model)
    with torch.device("meta"):
        layers = built._loader(config).from_config(config).get_decoder().layers
    for ours, theirs in zip(model.stack, layers, strict=True):
        # The count leaves out norms and biases, Qwen3.5's output gate, and that Gemma projects K and V as one.
        assert ours.parameters(model.hidden) == pytest.approx(sum(map(torch.numel, theirs.parameters())), rel=0.021)


@pytest.mark.parametrize(
    "ours",
    [published_models.DEEPSEEK_V3, published_models.GPT_OSS_20B, published_models.QWEN35_35B_A3B],
    ids=lambda each: each.label,
)
def test_the_built_in_models_are_their_makers(ours):
    theirs = read_config(sample(f"models/{ours.label}/config.json").read_text(), ours.label)
    assert replace(ours, config={}) == replace(theirs, config={})
    assert (ours.stack, ours.quantisation, ours.max_context) == (theirs.stack, theirs.quantisation, theirs.max_context)


def test_the_kinds_of_layer_are_read():
    assert published_models.DEEPSEEK_V3.count(LatentAttention) == {LatentAttention(128, 1536, 512, 128, 64, 128): 61}
    [(experts, layers)] = published_models.DEEPSEEK_V3.count(Experts).items()
    assert (layers, experts.scoring, experts.groups, experts.top_groups, experts.scale) == (58, "sigmoid", 8, 4, 2.5)
    assert published_models.GPT_OSS_20B.count(Attention) == {
        Attention(64, 8, 64, each, has_sinks=True): 12 for each in (0, 128)
    }
    assert published_models.QWEN35_35B_A3B.count(DeltaRule) == {DeltaRule(16, 32, 128, 128, 4): 30}
    assert TARGETS["deepseek-v3-vllm-h200"].token_bytes == 2 * (512 + 64) * 2


def test_a_slice_keeps_one_dense_layer_before_the_experts_and_a_rank_keeps_the_latent_whole():
    part = sliced(one_rank_of(published_models.DEEPSEEK_V3, 8), 3)
    assert [bool(layer.experts) for layer in part.stack] == [False, True, True]
    assert (part.stack[0].mixer, part.intermediate) == (LatentAttention(16, 1536, 512, 128, 64, 128), 256)


def test_quantisation_that_only_modelopts_file_names_is_read(new):
    target = new(sample("models/Llama-3.1-70B-Instruct-FP8"))
    assert (target.model.quantisation.label, target.has_fp8_cache, target.has_teacher) == (
        "FP8 (modelopt)",
        True,
        False,
    )


@pytest.mark.parametrize(("options", "layers", "degree"), [([], 2, 2), (["--layers", "4"], 4, 4)])
def test_a_slice_too_wide_for_the_card_is_served_as_one_rank(new, options, layers, degree):
    target = new(sample("models/DeepSeek-V3"), *options)
    assert (target.model.layers, target.tensor_parallel, target.model.q_heads) == (layers, degree, 128 // degree)


def test_nvfp4_is_a_target_on_blackwell(new):
    assert new(sample("models/Qwen3-235B-A22B-NVFP4"), "--hardware", "B200").model.quantisation.weights == "nvfp4"


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("Qwen3-235B-A22B-NVFP4", [], "H100 has no FP4"),
        ("Qwen3-30B-A3B-FP8", ["--hardware", "a100-80gb"], "has no FP8"),
        ("Qwen3.5-35B-A3B", ["--layers", "3"], "at least 4, to keep every kind of layer"),
        ("Mixtral-8x7B-v0.1", ["--layers", "32", "--tensor-parallel", "1"], "6 layers fit"),
        ("Mixtral-8x7B-v0.1", ["--layers", "33"], "at most its 32 layers"),
        ("DeepSeek-V3", ["--engine", "transformers"], "no cache for latent attention"),
        ("DeepSeek-V3", ["--hardware", "cpu"], "GB for weights"),
        ("NVIDIA-Nemotron-3-Nano-30B-A3B-BF16", ["--hardware", "cpu"], "only on a GPU"),
        ("gpt-oss-20b", ["--tensor-parallel", "3"], "must divide"),
    ],
)
def test_a_refusal_gives_the_cause(new, name, options, words):
    status, message = new(sample(f"models/{name}"), *options)
    assert (status, words in " ".join(message.split())) == (2, True), message


def test_a_folders_own_code_is_never_run_and_its_config_may_have_a_bom(new, tmp_path):
    (folder := tmp_path / "My Model").mkdir()
    config = CONFIGS["deepseek_v3"] | {"auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(config, indent=1), encoding="utf-8-sig", newline="\r\n")
    (folder / "own.py").write_text("raise SystemExit('ran')")
    target = new(folder, "--hardware", "cpu")
    assert (target.name, target.engine) == ("my-model-cpu", "vllm")
    assert type(built.build(target, "cpu", None)).__module__.startswith("transformers.models.deepseek_v3")


def test_a_folder_without_a_config_is_named(new, tmp_path):
    assert new(tmp_path) == (2, f"Error: {tmp_path}/config.json: No such file or directory.\n")
