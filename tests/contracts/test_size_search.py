"""The cases that the search over sizes plans for a GPU, and the stretching of a small call into a huge one."""

from dataclasses import replace
from random import Random

import pytest
import torch

from kernels import cases, operators, products, size_budget
from kernels.cases import Case
from kernels.contract import outputs_of
from kernels.envelope import LAYOUTS, Envelope
from kernels.manifest import ManifestError
from kernels.planner import Planner
from kernels.size_budget import CONTROLS
from kernels.size_search import SizeSearch
from kernels.stretch import Stretch, sample
from kernels.targets import TARGETS
from tests import fusions
from tests.kernels import example

ON_A_GPU = [name for name in (*operators.names(), *fusions.SAMPLE) if not operators.spec(name).transport]


def search_of(name, budget=size_budget.GPU, seed=0, **dims):
    spec = operators.spec(name)
    target = next(each for each in TARGETS.values() if each.hardware.is_gpu and spec.served(each))
    envelope = Envelope(dtypes=["float32"], layouts=LAYOUTS, hardware=["sm_90"], dims=dims)
    return SizeSearch(Planner(spec, envelope, replace(target, dtype="float32"), cases.GPU, seed), budget)


def planned(name, **options):
    return [probe.case for probe in search_of(name, **options).probes()]


def wrapping(spec):
    """A fusion's later parts may keep a weight from being stretched. Its checked range then ends sooner."""
    stretched = (*spec.size_domain.repeated, *spec.size_domain.spread)
    return [each for each in products.searched(spec) if "+" not in spec.name or each.dims[0] in stretched]


@pytest.mark.parametrize("name", ON_A_GPU)
def test_every_size_reaches_the_engines_largest_and_every_tensor_passes_each_wrap(name):
    spec, found = operators.spec(name), planned(name)
    furthest = {dim: axis.most for dim, axis in spec.axes.items() if axis.most > axis.largest} | spec.size_domain.counts
    for dim, most in furthest.items():
        assert most <= max(case.sizes.get(dim, 0) for case in found), dim
    for product in wrapping(spec):
        elements = [product.elements(case.dims) for case in found]
        assert any(2**31 < each < 2**32 for each in elements), product
        assert max(elements) > 2**32, product


@pytest.mark.parametrize("name", ON_A_GPU)
def test_the_cases_of_an_envelope_for_one_model_lie_inside_it(name):
    served = search_of(name).planner.served()[0].dims
    limits = {dim: {"one_of": [size]} for dim, size in served.items() if dim not in ("tokens", "requests", "context")}
    search = search_of(name, **limits, tokens={"max": 10_000, "multiple_of": min(served["tokens"], 8)})
    assert all(probe.case.is_inside(search.planner.envelope) for probe in search.probes())
    assert max(probe.case.dims["tokens"] for probe in search.probes()) == 10_000


@pytest.mark.parametrize("name", ON_A_GPU)
def test_every_dtype_of_the_envelope_is_taken_as_far_as_the_targets(name):
    search, dtypes = search_of(name), ["float32", "float16", "bfloat16"]
    envelope = search.planner.envelope.model_copy(update={"dtypes": dtypes})
    search = SizeSearch(replace(search.planner, envelope=envelope), replace(search.budget, draws=0))
    found, spec = [probe.case for probe in search.probes()], search.planner.spec
    for dtype in dtypes:
        own = [case for case in found if case.dtype == dtype]
        for dim, axis in spec.axes.items():
            assert max(case.sizes[dim] for case in own) >= max(axis.most, axis.largest), (dtype, dim)
        for product in wrapping(spec):
            assert max(product.elements(case.dims) for case in own) > 2**32, (dtype, product)


def test_a_million_tokens_of_context_are_reached_with_a_models_own_heads():
    heads = {"q_heads": {"one_of": [32]}, "kv_heads": {"one_of": [8]}, "head_dim": {"one_of": [128]}}
    for name in ("attention", "attention_decode", "attention_prefill"):
        assert 2**20 in [case.dims["context"] for case in planned(name, **heads) if case.name == "the largest context"]


def test_with_any_seed_several_sizes_span_many_tiles_and_end_in_a_part_of_one():
    def is_awkward(size, tile):
        return size > tile and size % tile

    paged = [case.dims for case in planned("attention_decode") if case.name != "drawn sizes"]
    assert any(is_awkward(dims["block_size"], 64) and dims["context"] > dims["block_size"] for dims in paged)
    dense = [case.dims for case in planned("qkv_projection", tokens={"max": 4096}) if case.name != "drawn sizes"]
    assert any(is_awkward(-(-dims["tokens"] // 16), 8) and is_awkward(dims["out_features"], 128) for dims in dense)


def test_only_the_drawn_cases_depend_on_the_seed():
    one, other = ({str(case) for case in planned("gated_mlp", seed=seed)} for seed in (1, 2))
    assert {case.partition(" (")[0] for case in one ^ other} == {"drawn sizes"}


@pytest.mark.parametrize("name", [name for name in operators.names() if name in ON_A_GPU])
def test_the_sampled_outputs_of_a_stretched_call_are_those_of_its_core(name):
    """Scaled down, so that plain PyTorch can be given the whole call."""
    contract = operators.contract(name)
    spec, budget = contract.spec, replace(size_budget.CONTROLS, flops=2**24)
    for case in [case for case in planned(name, budget=budget) if case.name.startswith("a large")][:3]:
        core = contract.inputs(case.inner, 0, "cpu")
        stretch = Stretch(spec, case, core)
        huge = {name: each.new_zeros(stretch.shape(name)) for name, each in core.items()}
        for each in huge.items():
            stretch.write(*each)
        small, large = (outputs_of(spec, contract.plain(*contract.arguments(case, x)), x) for x in (core, huge))
        for rows in stretch.samples(Random(0)):
            for expected, got, dims in zip(small, large, spec.size_domain.outputs, strict=True):
                torch.testing.assert_close(sample(got.float(), dims, rows), expected.float(), atol=1e-4, rtol=1e-4)


def test_the_samples_hold_both_ends_and_each_boundary_and_otherwise_follow_the_seed():
    contract, tokens = operators.contract("rms_norm"), 2**20 + 70
    case = Case("", {"tokens": tokens, "hidden": 4096}, "float16", core={"tokens": 61})
    stretch = Stretch(contract.spec, case, contract.inputs(case.inner, 0, "cpu"))
    one, other = ({row for rows in stretch.samples(Random(seed)) for row in rows["tokens"]} for seed in (1, 2))
    boundaries = {2**exponent // 4096 + side for exponent in (30, 31, 32) for side in (-1, 0)}
    assert {0, tokens - 1, *boundaries} <= one & other
    assert len(one - other) > 30


@pytest.mark.parametrize("limit", ["{ one_of = [8] }", "{ max = 2 }"])
def test_a_count_may_only_have_a_maximum_that_admits_the_usual_cases(limit):
    with pytest.raises(ManifestError, match="may only have a max, of at least 3"):
        _ = example("moe_router/triton", ("[envelope.dims]", f"[envelope.dims]\nk = {limit}")).manifest


def test_far_requests_have_states_that_differ_at_every_power_of_two():
    manifest = example("gated_delta_prefill/triton").manifest
    planner = Planner(manifest.spec, manifest.envelope, TARGETS[manifest.claim.target], cases.GPU, 0)
    repeated = [
        each.case
        for each in SizeSearch(planner, CONTROLS).probes()
        if each.case.dims["requests"] > 8 and "×" in each.case.name
    ]
    assert {case.core["requests"].bit_count() > 1 for case in repeated} == {True}
