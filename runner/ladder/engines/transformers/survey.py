"""Surveys a head in transformers, by serving it with each operator removed or doubled in turn."""

import random
from collections.abc import Callable

from kernels import operators, traffic
from kernels.heads import Head
from kernels.targets import TRANSFORMERS, Target
from runner.benchmark import shares
from runner.benchmark.calls import ServedCall, roofline_distance, served_calls
from runner.benchmark.scenario import Scenario, Side
from runner.hardware import monitor
from runner.ladder.engines import Samples
from runner.ladder.engines.transformers.arms import Arms
from runner.results import latency
from runner.results.breakdown import OperatorShare, StepBreakdown
from runner.results.ceiling import Paired, share_by
from runner.results.evidence import Roofline
from runner.sandbox.children import Children
from runner.system.errors import InfrastructureError


def measure(head: Head, children: Children, progress: Callable[[str], None], samples: Samples) -> StepBreakdown:
    target, workload = head.target, head.target.workload
    arms = Arms(head, None, children, progress)
    scenario = Scenario(target.model.vocab, random.Random(), progress)
    baseline = arms.open_head()
    scenario.warm_up(workload, [baseline])
    sides: dict[Side, list[ServedCall]] = {}
    placed = [spec for spec in map(operators.spec, operators.names()) if TRANSFORMERS in spec.seats]
    for spec in (spec for spec in placed if spec.served(target)):
        side = arms.open_without(spec.name, everywhere=True)
        if calls := served_calls(spec, target, scenario.warm_up(workload, [side])[side].activity.calls):
            sides[side] = calls
    switched, notes = _with_compile_switched(arms, scenario, target)
    with monitor.monitored(children.device, children=1) as log:
        rounds, ratios = shares.measure(scenario, target, baseline, [*sides, *switched])
        roofline = arms.measure_roofline()
    samples |= log.samples | {
        f"seconds a block, {side.engine}": [block.latencies.seconds for block in blocks]
        for side, blocks in rounds.items()
    }
    compiled = ratios.pop() if switched else None
    if compiled and target.compiles:
        compiled = Paired(head=compiled.other, other=compiled.head)
    progress("profiling prefill and decode")
    profiled = StepBreakdown.model_validate(
        baseline.call("profile", requests=scenario.requests(traffic.block(workload)))
    )
    found = [
        _operator_share(target, calls, ratio, roofline) for calls, ratio in zip(sides.values(), ratios, strict=True)
    ]
    notes += [
        f"The engine is {arms.description}.",
        f"The workload is {workload.label}. The phases are profiled, which widens the gaps. The shares are not.",
        "A fused operator's share includes those of its parts, so the shares do not add up.",
    ]
    return profiled.model_copy(
        update={
            "operators": sorted(found, key=lambda each: each.ceiling, reverse=True),
            "engine": arms.engine,
            "notes": notes,
            "roofline": roofline,
            "tokens_per_second": latency.throughput([block.latencies for block in rounds[baseline]]).value,
            "compile_gain": compiled and compiled.speedup(),
        }
    )


def _with_compile_switched(arms: Arms, scenario: Scenario, target: Target) -> tuple[list[Side], list[str]]:
    try:
        side = arms.open_with_compile_switched()
        scenario.warm_up(target.workload, [side])
    except InfrastructureError as failure:
        return [], [f"The engine's torch.compile could not be tried: {failure}"]
    return [side], ["This target compiles, so its baseline already has torch.compile's gain."] * target.compiles


def _operator_share(target: Target, calls: list[ServedCall], ratio: Paired, roofline: Roofline) -> OperatorShare:
    share = share_by(target.share_method, ratio)
    block_seconds = sum(ratio.head) / len(ratio.head)
    distance, bound = roofline_distance(share.value * block_seconds, calls, roofline, target.hardware)
    return OperatorShare(
        operator=calls[0].spec.name,
        share=share,
        method=target.share_method,
        calls=sum(call.count for call in calls),
        distance=distance,
        bound=bound,
    )
