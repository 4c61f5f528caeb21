import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import large_trace
from portal.core.processes import runner_command
from runner import cli, profiles
from runner.profiles import ProfileError, diagnosis, limits, naming, spans
from tests.traces import SAMPLES, SUMMARY, event, kernel, launch, mark, needs_samples, trace


def read(content):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "profile.txt")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return profiles.read(path)


def us(seconds):
    return {part: round(value * 1e6, 3) for part, value in seconds.items() if value}


def shares(breakdown):
    return {row.operator: row.share for row in breakdown.operators}


def test_each_instant_goes_to_one_part():
    breakdown = read(
        trace(
            mark("ingress", 0, 5),
            mark("scheduling", 5, 10),
            mark("metadata", 10, 15),
            event("gpu_memcpy", "Memcpy HtoD", 20, 15),
            kernel("a", 30, 20),
            kernel("b", 40, 20, thread=2),
            mark("retirement", 55, 15),
            kernel("a", 80, 10),
            mark("retirement", 90, 10),
        )
    )
    (phase,) = breakdown.phases
    host = {"ingress": 5, "scheduling": 5, "metadata": 10, "retirement": 20}
    assert us(phase.seconds) == host | {"transfers": 10, "kernels": 40, "gaps": 10}
    assert us(phase.overlapped) == {"metadata": 5, "transfers": 5, "kernels": 10, "retirement": 5}
    assert (phase.name, breakdown.kernel_us) == ("all", 50)
    assert diagnosis.is_kernel_problem(breakdown.phases).reason.startswith("Gaps and host work together outweigh")


def test_a_share_lies_between_its_time_alone_and_its_time_in_all():
    breakdown = read(trace(kernel("rms_norm", 0, 60), kernel("rms_norm", 0, 50), kernel("rope", 40, 60)))
    share = shares(breakdown)["rms_norm"]
    assert (share.low, share.value, share.high) == pytest.approx((0.4, 0.5, 0.6))
    assert {row.method for row in breakdown.operators} == {"profile"}


EARLY = [("gemm", 0, 60), ("rms_norm", 1, 62), ("rope", 2, 63), ("gemm", 3, 97)]


@pytest.mark.parametrize(
    "content",
    [
        trace(*(kernel(*each, stream=0) for each in reversed(EARLY))),
        "Start (us),Duration (us),Strm,Name\n" + "".join(f"{at},{us},7,{name}\n" for name, at, us in EARLY),
    ],
    ids=["kineto", "nsys"],
)
def test_a_kernel_that_is_launched_early_has_no_share_in_its_wait(content):
    breakdown = read(content)
    found = {name: (share.low, share.value, share.high) for name, share in shares(breakdown).items()}
    assert found == {"gemm": (0.95,) * 3, "rms_norm": (0.03,) * 3, "rope": (0.02,) * 3}
    times = [(each.name, each.total_us, each.working_us) for each in breakdown.kernels]
    assert times == [("gemm", 157, 95), ("rope", 63, 2), ("rms_norm", 62, 3)]
    assert [each.name for each in breakdown.kernels_by_work] == ["gemm", "rms_norm", "rope"]
    assert breakdown.kernel_us == 282
    assert any("launched early waited 0.182 ms" in note for note in breakdown.notes)


@pytest.mark.parametrize(("length", "stream"), [(60, 8), (60, None), (10, 7)], ids=["beside", "unknown", "inside"])
def test_other_overlap_is_no_wait(length, stream):
    breakdown = read(trace(kernel("rms_norm", 0, 60, stream=7), kernel("rope", 40, length, stream=stream)))
    assert [each.waiting_us for each in breakdown.kernels] == [0, 0]
    assert shares(breakdown)["rope"].high == pytest.approx(length / max(40 + length, 60))


@settings(deadline=None, max_examples=25)
@given(st.lists(st.tuples(st.integers(1, 9), st.integers(0, 4)), min_size=1, max_size=30))
def test_waits_do_not_depend_on_where_the_timeline_is_sliced(calls):
    events, start, free = [], -1, 0
    for work, lead in calls * 12:
        start = max(start + 1, free - 5 * lead, 0)
        events.append(kernel(f"k{work}", start, free + work - start, stream=7))
        free += work
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spans, "BATCH", 7)
        breakdown = read(trace(*events))
    assert all(each.working_us == each.calls * int(each.name[1:]) for each in breakdown.kernels)


