import importlib
import io
import json
import subprocess
import sys
import zipfile
from types import ModuleType

import pytest
import safetensors.torch
import torch

from kernels import imports, submission
from kernels.imports import recordings
from kernels.imports.draft import NOTES
from kernels.submission import SubmissionError
from runner import cli
from tests import flashinfer_definitions, import_formats
from tests.import_formats import KERNELBENCH, KERNELBENCH_CUDA, KERNELBENCH_WITH_PARAMETERS, edited, flashinfer

CONVOLUTION = """\
import torch
import torch.nn as nn

class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, num_groups, bias_shape):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.groups = nn.GroupNorm(num_groups, out_channels)
        self.batch = nn.BatchNorm2d(out_channels)
        self.bias = nn.Parameter(torch.randn(bias_shape))

    def forward(self, x):
        return self.batch(self.groups(self.conv(x))) + self.bias

batch_size = 4
in_channels, out_channels = 3, 64
height = width = 2**7
kernel_size = 11
num_groups = 8
unused = 4096
bias_shape = (out_channels, 1, 1)

def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width, device="cuda").to("cuda")]

def get_init_inputs():
    return [in_channels, out_channels, kernel_size, num_groups, bias_shape]

class ModelNew(Model):
    pass
"""

PLAIN_NORM = """\
import torch

class ModelNew(torch.nn.Module):
    def __init__(self, features, shift_shape):
        super().__init__()
        self.beta = torch.nn.Parameter(torch.zeros(features))
        self.shift = torch.nn.Parameter(torch.ones(features))
        self.offset = torch.nn.Parameter(torch.randn(features))

    def forward(self, x):
        return torch.nn.functional.layer_norm(x, self.shift.shape, self.shift, self.beta) + self.offset
"""

