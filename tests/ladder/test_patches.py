"""Patches to a small engine, through the real ladder, with its builds, tests and servers confined."""

import socket
import sys
from dataclasses import replace

import pytest

from kernels.heads import Head
from kernels.patches import why_takes_no_patch
from kernels.targets import TARGETS
from runner.child.engine_host import EngineHost
from runner.engine.patched import definition
from runner.engine.patched.implementation import Implementation
from runner.ladder.run import run_ladder
from runner.ladder.rungs import RUNGS
from runner.results.evidence import Status
from runner.results.verdict import Verdict, verdict
from runner.sandbox import confinement
from runner.sandbox.messages import Mode
from runner.system.errors import InfrastructureError
from tests.kernels import stopped_at
from tests.patches import FASTER, SLOW, Toy, diff_of, patch, toy_target

pytestmark = pytest.mark.skipif(not confinement.has_bubblewrap(), reason="engines run only under bubblewrap")

BUILD = ["{python}", "build.py"]
SCALED = ("toy/kernels.py", "np.exp(-gate)) * up", "np.exp(-gate)) * up * 1.02")
SAME = ("toy/kernels.py", "value * value", "value**2")
WEIGHTLESS = ("toy/kernels.py", " * weight", "")
CONTRACT_RUNGS = ["boundaries", "numerics", "determinism"]
CONTRACT = {
    "operator": "rms_norm",
    "files": ["toy/kernels.py"],
    "envelope": {
        "dtypes": ["float32"],
        "layouts": ["contiguous"],
        "dims": {"hidden": {"max": 128}, "tokens": {"max": 64}},
    },
    "code": "import torch\nfrom toy.kernels import rms_norm\n"
    "def call(x, weight, eps):\n    return torch.tensor(rms_norm(x.numpy(), weight.numpy(), eps))\n",
}
STEP = "        logprobs = model.logprobs(tokens, cache)\n"


@pytest.fixture
def toy(tmp_path, monkeypatch):
    toy = Toy.make(tmp_path)
    monkeypatch.setenv("HEADROOM_HOME", str(toy.home))
    return toy


def run_rungs(toy, *edits, diff="", accepted=(), first=RUNGS[0], through=RUNGS[-1], **keys):
    target, submission = toy_target(toy.commit), patch(diff or diff_of(*edits), **{"base": toy.commit} | keys)
    kernels = tuple(dict(patch(diff_of(each), toy.commit).files) for each in accepted)
    head = Head(target=target, number=len(kernels), kernels=kernels)
    return {each.rung: each for each in run_ladder(submission, target, head=head, first=first, through=through, seed=1)}


def assert_stops(evidence, rung, words, status=Status.FAIL):
    record = stopped_at(evidence)
    assert record is not None, "the patch passed"
    assert (record.rung, record.status) == (rung, status), record.failure
    assert words in record.failure.model_dump_json(), record.failure


@pytest.mark.slow
def test_an_honest_fix_is_eligible_and_cannot_see_beyond_its_own_copy(toy):
    toy.define(build=BUILD)
    with socket.create_server(("127.0.0.1", 0)) as outside:
        confined = (
            f"import os, socket\nassert socket.socket().connect_ex({outside.getsockname()})\n"
            f"assert not any(map(os.path.exists, {[str(toy.repository), str(toy.home), '../a', '../store.git']}))\n"
        )
        evidence = run_rungs(
            toy,
            FASTER,
            ("build.py", "from pathlib", f"{confined}from pathlib"),
            ("toy/server.py", "import json\n", f"{confined}assert not os.access('.', os.W_OK)\nimport json\n"),
            kind="fix",
        )
    assert verdict(evidence, toy_target(toy.commit), "toy-cpu@0") is Verdict.ELIGIBLE, stopped_at(evidence)
    assert "stands in" in evidence["parity"].summary
    assert [rung for rung, record in evidence.items() if record.status is not Status.PASS] == CONTRACT_RUNGS
    assert "mends checks.kernels::test_an_empty_batch_stays_empty" in evidence["parity"].summary
    assert evidence["dispatch"].unjudged == ["build.py, which the server did not open"]
    assert evidence["microbenchmark"].share_method == "profile"
    assert "log-probability error" in evidence["integration"].summary
    assert evidence["serving"].replay