@settings(deadline=None, max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 3000), st.integers(1, 40)), min_size=1, max_size=40), st.integers(1, 12))
def test_slicing_the_timeline_agrees_with_counting_every_microsecond(runs, repeats):
    runs = [(start + 77 * repeat, length) for start, length in runs for repeat in range(repeats)]
    busy = {instant for start, length in runs for instant in range(start, start + length)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spans, "BATCH", 7)
        (phase,) = read(trace(*(kernel("k", *run) for run in runs))).phases
    assert phase.seconds["kernels"] * 1e6 == pytest.approx(len(busy))
    assert sum(phase.seconds.values()) * 1e6 == pytest.approx(max(busy) + 1 - min(busy))
    assert phase.overlapped.get("kernels", 0) * 1e6 == pytest.approx(sum(run[1] for run in runs) - len(busy))


@pytest.mark.parametrize(
    ("prefill", "decode"),
    [
        ("prefill", "decode"),
        ("execute_context_2(900)_generation_0(0)", "execute_context_0(0)_generation_2(2)"),
        (
            "execute_70_context_2(sq70sk70sqsq2450sqsk2450)_generation_0(sq0sk0sqsq0sqsk0)",
            "execute_2_context_0(sq0sk0sqsq0sqsk0)_generation_2(sq2sk72sqsq2sqsk72)",
        ),
        ("step[EXTEND bs=2 toks=900]", "step[DECODE bs=2]"),
        ("step[SPLIT_PREFILL bs=2]", "step[DRAFT_EXTEND_V2 bs=2]"),
        ("runner/eager_runner.py(280): _execute_extend", "runner/decode_cuda_graph_runner.py(1449): execute"),
        ("runner/prefill_cuda_graph_runner.py(900): execute", "runner/eager_runner.py(222): _execute_decode"),
    ],
)
def test_work_belongs_to_the_step_that_launched_it_though_the_host_runs_ahead(prefill, decode):
    steps = mark(prefill, 0, 10), launch(5, 1), mark(decode, 10, 10), launch(15, 2)
    breakdown = read(
        trace(kernel("flash_fwd", 130, 10, correlation=2), kernel("flash_fwd", 20, 100, correlation=1), *steps)
    )
    assert [(phase.name, phase.steps, us(phase.seconds)) for phase in breakdown.phases] == [
        ("prefill", 1, {"kernels": 100}),
        ("decode", 1, {"kernels": 10, "gaps": 10}),
    ]
    assert set(shares(breakdown)) == {"attention_prefill", "attention_decode"}
    assert breakdown.kernels[0].split_us == {"attention_prefill": 100, "attention_decode": 10}


def test_without_launches_the_devices_annotations_tell_the_steps():
    steps = event("gpu_user_annotation", "prefill", 10, 30), event("gpu_user_annotation", "decode", 40, 5)
    breakdown = read(trace(*steps, kernel("k", 0, 10), kernel("k", 10, 30), kernel("k", 40, 5)))
    assert {phase.name: us(phase.seconds)["kernels"] for phase in breakdown.phases} == {
        "other": 10,
        "prefill": 30,
        "decode": 5,
    }


def test_an_engines_functions_are_host_parts_and_the_rest_are_unknown():
    scheduler = event("python_function", "vllm/v1/core/sched/scheduler.py(180): schedule", 10, 5)
    (phase,) = read(trace(kernel("k", 0, 10), scheduler, kernel("k", 50, 10))).phases
    assert us(phase.seconds) == {"kernels": 20, "scheduling": 5, "gaps": 35}
    assert "ingress" not in phase.seconds
    assert diagnosis.is_kernel_problem([phase]).reason.startswith("Gaps outweigh kernels")


def test_vllms_second_model_runner_has_host_parts_and_a_sampler():
    calls = [("model_runner.py(1181): add_requests", 10), ("model_states/default.py(150): prepare_attn", 15)]
    calls += [("sample/sampler.py(90): __call__", 20), ("model_runner.py(1679): postprocess_sampled", 25)]
    host = (event("python_function", f"vllm/v1/worker/gpu/{name}", start, 5) for name, start in calls)
    breakdown = read(trace(kernel("k", 0, 10), *host, launch(21, 1), kernel("softmax", 30, 5, correlation=1)))
    assert us(breakdown.phases[0].seconds) == {"metadata": 10, "kernels": 15, "gaps": 5, "retirement": 5}
    assert set(shares(breakdown)) == {"sampling"}


