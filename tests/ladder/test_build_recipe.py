"""What is compiled, with which flags and under which names. Nothing here runs a compiler."""

import pytest

from kernels.manifest import ManifestError
from kernels.submission import needs_nvcc
from runner.export.runtime.native import kernel_builder, namespaces, recipe
from runner.export.runtime.native.recipe import CompileError
from tests.kernels import example

BOUND = "TORCH_LIBRARY(ops, m) {}"
BUILD_TOML = """
[general]
name = "my-norm"
[torch]
src = ["torch-ext/binding.cpp", "torch-ext/binding.h"]
stable-abi = { cuda = "2.10" }
[kernel.hopper]
backend = "cuda"
cuda-capabilities = ["9.0a"]
cuda-flags = ["--use_fast_math"]
include = ["cuda"]
src = ["cuda/hopper.cu"]
[kernel.blackwell]
backend = "cuda"
cuda-capabilities = ["10.0a", "12.0a"]
src = ["cuda/blackwell.cu"]
[kernel.metal]
backend = "metal"
src = ["metal/norm.mm"]
"""


def project(root, text=BUILD_TOML, package="my_norm"):
    names = ("torch-ext/binding.cpp", f"torch-ext/{package}/__init__.py", "cuda/hopper.cu", "cuda/blackwell.cu")
    return {f"{root}build.toml": text, **{root + name: "" for name in names}}


def units(files, language="cuda"):
    found = recipe.plan(files, language)
    return found and [unit.name for unit in found.units]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a.cu": BOUND, "b/c.cc": "", "d.cuh": ""}, ["a.cu", "b/c.cc"]),
        ({"a.cu": "STABLE_TORCH_LIBRARY_FRAGMENT (ops, m) {}"}, ["a.cu"]),
        ({"a.cu": "", "b.cpp": "PYBIND11_MODULE(b, m) {}"}, ["a.cu", "b.cpp"]),
        ({"x/a.cpp": f'#include "../y/b.cu"\n{BOUND}', "y/b.cu": ""}, ["x/a.cpp"]),
        ({"a.cu": BOUND, "setup.py": "from torch.utils.cpp_extension import CUDAExtension"}, ["a.cu"]),
        ({"a.cu": BOUND, "k.py": "from torch.utils.cpp_extension import load\nload('a', ['a.cu'])"}, None),
        ({"a.cu": BOUND, "k.py": "import torch.utils.cpp_extension as ext\next.load('a', ['a.cu'])"}, None),
        ({"a.cu": BOUND, "k.py": "subprocess.run(['nvcc', 'a.cu'])"}, None),
        ({"a.cu": f"// {BOUND}\n/* {BOUND} */"}, None),
        ({"a.cu": "", "k.py": "CDLL('libkernel.so')"}, ["a.cu"]),
        (
            {"s/a.cu": BOUND, "s/t/b.cu": "", "c.cu": "", "kernel.toml": "build.sources = ['./s']"},
            ["s/a.cu", "s/t/b.cu"],
        ),
        ({"s/a.cu": BOUND, "s/b.cpp": "", "kernel.toml": "build.sources = ['s/**/*.cu', 's/a.cu']"}, ["s/a.cu"]),
    ],
)
def test_bound_source_is_built_unless_the_entry_builds_it(files, expected):
    assert units(files) == expected


def test_a_source_that_matches_nothing_is_named():
    with pytest.raises(CompileError, match=r"build\.sources names b\.cu"):
        units({"a.cu": BOUND, "kernel.toml": "build.sources = ['b.cu']"})


def test_a_binding_that_is_declared_as_c_is_told_its_language():
    with pytest.raises(CompileError, match='set it to "cpp"'):
        units({"a.cpp": BOUND}, "c")


def test_a_projects_usual_folders_and_the_name_in_its_setup_are_taken():
    files = {"csrc/a/b.cu": BOUND, "lib/include/c.h": "", "setup.py": "CUDAExtension(\n name='pack._ext', sources=[])"}
    found = recipe.plan(files, "cuda")
    assert (found.module, found.units[0].include) == ("pack._ext", ("csrc", "lib/include", "."))