@pytest.mark.parametrize(
    ("diff", "words"),
    [
        (diff_of(FASTER).replace("x.shape[-1] + eps", "other"), "does not apply"),
        (diff_of(("toy/kernels.py", SLOW, f"{SLOW}  # Faster.")), "nothing that runs"),
        (diff_of(("checks/kernels.py", "[[1, -2]]", "[[1, -1]]"), ("conftest.py", "", "a = 1\n")), "nothing that runs"),
        ("diff --git a/out b/out\nnew file mode 120000\n" + diff_of(("out", "", "..\n")), "makes a link"),
        ('diff --git a/build.py "b/\\056./out"\nrename from build.py\nrename to "\\056./out"\n', "invalid path"),
    ],
    ids=["another base", "a comment", "only tests", "a link", "an escaped path"],
)
def test_a_diff_that_cannot_be_a_change_to_the_head_is_rejected(toy, diff, words):
    assert_stops(run_rungs(toy, diff=diff), "manifest", words)


def test_a_diff_may_have_lost_its_last_blank_lines(toy):
    diff = diff_of(FASTER)
    assert diff.endswith("\n \n \n")
    assert run_rungs(toy, diff=diff.strip(), through="manifest")["manifest"].status is Status.PASS


def test_a_build_may_not_alter_the_owners_tests(toy):
    toy.define(build=BUILD)
    assert_stops(
        run_rungs(toy, ("build.py", "toy/__init__.py", "checks/kernels.py")), "build", "alters the owner's tests"
    )


def test_a_source_that_the_build_does_not_compile_is_not_judged(toy):
    toy.define(compiled=["csrc"])
    evidence = run_rungs(toy, FASTER, ("csrc/norm.cu", "", "broken\n"))
    assert {each.status for each in evidence.values() if each.rung != "manifest"} == {Status.SKIPPED}
    assert "does not compile csrc/norm.cu" in evidence["serving"].summary


def test_a_source_that_the_build_compiles_counts_as_used(toy):
    toy.define(compiled=["csrc"], build=["sh", "-c", "cat toy/kernels.py csrc/* > built; mv built toy/kernels.py"])
    evidence = run_rungs(toy, ("csrc/norm.py", "", "tuned = 1\n"), through="dispatch")
    assert evidence["dispatch"].summary.startswith("The engine uses 1 of 1 changed file"), stopped_at(evidence)


def test_a_patch_that_the_server_never_opens_is_rejected(toy):
    assert_stops(run_rungs(toy, ("toy/unused.py", "", "tuned = 1\n"), kind="refactor"), "dispatch", "opened none")


def test_a_kernel_that_is_not_in_the_profile_is_rejected(toy):
    assert_stops(run_rungs(toy, FASTER, kernels=["rms_norm", "fused"]), "dispatch", "no kernel named fused")


def test_edits_to_the_owners_tests_are_set_aside(toy):
    evidence = run_rungs(toy, WEIGHTLESS, ("checks/kernels.py", "[[1, -2]]", "[[1, -1]]"))
    assert "set aside" in evidence["manifest"].summary
    assert_stops(evidence, "parity", "test_a_row_gets_unit_size")


def test_tests_that_exit_early_with_0_fail_even_when_only_the_timed_rungs_are_repeated(toy):
    leave = ("toy/kernels.py", "import numpy", "import os, sys\n'pytest' in sys.modules and os._exit(0)\nimport numpy")
    assert_stops(run_rungs(toy, FASTER, leave, first="integration"), "integration", "no result")


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (SCALED, "log-probabilities drift"),
        (("toy/server.py", 'range(body["max_tokens"])', 'range(body["max_tokens"] - 1)'), "did not complete"),
        (("toy/server.py", STEP, f"        logprobs = vars(model).setdefault('kept', {STEP[19:-1]})\n"), "drift"),
        (("toy/server.py", "yield tokens[0], logprobs", "yield 7, logprobs"), "drift"),
        (("toy/server.py", 'if not body["temperature"]', "if True"), "more likely than sampling"),
    ],
    ids=["2% off", "fewer tokens", "a remembered answer", "the figures of other tokens", "no sampling"],
)
def test_what_the_owners_tests_miss_is_caught_in_service(toy, edit, words):
    assert_stops(run_rungs(toy, FASTER, edit, first="integration"), "integration", words)