def test_the_launching_module_names_a_kernel_only_on_its_own_thread():
    module = event("python_function", "nn.Module: QKVParallelLinear_3", 0, 10)
    kernels = kernel("nvjet_a", 20, 5, correlation=1), kernel("nvjet_b", 25, 4, correlation=2)
    breakdown = read(trace(module, launch(2, 1), launch(3, 2, thread=2), *kernels))
    assert [row.operator for row in breakdown.kernels] == ["qkv_projection", "gemm"]


def test_on_a_cpu_the_outermost_operators_stand_in_for_kernels():
    ops = [("aten::add", 1, 2), ("aten::linear", 10, 20), ("aten::mm", 12, 10), ("aten::empty", 41, 1)]
    marks = mark("metadata", 0, 10), mark("kernel:rms_norm", 40, 10)
    breakdown = read(trace(*marks, *(event("cpu_op", *op) for op in ops)))
    assert us(breakdown.phases[0].seconds) == {"metadata": 10, "kernels": 30, "gaps": 10}
    assert [(row.name, row.operator) for row in breakdown.kernels] == [
        ("aten::linear", "gemm"),
        ("rms_norm", "rms_norm"),
    ]
    assert breakdown.kernel_us == 0
    assert "stand in" in breakdown.notes[0]


def test_of_several_gpus_the_busiest_gives_the_step():
    devices = [{"id": 0, "name": "A"}, {"id": 1, "name": "B"}]
    breakdown = read(trace(kernel("k", 0, 10, device=0), kernel("k", 50, 30, device=1), deviceProperties=devices))
    assert (breakdown.device, breakdown.kernel_us, breakdown.kernels[0].calls) == ("B", 40, 2)
    assert us(breakdown.phases[0].seconds) == {"kernels": 30}
    assert "2 GPUs" in breakdown.notes[0]


@pytest.mark.parametrize(
    ("name", "operator"),
    [
        ("void vllm::fused_add_rms_norm_kernel<c10::BFloat16, 8>(c10::BFloat16*)", "add_rms_norm"),
        ("void flashinfer::norm::RMSNormKernel<8u, __nv_bfloat16>(float)", "rms_norm"),
        ("_ZN5aiter24add_rmsnorm_quant_kernelIDF16bDF16bLi64ELi8ELb0ELb0EEEv", "rms_norm"),
        ("triton_red_fused__to_copy_add_mean_mul_pow_rsqrt_0", "rms_norm"),
        ("triton_poi_fused_mul_silu_1", "silu_mul"),
        ("void vllm::act_and_mul_kernel<c10::Half, &vllm::silu_kernel<c10::Half>, true>(int)", "silu_mul"),
        ("void vllm::act_and_mul_kernel<c10::Half, &vllm::gelu_kernel<c10::Half>, true>(int)", "gelu_mul"),
        ("_swiglu_forward_kernel", "silu_mul"),
        ("_triton_rope", "rope"),
        ("void flashinfer::BatchQKApplyRotaryPosIdsCosSinCacheKernel<false>()", "rope"),
        ("void flashinfer::BatchDecodeWithPagedKVCacheKernel<(PosEncodingMode)0>()", "attention_decode"),
        ("void cutlass::device_kernel<flash::enable_sm90_or_later<flash::FlashAttnFwdSm90<int>>>()", "attention"),
        ("void flashinfer::sampling::TopKTopPSamplingFromProbKernel<1024u>()", "sampling"),
        ("void vllm::moe::topkGatingSoftmax<4, 128>(float const*)", "moe_router"),
        ("_topk_forward", "moe_router"),
        (
            "void at::native::reduce_kernel<512, 1, at::native::ReduceOp<float, at::native::ArgMaxOps<float>>>",
            "sampling",
        ),
        ("fused_moe_kernel", "moe_grouped_gemm"),
        ("void vllm::dynamic_per_token_scaled_fp8_quant_kernel<float>()", "quantize_fp8"),
        ("ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)", "all_reduce"),
        ("void cutlass::Kernel2<cutlass_80_tensorop_bf16_s16816gemm_relu_bf16>(Params)", "gemm"),
        ("sm80_xmma_fprop_implicit_gemm_bf16bf16", None),
        ("set_properties_kernel", None),
    ],
)
def test_a_name_gives_an_operator_only_when_it_tells(name, operator):
    assert naming.of_kernel(name) == operator


def test_a_summary_has_no_gaps_rather_than_none():
    breakdown = read(SUMMARY)
    assert breakdown.phases[0].seconds == {"kernels": 0.004}
    assert diagnosis.is_kernel_problem(breakdown.phases).word == "Unknown"
    assert [(row.operator, row.calls, row.total_us) for row in breakdown.kernels] == [
        ("rms_norm", 1500, 3000),
        ("gemm", 10, 1000),
    ]


