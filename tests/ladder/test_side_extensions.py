"""Patches to compiled code: which units they build, and that the server then runs those in place of the stock ones."""

import subprocess
import sysconfig
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from runner.engine.patched import extensions
from runner.engine.patched.definition import Extension
from runner.engine.patched.extensions import Change
from runner.ladder.run import run_ladder
from runner.results.evidence import Status
from runner.sandbox import confinement
from runner.system.errors import CannotJudge
from tests.kernels import stopped_at
from tests.patches import DEFINITION, Toy, committed, diff_of, git, patch, toy_target

BINDINGS = """\
#include <torch/csrc/stable/library.h>
#include "ops.h"

STABLE_TORCH_LIBRARY(toy, ops) {
  ops.def("scale(float value) "  // As "vLLM" breaks them;
          "-> float");
  ops.def("shift(float value) -> float");
  ops.def("unused(float value) -> float");
}

STABLE_TORCH_LIBRARY_IMPL(toy, CompositeExplicitAutograd, ops) {
  ops.impl("scale", TORCH_BOX(&scale));
  ops.impl("shift",
           TORCH_BOX(&shift));
  ops.impl("unused", TORCH_BOX(&unused));
}
"""
SOURCES = {
    "csrc/bindings.cpp": BINDINGS,
    "csrc/ops.h": "double scale(double value);\ndouble shift(double value);\ndouble unused(double value);\n",
    "csrc/factor.h": '#include "one.h"\ndouble factor();\n',
    "csrc/one.h": "constexpr double one = 1;\n",
    "csrc/factor.cpp": '#include "factor.h"\n\ndouble factor() { return one; }\n',
    "csrc/scale.cpp": '#include "ops.h"\n#include "factor.h"\ndouble scale(double value) { return value*factor(); }\n',
    "csrc/shift.cpp": '#include "ops.h"\n\n// Not factor().\ndouble shift(double value) { return value + 0; }\n',
    "csrc/unused.cpp": '#include "ops.h"\n\ndouble unused(double value) { return value; }\n',
    "CMakeLists.txt": 'set(SOURCES\n  "csrc/scale.cpp")\n',
}
EXTENSION = {
    "library": "toy/ops.so",
    "bindings": "csrc/bindings.cpp",
    "sources": ["csrc"],
    "include": ["csrc"],
    "flags": ["-std=c++20"],
}
CALLING = """
import torch

torch.ops.load_library(__file__.replace("kernels.py", "ops.so"))
ONE = torch.ops.toy.scale(1.0) + torch.ops.toy.shift(0.0)
"""


