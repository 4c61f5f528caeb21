"""A patch whose base is not its target's commit, through the real ladder."""

import json
import sys
from dataclasses import replace

import pytest

from kernels.heads import Head
from kernels.own_base import judged_on
from kernels.patches import why_needs_vllm
from kernels.targets import TARGETS
from runner.cli import tree
from runner.cli.verify import verify
from runner.engine.patched import bases, definition
from runner.ladder.run import run_ladder
from runner.results.baseline import baseline_of
from runner.results.evidence import Status
from runner.results.unchecked import why_unchecked
from runner.results.verdict import Verdict, verdict
from runner.sandbox import confinement
from runner.system.errors import CannotJudge
from tests.kernels import stopped_at
from tests.patches import FASTER, Toy, diff_of, git, patch, toy_target

pytestmark = pytest.mark.skipif(not confinement.has_bubblewrap(), reason="engines run only under bubblewrap")

BORROWS = {"version_file": "toy/_version.py", "compiled": ["csrc"], "pins": ["pins.txt"], "unused": ["csrc/rocm"]}
BORROWS |= {"only_for": {"cuda": ["csrc/gpu"], "cpu": ["csrc/norm.cu"]}}


@pytest.fixture
def toy(tmp_path, monkeypatch):
    toy = Toy.make(tmp_path)
    monkeypatch.setenv("HEADROOM_HOME", str(toy.home))
    return toy


def merge(toy, files):
    for name, text in files.items():
        (toy.repository / name).parent.mkdir(parents=True, exist_ok=True)
        (toy.repository / name).write_text(text)
    git(toy.repository, "add", "--all")
    git(toy.repository, "commit", "--quiet", "--message", "Upstream moves on")
    return git(toy.repository, "rev-parse", "HEAD")


def wheel(folder, version, commit=None):
    """Lay out an environment as pip leaves one, and return its interpreter."""
    package = folder / "lib/python3.12/site-packages/toy"
    package.mkdir(parents=True)
    text = f"__version__ = version = {version!r}\n__commit_id__ = commit_id = {commit and 'g' + commit[:9]!r}\n"
    (package / "_version.py").write_text(text)
    (folder / "bin").mkdir()
    (folder / "bin/python").symlink_to(sys.executable)
    return str(folder / "bin/python")


def judge(toy, base, *, head=None, through="manifest", **keys):
    submission = patch(diff_of(FASTER), base, **keys)
    return {each.rung: each for each in run_ladder(submission, toy_target(toy.commit), head=head, through=through)}


def assert_lacks(evidence, toy, words):
    assert {each.status for each in evidence.values()} == {Status.SKIPPED}
    assert evidence["manifest"].lacks_base
    assert words in why_unchecked(evidence)
    assert verdict(evidence, toy_target(toy.commit), "toy-cpu@0") is Verdict.INCOMPLETE


@pytest.mark.slow
def test_a_patch_is_eligible_at_its_own_base_whatever_the_target_has_accepted(toy):
    base = merge(toy, {"NEWS": "Later\n"})[:9]
    same = dict(patch(diff_of(FASTER), toy.commit).files)  # On this head the diff would not apply.
    head = Head(target=toy_target(toy.commit), number=1, kernels=(same,))
    evidence = judge(toy, base, head=head, through="serving", kind="fix", guessed=True, kernels=["rms_norm", "unused"])
    served = judged_on(patch(diff_of(FASTER), base).manifest, head.target)
    assert verdict(evidence, served, "toy-cpu@0") is Verdict.ELIGIBLE, stopped_at(evidence)
    assert evidence["dispatch"].unjudged == ["unused, which this target does not run"]
    assert f"against stock toy at {base}, the patch's own base, on" in str(baseline_of(evidence, served, "toy-cpu@0"))


def test_a_wrong_guess_of_the_kernels_neither_rejects_nor_passes(toy):
    dispatch = judge(toy, toy.commit, through="dispatch", guessed=True, kernels=["unused"])["dispatch"]
    assert (dispatch.status, dispatch.is_cleared) == (Status.SKIPPED, False)
    assert "rms_norm" in dispatch.summary.partition("These ran")[2]


def test_a_commit_that_the_runner_lacks_is_named(toy):
    assert_lacks(judge(toy, "abcdef1"), toy, "lacks the commit abcdef1")


def test_a_base_that_upstream_has_not_merged_is_no_baseline(toy):
    own = merge(toy, {"NEWS": "Slowed on purpose\n"})
    git(toy.repository, "update-ref", "refs/remotes/origin/pr/7", own)
    git(toy.repository, "reset", "--quiet", "--hard", toy.commit)
    assert_lacks(judge(toy, own), toy, "on no upstream branch")
    git(toy.repository, "update-ref", "refs/remotes/origin/main", own)
    assert judge(toy, own)["manifest"].status is Status.PASS


