"""The expected figures were worked out apart from the code, and the comments show how."""

import html
import re

import pytest

from kernels import operators
from kernels.cases import Case
from kernels.gpus import gpus
from kernels.targets import KNOWN_GPUS
from knowledge import catalog
from portal.calculators.ceiling import Ceiling
from portal.calculators.occupancy import occupancy
from portal.pages.calculators.fields import Number
from portal.pages.calculators.forms import CeilingForm, FusionForm, RooflineForm
from portal.pages.calculators.model_forms import ModelForm
from portal.pages.calculators.plot import Axis, plot
from runner.benchmark.calls import ServedCall

FORMS = {"ceiling": CeilingForm, "roofline": RooflineForm, "fusion": FusionForm, "model": ModelForm}


def solved(name, **given):
    form = FORMS[name](given)
    assert form.errors == {}
    return form.answer


def words(response):
    assert response.status_code == 200
    return " ".join(html.unescape(re.sub("<[^>]+>", "", response.text)).split())


@pytest.mark.parametrize(("share", "speedup"), [("20%", "4x"), ("0.2", "4"), (" 20 % ", "4×")])
def test_the_ceiling_reads_numbers_as_people_type_them(share, speedup):
    assert solved("ceiling", share=share, speedup=speedup).gain == pytest.approx(1 / 0.85)


def test_what_it_takes_to_clear_a_margin():
    answer = Ceiling(share=0.3, speedup=2, margin=0.25)  # A fifth of the time must go.
    assert (answer.clears, answer.speedup_needed, answer.share_needed) == (False, pytest.approx(3), pytest.approx(0.4))
    assert not Ceiling(0.4, 2, 0.25).clears
    assert Ceiling(0.41, 2, 0.25).clears
    hopeless = Ceiling(share=0.1, speedup=1.2, margin=0.25)
    assert (hopeless.speedup_needed, hopeless.share_needed) == (None, None)


@pytest.mark.parametrize(
    ("given", "microseconds", "bound"),
    [
        ({"tokens": 8}, 1.07, "launch"),
        ({"tokens": 16384}, 88.42, "memory"),  # 32,769 × 4096 × 2 bytes at 3,036 GB/s
        ({"tokens": 16384, "roofs": "sheet"}, 80.13, "memory"),
        ({"tokens": 16384, "gpu": "l4", "dtype": "float32"}, 1789.6, "memory"),
        ({"operator": "lm_head", "tokens": 4096, "vocab": 4096}, 170.1, "compute"),  # 2³⁷ FLOPs at 808 TFLOP/s
        ({"operator": "attention_prefill", "tokens": 8192, "request_tokens": 4096}, 340.2, "compute"),  # 2³⁸
    ],
)
def test_the_floor_of_a_call(given, microseconds, bound):
    call = solved("roofline", **given)
    assert (call.floor * 1e6, call.bound) == (pytest.approx(microseconds, rel=1e-3), bound)


@pytest.mark.parametrize(
    ("operator", "gpu", "microseconds", "rate"),
    [
        ("block_scaled_gemm", "h100-sxm", 69.45, "fp8"),  # 2³⁷ FLOPs at 1,979 TFLOP/s
        ("block_scaled_gemm", "b200", 30.54, "fp8"),
        ("block_scaled_gemm", "a100-80gb", 440.5, "bfloat16"),
        ("w4a16_gemm", "h100-sxm", 138.97, "bfloat16"),
        ("w4a16_gemm", "b200", 61.08, "bfloat16"),
    ],
)
def test_a_product_runs_at_the_rate_of_its_wider_operand(operator, gpu, microseconds, rate):
    sizes = dict.fromkeys(("tokens", "in_features", "out_features"), 4096)
    call = solved("roofline", operator=operator, gpu=gpu, roofs="sheet", **sizes)
    assert (call.floor * 1e6, call.roofs.dtype) == (pytest.approx(microseconds, rel=1e-3), rate)


@pytest.mark.parametrize("operator", ["block_scaled_gemm", "moe_layer_fp8", "attention_fp8", "w4a16_gemm", "lm_head"])
@pytest.mark.parametrize("key", [key for key, gpu in gpus().items() if gpu.kind])
def test_the_calculator_and_a_runner_have_one_rate_for_an_operator(operator, key):
    hardware, spec = KNOWN_GPUS[gpus()[key].kind], operators.spec(operator)
    in_16_bits = solved("roofline", gpu=key).roofs.roofline
    call = solved("roofline", operator=operator, gpu=key, tokens=4096)
    served = ServedCall(spec, Case("", call.dims, "bfloat16", request_tokens=2**20), 1)
    assert served.floor(in_16_bits, hardware) == (pytest.approx(call.floor, rel=0.02), call.bound)  # Sheets round.
    is_in_fp8 = "float8_e4m3fn" in spec.own_dtypes.values() and key != "a100-80gb"
    assert call.roofs.dtype == ("fp8" if is_in_fp8 else "bfloat16")


