"""A definition's own reference is called through its generated adapter, and held to Headroom's contract.

Set HEADROOM_TEST_FLASHINFER_TRACE to a checkout of the published data set to try all of its definitions too.
"""

import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from benchmarks.import_coverage import loaded, with_workloads
from kernels import cases, imports, operators, target_file
from kernels.imports.draft import NOTES
from kernels.manifest import ManifestError, parse_manifest
from kernels.planner import Planner
from kernels.submission import SubmissionError
from kernels.targets import TARGETS
from runner.child.memory import GuardedInputs
from runner.child.tracer import Tracer
from runner.correctness.checker import Checker
from runner.correctness.oracle import Oracle
from tests import flashinfer_definitions as made
from tests.flashinfer_definitions import solved
from tests.import_formats import edited

DATA_SET = os.environ.get("HEADROOM_TEST_FLASHINFER_TRACE", "")
PUBLISHED = sorted(Path(DATA_SET).glob("definitions/*/*.json")) if DATA_SET else []
VLLM = "qwen3-8b-vllm-h100"
QWEN = (32, 8, 128)


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    torch.set_num_threads(1)


def target_of(submission):
    brought = submission.files.get(target_file.IN_SUBMISSION)
    return target_file.target_of(brought) if brought else TARGETS[submission.manifest.claim.target]


def check_against_contract(submission, most_elements=2**18):
    """Also checks that the adapter only moves data, and reads no tensor on the host unless the solution does."""
    manifest, target = submission.manifest, target_of(submission)
    contract = operators.contract(manifest.operator, manifest.envelope.variants)
    planner, oracle = Planner(contract.spec, manifest.envelope, target, cases.CPU, 0), Oracle(contract, "cpu", 0)
    planned = [*planner.boundaries(contract.edge_sizes(target)), *planner.numerics(contract.hard), *planner.served()]
    planned = [replace(case, scalars={**case.scalars, **manifest.envelope.scalars}) for case in planned]
    planned = [case for case in planned if case.is_inside(manifest.envelope) and "far" not in str(case.arrangements)]
    chosen = [case for case in planned if contract.spec.elements(case.dims) <= most_elements] or planned[:1]
    chosen = [case for case in chosen if case.dims.get("requests", 0) < 64 and case.dims["tokens"] < 300]
    with loaded(submission) as module:
        entry, tracer = module("headroom_entry"), Tracer(contract.spec, lambda name: True)
        solution = entry.run

        def launched(*args, **kwargs):
            with tracer.launch("the solution", is_authored=True):
                return solution(*args, **kwargs)

        entry.run = launched
        for case in {(case.name, str(case.scalars)): case for case in chosen}.values():
            inputs = GuardedInputs(case, oracle.inputs(case), "cpu")
            inputs.fill(oracle.inputs(case))
            with tracer.call(inputs.tensors) as trace:
                result = entry.entry(*contract.arguments(case, inputs.tensors))
            Checker(oracle, manifest.envelope).check_values(case, result if isinstance(result, tuple) else [result])
            assert not trace.library_calls or hasattr(entry, "headroom_sum"), case
    return len(chosen)


@pytest.mark.parametrize(
    ("definition", "target", "operator"),
    [
        (made.norm(96, 1e-5), None, "rms_norm"),
        (made.norm(96, adds=True, dtype="float16"), None, "add_rms_norm"),
        (made.norm(96, adds=True, returns_sum=True), None, "add_rms_norm"),
        (made.product(136, 72), None, "lm_head"),
        (made.rope(), None, "rope"),
        (made.ragged(), None, "attention_prefill"),
        (made.paged(1), None, "attention_decode"),
        (made.paged(16), None, "attention_decode"),
        (made.paged(64), None, "attention_decode"),
        (made.paged(1, heads=QWEN), VLLM, "attention_decode"),
        (made.paged(1, is_prefill=True), None, "attention_prefill"),
        (made.paged(64, is_prefill=True), None, "attention_prefill"),
        (made.paged(64, is_prefill=True, lasts="N"), None, "attention_prefill"),
        (made.paged(1, is_prefill=True, heads=QWEN), VLLM, "attention"),
        (made.paged(1, is_latent=True), None, "mla_decode"),
    ],
)
def test_a_reference_meets_the_contract_through_its_adapter(definition, target, operator):
    submission = imports.convert(solved(definition), target=target, may_add_target=True)
    assert (submission.manifest.operator, submission.manifest.reference) == (operator, None)
    submission.manifest.check_serves(target_of(submission))
    assert check_against_contract(submission) > 10


