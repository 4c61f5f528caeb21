"""The manifest of a change, and how its kernels get into a head's wheel."""

import json
import tomllib
from pathlib import Path

import pytest
import tomli_w

from benchmarks import decode
from kernels.checked import CheckedRange
from kernels.heads import Checks, Head
from kernels.manifest import ManifestError
from kernels.patches import parse_any_manifest
from kernels.submission import Submission, needs_nvcc
from kernels.targets import TARGETS
from runner.cli.parameters import read_head
from runner.export.wheel import package_of
from tests.kernels import as_one_change, example

TINY = TARGETS["tiny-vllm-cpu"]
CHANGE = as_one_change(example("rms_norm/c"), example("silu_mul/c"), target=TINY.name)
HEADS = sorted((Path(decode.__file__).parents[1] / "heads").glob("*.json"))


def edited(change):
    tables = tomllib.loads(CHANGE.files["kernel.toml"])
    change(tables)
    return Submission({**CHANGE.files, "kernel.toml": tomli_w.dumps(tables)})


def test_each_kernel_is_a_submission_with_the_changes_claim_and_files():
    first, second = CHANGE.parts
    assert CHANGE.manifest.operators == ["rms_norm", "silu_mul"]
    assert (second.manifest.operator, second.manifest.entry) == ("silu_mul", "k2_kernel.py:silu_mul")
    assert first.manifest.claim == second.manifest.claim == CHANGE.manifest.claim
    assert second.files.keys() == CHANGE.files.keys()
    assert (second.manifest.is_change, second.parts) == (False, [second])


def test_a_change_survives_being_written_again_with_another_claim():
    claim = CHANGE.manifest.claim.model_copy(update={"share": 0.5})
    again = parse_any_manifest(CHANGE.manifest.model_copy(update={"claim": claim}).to_toml())
    assert [(part.operator, part.claim.share) for part in again.parts] == [("rms_norm", 0.5), ("silu_mul", 0.5)]


def test_a_change_can_be_checked_before_it_has_a_claim():
    unclaimed = Submission(edited(lambda tables: tables.pop("claim")).files, needs_claim=False)
    assert [part.manifest.has_claim for part in unclaimed.parts] == [False, False]


def test_keywords_are_read_in_any_case():
    change = edited(lambda tables: tables["kernels"][1].update(operator="Rope + KV_Cache_Append", language="C"))
    assert (change.parts[1].manifest.operator, change.manifest.parts[1].language) == ("rope+kv_cache_append", "c")


@pytest.mark.parametrize(
    ("change", "key", "words"),
    [
        (lambda tables: tables["kernels"].pop(), "kernels", "2 to 8 tables"),
        (lambda tables: tables.update(kernels=tables["kernels"] * 5), "kernels", "2 to 8 tables"),
        (lambda tables: tables.update(kernels=["rms_norm", "silu_mul"]), "kernels", "[[kernels]]"),
        (lambda tables: tables.update(operator="rms_norm"), "operator", "under each [[kernels]]"),
        (lambda tables: tables.update(case={}), "case", "no key of a change"),
        (lambda tables: tables["kernels"][1].update(operator="rms_norm"), "kernels.2.operator", "an earlier kernel"),
        (lambda tables: tables["kernels"][1].update(operator="nothing"), "kernels.2.operator", "is not one of"),
        (lambda tables: tables["kernels"][1].update(reference={}), "kernels.2.reference", "is not one of"),
        (lambda tables: tables["kernels"][1].update(entry="gone.py:f"), "kernels.2.entry", "not among the files"),
        (lambda tables: tables["kernels"][1].pop("envelope"), "kernels.2.envelope", "is required"),
        (lambda tables: tables["kernels"][1]["envelope"].update(mutates=["x"]), "kernels.2.envelope.mutates", "gate"),
        (lambda tables: tables["claim"].pop("share"), "claim.share", "is required"),
    ],
)
def test_a_problem_names_its_kernel_and_its_key(change, key, words):
    with pytest.raises(ManifestError) as raised:
        _ = edited(change).manifest
    assert words in raised.value.problems[key]


def test_the_target_must_be_vllms_and_call_every_kernel():
    CHANGE.manifest.check_serves(TINY)
    with pytest.raises(ManifestError, match="only there can several be judged"):
        CHANGE.manifest.check_serves(TARGETS["tiny-cpu"])
    with pytest.raises(ManifestError, match="never calls gelu_mul"):
        as_one_change(example("rms_norm/c"), example("gelu_mul/c")).manifest.check_serves(TINY)
    with pytest.raises(ManifestError, match=r"kernels\.2\.envelope\.hardware"):
        as_one_change(example("rms_norm/c"), example("silu_mul/triton")).manifest.check_serves(TINY)


def test_any_kernel_in_cuda_needs_nvcc():
    assert needs_nvcc(as_one_change(example("silu_mul/triton"), example("rms_norm/cuda")))


def test_the_wheel_gives_each_kernel_its_own_range(tmp_path):
    def reaching(tokens):
        return CheckedRange(sizes={"tokens": tokens})

    checked = CheckedRange(parts={"silu_mul": reaching(5)})
    checked |= CheckedRange(parts={"rms_norm": reaching(9), "silu_mul": reaching(3)})
    head = Head.first(TINY).accepting(example("rope/c-in-place"), Checks(range=reaching(7)))
    package = package_of(Head.model_validate_json(head.accepting(CHANGE, Checks(range=checked)).model_dump_json()))
    package.install(tmp_path)
    ranges = json.loads((tmp_path / package.module / "checked.json").read_text())
    reached = {folder: each["sizes"]["tokens"] for folder, each in ranges.items()}
    assert reached == {"01_rope": 7, "02_rms_norm": 9, "03_silu_mul": 5}
    assert package.newest_folders == ["02_rms_norm", "03_silu_mul"]
    assert "parts" not in reaching(7).model_dump()


def test_a_kernel_with_no_recorded_range_is_not_left_unlimited():
    ranges = package_of(Head.first(TINY).accepting(CHANGE, Checks(range=CheckedRange(sizes={"tokens": 2**40})))).ranges
    assert [0 < each.sizes["tokens"] < 2**20 for each in ranges] == [True, True]


@pytest.mark.parametrize("name", decode.targets())
def test_the_decode_changes_suit_their_targets(name):
    change = decode.change_for(TARGETS[name])
    change.manifest.check_serves(TARGETS[name])
    assert change.manifest.claim.target == name
    assert decode.card_of(TARGETS[name]) in decode.read_tiles(TARGETS[name])


def test_each_kept_head_is_its_targets_decode_change_and_makes_a_wheel():
    assert HEADS
    for path in HEADS:
        head = read_head(str(path))
        assert head.target == TARGETS[path.stem]
        assert head.submissions[-1].digest == decode.change_for(head.target).digest
        assert len(package_of(head).ranges) == len(head.submissions[-1].parts)
        assert len(head.gains) == len(head.kernels)
