"""A survey of a head: where a step's time goes, and how much each operator could still give."""

import random
import time
import traceback
from collections.abc import Callable
from contextlib import closing

from kernels import operators, traffic
from kernels.heads import Head
from kernels.targets import TRANSFORMERS, Target
from runner.benchmark import shares
from runner.benchmark.arms import Arms
from runner.benchmark.calls import ServedCall, served_calls
from runner.benchmark.scenario import Scenario, Side
from runner.hardware import machine, monitor
from runner.results import latency
from runner.results.breakdown import OperatorShare, StepBreakdown, Survey
from runner.results.ceiling import Paired, share_by
from runner.results.evidence import Roofline
from runner.sandbox.children import Children
from runner.system.errors import CannotJudge, InfrastructureError

Samples = dict[str, list[float]]


def run(head: Head, progress: Callable[[str], None] = lambda doing: None) -> Survey:
    started, environment = time.monotonic(), machine.environment(head.target.hardware)
    breakdown, samples, problem = None, Samples(), ""
    try:
        if environment.hardware != head.target.hardware.kind or not head.target.has_engine:
            raise InfrastructureError(f"This runner cannot serve {head.target.name}.")
        with closing(Children(machine.device_of(environment))) as children:
            measure = _in_vllm if head.target.seats_in_vllm else _measure
            breakdown = measure(head, children, progress, samples).model_copy(update={"device": environment.device})
    except CannotJudge as reason:
        problem = str(reason)
    except InfrastructureError as error:
        problem = f"{error}\n\n{error.detail}".strip()
    except Exception:
        problem = f"The runner broke.\n\n{traceback.format_exc()}"
    seconds = round(time.monotonic() - started, 2)
    return Survey(
        head=head.name, seconds=seconds, environment=environment, breakdown=breakdown, problem=problem, samples=samples
    )


def _in_vllm(head: Head, children: Children, progress: Callable[[str], None], samples: Samples) -> StepBreakdown:
    from runner.benchmark import vllm_survey  # It imports transformers, which takes seconds.

    return vllm_survey.measure(head, children, progress, samples)


def _measure(head: Head, children: Children, progress: Callable[[str], None], samples: Samples) -> StepBreakdown:
    target, workload = head.target, head.target.workload
    arms = Arms(head, None, children, progress)
    scenario = Scenario(target.model.vocab, random.Random(), progress)
    scenario.warm_up(workload, [arms.head])
    sides: dict[Side, list[ServedCall]] = {}
    placed = [spec for spec in map(operators.spec, operators.names()) if TRANSFORMERS in spec.seats]
    for spec in (spec for spec in placed if spec.served(target)):
        side = arms.without(spec.name, everywhere=True)
        if calls := served_calls(spec, target, scenario.warm_up(workload, [side])[side].activity.calls):
            sides[side] = calls
    switched, notes = _with_compile_switched(arms, scenario, target)
    with monitor.undisturbed(children.device, children=1) as log:
        rounds, ratios = shares.measure(scenario, target, arms.head, [*sides, *switched])
        roofline = arms.roofline()
    samples |= log.samples | {
        f"seconds a block, {side.engine}": [block.latencies.seconds for block in blocks]
        for side, blocks in rounds.items()
    }
    compiled = ratios.pop() if switched else None
    if compiled and target.compiles:
        compiled = Paired(head=compiled.other, other=compiled.head)
    progress("profiling prefill and decode")
    profiled = StepBreakdown.model_validate(
        arms.head.call("profile", requests=scenario.requests(traffic.block(workload)))
    )
    found = [_headroom(target, calls, ratio, roofline) for calls, ratio in zip(sides.values(), ratios, strict=True)]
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
            "tokens_per_second": latency.throughput([block.latencies for block in rounds[arms.head]]).value,
            "compile_gain": compiled and compiled.speedup(),
        }
    )


def _with_compile_switched(arms: Arms, scenario: Scenario, target: Target) -> tuple[list[Side], list[str]]:
    try:
        side = arms.with_compile_switched()
        scenario.warm_up(target.workload, [side])
    except InfrastructureError as failure:
        return [], [f"The engine's torch.compile could not be tried: {failure}"]
    return [side], ["This target compiles, so its head already has torch.compile's gain."] * target.compiles


def _headroom(target: Target, calls: list[ServedCall], ratio: Paired, roofline: Roofline) -> OperatorShare:
    share = share_by(target.share_method, ratio)
    floors = [(call.count * seconds, bound) for call in calls for seconds, bound in [roofline.floor(*call.work)]]
    block_seconds = sum(ratio.head) / len(ratio.head)
    return OperatorShare(
        operator=calls[0].spec.name,
        share=share,
        method=target.share_method,
        calls=sum(call.count for call in calls),
        distance=max(1, share.value * block_seconds / sum(seconds for seconds, _ in floors)),
        bound=max(floors)[1],
    )