@pytest.mark.parametrize("page", [1, 64])
@pytest.mark.parametrize("is_prefill", [False, True])
def test_an_adapter_reads_no_tensor_so_that_a_graph_can_capture_it(page, is_prefill):
    submission = imports.convert(solved(made.paged(page, is_prefill=is_prefill)), may_add_target=True)
    manifest = submission.manifest
    contract = operators.contract(manifest.operator, manifest.envelope.variants)
    case = Planner(contract.spec, manifest.envelope, target_of(submission), cases.CPU, 0).served()[0]
    without_values = {name: each.to("meta") for name, each in contract.inputs(case, 0, "cpu").items()}
    with loaded(submission) as module:
        module("headroom_entry").run = lambda q, *rest: torch.empty_like(q)
        assert module("headroom_entry").entry(*contract.arguments(case, without_values)).is_meta


def test_a_solution_that_waits_is_told_so_and_gets_no_spare_pages():
    definition = made.paged(64, is_prefill=True)
    checking = "assert len(kv_indices) == kv_indptr[-1].item()\n    out = "
    files = solved(definition | {"reference": definition["reference"].replace("out = ", checking, 1)})
    submission = imports.convert(files, may_add_target=True)
    assert "Line 19 of solution/main.py seems to wait for the GPU" in submission.files[NOTES]
    check_against_contract(submission)


@pytest.mark.parametrize(
    ("definition", "operator", "target"),
    [
        (made.norm(4096), "rms_norm", VLLM),
        (made.norm(2880, 1e-5, adds=True), "add_rms_norm", "gpt-oss-20b-vllm-h100"),
        (made.product(6144, 4096, "bfloat16"), "qkv_projection", VLLM),
        (made.product(2048, 4096, "bfloat16"), "output_projection", "qwen3-30b-a3b-vllm-h100"),
        (made.paged(1, heads=QWEN), "attention_decode", "qwen3-8b-h100"),
    ],
)
def test_a_built_in_target_that_makes_the_call_is_chosen(definition, operator, target):
    submission = imports.convert(solved(definition))
    assert (submission.manifest.operator, submission.manifest.claim.target) == (operator, target)
    assert target_file.IN_SUBMISSION not in submission.files


def changed(definition, old, new):
    assert old in definition["reference"]
    return definition | {"reference": definition["reference"].replace(old, new)}


@pytest.mark.parametrize(
    "definition",
    [
        changed(made.norm(), "weight.float()", "(1 + weight.float())"),
        changed(made.norm(), "torch.sqrt(EPS + ", "EPS * torch.sqrt("),
        changed(made.norm(), "dim=1", "dim=0"),
        changed(made.norm(), "    return", "    wide -= wide.mean()\n    return"),
        changed(made.product(4096, 4096), "torch.nn.functional.linear", "torch.matmul"),
        changed(made.rope(), "torch.cat", "torch.stack"),
        changed(made.ragged(), ".tril(len(k) - len(q))", ""),
        changed(made.paged(1), "* scale", ".tanh() * scale"),
        changed(made.paged(1), "len(k) - len(q))", "len(k) - len(q)).triu(-WINDOW)"),
    ],
)
def test_another_formula_keeps_its_own_reference_whatever_its_name(definition):
    submission = imports.convert(
        solved(definition | {"name": "rmsnorm_h4096", "op_type": "rmsnorm"}), may_add_target=True
    )
    assert submission.manifest.reference
    assert "none of Headroom's operators has this signature and formula" in submission.files[NOTES]


@pytest.mark.parametrize(
    ("files", "options", "words"),
    [
        (solved(made.norm(4096, 1e-5)), {}, "no built-in target calls rms_norm with these sizes in bfloat16"),
        (solved(made.norm(96)), {"target": VLLM, "may_add_target": True}, f"{VLLM} does not call rms_norm"),
        (solved(made.paged(64, is_latent=True)), {"may_add_target": True}, "vLLM's cache in pages of 64 tokens"),
        (
            edited(solved(made.norm(adds=True)), '"content": "', '"content": "source = \'__global__\'\\n'),
            {},
            "also returns the sum",
        ),
    ],
)
def test_the_cause_is_given_where_an_operator_is_recognised_and_not_used(files, options, words):
    submission = imports.convert(files, **options)
    assert submission.manifest.reference
    assert words in submission.files[NOTES]


