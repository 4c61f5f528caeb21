"""The float32 teacher of any family, the formats that its weights are written in, and the estimate from a slice."""

import copy
import json
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from kernels.config_model import config_of, model_of
from kernels.new_target import Choices, new_target
from kernels.targets import CPU, TARGETS, TINY_FP8, slice_of
from kernels.traffic import Served
from runner.correctness.fidelity import Teacher
from runner.engine import formats, model
from runner.engine.vllm import weights
from runner.ladder.engines.vllm import seeded_weights
from runner.results.ceiling import Interval
from runner.results.comparison import Comparison
from runner.results.evidence import Outcome, Status
from runner.results.whole_model import estimate
from runner.system.errors import Rejection
from tests.families import tiny_target
from tests.kernels import example


@pytest.mark.parametrize("family", ["deepseek_v3", "gpt_oss", "gemma2", "qwen3_5_moe"])
def test_the_teacher_of_a_16_bit_model_gives_the_logits_of_its_float32_copy(family):
    built = model.build(tiny_target(family, dtype="bfloat16"), "cpu", None)
    requests = [Served(list(range(50)), [3, 4, 5], [0] * 3), Served([7, 8], [9, 1], [0] * 2)]
    for request, logits in Teacher(built).logits(requests):
        whole = copy.deepcopy(built).float()(torch.tensor([request.prompt + request.tokens[:-1]])).logits
        torch.testing.assert_close(logits, whole[0, -len(request.tokens) :], atol=2e-5, rtol=0)
    assert {each.dtype for each in built.get_output_embeddings().parameters()} == {torch.bfloat16}


def test_the_teacher_reads_a_request_once_and_still_judges_each_answers_own_figures():
    built, passes = model.build(TARGETS["tiny-cpu"], "cpu", None), []
    logits = built(torch.tensor([[7, 8]])).logits[0, -1]
    right = Served([7, 8], [int(logits.argmax())], [float(logits.max())])
    built.register_forward_pre_hook(lambda *_: passes.append(None))
    teacher = Teacher(built)
    assert teacher.compare([right], [right]).error < 1e-5
    with pytest.raises(Rejection, match="drift"):
        teacher.compare([right], [replace(right, logits=[0.0])])
    assert len(passes) == 1
    with pytest.raises(Rejection):
        teacher.compare([right], [replace(right, prompt=[9, 3])])