EXTENSION = {
    "kernel.cu": "__global__ void rows() {}",
    "main.cpp": 'void launch(Tensor x, Tensor w, Tensor y);\nPYBIND11_MODULE(NAME, m) { m.def("run", &launch); }',
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Converts files, and gives their inputs, reference and entry in this process."""

    def load(files, **options):
        imports.convert(files, **options).write(tmp_path)
        package = ModuleType("imported")
        package.__path__ = [str(tmp_path)]
        monkeypatch.setitem(sys.modules, "imported", package)
        monkeypatch.setattr(sys, "path", list(sys.path))
        reference = importlib.import_module("imported.headroom_reference")
        return reference.inputs, reference.reference, importlib.import_module("imported.headroom_entry").entry

    yield load
    for name in [name for name in sys.modules if name.startswith("imported.")]:
        del sys.modules[name]


def shapes(files, **options):
    return list(imports.convert(files, **options).manifest.reference.shapes)


def with_inputs(**inputs):
    return {"inputs": import_formats.DEFINITION["inputs"] | inputs}


@pytest.mark.parametrize(
    ("files", "operator", "language", "dtype"),
    [
        (KERNELBENCH, "kernelbench_20_leaky_relu", "triton", "float32"),
        (KERNELBENCH_CUDA, "kernelbench_20_leaky_relu", "cuda", "float32"),
        (edited(KERNELBENCH, "size, dim)", "size, dim).half()"), "kernelbench_20_leaky_relu", "triton", "float16"),
        (flashinfer(), "flashinfer_rmsnorm_h96", "triton", "float16"),
        (
            flashinfer(sources=EXTENSION, language="cuda", entry_point="main.cpp::run"),
            "flashinfer_rmsnorm_h96",
            "cuda",
            "float16",
        ),
    ],
)
def test_an_import_keeps_its_files_and_claims_no_speedup(files, operator, language, dtype, tmp_path):
    assert imports.recognises(files)
    converted = imports.convert(files)
    manifest = converted.manifest
    assert (manifest.operator, manifest.language, manifest.envelope.dtypes) == (operator, language, (dtype,))
    assert (manifest.claim.kind, manifest.claim.share, manifest.claim.local_speedup) == ("refactor", None, None)
    assert files.items() <= converted.files.items()
    for name in converted.files:
        if name.endswith(".py"):
            compile(converted.files[name], name, "exec")
    converted.write(tmp_path)
    assert submission.from_folder(tmp_path) == converted


@pytest.mark.parametrize("files", [KERNELBENCH, flashinfer(workloads=[{"axes": {"Rows": 5}}])])
def test_order_bom_and_crlf_make_no_difference(files):
    windows = {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in reversed(files.items())}
    assert imports.convert(windows).digest == imports.convert(files).digest


def test_files_are_known_by_their_content():
    converted = imports.convert(
        {"../new v1.2.txt": import_formats.LEAKY_PROBLEM, "problem": import_formats.LEAKY_TRITON}
    )
    assert converted.files["new_v1_2.py"] == import_formats.LEAKY_PROBLEM
    assert "'.problem'" in converted.files["headroom_entry.py"]


@pytest.mark.parametrize(
    "files", [{}, {"kernel.py": import_formats.ROWS_TRITON}, {"tuning.json": "{}"}, KERNELBENCH | {"kernel.toml": ""}]
)
def test_other_files_are_not_recognised(files):
    assert not imports.recognises(files)
    with pytest.raises(SubmissionError):
        imports.convert(files)


def test_importing_runs_nothing_and_loads_no_torch(tmp_path):
    for name, text in KERNELBENCH.items():
        (tmp_path / name).write_text(f"raise SystemExit(9)\n{text}")
    script = (
        "import sys; from runner.cli import main; "
        "assert main('headroom', ['import', *sys.argv[1:]]) == 0; assert not {'torch', 'django'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, *tmp_path.iterdir(), "--out", tmp_path / "out"], check=True)


def test_sizes_vary_and_structure_does_not():
    manifest = imports.convert({"one.py": CONVOLUTION}).manifest
    assert manifest.reference.shapes == ({"batch_size": 4, "out_channels": 64, "height": 128},)
    assert {size: limits.multiple_of for size, limits in manifest.envelope.dims.items()} == {"out_channels": 8}


@pytest.mark.parametrize(
    ("constants", "shape", "expected"),
    [
        ("M = 256; m = 64; dtype = 32", "M, m, dtype", {"m": 256, "m_2": 64, "dtype_2": 32}),
        ("input_shape = (4096, 2)", "*input_shape", {"input_shape_0": 4096}),
        ("num_heads: int = 32", "num_heads", {"num_heads": 32}),
        ("n = 64; k = n * 2", "k", {"n": 64}),
        ("n = 64; n = 128", "n", {}),
        ("n = 9**9**9", "n", {}),
        ("", "4, 128", {}),
    ],
)
def test_sizes_are_found_in_each_spelling(constants, shape, expected):
    files = edited(KERNELBENCH, "batch_size = 16\ndim = 1024 * 4", constants)
    assert shapes(edited(files, "batch_size, dim", shape)) == [expected]


def test_a_size_that_model_new_reads_as_a_global_is_fixed():
    files = edited(KERNELBENCH, "assert x.is_cuda", "assert x.shape[1] == dim")
    assert shapes(files | {"answer.py": files["answer.py"] + "dim = 4096\n"}) == [{"batch_size": 16}]


def test_the_reference_leaves_out_a_model_new_in_the_same_file():
    converted = imports.convert({"both.py": import_formats.LEAKY_PROBLEM + import_formats.LEAKY_CUDA})
    assert "load_inline" not in converted.files["headroom_problem.py"]


def test_the_problem_in_its_own_file_outranks_a_copy_beside_model_new():
    copy = import_formats.LEAKY_PROBLEM.replace("1024 * 4", "64")
    assert shapes(KERNELBENCH | {"answer.py": copy + import_formats.LEAKY_TRITON}) == [{"batch_size": 16, "dim": 4096}]


def test_derived_constants_follow_and_training_mode_leaves_the_inputs_alone(load):
    inputs, reference, entry = load({"one.py": CONVOLUTION})
    sizes = {"batch_size": 3, "out_channels": 16, "height": 13}
    with torch.device("meta"):
        assert inputs(torch.float32, **sizes)[3].is_meta
    arguments = inputs(torch.float32, **sizes)
    before = [each.clone() for each in arguments[3:]]
    result = entry(*arguments)
    assert result.shape == (3, 16, 3, 3)
    torch.testing.assert_close(result.mean((0, 2, 3)), arguments[4].flatten() + arguments[10])
    torch.testing.assert_close(list(arguments[3:]), before, rtol=0, atol=0)
    wide = (each.double() if torch.is_tensor(each) and each.is_floating_point() else each for each in arguments)
    torch.testing.assert_close(reference(*wide), result.double(), rtol=1e-4, atol=1e-4)


def test_parameters_are_uneven_and_paired_by_how_they_start(load):
    inputs, reference, entry = load(KERNELBENCH_WITH_PARAMETERS | {"answer.py": PLAIN_NORM})
    arguments = inputs(torch.float32, batch_size=2, features=9)
    assert all(each.std() > 0 for each in arguments[2:])
    torch.testing.assert_close(entry(*arguments), reference(*arguments))


def test_exact_sizes_are_pinned_and_the_entry_raises_outside_its_envelope(load):
    files = KERNELBENCH_WITH_PARAMETERS | {"answer.py": PLAIN_NORM}
    assert imports.convert(files, exact_sizes=True).manifest.envelope.dims["features"].one_of == (512,)
    inputs, _, entry = load(files, exact_sizes=True)
    with pytest.raises(ValueError, match="features must be 512"):
        entry(*inputs(torch.float32, batch_size=8, features=511))
    with pytest.raises(TypeError, match="float32"):
        entry(*inputs(torch.float16, batch_size=8, features=512))


def test_workloads_give_a_spread_of_shapes():
    files = flashinfer(workloads=[{"axes": {"Rows": rows}} for rows in (*range(40), 7)])
    rows = [shape["rows"] for shape in shapes(files)]
    assert (len(rows), rows[0], rows[-1]) == (8, 1, 39)
    assert imports.convert(files, exact_sizes=True).manifest.envelope.dims["rows"].one_of == tuple(rows)
    assert shapes(flashinfer() | {"bare": '{"axes": {"Rows": 3}, "inputs": {}, "uuid": "a"}'}) == [{"rows": 3}]


@pytest.mark.parametrize(
    ("source", "spec"),
    [
        ("def run(a, b, c, out): out.copy_(a * b * c)", {"destination_passing_style": True}),
        ("def run(a, b, c, out): out.copy_(a * b * c)", {}),
        ("def run(a, b, c): return [a * b * c]", {"destination_passing_style": False}),
        ("def run(scale, weight, x): return {'y': x * weight * scale}", {}),
        ("def run(**given): return given['x'] * given['weight'] * given['scale']", {}),
    ],
)
def test_a_solution_is_called_in_its_own_style(source, spec, load):
    definition = with_inputs(scale={"shape": None, "dtype": "float32"}) | {
        "reference": "def run(x, weight, scale): return x * weight * scale",
        "constraints": ["Rows <= hidden_size", "x.numel() > 0"],
    }
    workloads = [{"axes": {"Rows": 4}, "inputs": {"x": {"type": "random"}, "scale": {"type": "scalar", "value": 0.5}}}]
    inputs, reference, entry = load(flashinfer(definition, sources={"main.py": source}, workloads=workloads, **spec))
    x, weight, scale = inputs(torch.float16, rows=3)
    assert (x.shape, scale) == ((3, 96), 0.5)
    assert torch.equal(entry(x, weight, scale), reference(x, weight, scale))
    with pytest.raises(TypeError, match="float16"):
        entry(*inputs(torch.float32, rows=3))
    with pytest.raises(ValueError, match="Rows <= hidden_size"):
        reference(*inputs(torch.float16, rows=97))


def test_the_older_schema_spells_scalars_and_fp8_differently(load):
    definition = with_inputs(q={"shape": ["Rows"], "dtype": "float8_e4m3"}, k={"shape": [], "dtype": "int32"})
    workloads = [{"axes": {"Rows": 4}, "inputs": {"k": {"type": "scalar", "value": 7}}}]
    inputs, _, _ = load(flashinfer(definition, sources={"main.py": "run = print"}, workloads=workloads))
    *_, q, k = inputs(torch.float16, rows=3)
    assert (q.dtype, k) == (torch.float8_e4m3fn, 7)


def test_an_extension_that_returns_void_is_given_its_outputs():
    converted = imports.convert(flashinfer(sources=EXTENSION, language="cuda", entry_point="main.cpp::run"))
    assert "run(*arguments, *result)" in converted.files["headroom_entry.py"]


def test_names_stay_text(load):
    name = 'a\'b"""\\\n[claim]$x{0}é'
    tensor = {"shape": [name], "dtype": "float32"}
    definition = {
        "name": name,
        "axes": {name: {"type": "var"}},
        "inputs": {name: tensor},
        "outputs": {f"{name}2": tensor},
        "reference": "def run(x): return -x",
    }
    files = flashinfer(definition, sources={"main.py": "def run(x): return -x"}, workloads=[{"axes": {name: 5}}])
    assert imports.convert(files).manifest.operator == "flashinfer_a_b_claim_x_0"
    inputs, reference, entry = load(files, exact_sizes=True)
    arguments = inputs(torch.float32, **shapes(files)[0])
    assert torch.equal(entry(*arguments), reference(*arguments))


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"p.py": import_formats.LEAKY_PROBLEM}, "has no ModelNew"),
        ({"a.py": import_formats.LEAKY_TRITON}, "a.py has a ModelNew but no problem"),
        (KERNELBENCH | {"again.py": import_formats.LEAKY_CUDA}, "Both again.py and answer.py hold a ModelNew"),
        (KERNELBENCH | {"other.py": import_formats.NORM_PROBLEM}, "hold a KernelBench problem"),
        (edited(KERNELBENCH, "def get_init_inputs", "def other"), "does not define get_init_inputs"),
        (edited(KERNELBENCH, "assert x.is_cuda", "assert ("), "answer.py is not valid Python"),
        (edited(KERNELBENCH, "assert x.is_cuda", "assert dim"), "uses dim, which only the problem defines"),
        (edited(KERNELBENCH, "import triton\n", "import tilelang\n"), "TileLang, is not supported"),
        (edited(KERNELBENCH, "1024 * 4", "1" + " + 1" * 5000), "cannot be read"),
        (KERNELBENCH | {"headroom_entry.py": "pass"}, "used twice"),
        (KERNELBENCH | flashinfer(), "mix KernelBench and FlashInfer"),
        ({"d.json": flashinfer()["definition.json"]}, "solution is missing"),
        ({"s.json": flashinfer()["solution.json"]}, "definition is missing"),
        (edited(flashinfer(), '"name": "rmsnorm_h96"', '"name": "gemm"'), "for the definition 'rmsnorm_h96', not"),
        (edited(flashinfer(), '"op_type":', '"op_type"'), "definition.json is not valid JSON"),
        (edited(flashinfer(), '"entry_point"', '"entry"'), "spec.entry_point: Field required"),
        (flashinfer({"name": "\ud800"}), "name"),
        (flashinfer(sources={"main.py": "\ud800"}), "Python|Unicode|unicode"),
        (flashinfer({"reference": "def other(): pass"}), "no function named run"),
        (flashinfer({"op_type": "sampling"}), "random result"),
        (flashinfer(with_inputs(indptr={"shape": ["Rows"], "dtype": "int32"})), "'indptr' holds integers"),
        (flashinfer(with_inputs(k={"shape": None, "dtype": "int32"})), "'k' needs a value"),
        (flashinfer(with_inputs(q={"shape": [], "dtype": "float4_e2m1"})), "dtype 'float4_e2m1'"),
        (flashinfer(with_inputs(q={"shape": ["heads"], "dtype": "float16"})), "axis 'heads'"),
        (flashinfer(language="tilelang"), "tilelang, is not supported"),
        (flashinfer(entry_point="main.py"), "file::function"),
        (flashinfer(entry_point="other.py::run"), "not among the solution's sources"),
        (flashinfer(sources={"main.py": "", "../up.py": ""}), "leads outside"),
        (flashinfer(sources={"main.py": "", "/root.py": ""}), "leads outside"),
        (flashinfer(sources={"k.cu": ""}, language="cuda", entry_point="k.cu::run", binding="jax"), "binding 'jax'"),
        (flashinfer(workloads=[{"axes": {"other": 1}}]), "no size for the axis 'Rows'"),
        (flashinfer() | {"w.jsonl": '{"definition": "gemm", "workload": {}}'}, "no workload for the definition"),
    ],
)
def test_bad_input_is_refused_with_its_cause(files, words):
    assert imports.recognises(files)
    with pytest.raises(SubmissionError, match=words):
        imports.convert(files)