@pytest.mark.parametrize(
    ("native", "python"),
    [
        (
            'TORCH_LIBRARY(@ops, m) { m.def("@ops::f() -> ()"); ops::f(); }',
            "torch.ops.@ops.f; torch.ops.ops2.f; x.ops.f",
        ),
        ("STABLE_TORCH_LIBRARY_IMPL(\n @_C, CUDA, m)", "register_fake('@_C::f'); getattr(torch.ops, '@_C'); '_C'"),
        ("TORCH_LIBRARY_IMPL(@ao, CUDA, m)", 'Library("@ao", "FRAGMENT")\nfrom torch import ops\nops.@ao.f'),
        ("TORCH_LIBRARY_EXPAND(CONCAT(TORCH_EXTENSION_NAME, _cache), m)", "torch.ops.@_C_cache.f"),
        ("#define LIB(NAME, M) \\\n TORCH_LIBRARY(NAME, M)\nTORCH_LIBRARY(@own, m)", "torch.ops.NAME; torch.ops.@own"),
        ("TORCH_LIBRARY_IMPL(aten, CUDA, m)", "torch.ops.aten.mm"),
    ],
)
def test_a_namespace_gets_its_prefix_at_each_mark_and_nowhere_else(native, python):
    marked = {"a.cu": native, "k.py": python}
    files = {name: text.replace("@", "") for name, text in marked.items()}
    assert files | namespaces.renamed(files, recipe.plan(files, "cuda"), "@") == marked


def test_a_namespace_behind_a_macro_gets_its_prefix():
    files = {"a.h": "#define SPACE own\n", "a.cu": "TORCH_LIBRARY(SPACE, m)", "k.py": "torch.ops.own.f"}
    changed = namespaces.renamed(files, recipe.plan(files, "cuda"), "p_")
    assert changed == {"a.cu": "TORCH_LIBRARY(p_own, m)", "k.py": "torch.ops.p_own.f"}


@pytest.mark.parametrize("root", ["", "source/repo/norm/"])
def test_a_build_toml_gives_each_file_of_its_backend_its_own_flags(root):
    files = project(root)
    binding, hopper, blackwell = kernel_builder.find(files, "cuda").recipe(files, "cuda", "sm_90").units
    assert (binding.name, hopper.include) == (f"{root}torch-ext/binding.cpp", (f"{root}cuda",))
    assert (hopper.architecture, blackwell.architecture) == ("", "sm_100a")
    assert {"-DCUDA_KERNEL", "-DTORCH_TARGET_VERSION=0x20a000000000000"} <= set(binding.flags)
    assert ["--use_fast_math" in each.flags for each in (binding, hopper, blackwell)] == [False, True, False]


def test_of_several_projects_the_one_that_is_imported_or_named_is_built():
    files = project("a/") | project("b/", BUILD_TOML.replace("my-norm", "other"), "other")
    manifest = "entry = 'k.py:f'\n"
    assert kernel_builder.find(files | {"kernel.toml": manifest, "k.py": "import other"}, "cuda").file == "b/build.toml"
    assert kernel_builder.find(files | {"kernel.toml": "build.toml = 'a/build.toml'"}, "cuda").package == "my_norm"
    with pytest.raises(CompileError, match=r"a/build\.toml, b/build\.toml"):
        kernel_builder.find(files | {"kernel.toml": manifest, "k.py": ""}, "cuda")


@pytest.mark.parametrize(
    ("old", "new", "language", "words"),
    [
        ("cuda/hopper.cu", "cuda/gone.cu", "cuda", "cuda/gone.cu, which is not among the files"),
        ('["cuda"]', '"cuda"', "cuda", "include must be a list"),
        ("[torch]", "[torch", "cuda", "not valid TOML"),
        ("", "", "cpp", "no kernel for the backend cpu"),
    ],
)
def test_a_fault_in_a_build_toml_is_named(old, new, language, words):
    files = project("", BUILD_TOML.replace(old, new))
    with pytest.raises(CompileError, match=words):
        kernel_builder.find(files, language).recipe(files, language, "sm_90")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('include = ["../up"]', "build.include: .* inside the submission"),
        ('sources = ["/etc/a.cu"]', "build.sources: .* inside the submission"),
        ('defines = ["-DX"]', "build.defines: .* without -D"),
        ('name = "my-module"', "build.name: .* Python module"),
        ('cuda_flags = "-O2"', "build.cuda_flags: must be a list"),
    ],
)
def test_a_fault_in_the_build_table_is_named(line, words):
    with pytest.raises(ManifestError, match=words):
        _ = example("rms_norm/torch-library", ("[envelope]", f"[build]\n{line}\n[envelope]")).manifest


def test_a_bound_kernel_goes_to_a_runner_with_nvcc():
    names = ("rms_norm/torch-library", "silu_mul/pybind", "silu_mul/nvrtc", "rms_norm/cpp")
    assert [needs_nvcc(example(name)) for name in names] == [True, True, False, False]
