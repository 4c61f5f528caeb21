"""The checks leave out what lies outside an envelope, so a wheel must never give a kernel such a call."""

from dataclasses import replace

import pytest
import torch

from kernels import cases, imports, layouts, operators
from kernels.cases import Case
from kernels.checked import CheckedRange
from kernels.envelope import LAYOUTS, Envelope, Limits
from kernels.planner import Planner
from kernels.targets import TARGETS
from runner.child.memory import GuardedInputs, bits
from runner.correctness.oracle import Oracle
from tests import flashinfer_definitions, fusions
from tests.kernels import in_pytorch, installed

pytestmark = pytest.mark.filterwarnings("ignore:.*falls back")

SEATED = [name for name in (*operators.names(), *fusions.SAMPLE) if not operators.spec(name).transport]
WIDEST = Envelope(dtypes=("float32", "float16"), layouts=("strided",), hardware=("cpu",))
ECHO = {"kernel.py": "def kernel(*args, out=None): return args"}


@pytest.fixture(scope="module")
def wheel():
    return installed(TARGETS["tiny-cpu"], *(in_pytorch(name, ECHO, "kernel") for name in SEATED))


def seats_with(wheel, operator, envelope, **fields):
    declared = envelope.model_dump(include={"dtypes", "layouts", "without", "dims", "aligned"})
    kernel = replace(wheel.kernels[SEATED.index(operator)], **declared | fields)
    kernel.checked = kernel.checked._replace(**CheckedRange().model_dump())
    return type(wheel.seats())([kernel]), kernel.variants


def planner_for(operator, envelope=WIDEST):
    spec = operators.spec(operator)
    return Planner(spec, envelope, next(each for each in TARGETS.values() if spec.served(each)), cases.CPU, seed=0)


def arguments(operator, case):
    oracle = Oracle(operators.contract(operator), "cpu", 0)
    inputs = GuardedInputs(case, oracle.inputs(case), "cpu", oracle.spec.block_index)
    inputs.fill(oracle.inputs(case))
    return oracle.request(case)[0].bind(inputs.tensors)


def layout_of(tensor):
    if not all(step for size, step in zip(tensor.shape, tensor.stride(), strict=True) if size > 1):
        return "strided"
    return layouts.layout_of(layouts.recorded(tuple(tensor.shape), tensor.stride(), 0))


def is_aligned(tensor):
    rows = tensor.stride()[:-1] if layout_of(tensor) == "rows" else ()
    steps = [step * tensor.element_size() for size, step in zip(tensor.shape, rows, strict=False) if size > 1]
    return all(each % 16 == 0 for each in (tensor.data_ptr(), *steps))


@torch.no_grad()
@pytest.mark.parametrize("operator", SEATED)
def test_every_input_arrives_in_a_promised_layout_or_the_call_stays_with_the_engine(wheel, operator):
    spec, planner = operators.spec(operator), planner_for(operator)
    arranged = [case for case in planner.boundaries({}) if case.arrangements and planner.can_judge(case)]
    calls = [(case, arguments(operator, case)) for case in arranged if not case.uses(spec.features)]
    for layout, aligned in [("contiguous", False), ("rows", False), *((each, True) for each in LAYOUTS)]:
        envelope = WIDEST.model_copy(update={"layouts": (layout,), "aligned": aligned})
        seats, variants = seats_with(wheel, operator, envelope)
        for case, args in calls:
            received = seats.try_call(operator, *args, variants=variants)
            if received is None:
                assert set(case.arrangements) & set(spec.outputs), case  # A copy would lose what is written.
                continue
            for name, given, got in zip(spec.arguments, args, received, strict=True):
                if isinstance(got, torch.Tensor):
                    assert LAYOUTS.index(layout_of(got)) <= LAYOUTS.index(layout), (case, name)
                    assert is_aligned(got) or not aligned, (case, name)
                    assert torch.equal(bits(got), bits(given))
                    assert got is given or name not in spec.outputs