def write(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def planned(tmp_path, *edits, **settings):
    changes = [Change(path, SOURCES.get(path, ""), SOURCES.get(path, "").replace(old, new)) for path, old, new in edits]
    write(tmp_path, SOURCES | {each.path: each.new for each in changes} | {"stock.so": "", "toy/kernels.py": ""})
    (tmp_path / "toy/ops.so").symlink_to(tmp_path / "stock.so")
    plan = extensions.plan([Extension(**EXTENSION | settings)], [tmp_path], changes)
    return {Path(unit).stem for units in plan.units.values() for unit in units}, plan.entries


@pytest.mark.parametrize(
    ("edit", "units"),
    [
        (("csrc/shift.cpp", "+ 0", "- 0"), {"shift"}),
        (("csrc/scale.cpp", "value*factor()", "factor()*value"), {"scale", "factor"}),
        (("csrc/factor.cpp", "one", "one * one"), {"scale", "factor"}),
        (("csrc/one.h", "1", "1.0"), {"scale", "factor"}),
        (("csrc/ops.h", "shift(double value)", "shift(float value)"), {"shift"}),
        (("csrc/ops.h", "double scale", "#define FAST\ndouble scale"), {"scale", "factor", "shift", "unused"}),
        (("csrc/ops.h", "double scale", "// Exact.\ndouble scale"), set()),
        (("csrc/bindings.cpp", "scale(float value)", "scale(float value=1.0)"), {"scale", "factor"}),
        (("csrc/bindings.cpp", "&shift", "&unused"), {"unused"}),
    ],
    ids=[
        "a unit",
        "its callee",
        "its caller",
        "a header's header",
        "a prototype",
        "a macro",
        "a comment",
        "a schema",
        "another function",
    ],
)
def test_only_the_units_that_a_change_reaches_are_built(tmp_path, edit, units):
    assert planned(tmp_path, edit)[0] == units


@pytest.mark.parametrize(("line", "is_built"), [('  "csrc/new.cpp"  # New.\n', True), ("  -ffast-math\n", False)])
def test_cmake_may_gain_a_source_but_not_a_flag(tmp_path, line, is_built):
    new = ("csrc/new.cpp", "", "double twice(double value) { return 2 * value; }\n")
    units, entries = planned(tmp_path, new, ("CMakeLists.txt", '  "csrc', f'{line}  "csrc'))
    assert (units, "CMakeLists.txt" in entries) == ({"new"}, is_built)


def test_a_unit_that_needs_the_engines_own_build_is_named(tmp_path):
    with pytest.raises(CannotJudge, match=r"reaches csrc/scale\.cpp"):
        planned(tmp_path, ("csrc/factor.cpp", "one", "one * one"), only_whole=["*scale*"])


def test_a_library_for_another_cpu_is_not_built(tmp_path):
    assert planned(tmp_path, ("csrc/shift.cpp", "+ 0", "- 0"), cpu_features=["avx1024"]) == (set(), {})


@pytest.fixture(scope="module")
def compiled_toy(tmp_path_factory):
    """The toy engine with a stock library of torch ops, whose results its norm multiplies by."""
    if not confinement.has_bubblewrap():
        pytest.skip("engines run only under bubblewrap")
    folder = tmp_path_factory.mktemp("compiled")
    toy, kernels = Toy.make(folder), folder / "toy/toy/kernels.py"
    write(toy.repository, SOURCES)
    kernels.write_text(kernels.read_text().replace("* weight", "* weight * ONE") + CALLING)
    (stock := folder / "site/toy/ops.so").parent.mkdir(parents=True)
    torch_folder, units = Path(torch.__file__).parent, toy.repository.glob("csrc/*.cpp")
    flags = [f"-I{torch_folder}/include", f"-I{sysconfig.get_path('include')}", f"-L{torch_folder}/lib", "-ltorch_cpu"]
    subprocess.run(
        ["c++", "-std=c++20", "-shared", "-fPIC", "-fvisibility=hidden", *units, *flags, "-o", stock], check=True
    )
    toy.define(
        build=["{python}", "{tools}/borrow_binaries.py", "toy", "{tree}", "toy/*.so"],
        compiled=["csrc"],
        extensions=[EXTENSION],
        readable=[str(folder / "site")],
        environment=DEFINITION["environment"] | {"PYTHONPATH": f"{{tree}}:{folder}/site"},
    )
    (toy.repository / "toy/__init__.py").touch()
    return replace(toy, commit=committed(toy.repository))


@pytest.fixture
def judge(compiled_toy, monkeypatch):
    monkeypatch.setenv("HEADROOM_HOME", str(compiled_toy.home))
    repository, commit = compiled_toy.repository, compiled_toy.commit

    def judge(*edits, through):
        for path, old, new in edits:
            (repository / path).write_text((repository / path).read_text().replace(old, new))
        submission = patch(git(repository, "diff") + "\n", commit)
        git(repository, "checkout", "--", ".")
        return {each.rung: each for each in run_ladder(submission, toy_target(commit), through=through, seed=1)}

    return judge


@pytest.mark.slow
def test_the_patched_unit_replaces_the_stock_one_even_under_a_new_schema(judge):
    evidence = judge(
        ("csrc/ops.h", "scale(double value)", "scale(double value, double by)"),
        ("csrc/scale.cpp", "(double value) { return", "(double value, double by) { return by *"),
        ("csrc/bindings.cpp", "scale(float value)", "scale(float value, float by=2.0)"),
        ("csrc/unused.cpp", "return value", "return +value"),
        through="parity",
    )
    assert evidence["build"].tables[0].rows == [["csrc/factor.cpp"], ["csrc/scale.cpp"], ["csrc/unused.cpp"]]
    assert evidence["dispatch"].summary.endswith("The server called the side extension's scale.")
    assert evidence["dispatch"].unjudged == ["csrc/unused.cpp, which the server did not call"]
    assert (evidence["parity"].status, "test_a_row_gets_unit_size" in evidence["parity"].failure.case) == (
        Status.FAIL,
        True,
    )


@pytest.mark.slow
def test_code_that_does_not_compile_is_rejected_with_its_line(judge):
    record = stopped_at(judge(("csrc/shift.cpp", "+ 0", "+ zero"), through="build"))
    assert (record.rung, record.status) == ("build", Status.FAIL)
    assert "csrc/shift.cpp:4:" in record.summary


@pytest.mark.slow
def test_a_wheel_that_is_a_few_sources_behind_a_base_is_brought_up_to_it(compiled_toy, tmp_path, monkeypatch):
    git(tmp_path, "clone", "--quiet", compiled_toy.repository, clone := tmp_path / "clone")
    write(tmp_path, {"wheel/toy/_version.py": f"version = '1.0+g{compiled_toy.commit[:9]}'\n"})
    tables = tomllib.loads((compiled_toy.home / "engines/toy.toml").read_text())
    tables |= {"repository": str(clone), "readable": [*tables["readable"], str(tmp_path / "wheel")]}
    replace(compiled_toy, home=tmp_path).define(
        **tables | {"version_file": "toy/_version.py", "compiled": ["csrc", "CMakeLists.txt"]}
    )
    monkeypatch.setenv("HEADROOM_HOME", str(tmp_path))

    def judge_after(*edits):
        write(clone, {path: (clone / path).read_text().replace(old, new) for path, old, new in edits})
        submission = patch(diff_of(("toy/server.py", "import sys", "import sys, os")), committed(clone))
        return {each.rung: each for each in run_ladder(submission, toy_target(compiled_toy.commit), through="parity")}

    # With the installed library alone, the norm of this base would give zeros.
    evidence = judge_after(("csrc/shift.cpp", "+ 0", "+ 1"), ("toy/kernels.py", "shift(0.0)", "shift(-1.0)"))
    assert evidence["build"].tables[0].rows == [["csrc/shift.cpp"]]
    assert (evidence["parity"].status, "unit_size" in str(evidence["parity"].unjudged)) == (Status.PASS, False)
    build = judge_after(("CMakeLists.txt", "set(", "add_compile_options(-ffast-math)\nset("))["build"]
    assert (build.status, build.lacks_base) == (Status.SKIPPED, True)
    assert "takes in the change to CMakeLists.txt" in build.summary