@pytest.mark.parametrize(
    ("files", "differs"),
    [
        (
            {
                "toy/new.py": "a = 1\n",
                "csrc/rocm/a": "",
                "csrc/gpu/a": "",
                "pins.txt": "# A remark\ntorch==2.11  # Another\n",
            },
            "",
        ),
        ({"csrc/norm.cu": "later\n"}, "csrc/norm.cu"),
        ({"pins.txt": "torch==2.12\n"}, "pins.txt"),
    ],
)
def test_binaries_fit_where_the_compiled_sources_and_the_pins_are_the_same(toy, tmp_path, files, differs):
    built = merge(toy, {"pins.txt": "torch==2.11\n"})
    toy.define(**BORROWS, python=wheel(tmp_path / "env", "1.0", built))
    evidence = judge(toy, merge(toy, files))
    if differs:
        assert_lacks(evidence, toy, f"Its wheel is 1.0, from {built[:12]}, which differs in {differs}.")
    else:
        assert evidence["manifest"].status is Status.PASS


def test_a_wheel_is_placed_by_its_tag_and_the_environment_that_fits_is_chosen(toy, tmp_path):
    base = merge(toy, {"csrc/norm.cu": "later\n"})
    first, second = wheel(tmp_path / "a", "1.0+cu130"), wheel(tmp_path / "b", f"1.1.dev1+g{base[:9]}")
    toy.define(**BORROWS, python=first)
    assert_lacks(judge(toy, base), toy, "its clone has no v1.0 to compare with")
    git(toy.repository, "tag", "v1.0", toy.commit)
    assert_lacks(judge(toy, base), toy, "differs in csrc/norm.cu")
    target = judged_on(patch(diff_of(FASTER), base).manifest, toy_target(toy.commit))
    for changes, chosen in [({"other_pythons": [second]}, second), ({"built_from": base}, first)]:
        toy.define(**BORROWS, python=first, **changes)
        assert str(bases.fit_binaries(definition.find("toy"), target).definition.python) == chosen


@pytest.mark.parametrize(("build", "borrows"), [(["make"], False), (["{tools}/borrow_binaries.py"], True), ([], True)])
def test_a_build_of_the_owners_own_fits_any_commit(toy, build, borrows):
    text = f"like = 'vllm'\nrepository = '{toy.repository}'\n" + f"build = {json.dumps(build)}" * bool(build)
    (toy.home / "engines/mine.toml").write_text(text)
    assert bool(definition.find("mine").version_file) is borrows


def test_a_target_in_vllm_keeps_its_flags_and_all_its_layers(toy):
    def served(target):
        return judged_on(patch(diff_of(FASTER), "abcdef1").manifest, target)

    engine, large = definition.find("toy"), served(TARGETS["qwen3-30b-a3b-vllm-h100"])
    assert (large.part_label, large.model.layers, large.distinct_layers) == ("", 48, 15)
    assert "loads every layer's own weights" in why_needs_vllm(large)
    assert why_needs_vllm(served(TARGETS["qwen3-8b-vllm-h100"])) == ""
    assert bases.serve_options(engine, served(served(TARGETS["tiny-vllm-cpu"]))) == ["--enforce-eager"]
    assert bases.serve_options(engine, large) == bases.serve_options(engine, served(toy_target(toy.commit))) == []
    flagged = served(replace(TARGETS["qwen3-8b-vllm-h100"], engine_flags=("--block-size=32",)))
    with pytest.raises(CannotJudge, match="allows --block-size"):
        bases.serve_options(engine, flagged)
    (toy.home / "engines/vllm.json").write_text(json.dumps({"python": sys.executable, "allowed": ["--block-size"]}))
    assert bases.serve_options(engine, flagged) == ["--block-size=32"]


def test_verify_in_a_clone_judges_the_branch_and_says_what_it_lacks(toy, tmp_path, monkeypatch, capsys):
    base = merge(toy, {"NEWS": "Later\n"})
    git(tmp_path, "clone", "--quiet", toy.repository, "clone")
    monkeypatch.chdir(tmp_path / "clone" / "toy")
    (tmp_path / "change.diff").write_text(diff_of(FASTER))
    git(tmp_path / "clone", "apply", "../change.diff")
    git(tmp_path / "clone", "commit", "--quiet", "--all", "--message", "Sum in NumPy")

    def run(*options):
        return tree.run(verify, "verify", ["--json", *options]), capsys.readouterr()

    status, printed = run("--kernel", "rms_norm")
    assert (status, printed.err.splitlines()[-1]) == (2, "Error: --target: is required")
    (toy.home / "engines/toy.toml").rename(toy.home / "engines/vllm.toml")
    given = "--kernel", "rms_norm", "--target", "tiny-vllm-cpu"
    status, printed = run(*given, "--through", "build")
    assert (status, json.loads(printed.out)["rungs"][1]["status"]) == (0, "pass")
    assert f"stock vLLM at {base[:12]}, the patch's own base" in json.loads(printed.out)["baseline"]
    git(toy.repository, "reset", "--quiet", "--hard", toy.commit)
    status, printed = run(*given)
    assert (status, json.loads(printed.out)["verdict"]) == (4, "incomplete")
    assert "on no upstream branch" in json.loads(printed.out)["unchecked"]