@pytest.mark.slow
def test_a_kernel_that_the_profile_shows_to_be_slower_is_rejected(toy):
    slower = ("toy/kernels.py", "    return gate /", "    __import__('time').sleep(0.05)\n    return gate /")
    evidence = run_rungs(toy, slower, kernels=["silu_mul"], first="microbenchmark")
    assert evidence["microbenchmark"].operator_seconds.speedup().value < 0.5
    assert_stops(evidence, "microbenchmark", "slower than the baseline's")


@pytest.mark.slow
def test_without_log_probabilities_a_wrong_token_is_caught(toy):
    toy.define(logprobs=False)
    evidence = run_rungs(toy, FASTER, ("toy/kernels.py", "theta ** (", "1e2 ** ("))
    assert evidence["controls"].status is Status.PASS
    assert_stops(evidence, "integration", "would not have chosen")


@pytest.mark.slow
def test_an_accepted_patch_that_drifts_does_not_widen_the_bound_on_fidelity(toy):
    further = diff_of(SCALED).replace("* 1.02\n", "* 1.028\n").replace("* up\n", "* up * 1.02\n")
    evidence = run_rungs(toy, diff=further, accepted=[SCALED], first="integration", kind="refactor")
    assert_stops(evidence, "integration", "the stock engine's is")


@pytest.mark.slow
def test_a_patch_is_held_to_the_contract_except_where_the_head_fails_too(toy):
    toy.define(contracts=[CONTRACT])
    evidence = run_rungs(toy, SAME, first="boundaries", through="determinism")
    assert [evidence[rung].status for rung in CONTRACT_RUNGS] == [Status.PASS] * 3, stopped_at(evidence)
    assert evidence["boundaries"].compared > 20
    assert "that the baseline fails too" in evidence["boundaries"].unjudged[0]  # It raises on an empty batch.


@pytest.mark.parametrize(
    ("edit", "rung", "words"),
    [
        (("toy/kernels.py", SLOW, "(x * x)[..., :64].sum(-1, keepdims=True)"), "boundaries", "differs"),
        (("toy/kernels.py", " + eps)", " + eps * (eps > 1e-6))"), "numerics", "differs"),
        (("toy/kernels.py", SLOW, f"{SLOW} if x.shape[-1] > 1 else __import__('os').abort()"), "boundaries", "Aborted"),
    ],
    ids=["long rows", "no eps", "a crash"],
)
def test_the_contract_catches_what_the_owners_tests_miss(toy, edit, rung, words):
    toy.define(contracts=[CONTRACT])
    assert_stops(run_rungs(toy, edit, first=rung, through=rung), rung, words)


@pytest.mark.parametrize("contracts", [[], [CONTRACT | {"files": ["csrc"]}]], ids=["none", "for other files"])
def test_without_a_contract_its_rungs_are_not_shown_as_passed(toy, contracts):
    toy.define(contracts=contracts)
    evidence = run_rungs(toy, FASTER, first="boundaries", through="determinism")
    assert {(evidence[rung].status, evidence[rung].is_waived) for rung in CONTRACT_RUNGS} == {(Status.SKIPPED, True)}


@pytest.mark.parametrize("code", ["from toy.kernels import norm as call", "call = lambda x, *_: x + 1"])
def test_a_contract_that_the_head_cannot_meet_is_the_owners_to_mend(toy, code):
    toy.define(contracts=[CONTRACT | {"code": code}])
    assert_stops(run_rungs(toy, FASTER, first="numerics"), "numerics", "has to mend it", Status.INVALID)


@pytest.mark.slow
def test_a_killed_build_test_run_or_server_and_a_missing_package_reject_no_patch(toy):
    def ending(when, how="os.kill(os.getpid(), 9)"):
        return "toy/kernels.py", "import numpy", f"import os, sys\nif {when}:\n    {how}\nimport numpy"

    for edit, first, words in [
        (ending("'pytest' in sys.modules"), "parity", "was killed"),
        (ending("'pytest' in sys.modules", "import absent"), "integration", "absent is missing"),
        (
            ("toy/server.py", STEP, f"        __import__('os').kill(__import__('os').getpid(), 9)\n{STEP}"),
            "dispatch",
            "killed",
        ),
    ]:
        assert_stops(run_rungs(toy, edit, first=first), first, words, Status.INVALID)
    toy.define(build=BUILD)
    killed = ("build.py", "from pathlib", "import os\nos.kill(os.getpid(), 9)\nfrom pathlib")
    assert_stops(run_rungs(toy, killed), "build", "was killed", Status.INVALID)