def test_measured_roofs_raise_the_measured_rate_for_fp8(client):
    page = words(client.get("/calculators/roofline/?operator=block_scaled_gemm"))
    assert "1.62 PFLOP/s in fp8 2× the bfloat16 rate measured on an NVIDIA H100" in page  # 2 × 808


def test_a_fusions_products_can_be_in_fp8():
    given = {"gflop": 1979, "roofs": "sheet", "calls": 1}
    assert solved("fusion", **given, operands="fp8").after == pytest.approx(1e-3)
    assert solved("fusion", **given).after == pytest.approx(2e-3, rel=1e-3)


def test_the_lm_head_and_attention_of_an_fp8_model_multiply_in_16_bits():
    answer = solved("model", weights="fp8", roofs="sheet", batch=4096, context=1)
    wide, narrow = 4096 * 151_936 + 36 * 2 * 32 * 128, 36 * 4096 * (2 * 4096 + 2 * 1024 + 3 * 12_288)
    assert answer.floor == (pytest.approx(2 * 4096 * (wide / 989e12 + narrow / 1979e12)), "compute")


@pytest.mark.parametrize("gpu", gpus().values(), ids=gpus())
def test_a_cards_article_gives_its_narrow_rates_or_says_that_it_has_none(gpu):
    for name in ("fp8", "fp4"):
        (row,) = re.findall(rf"\| Dense [^|]*{name.upper()}.*", catalog.articles()[gpu.family].markdown)
        assert (f"{gpu.tflops[name]:,.0f}" if name in gpu.tflops else "None") in row


def test_each_roof_says_where_it_comes_from(client):
    page = words(client.get("/calculators/roofline/?dtype=float32"))
    assert "3.04 TB/s measured on an NVIDIA H100" in page
    assert "67 TFLOP/s in float32 data sheet" in page
    page = words(client.get("/calculators/roofline/?operator=block_scaled_gemm&gpu=a100-80gb"))
    assert "312 TFLOP/s in bfloat16 data sheet; it has no FP8 tensor cores" in page
    assert "4,500 TFLOP/s in fp8; 9,000 TFLOP/s in fp4." in words(client.get("/calculators/roofline/?gpu=b200"))
    assert "borrowed from an NVIDIA H100" in words(client.get("/calculators/roofline/?gpu=l4"))


def test_a_measured_time_is_held_against_the_floor(client):
    assert "2.00× the floor" in words(client.get("/calculators/roofline/?time_us=2.14"))
    assert "below the floor. The data fit the L2" in words(client.get("/calculators/roofline/?time_us=0.5"))


@pytest.mark.parametrize("operator", dict(RooflineForm.base_fields["operator"].choices))
def test_every_served_shape_has_a_roofline(client, operator):
    page = client.get("/calculators/roofline/", {"operator": operator})
    assert "takes at least" in words(page)
    for preset in page.context["presets"]:
        assert solved("roofline", **preset.query).dims == preset.shape.dims


@pytest.mark.parametrize(
    ("gpu", "threads", "registers", "shared_kib", "blocks", "limits", "spilled"),
    [
        ("h100-sxm", 256, 32, 0, 8, ["registers", "threads"], 0),
        ("h100-sxm", 256, 33, 0, 6, ["registers"], 0),  # 33 costs 40: 12 warps in each partition.
        ("h100-sxm", 64, 48, 0, 20, ["registers"], 0),  # 10 warps a partition; the whole file would hold 21 blocks.
        ("h100-sxm", 128, 32, 114, 1, ["shared memory"], 0),  # The reserved KiB keeps a second block out.
        ("h100-sxm", 128, 32, 227, 1, ["shared memory"], 0),
        ("h100-sxm", 128, 32, 227.01, 0, ["shared memory"], 0),
        ("h100-sxm", 128, 300, 0, 2, ["registers"], 45),
        ("h100-sxm", 1024, 100, 0, 1, ["registers"], 36),  # 65,536 / 1024 = 64
        ("l4", 32, 16, 0, 24, ["block slots"], 0),
        ("mi300x", 256, 170, 0, 2, ["registers"], 0),  # 512 / 176 waves on each of four SIMDs
    ],
)
def test_occupancy(gpu, threads, registers, shared_kib, blocks, limits, spilled):
    held = occupancy(gpus()[gpu], threads, registers, shared_kib)
    assert (held.blocks, held.limits, held.spilled) == (blocks, limits, spilled)


