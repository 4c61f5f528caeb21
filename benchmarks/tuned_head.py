"""Serve a head of all the tuned kernels against the first head, and against torch.compile with the tuned attention.

python -m benchmarks.tuned_head qwen3-8b-h100 [--head FILE]
"""

import argparse
import json
import random
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import pairwise
from statistics import median
from typing import Any

from kernels import operators, submission, traffic
from kernels.heads import Head
from kernels.targets import TARGETS, Target
from runner.benchmark.scenario import Block, Scenario, Side, paired
from runner.cli.parameters import read_head
from runner.hardware import machine, monitor
from runner.ladder.engines.transformers.arms import Arms
from runner.results.breakdown import StepBreakdown
from runner.sandbox.children import Children

_ROUNDS, _SHOWN = 6, 14
_ON_THE_GPU = ("kernel", "gpu_memcpy", "gpu_memset")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which takes a minute")
    kernels = parser.add_mutually_exclusive_group()
    kernels.add_argument("--leave-out", nargs="*", default=[], metavar="OPERATOR", help="keep PyTorch's code for these")
    kernels.add_argument("--head", type=read_head, metavar="FILE", help="serve a downloaded head's kernels instead")
    options = parser.parse_args()
    target = TARGETS[options.target]
    environment, workload = machine.environment(target.hardware), replace(target.workload, blocks=_ROUNDS)
    served = [name for name in operators.names() if operators.spec(name).served(target)]
    names = [name for name in served if "tuned" in operators.examples(name) and name not in options.leave_out]
    chosen = options.head.model_copy(update={"target": target}) if options.head else _head(target, names)
    heads = {"the tuned head": chosen, "the first head": Head.first(target)}
    if not options.no_compile:
        heads["torch.compile with the tuned attention"] = _head(replace(target, compiles=True), ["attention_decode"])
    device, scenario = machine.device_of(environment), Scenario(target.model.vocab, random.Random(), lambda doing: None)

    with ExitStack() as stack:
        process_groups = [stack.enter_context(closing(Children(device))) for _ in heads]
        tuned, *others = (
            Arms(head, None, children, scenario.progress)
            for head, children in zip(heads.values(), process_groups, strict=True)
        )
        sides = [tuned.open_head(), *(arms.open_head() for arms in others)]
        scenario.warm_up(workload, sides)
        with monitor.monitored(device, children=len(sides)):
            rounds = scenario.interleave(workload, sides, lambda rounds: False)
        print(f"{target.name} on {environment.device}, {workload.label}")
        for name, side in zip(heads, sides, strict=True):
            blocks = [block.latencies for block in rounds[side]]
            gain = f"; the tuned head has {paired(rounds[side], rounds[sides[0]]).speedup()} of that"
            print(
                f"{name}: {sum(each.tokens for each in blocks) / sum(each.seconds for each in blocks):,.0f} tokens/s, "
                f"{median(each.first_token[0] for each in blocks) * 1e3:.1f} ms to the first token, "
                f"{_step(rounds[side]) * 1e3:.3f} ms a step{gain * (side != sides[0])}",
                flush=True,
            )
        for children in process_groups[1:]:  # The teacher needs their memory.
            children.close()
        size, bandwidth = _bytes_in_a_step(target), tuned.measure_roofline().bytes_per_second
        print(f"A step reads {size / 1e9:.2f} GB: {size / bandwidth * 1e3:.3f} ms at {bandwidth / 1e9:,.0f} GB/s")
        print(tuned.teacher.compare(rounds[sides[1]][-1].requests, rounds[sides[0]][-1].requests), flush=True)
        if device == "cuda":
            _print_a_step(tuned.open_head(), scenario.requests(traffic.block(workload)))


def critical_path(events: list[dict[str, Any]]) -> tuple[Counter[str], Counter[str]]:
    """Return each kernel's microseconds and calls in a trace, counting from the previous kernel's end to its own.

    A kernel that is launched early spends most of its own span waiting. Kernels of one name are told apart by the
    kernel that they follow.
    """
    spans = sorted((e["ts"] + e["dur"], e["ts"], e["name"][:40]) for e in events if e.get("cat") in _ON_THE_GPU)
    microseconds, calls = Counter[str](), Counter[str]()
    for (free, _, before), (end, start, name) in pairwise(spans):
        microseconds["idle"] += max(start - free, 0)
        microseconds[f"{name}, after {before}"] += end - max(start, free)
        calls[f"{name}, after {before}"] += 1
    return microseconds, calls


def _print_a_step(side: Side, requests: list[traffic.Request]) -> None:
    steps = StepBreakdown.model_validate(side.call("profile", requests=requests)).phases[-1].steps or 1
    microseconds, calls = critical_path(json.loads((side.child.scratch / "trace.json").read_bytes())["traceEvents"])
    shown = dict(microseconds.most_common(_SHOWN))
    print(f"Under the profiler, one of {steps} decode steps takes {microseconds.total() / steps:,.0f} µs:")
    for name, total in (*shown.items(), ("the rest", microseconds.total() - sum(shown.values()))):
        print(f"{total / steps:8,.1f} µs {calls[name] / steps:6.1f} calls  {name}")


def _head(target: Target, names: list[str]) -> Head:
    kernels = [dict(submission.from_folder(operators.examples(name)["tuned"]).files) for name in names]
    return Head(target=target, number=len(kernels), kernels=tuple(kernels))


def _step(blocks: list[Block]) -> float:
    return median(seconds for block in blocks for seconds in block.latencies.per_token)


def _bytes_in_a_step(target: Target) -> int:
    """Return the bytes that an average decode step of a dense model reads: each weight once, and the KV cache."""
    model, workload = target.model, target.workload
    cached = 2 * workload.concurrency * workload.request_tokens(is_decode=True) * model.kv_heads * model.head_dim
    return target.element_bytes * (model.layers * (model.layer_parameters + cached) + model.vocab * model.hidden)


if __name__ == "__main__":
    main()