def test_an_fp8_checkpoint_whose_layers_repeat_names_them_all_and_holds_only_the_distinct_ones(tmp_path):
    config = config_of(replace(TINY_FP8, family="qwen3_moe", layers=6, experts=4, experts_per_token=2))
    config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    target = new_target(Choices(name="fp8", model=model_of(config), hardware=CPU, engine="vllm"))
    target = replace(target, larger_cache_bytes=(target.usable_bytes - slice_of(target, 2).weights_bytes) // 2)
    built = model.build(target, "cpu", None)
    assert (len(built.model.layers), len(set(built.model.layers))) == (6, 2)
    assert next(Teacher(built).logits([Served([7, 8], [9, 1], [0] * 2)]))[1].isfinite().all()
    weights.describe(target, tmp_path)
    weights.write(built, target, tmp_path)
    assert json.loads((tmp_path / "config.json").read_text())["num_hidden_layers"] == 6
    names = [name for file in tmp_path.glob("*.safetensors") for name in load_file(file)]
    assert {name.split(".")[2] for name in names if name.endswith("experts.3.up_proj.weight_scale_inv")} == {"0", "1"}


def test_a_weight_rounded_to_fp8_is_written_exactly_whatever_its_shape():
    weight = torch.randn(576, 200, generator=torch.Generator().manual_seed(0)).bfloat16() * 0.02
    formats.round_to_fp8(weight)
    codes, scales = formats.to_fp8_blocks(weight)
    spread = scales.repeat_interleave(128, 0).repeat_interleave(128, 1)[:576, :200]
    assert scales.shape == (5, 2)
    assert torch.equal(codes.float() * spread, weight.float())


def test_mxfp4_is_what_transformers_reads():
    weight = torch.randn(2, 6, 64, generator=torch.Generator().manual_seed(0)) * 0.02
    blocks, exponents = formats.to_mxfp4(weight)
    theirs = convert_moe_packed_tensors(blocks, exponents).transpose(1, 2).float()
    assert torch.equal(formats.from_mxfp4(blocks, exponents), theirs)
    assert torch.equal(formats.from_mxfp4(*formats.to_mxfp4(theirs)), theirs)
    assert (theirs - weight).norm() / weight.norm() < 0.15


@pytest.mark.parametrize(("method", "stored_less"), [("awq", 0), ("gptq", 1)])
def test_drawn_4_bit_weights_have_no_mean_and_the_usual_spread(method, stored_less):
    def drawn(name, tensor):
        seeded_weights.draw(f"layers.0.mlp.up_proj.{name}", tensor, "int4", 128, method, 0.02)
        return (
            tensor
            if tensor.is_floating_point()
            else torch.cat([tensor.view(torch.uint8) & 15, tensor.view(torch.uint8) >> 4]).float()
        )

    codes, zeros = (drawn(name, torch.empty(256, 64, dtype=torch.int32)) for name in ("qweight", "qzeros"))
    weights = (codes - zeros - stored_less) * drawn("scales", torch.empty(2, 512)).mean()
    assert (float(weights.mean()), float(weights.std())) == pytest.approx((0, 0.02), abs=0.001)


@pytest.mark.parametrize(
    ("kernel", "layers", "rest", "expected"),
    [
        ("moe_router/triton", 0.5, 0.5, 5.5 / (5.5 - 10 * 0.1)),  # Ten times the layers, and ten times the calls.
        ("sampling/triton", 0.5, 0.5, 5.5 / (5.5 - 0.1)),  # The sampler runs once a step, however deep the model.
        ("moe_router/triton", 0.2, 0.2, 2.2 / (2.2 - 10 * 0.1)),  # The slice waited for the host.
    ],
)
def test_the_whole_models_gain_scales_the_calls_and_the_layers_apart(kernel, layers, rest, expected):
    manifest, gain = example(kernel).manifest, Interval(*[1 / 0.9] * 3)
    micro = Outcome(status=Status.PASS, summary="", layers_share=layers, after_layers_share=rest)
    comparison = Comparison(manifest.claim, None, None, gain, None)
    found = estimate(manifest, slice_of(TARGETS["qwen3.5-35b-a3b-vllm-h100"], 4), comparison, {"microbenchmark": micro})
    assert (found.layers, found.gain.value) == (40, pytest.approx(expected))
    assert estimate(manifest, TARGETS["qwen3-8b-vllm-h100"], comparison, {"microbenchmark": micro}) is None


@pytest.mark.parametrize(("busy", "is_from_ceiling"), [(0.34, True), (0.95, False)])
def test_a_slice_that_waits_for_the_host_is_scaled_from_its_ceiling(busy, is_from_ceiling):
    manifest, noisy = example("moe_router/triton").manifest, Interval(1, 0.83, 1.17)
    micro = Outcome(status=Status.PASS, summary="", layers_share=busy / 2, after_layers_share=busy / 2)
    comparison = Comparison(manifest.claim, Interval(0.01, 0.01, 0.01), Interval(2, 2, 2), noisy, None)
    found = estimate(manifest, TARGETS["qwen3.5-35b-a3b-vllm-h100"], comparison, {"microbenchmark": micro})
    assert (found.is_from_ceiling, 1 < found.gain.low <= found.gain.high < 1.03) == (is_from_ceiling,) * 2


def test_a_multimodal_teacher_reads_the_token_of_an_image_as_its_text_model_does():
    built = model.build(tiny_target("gemma4"), "cpu", None)
    [(_, logits)] = Teacher(built).logits([Served([5, 7, 9], [1], [0])])
    hidden = built.get_decoder()(torch.tensor([[5, 7, 9]])).last_hidden_state[0, -1:]
    torch.testing.assert_close(logits, (built.get_output_embeddings()(hidden) / 30).tanh() * 30)
