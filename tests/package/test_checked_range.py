"""A wheel gives a kernel no call that is larger than it was checked at."""

import gzip
import json
import re
from dataclasses import replace

import pytest
import torch

from kernels import operators
from kernels.cases import Case
from kernels.checked import CheckedRange
from kernels.first_checks import first_range
from kernels.heads import Checks, Head
from kernels.submission import Submission
from kernels.targets import TARGETS, load_target
from portal.bundles import samples
from runner.engine.transformers.package import InstalledWheel
from runner.export.wheel import package_of
from tests import fusions
from tests.kernels import example, in_pytorch, installed

TINY = TARGETS["tiny-cpu"]
SEATED = [name for name in (*operators.names(), *fusions.SAMPLE) if not operators.spec(name).transport]


def idle(operator, **envelope):
    return in_pytorch(operator, {"kernel.py": "def kernel(*args): return 'ran'"}, "kernel", **envelope)


def arguments(operator, **dims):
    contract = operators.contract(operator)
    spec = contract.spec
    case = Case("", {dim: axis.small for dim, axis in spec.axes.items()} | dims, "float32")
    given = contract.inputs(case, 0, "cpu") | {name: values[0] for name, values in spec.scalars.items()}
    return [given.get(name, torch.float32) for name in spec.arguments]


def seats_of(operator, **checked):
    return installed(TINY, idle(operator, layouts=["strided"]), checked=CheckedRange(**checked)).seats()


@pytest.fixture(scope="module")
def every_kernel():
    return dict(zip(SEATED, installed(TINY, *map(idle, SEATED)).kernels, strict=True))


@pytest.mark.parametrize("operator", SEATED)
def test_the_dispatcher_sees_every_size_of_every_operator(every_kernel, operator):
    spec, args, kernel = operators.spec(operator), arguments(operator), every_kernel[operator]
    for name in (*spec.dims, *spec.at_most, *["positions"] * ("cos_sin" in spec.arguments)):
        limited = replace(kernel)
        limited.checked = kernel.checked._replace(sizes={name: 1})
        assert f"checked up to {name} = 1," in limited.function_for(args, limited.variants).text
    assert callable(kernel.function_for(args, kernel.variants))


@torch.no_grad()
@pytest.mark.parametrize(
    ("operator", "checked", "inside", "past"),
    [
        ("rms_norm", {"sizes": {"tokens": 6}}, {"tokens": 6}, {"tokens": 7}),
        ("lm_head", {"products": {"tokens*vocab": 240}}, {"tokens": 4, "vocab": 60}, {"tokens": 5, "vocab": 60}),
        ("moe_grouped_gemm", {"extents": {"weight": 3 * 40 * 72}}, {"experts": 3}, {"experts": 4}),
    ],
)
def test_a_larger_call_falls_back_and_is_counted(operator, checked, inside, past):
    seats = seats_of(operator, **checked)
    assert seats.try_call(operator, *arguments(operator, **inside)) == "ran"
    with pytest.warns(UserWarning, match="falls back: it was checked up to"):
        assert seats.try_call(operator, *arguments(operator, **past)) is None
    assert (seats.calls[operator], seats.fallbacks[operator]) == (1, 1)


@torch.no_grad()
def test_a_scalar_a_stride_and_a_tables_width_count_though_the_call_is_otherwise_the_same():
    logits, seats = torch.zeros(2, 64), seats_of("topk", sizes={"k": 16}, extents={"logits": 128})
    assert [seats.takes("topk", logits, k) for k in (16, 17, 16)] == [True, False, True]
    assert not seats.takes("topk", torch.zeros(2, 65)[:, :64], 16)
    q, keys, values, table, lengths, scale = arguments("attention_decode")
    seats = seats_of("attention_decode", sizes={"context": table.shape[1] * keys.shape[1]})
    assert seats.takes("attention_decode", q, keys, values, table, lengths, scale)
    assert not seats.takes("attention_decode", q, keys, values, table.repeat(1, 2), lengths, scale)


def test_an_earlier_kernel_that_was_checked_further_takes_the_call():
    earlier = in_pytorch("topk", {"kernel.py": "def topk(*args): return 'earlier'"})
    seats = installed(TINY, earlier, idle("topk"), checked=CheckedRange(sizes={"k": 4})).seats()
    assert [seats.try_call("topk", torch.zeros(2, 64), k) for k in (4, 5)] == ["ran", "earlier"]


def test_a_new_range_makes_a_new_version_of_the_wheel():
    kernel, first = example("rms_norm/c"), Head.first(TINY)
    heads = [first.accepting(kernel, Checks(range=CheckedRange(sizes={"tokens": most}))) for most in (8, 9)]
    assert len({package_of(head).version for head in (*heads, first.accepting(kernel))}) == 3


def test_a_wheel_that_is_imported_already_can_still_be_given_its_range(tmp_path):
    """A runner starts vLLM's imports while the checks run."""
    kernel, first = idle("topk"), Head.first(replace(TINY, name="early"))
    package_of(first.accepting(kernel)).install(tmp_path)
    seats = InstalledWheel(tmp_path, "head_early").seats()
    package_of(first.accepting(kernel, Checks(range=CheckedRange(sizes={"k": 60})))).install_ranges(tmp_path)
    assert [seats.takes("topk", torch.zeros(2, 64), k) for k in (60, 61)] == [True, False]


def test_a_head_from_before_ranges_serves_as_far_as_the_checks_then_reached():
    kernels = [example(name).files for name in ("moe_router/triton", "kv_cache_append/triton-32-bit-pages")]
    stored = json.loads(Head(target=TARGETS["qwen3-30b-a3b-h100"], kernels=kernels).model_dump_json(exclude={"checks"}))
    router, cache = package_of(Head.model_validate(stored)).ranges
    assert (router.sizes["k"], cache.extents["k_cache"]) == (8, 2**31)
    attention = idle("attention_decode", dtypes=["bfloat16"]).manifest
    contexts = [
        first_range(attention, TARGETS[name]).sizes["context"] for name in ("qwen3-8b-h100", "qwen3-8b-vllm-h100")
    ]
    assert contexts == [2**13 + 1, 2**17]


def test_that_reach_is_what_the_sample_historys_own_cases_show():
    bundle = json.loads(gzip.decompress((samples.FOLDER / "samples.json.gz").read_bytes()))  # Judged by version 1.
    reviews, targets = bundle["reviews"], {each["name"]: load_target(each["definition"]) for each in bundle["targets"]}
    compared = 0
    for revision in (each for review in reviews for each in review["revisions"] if each["decisions"]):
        manifest = Submission(revision["files"]).manifest
        records = [each["data"] for job in revision["jobs"] for one in job["attempts"] for each in one["results"]]
        records = [each for each in records if each["status"] == "pass" and each["environment"]["hardware"] == "h100"]
        rows = [
            row for each in records for table in each["tables"] if table["title"] == "Cases" for row in table["rows"]
        ]
        cases = [{dim: int(size) for dim, size in re.findall(r"(\w+)=(\d+)[,)]", case)} for case, _ in rows]
        inside = [dims for dims in cases if manifest.envelope.covers(dims, manifest.envelope.dtypes[0])]
        if "controls" in [each["rung"] for each in records]:
            derived = first_range(manifest, targets[manifest.claim.target]).sizes
            assert {dim: derived[dim] for dim in manifest.spec.dims} == {
                dim: max(dims[dim] for dims in inside) for dim in manifest.spec.dims
            }, manifest.title
            compared += 1
    assert compared >= 5
