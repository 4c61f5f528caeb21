"""Patches to a library under an engine, and new versions of it, through the real ladder."""

import zipfile
from dataclasses import replace
from difflib import unified_diff

import pytest

from kernels.heads import Head
from kernels.manifest import ManifestError
from runner.ladder.run import run_ladder
from runner.results.evidence import Status
from runner.sandbox import confinement
from tests.kernels import stopped_at
from tests.patches import DEFINITION, Toy, committed, patch, toy_target

pytestmark = pytest.mark.skipif(not confinement.has_bubblewrap(), reason="engines run only under bubblewrap")

SCALE = "ONE = 1\n"


def diff(path, old, new):
    return "".join(unified_diff(old.splitlines(True), new.splitlines(True), f"a/{path}", f"b/{path}"))


def pin(version):
    return diff("requirements.txt", "fast-math==1.0  # Kernels.\n", f"Fast_Math{version}\n")


@pytest.fixture
def judge(tmp_path, monkeypatch):
    """Judges a diff on a toy engine whose norm multiplies by a library's constant."""
    toy, site, wheels = Toy.make(tmp_path), tmp_path / "site", tmp_path / "wheels"
    for folder in (site / "fast_math", site / "fast_math-1.0.dist-info", wheels):
        folder.mkdir(parents=True)
    files = {"__init__.py": "from .scale import ONE\n", "scale.py": SCALE, "idle.py": SCALE}
    for name, text in files.items():
        (site / "fast_math" / name).write_text(text)
    for version, value in (("1.1", "1.0"), ("2.0", "2")):
        with zipfile.ZipFile(wheels / f"fast_math-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr("fast_math/__init__.py", f"ONE = {value}\n")
    kernels = toy.repository / "toy/kernels.py"
    kernels.write_text("from fast_math import ONE\n" + kernels.read_text().replace("* weight", "* weight * ONE"))
    (toy.repository / "requirements.txt").write_text("fast-math==1.0  # Kernels.\n")
    toy = replace(toy, commit=committed(toy.repository))
    toy.define(
        libraries={"fast-math": {"src/fast_math": "fast_math"}},
        pins=["requirements.txt"],
        wheels=[str(wheels)],
        readable=[str(site)],
        environment=DEFINITION["environment"] | {"PYTHONPATH": f"{{tree}}:{site}"},
    )
    monkeypatch.setenv("HEADROOM_HOME", str(toy.home))

    def judge(text, through="parity", accepted=(), **keys):
        target = toy_target(toy.commit)
        earlier = tuple(dict(patch(each, toy.commit, library="fast-math").files) for each in accepted)
        head = Head(target=target, number=len(earlier), kernels=earlier)
        found = run_ladder(patch(text, toy.commit, **keys), target, head=head, through=through, seed=1)
        evidence = {each.rung: each for each in found}
        assert (site / "fast_math/scale.py").read_text() == SCALE
        return evidence

    return judge


def test_a_librarys_own_diff_is_served_and_tested(judge):
    text = diff("src/fast_math/scale.py", SCALE, "ONE = 2\n") + diff("tests/test_scale.py", "a\n", "b\n")
    evidence = judge(text + diff("src/fast_math/idle.py", SCALE, "ONE = 3\n"), library="Fast-Math")
    assert ["tests/test_scale.py", "not installed with fast-math, and set aside"] in evidence["manifest"].tables[0].rows
    assert evidence["dispatch"].summary.startswith("The engine uses 1 of 2 changed files")
    assert (evidence["parity"].status, "no longer do" in evidence["parity"].summary) == (Status.FAIL, True)


def test_a_librarys_diff_is_applied_after_the_accepted_ones(judge):
    first, second = (diff("src/fast_math/scale.py", old, f"{old[:-1]} * 1\n") for old in (SCALE, "ONE = 1 * 1\n"))
    assert judge(second, "manifest", [first], library="fast-math")["manifest"].status is Status.PASS
    assert "as it is installed" in judge(second, "manifest", library="fast-math")["manifest"].summary


@pytest.mark.parametrize(("version", "status"), [("==1.1", Status.PASS), (">1.0", Status.FAIL)])
def test_a_moved_pin_gives_the_candidate_that_version(judge, version, status):
    evidence = judge(pin(version))
    assert "The candidate gets fast_math-" in evidence["manifest"].summary
    assert (evidence["dispatch"].status, evidence["parity"].status) == (Status.PASS, status), stopped_at(evidence)


def test_a_pin_that_the_installed_version_meets_changes_nothing(judge):
    assert "changes nothing that runs" in judge(pin(">=0.9"), "dispatch")["dispatch"].summary


@pytest.mark.parametrize(
    ("text", "keys", "words"),
    [
        (pin("==3.0"), {}, "lacks a wheel of Fast_Math==3.0"),
        (diff("csrc/scale.cu", "a\n", "b\n"), {"library": "fast-math"}, "Build its wheel"),
        (diff("pytest/main.py", "a\n", "b\n"), {"library": "pytest"}, "libraries are: fast-math"),
    ],
)
def test_what_the_runner_lacks_is_named_and_rejects_nothing(judge, text, keys, words):
    evidence = judge(text, **keys)
    assert {each.status for each in evidence.values()} == {Status.SKIPPED}
    assert words in evidence["manifest"].summary


def test_a_librarys_name_is_no_path():
    with pytest.raises(ManifestError, match="library's name"):
        _ = patch(pin("==1.1"), "a" * 40, library="../toy").manifest