def test_a_fusion_pays_until_its_registers_cost_more_than_its_traffic_saves():
    given = {"gpu": "l4", "before_mb": 300, "after_mb": 180, "calls": 10, "step_ms": 100}  # 1 ms, against 0.6 ms
    lean, heavy = solved("fusion", **given, registers=64), solved("fusion", **given, registers=128)
    assert (lean.before, lean.after, lean.break_even) == pytest.approx((1e-3, 0.6e-3, 0.3))
    assert lean.ceiling.gain == pytest.approx(100 / 96)
    assert heavy.after == pytest.approx(0.9e-3)  # 16 of 48 warps reach two thirds of the bandwidth.
    assert heavy.pays
    assert not solved("fusion", **given, registers=129).pays


def test_a_small_fusion_saves_only_launches():
    fusion = solved("fusion", kernels=6, before_mb=0.4, after_mb=0.1, launch_us=2)
    assert (fusion.before, fusion.after) == pytest.approx((12e-6, 2e-6))


def test_spills_and_a_block_that_does_not_fit_are_told(client):
    page = words(client.get("/calculators/fusion/?registers=265&blocks=1000"))  # 10 × 8 bytes × 256,000 threads
    assert "spills 10 registers, which adds 20.5 MB" in page
    assert "It does not launch" in words(client.get("/calculators/fusion/?gpu=l4&shared_kib=100"))


@pytest.mark.parametrize("name", FORMS)
def test_the_link_reproduces_the_answer(client, name):
    page = client.get(f"/calculators/{name}/?margin=2%25&gpu=b200")
    assert client.get(page.context["link"]).context["answer"] == page.context["answer"]
    assert f"/calculators/{name}/" in client.get("/calculators/").text


@pytest.mark.parametrize("name", FORMS)
def test_what_is_no_number_gets_a_message_beside_its_field(client, name):
    fields = FORMS[name]({}).fields
    for value in ("nan", "inf", "-1", "1e400", "9" * 5000, "1,5", "%", "\0", "<b>"):
        page = client.get(f"/calculators/{name}/", dict.fromkeys(fields, value))
        assert "There is no answer yet" in words(page)
        assert page.context["form"].errors.keys() == fields.keys()
        assert '"<b>' not in page.text


@pytest.mark.parametrize("name", FORMS)
def test_the_ends_of_every_range_give_a_finite_answer_or_a_message(client, name):
    numbers = {key: field for key, field in FORMS[name]({}).fields.items() if isinstance(field, Number)}
    ends = [{key: getattr(field, end) for key, field in numbers.items()} for end in ("least", "most")]
    alone = ({key: end} for key, each in numbers.items() for end in {each.least, each.most, 0} - {each.initial})
    for given in [*ends, *alone]:
        page = client.get(f"/calculators/{name}/", given)
        assert ("answer" in page.context) != bool(page.context["form"].errors)
        assert not re.search(r"\b(nan|inf)\b", page.text), given


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("ceiling/?share=13", "as 13% or as 0.13"),
        ("roofline/?operator=all_reduce", "The interconnect bounds a collective"),
        ("roofline/?operator=rope&kv_heads=5", "a multiple of kv_heads, 5"),
        ("roofline/?operator=attention_decode&request_tokens=999", "cannot be above context, 255"),
        ("fusion/?step_ms=1", "These calls alone take at least 3.98 ms"),
        ("model/?window_layers=4", "need its size"),
        ("model/?kv_rank=512", "Latent attention needs this size"),
        ("model/?state_layers=30&window_layers=7&window=8", "only 6 layers with attention"),
    ],
)
def test_inputs_that_cannot_be_are_explained(client, address, message):
    assert message in words(client.get(f"/calculators/{address}"))


def test_a_plot_places_marks_on_both_kinds_of_axis():
    axes = Axis("x", "{:g}".format), Axis("y", "{:g}".format, is_log=False)
    drawn = plot(*axes, {"line": [(1, 0), (100, 10)]}, {"middle": (10, 5)})
    assert (drawn.lines["line"], drawn.marks["middle"]) == ("84.0,236.0 376.0,12.0", (230, 124))
    assert [label for _, label in drawn.x_ticks] == ["1", "10", "100"]


def test_choosing_another_operator_keeps_what_was_typed_but_not_the_defaults_of_the_last(client):
    typed = {"tokens": "77", "dtype": "float16", "time_us": "9"}
    sent = RooflineForm({"operator": "lm_head"}).data | typed | {"shape_of": "lm_head"}
    shown = client.get("/calculators/roofline/", sent | {"operator": "rms_norm"}).context["form"].data
    assert shown == RooflineForm({"operator": "rms_norm"} | typed).data