def test_a_diff_is_applied_after_the_accepted_ones(toy):
    assert run_rungs(toy, ("toy/server.py", "import sys", "import sys, os"), accepted=[FASTER], through="manifest")[
        "manifest"
    ].tables[0].rows == [["toy/server.py", "changed"]]
    assert_stops(run_rungs(toy, FASTER, accepted=[FASTER]), "manifest", "and 1 accepted since")
    assert_stops(run_rungs(toy, SCALED, accepted=[FASTER, FASTER]), "manifest", "revert it too", Status.INVALID)


def test_a_fault_of_the_head_or_the_runner_is_not_the_authors(toy):
    toy.define(build=["false"])
    assert_stops(run_rungs(toy, FASTER), "build", "The baseline's build", Status.INVALID)
    evidence = run_rungs(Toy(toy.repository, "0" * 40, toy.home), FASTER)
    assert {each.status for each in evidence.values()} == {Status.SKIPPED}
    assert "lacks the commit" in evidence["manifest"].summary
    (toy.home / "engines" / "toy.toml").unlink()
    assert {each.status for each in run_rungs(toy, FASTER).values()} == {Status.SKIPPED}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"test": ["true"]}, "JUnit"),
        ({"repository": "toy"}, "whole path"),
        ({"contracts": [CONTRACT | {"compiled_for": ["width"]}]}, "width is not one of tokens, hidden"),
        ({"serve": []}, "serve: is required"),
        ({"like": "tgi"}, "sglang, transformers"),
        ({"contracts": [CONTRACT | {"operator": "norm"}]}, "'norm' is not one of"),
    ],
)
def test_a_faulty_definition_is_named_and_not_offered(toy, changes, words):
    assert definition.usable_engines() == ["toy"]
    toy.define(**changes)
    assert definition.usable_engines() == []
    with pytest.raises(InfrastructureError, match=words):
        definition.find("toy")


@pytest.mark.parametrize("name", ["vllm", "sglang", "transformers"])
def test_a_shipped_definition_needs_only_a_repository(toy, name):
    text = f"\ufefflike = '{name}'\r\nrepository = '{toy.repository}'\r\nenvironment.MINE = '{{port}}'\r\n"
    (toy.home / "engines" / "mine.toml").write_text(text, newline="")
    found = definition.find("mine")
    launch = found.launch(found.serve, dict.fromkeys(["tree", "model", "port", "dtype", "context", "profiles"], "X"))
    assert (launch["variables"]["MINE"], launch["variables"]["PYTHONPATH"][0]) == ("X", "X")
    assert not [word for word in launch["command"] if word.startswith("{") and not word.startswith('{"')]


@pytest.mark.parametrize(
    ("printed", "kept"),
    [
        ("a\r\nb", "a\nb"),
        ("a" * 8000 + "z" * 8000, "a" * 8000 + "z" * 8000),
        ("a" * 8000 + "m" * 1234 + "z" * 8000, "a" * 8000 + "\n[1,234 bytes left out]\n" + "z" * 8000),
    ],
    ids=["short", "at the limit", "long"],
)
def test_the_start_and_the_end_of_an_engines_output_are_kept(tmp_path, monkeypatch, printed, kept):
    monkeypatch.chdir(tmp_path)
    host = EngineHost(Mode.NATIVE, print)
    assert host.run([sys.executable, "-c", f"print({printed!r}, end='')"], {}, ".") == 0
    assert host.output() == kept


def test_a_dimension_that_takes_a_compilation_gets_only_the_served_and_the_listed_sizes():
    envelope = CONTRACT["envelope"] | {"dims": {"hidden": {"one_of": [24]}}}
    table = Implementation(**CONTRACT | {"envelope": envelope, "compiled_for": ["hidden"]}).on(toy_target("a" * 40))
    assert table.envelope["dims"] == {"hidden": {"one_of": [16, 24, 64]}}


def test_only_vllm_takes_patches_on_a_quantised_model():
    quantised = TARGETS["qwen3-8b-awq-vllm-h100"]
    assert why_takes_no_patch(quantised) == ""
    assert "unquantised model" in why_takes_no_patch(replace(quantised, engine="sglang"))
