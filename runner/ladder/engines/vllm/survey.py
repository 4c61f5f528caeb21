"""Surveys a head in vLLM, from a profile of vLLM's own steps."""

import random
from collections import Counter
from collections.abc import Callable
from statistics import fmean

import torch

from kernels import operators, traffic
from kernels.cases import Case
from kernels.heads import Head
from kernels.targets import Target
from runner.benchmark import regions
from runner.benchmark.attribution import operators_of
from runner.benchmark.calls import ServedCall, roofline_distance
from runner.benchmark.regions import Step
from runner.benchmark.scenario import Scenario
from runner.child import roofline
from runner.engine.vllm import installation
from runner.hardware import monitor
from runner.ladder.engines import Samples
from runner.ladder.engines.vllm.servers import VllmServers, call_probe
from runner.results import latency
from runner.results.breakdown import OperatorShare, StepBreakdown
from runner.results.ceiling import t_interval
from runner.results.evidence import Roofline
from runner.sandbox.children import Children
from runner.system.records import Record

_BLOCKS, _DECODE_STEPS = 4, 16
_NAMED_KERNELS, _OTHER = 16, "all further kernels"


class _Profile(Record):
    steps: list[Step]
    breakdown: StepBreakdown


def measure(head: Head, children: Children, progress: Callable[[str], None], samples: Samples) -> StepBreakdown:
    target, workload = head.target, head.target.workload
    servers = VllmServers(head, None, installation.find(children.device), children, progress)
    servers.release()
    servers.wait()
    side, scenario = servers.head, Scenario(target.model.vocab, random.Random(), progress)
    scenario.warm_up(workload, [side])
    short = traffic.block(regions.profiled(workload, _DECODE_STEPS))
    with monitor.monitored(children.device, children=1) as log:
        blocks = [scenario.serve_each([side], traffic.block(workload))[side].latencies for _ in range(_BLOCKS)]
        limits = roofline.measure(children.device, getattr(torch, target.dtype))
        progress("profiling prefill and decode")
        call_probe(side, "start_profile")  # A profiler's first start is slow, so this profile is not read.
        scenario.serve_each([side], short, together=True)
        call_probe(side, "stop_profile", "")
        call_probe(side, "start_profile")
        scenario.serve_each([side], short, together=True)
        profile = side.child.parse(_Profile, side.call("breakdown"))
    seconds = [block.seconds for block in blocks]
    samples |= log.samples | {"seconds a block, head": seconds}
    lacking = f", without {' and '.join(servers.engine.missing)}" * bool(servers.engine.missing)
    return profile.breakdown.model_copy(
        update={
            "source": "survey",
            "engine": servers.engine,
            "operators": _shares(target, regions.before_draining(profile.steps, _DECODE_STEPS), seconds, limits),
            "roofline": limits,
            "tokens_per_second": latency.throughput(blocks).value,
            "notes": [
                f"This is {servers.description}{lacking}{target.part_label}. The workload is {workload.label}.",
                "A share is the time of whole kernels in the first steps, with their gaps, over a block's. "
                "A kernel that fuses several operators counts for the widest, and one that no contract covers goes "
                "under its own name. The profiler widens the phases' gaps.",
            ],
        }
    )


def _shares(target: Target, steps: list[Step], blocks: list[float], limits: Roofline) -> list[OperatorShare]:
    seconds, calls = dict[str, float](), Counter[str]()
    for step, weight in regions.weighted(steps, target.workload.output_tokens - 1):
        added = regions.added_times(step.kernels)
        for operator, span in operators_of([kernel.name for kernel in step.kernels], step.phase, target):
            seconds[operator] = seconds.get(operator, 0) + weight * sum(added[span]) / 1e6
            calls[operator] += round(weight)
    unmatched = sorted(set(seconds) - set(operators.names()), key=seconds.__getitem__, reverse=True)
    for name in unmatched[_NAMED_KERNELS:]:
        seconds[_OTHER] = seconds.get(_OTHER, 0) + seconds.pop(name)
        calls[_OTHER] += calls[name]
    found = []
    for operator, total in seconds.items():
        shares = [min(total / block, 0.999) for block in blocks]
        share = OperatorShare(
            operator=operator, share=t_interval(fmean(shares), shares), method="profile", calls=calls[operator]
        )
        if operator not in operators.names():
            share = share.model_copy(update={"is_kernel": True})
        elif expected := _expected_calls(operator, target):
            distance, bound = roofline_distance(total, expected, limits, target.hardware)
            share = share.model_copy(update={"distance": distance, "bound": bound})
        found.append(share)
    return sorted(found, key=lambda each: each.ceiling, reverse=True)


def _expected_calls(operator: str, target: Target) -> list[ServedCall]:
    """Return the calls that the operator's spec lists for one block, since a profile gives no shapes."""
    spec, workload, calls = operators.spec(operator), target.workload, []
    for shape in spec.served(target):
        tokens = workload.request_tokens_at(shape.dims)
        calls.append(ServedCall(spec, Case(shape.seat, shape.dims, target.dtype, request_tokens=tokens), shape.calls))
    return calls