@torch.no_grad()
@pytest.mark.parametrize("operator", SEATED)
def test_other_dtypes_sizes_and_features_stay_with_the_engine(wheel, operator):
    spec, planner = operators.spec(operator), planner_for(operator)
    case = Case("", planner.nearest({}), "float32", scalars={name: spec.scalars[name][0] for name in spec.at_most})
    calls = [({"dtypes": ("float16",)}, case)]
    calls += [({"without": (name,)}, replace(case, scalars={name: on})) for name, on in spec.features.items()]
    for dim, size in case.sizes.items():
        kinds = [Limits(max=max(size - 1, 1)), Limits(min=size + 1), Limits(multiple_of=97), Limits(one_of=(size + 1,))]
        calls += [({"dims": {dim: limits}}, case) for limits in kinds]
    for change, call in calls:
        envelope, args = WIDEST.model_copy(update=change), arguments(operator, call)
        wide, variants = seats_with(wheel, operator, WIDEST)
        assert wide.takes(operator, *args, variants=variants)
        if not call.may_reach(envelope):
            assert seats_with(wheel, operator, envelope)[0].try_call(operator, *args, variants=variants) is None, change


@torch.no_grad()
def test_a_cache_is_refused_once_it_is_misaligned_though_its_shape_is_known(wheel):
    seats, _ = seats_with(wheel, "kv_cache_append", WIDEST.model_copy(update={"aligned": True}))
    case = Case("", planner_for("kv_cache_append").nearest({}), "float32")
    assert seats.try_call("kv_cache_append", *arguments("kv_cache_append", case))
    shifted = replace(case, arrangements={"v_cache": "offset"})
    assert seats.try_call("kv_cache_append", *arguments("kv_cache_append", shifted)) is None


@torch.no_grad()
@pytest.mark.parametrize("arrangement", ["dense", "offset", "padded"])
def test_out_is_dense_and_aligned_as_in_the_checks(wheel, arrangement):
    seats, _ = seats_with(wheel, "attention", WIDEST, takes_out=True)
    args = arguments("attention", Case("", planner_for("attention").nearest({}), "float32"))
    place, seen = layouts.place(arrangement, tuple(args[0].shape)), []
    out = torch.zeros(place.extent(tuple(args[0].shape))).as_strided(args[0].shape, place.strides, place.offset)
    assert seats.kernels["attention"][0].run(lambda *_, out: seen.append(out.fill_(1)), args, out) is out
    assert (layout_of(seen[0]), is_aligned(seen[0]), seen[0] is out) == ("contiguous", True, arrangement == "dense")
    assert out.eq(1).all()


@pytest.mark.parametrize("operator", SEATED)
def test_an_aligned_kernel_still_faces_offsets_and_padded_rows_and_all_are_aligned(operator):
    planner = planner_for(operator, WIDEST.model_copy(update={"layouts": ("rows",), "aligned": True}))
    arranged = [case for case in planner.boundaries({}) if case.arrangements and planner.can_judge(case)]
    assert {"aligned_offset", "aligned_padding"} <= {kind for case in arranged for kind in case.arrangements.values()}
    for case in arranged:
        named = dict(zip(planner.spec.arguments, arguments(operator, case), strict=True))
        assert all(is_aligned(named[name]) for name in case.arrangements if not name.endswith("_scale")), case


def test_a_context_that_only_the_lengths_show_is_still_tried():
    envelope = WIDEST.model_copy(update={"dims": {"context": Limits(min=256, max=512), "head_dim": Limits(max=64)}})
    outside = [
        case for case in planner_for("attention_decode", envelope).boundaries({}) if not case.is_inside(envelope)
    ]
    assert {case.dims["context"] for case in outside} == {1, 255}


@torch.no_grad()
def test_an_imported_norm_is_given_only_its_own_eps():
    files = flashinfer_definitions.solved(flashinfer_definitions.norm(64, dtype="float32"))
    imported = imports.convert(files, target="tiny-cpu")
    in_c = imported.files["kernel.toml"].replace('"triton"', '"c"')  # Its solution is PyTorch, which needs no GPU.
    seats = installed(TARGETS["tiny-cpu"], replace(imported, files={**imported.files, "kernel.toml": in_c})).seats()
    x, weight = torch.randn(2, 3, 64), torch.randn(64)
    torch.testing.assert_close(seats.try_call("rms_norm", x, weight, 1e-6), torch.rms_norm(x, [64], weight, 1e-6))
    assert seats.try_call("rms_norm", x, weight, 1e-5) is None
    assert seats.reasons["rms_norm", "scalars"] == "it is for eps = 1e-06, not 1e-05"