@pytest.mark.parametrize(
    ("files", "options", "words"),
    [
        (KERNELBENCH, {"target": "elsewhere"}, "not one of"),
        (KERNELBENCH_CUDA, {"target": "tiny-cpu"}, "cuda is for GPU targets"),
        (flashinfer(), {"exact_sizes": True}, "need the definition's workloads"),
    ],
)
def test_options_that_cannot_apply_are_refused(files, options, words):
    with pytest.raises(SubmissionError, match=words):
        imports.convert(files, **options)


def test_the_command_writes_a_folder_once_and_names_the_next_step(tmp_path, capsys):
    paths = [tmp_path / folder / "20.py" for folder in ("problems", "answers")]
    for path, text in zip(paths, KERNELBENCH.values(), strict=True):
        path.parent.mkdir()
        path.write_text(text)
    out = tmp_path / "out"
    argv = ["import", *map(str, paths), "--out", str(out), "--target", "tiny-cpu"]
    assert cli.main("headroom", argv) == 0
    assert f"headroom verify {out}" in capsys.readouterr().out
    assert submission.from_folder(out).manifest.envelope.hardware == ("cpu",)
    assert cli.main("headroom", argv) == 2
    assert "not an empty folder" in capsys.readouterr().err


@pytest.mark.parametrize(("content", "words"), [(None, "No such file"), (b"\xff\xfe", "not UTF-8"), (b"", "neither")])
def test_the_command_writes_nothing_for_bad_input(content, words, tmp_path, capsys):
    if content is not None:
        (tmp_path / "in.py").write_bytes(content)
    assert cli.main("headroom", ["import", str(tmp_path / "in.py"), "--out", str(tmp_path / "out")]) == 2
    assert words in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