def check_own_inputs(submission, most_elements=2**24):
    """The reference must answer for drawn inputs, which meet the definition's own assertions."""
    shapes = submission.manifest.reference.shapes
    dtype, answered = getattr(torch, submission.manifest.envelope.dtypes[0]), 0
    small = dict.fromkeys(shapes[0], 3)
    with loaded(submission) as module:
        generated = module("headroom_reference")
        for sizes in (small, *({**small, dim: size} for dim in small for size in (1, 70))):
            with torch.device("meta"):
                described = generated.inputs(dtype, **sizes)
            if sum(each.numel() for each in described if torch.is_tensor(each)) <= most_elements:
                inputs = generated.inputs(dtype, **sizes)
                assert [getattr(each, "shape", each) for each in inputs] == [getattr(x, "shape", x) for x in described]
                with suppress(ValueError):  # A constraint on the axes leaves these sizes out.
                    result = generated.reference(*inputs)
                    assert not any(each.isnan().any() for each in (result if isinstance(result, tuple) else [result]))
                    answered += 1
    return answered


@pytest.mark.parametrize(
    "definition",
    [
        made.paged(1),
        made.paged(64),
        made.paged(1, is_prefill=True, is_latent=True),
        made.paged(64, is_prefill=True),
        made.paged(64, is_prefill=True, lasts="N"),
        made.ragged(),
        made.rope(),
        made.sampler(),
    ],
)
def test_an_operator_of_its_own_draws_valid_indices_at_any_sizes(definition):
    submission = imports.convert(solved(definition), own_operator=True)
    assert check_own_inputs(submission) == 1 + 2 * len(submission.manifest.reference.shapes[0])


@pytest.mark.slow
@pytest.mark.parametrize("path", PUBLISHED, ids=lambda path: path.stem)
def test_a_published_definition(path):
    if "indexer" in path.stem:
        with pytest.raises(SubmissionError, match="packed bytes"):
            imports.convert(with_workloads(path))
        return
    submission = imports.convert(with_workloads(path), may_add_target=True)
    if path.parent.name == "gemm":  # Its reference takes any sizes, and a CPU would need minutes for the real ones.
        assert not submission.manifest.reference
        definition = json.loads(path.read_text())
        for axis in "NK":
            definition["axes"][axis]["value"] = max(definition["axes"][axis]["value"] // 64, 64)
        submission = imports.convert(solved(definition), may_add_target=True)
    if not submission.manifest.reference:
        assert check_against_contract(submission, 2**21) > 10
    elif not check_own_inputs(submission):
        assert path.parent.name == "moe"
        pytest.skip("its weights are too large for a CPU")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("eps = 1e-06", "eps = 1e-05", "is 1e-05, and Qwen3-8B uses 1e-06"),
        ("eps = 1e-06", "eps = 0", "must be above 0"),
        ("eps = 1e-06", "scale = 0.5", "rms_norm allows eps, not 'scale'"),
    ],
)
def test_an_envelope_can_fix_only_the_models_own_eps(old, new, words):
    text = imports.convert(solved(made.norm())).files["kernel.toml"]
    with pytest.raises(ManifestError, match=words):
        parse_manifest(text.replace(old, new)).check_serves(TARGETS[VLLM])


def test_a_router_is_not_held_to_one_way_of_breaking_ties():
    reference = "def run(routing_logits): return routing_logits.topk(8).indices.sum(-1)"
    definition = made.definition(reference, {"routing_logits": "T E"}, {"chosen": "T:int64"}, E=384)
    with loaded(imports.convert(solved(definition))) as module:
        generated = module("headroom_reference")
        [logits] = generated.inputs(torch.bfloat16, t=4096)
        assert generated.reference(0.61 * logits.abs()).shape == (4096,)
        with pytest.raises(ValueError, match="experts tie"):
            generated.reference(0 * logits)


def test_pages_past_32_bits_of_elements_reach_the_solution_as_they_are():
    blocks, given = 2**24, []
    cache = torch.empty(blocks, 6, 2, 32, dtype=torch.bfloat16, device="meta")
    table, lengths = torch.tensor([[blocks - 1, 5], [2**23, -1]]).int(), torch.tensor([8, 2]).int()
    with loaded(imports.convert(solved(made.paged(1)), may_add_target=True)) as module:
        module("headroom_entry").run = lambda *arguments: given.extend(arguments) or arguments[0]
        module("headroom_entry").entry(cache.new_empty(2, 4, 32), cache, cache, table, lengths, 0.1)
    _, k_cache, _, starts, pages, _ = given
    assert (starts.tolist(), len(k_cache)) == ([0, 8, 10], 6 * blocks)
    assert pages[:10].tolist() == [*range(6 * blocks - 6, 6 * blocks), 30, 31, 6 * 2**23, 6 * 2**23 + 1]