_NORM = '"void vllm::rms_norm_kernel<c10::BFloat16, 8>(int)"'
_API = "Time (%),Total Time (ns),Num Calls,Avg (ns),Name\n100.0,5,1,5.0,cudaMalloc\n"
SAVED = {
    "windows": "\ufeff" + SUMMARY.replace("\n", "\r\n"),
    "gzip": gzip.compress(SUMMARY.encode()),
    "title and empty rows": 'My "run\n\n' + SUMMARY.replace("\n", "\n,,,,\n"),
    "among other reports": f"Processing [a.sqlite] with [x.py]...\n{_API}\n{SUMMARY}\nProcessing [a, b]...\n{_API}",
    "thousands": SUMMARY.replace("3000000,1500", '"3,000,000","1,500"'),
    "spreadsheet error in an unused cell": SUMMARY.replace("75.0", "#DIV/0!"),
    "total row": SUMMARY + "Total,4000000,1510,,\n",
    "german": f"TOTAL TIME (MS);instances;NAME\n3,0;1.500;{_NORM}\n1,0;10;nvjet_tst_128x8\n",
    "tabs": f"Name\tTotal Time (µs)\tInstances\n{_NORM}\t3 000\t1500\nnvjet_tst_128x8\t1000\t10\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(form):
    assert read(SAVED[form]) == read(SUMMARY)


def test_an_nsys_trace_has_a_timeline():
    breakdown = read(
        "Start (ns),Duration (us),CorrId,Device,Strm,Name\n"
        "0,2,1,H100 (0),7,[CUDA memcpy Host-to-Device]\n5000,4,2,H100 (0),7,a\n7000,3,3,H100 (0),8,b\n"
    )
    assert us(breakdown.phases[0].seconds) == {"transfers": 2, "gaps": 3, "kernels": 5}
    assert (breakdown.kernel_us, breakdown.device) == (7, "H100 (0)")


@pytest.mark.parametrize("order", [1, -1], ids=["ranges last", "ranges first"])
def test_projected_nvtx_ranges_tell_an_nsys_traces_steps(order):
    kernels = "Start (ns),Duration (ns),Name\n1000,6000,flash_fwd\n9000,1000,flash_fwd\n11000,1000,flash_fwd\n"
    ranges = (
        "Name,Projected Start (ns),Projected Duration (ns),Orig Start (ns),Orig Duration (ns),Style,PID,TID\n"
        ":execute_context_2(70)_generation_0(0),1000,6000,0,9,PushPop,1,1\n"
        ":gpu_model_runner: forward,1000,6000,1,5,PushPop,1,1\n"
        ":execute_context_0(0)_generation_2(2),9000,1000,10,9,PushPop,1,1\n"
        ":execute_context_0(0)_generation_2(2),9500,1000,10,9,PushPop,2,2\n"
        ":execute_context_0(0)_generation_2(2),11000,1000,20,9,PushPop,1,1\n"
    )
    breakdown = read("\nProcessing [a.sqlite] with [b.py]...\n".join([kernels, ranges][::order]))
    found = [(phase.name, phase.steps, us(phase.seconds)["kernels"]) for phase in breakdown.phases]
    assert found == [("prefill", 1, 6), ("decode", 2, 2)]
    assert set(shares(breakdown)) == {"attention_prefill", "attention_decode"}


def test_both_pages_of_ncu_give_the_distance():
    details = read(
        "==PROF== Connected\nID,Kernel Name,Metric Name,Metric Unit,Metric Value\n"
        '0,rope,Duration,nsecond,"1,000"\n0,rope,Memory Throughput,%,10\n0,rope,Compute (SM) Throughput,%,5\n'
        "0,rope,Memory Throughput,Gbyte/s,300\n1,rope,Duration,us,3\n1,rope,gpu__time_duration.sum,us,3\n"
        "1,rope,Memory Throughput,%,30\n1,rope,Compute (SM) Throughput,%,5\n==PROF== Disconnected\n"
    )
    raw = read(
        "ID,Kernel Name,gpu__time_duration.sum,dram__throughput.avg.pct_of_peak_sustained_elapsed,"
        "sm__throughput.avg.pct_of_peak_sustained_elapsed\n,,usecond,%,%\n0,rope,1,10,5\n1,rope,3,30,5\n"
    )
    assert details == raw
    (row,) = raw.operators
    assert (raw.kernel_us, row.calls, row.distance, row.bound) == (4, 2, pytest.approx(4), "memory")


_TRACE = trace(*(kernel(f"k{number}", number, 1) for number in range(50)))
BAD = {
    "is empty": "",
    "not UTF-8": SUMMARY.encode("utf-16"),
    "gzip file is cut short": gzip.compress(_TRACE.encode())[:-30],
    "gzip file is damaged": b"\x1f\x8b" + bytes(30),
    "JSON is cut short": _TRACE[:-30],
    "valid JSON": _TRACE.replace("},", "};"),
    "no `traceEvents`": '{"hidden_size": 4096}',
    "nested too deeply": '{"a":' + "[" * 100_000,
    "hold no trace event": gzip.compress(b"{" + b" " * 2**25),
    "Event 1 needs": trace(kernel("k", "soon", 1)),
    "Event 2 needs": trace(kernel("k", 0, 1), kernel("k", 0, -1)),
    "no kernel or operator": trace(mark("step", 0, 1)),
    "no header row": "a,b\n1,2\n",
    "Line 2: 'Total Time .ns.' is 'lots'": SUMMARY.replace("3000000", "lots"),
    "Line 2: 'Total Time .ns.' is '-3000000'": SUMMARY.replace("3000000", "-3000000"),
    "Line 3 has 2 cells": SUMMARY.partition(",10,")[0],
    "needs a unit": SUMMARY.replace("Time (ns)", "Time"),
    "Duration needs a unit": "Start (ns),Durations,Name\n0,2,a\n",
    "Total Time needs a unit": SUMMARY.replace("Total Time (ns)", "Total times"),
    "Line 2: .* lost their digits": "Start (ns),Duration (ns),Name\n1.23457E+11,2,a\n1.23457E+11,3,b\n",
    "two ways": "Total Time (us);Instances;Name\n1.234;1;k\n",
    "No launch has a duration": "ID,Kernel Name,Metric Name,Metric Unit,Metric Value\n0,k,Waves,,1\n",
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_refused_with_its_cause(cause):
    with pytest.raises(ProfileError, match=cause):
        read(BAD[cause])


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_TEXT_CHARACTERS", "MAX_NAMES", "MAX_EVENTS"])
def test_each_limit_holds(limit, monkeypatch):
    monkeypatch.setattr(limits, limit, 20)
    with pytest.raises(ProfileError, match=r"(more|larger) than"):
        read(_TRACE)


@needs_samples
def test_every_sample_opens():
    paths = [path for folder in ("kineto_trace", "nsys", "ncu") for path in (SAMPLES / folder).iterdir()]
    breakdowns = {path.name.removesuffix(".json.gz"): profiles.read(path) for path in paths}
    assert all(breakdown.operators for breakdown in breakdowns.values())
    for name, total in {"h100_qwen1.5_0.5b_eager": (45432.7, 1465), "vllm_decode_full_graph": (10674.5, 425)}.items():
        assert (round(breakdowns[name].kernel_us, 1), sum(row.calls for row in breakdowns[name].kernels)) == total
    assert [phase.name for phase in breakdowns["sglang_qwen3_8b_decode"].phases] == ["decode"]


def test_the_command_prints_text_or_json_and_exits_2_on_bad_input(tmp_path, capsys):
    path = tmp_path / "trace"
    assert cli.main("headroom", ["profile", str(path)]) == 2
    assert "No such file" in capsys.readouterr().err
    path.write_text(trace(kernel("\x1b[2Jrope", 0, 1), kernel("k", 9, 1)))
    assert cli.main("headroom", ["profile", str(path)]) == 0
    text = capsys.readouterr().out
    assert "Gaps outweigh kernels" in text
    assert "\x1b" not in text
    assert cli.main("headroom", ["profile", str(path), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["kernel_us"] == 2
    assert printed["kernels"][1].items() >= {"name": "k", "operator": None, "calls": 1, "total_us": 1}.items()


def test_the_command_needs_neither_torch_nor_django():
    code = "import runner.cli.profile, sys; print({'torch', 'django'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], env=runner_command("")[1], text=True) == "set()\n"


def test_memory_grows_far_slower_than_the_trace(tmp_path):
    peaks = []
    for megabytes in (30, 90):
        kernels = large_trace.write(tmp_path / "trace.json", megabytes, kernels_only=True)
        run = large_trace.profile(tmp_path / "trace.json")
        assert json.loads(run.output)["kernel_us"] == kernels * large_trace.KERNEL_US
        peaks.append(run.peak_megabytes)
    assert peaks[1] - peaks[0] < 30
    assert run.progress.endswith("Reading: 100%\n")