STARTS = torch.tensor([0, 1, 5], dtype=torch.int32)
RECORDING = safetensors.torch.save({"starts": STARTS, "other": torch.ones(3)})


def recorded(path="./blob/ragged/one.safetensors", key="starts"):
    given = {name: {"type": "safetensors", "path": path, "tensor_key": key} for name in ("qo_indptr", "kv_indptr")}
    workload = json.dumps({"axes": {"T": 5, "K": 5, "N": 3}, "inputs": given})
    return flashinfer_definitions.solved(flashinfer_definitions.ragged()) | {"workloads.jsonl": workload}


def zipped(name, content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return buffer


@pytest.mark.parametrize(
    "upload", [("one.safetensors", io.BytesIO(RECORDING)), ("set.zip", zipped("set\\blob\\one.safetensors", RECORDING))]
)
def test_recorded_tensors_are_used_at_their_workloads_sizes(upload, load):
    inputs, reference, entry = load(recorded(), opener=recordings.among([upload]))
    arguments = inputs(torch.bfloat16, t=5, k=5, n=3)
    assert arguments[3].tolist() == arguments[4].tolist() == STARTS.tolist()
    assert torch.equal(entry(*arguments), reference(*arguments))
    assert inputs(torch.bfloat16, t=9, k=5, n=3)[3][-1] == 9


@pytest.mark.parametrize(
    ("path", "note"),
    [
        ("./blob/ragged/one.safetensors", "1 of the 1 workloads bring their recorded tensors"),
        ("blob/ragged/two.safetensors", "drawn instead: two.safetensors was not found"),
        ("../ragged/../../blob/ragged/one.safetensors", "drawn instead: one.safetensors was not found"),
    ],
)
def test_the_command_finds_recordings_inside_the_data_set(path, note, tmp_path, capsys):
    for folder in ("blob", "workloads"):
        (tmp_path / folder / "ragged").mkdir(parents=True)
    (tmp_path / "blob/ragged/one.safetensors").write_bytes(RECORDING)
    for name, text in recorded(path).items():
        (tmp_path / "workloads/ragged" / name).write_text(text)
    files = map(str, (tmp_path / "workloads/ragged").iterdir())
    assert cli.main("headroom", ["import", *files, "--own-operator", "--out", str(tmp_path / "out")]) == 0
    assert note in capsys.readouterr().out


@pytest.mark.parametrize(
    ("content", "key", "words"),
    [
        (RECORDING, "absent", "holds no tensor named 'absent'"),
        (RECORDING, "other", r"is float32\[3\], but its workload needs int32\[3\]"),
        (RECORDING[:-1], "starts", "cut short"),
        (b"", "starts", "not a safetensors file"),
        (bytes(range(256)), "starts", "not a safetensors file"),
    ],
)
def test_a_bad_recording_is_refused_with_its_cause(content, key, words):
    with pytest.raises(SubmissionError, match=words):
        imports.convert(recorded(key=key), opener=lambda path: io.BytesIO(content))


def test_a_recording_that_cannot_come_along_is_drawn(monkeypatch):
    pointer = imports.convert(recorded(), opener=lambda path: io.BytesIO(b"version https://git-lfs"))
    assert "only a pointer of Git LFS" in pointer.files[NOTES]
    monkeypatch.setattr(recordings, "MOST_BYTES", 20)
    assert "would take more than" in imports.convert(recorded(), opener=lambda path: io.BytesIO(RECORDING)).files[NOTES]


@pytest.mark.parametrize("binding", [None, "tvm-ffi"])
def test_tvm_ffi_is_built_by_headroom_and_given_its_outputs(binding):
    sources = {"src/k.cu": "TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, launch);"}
    converted = imports.convert(
        flashinfer(sources=sources, language="cuda", entry_point="src/k.cu::run", binding=binding)
    )
    assert (converted.manifest.language, converted.manifest.build.include) == ("cuda", ("solution",))
    assert "run(*arguments, *result)" in converted.files["headroom_entry.py"]
